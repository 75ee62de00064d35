"""What a model calls the ports of an observation. A model lends names, and never a value."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import chain

from pyexegesis.analysis.verdicts.resources import counted_counterpart, set_counterpart, set_names, size_of
from pyexegesis.core.observation import Ports
from pyexegesis.core.ports import neutral_name, parse_survey
from pyexegesis.model.model import Model
from pyexegesis.model.models import load_models
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

Names = Mapping[str, str]
"""By the names that an observation has. One that is left out stays as it is."""

_NONE: Names = {}
# Each has a survey of its own.
_VECTOR_BITS = (128, 512)


def port_names(ports: Ports | None, model: Model, processor: Processor) -> tuple[Names, Names]:
    """The names in `model`, and those in the CPU's bundled model, which the keys of findings have."""
    if ports is None:
        return _NONE, _NONE
    surveyed = _surveyed(ports.survey, model, processor)
    listed = chain(ports.uops or (), ports.sets or (), ports.confined or ())
    others = {part for port in listed if port not in surveyed for part in port.split("&")} - surveyed.keys()
    return _names(ports.survey, frozenset(others), ports.kind == "confined", model, processor)


@lru_cache(maxsize=1024)
def _names(
    survey: str, others: frozenset[str], are_sets: bool, model: Model, processor: Processor
) -> tuple[Names, Names]:
    names, keys = [
        _surveyed(survey, naming, processor)
        | {port: _counterpart(port, are_sets, naming, model, processor) for port in sorted(others)}
        for naming in (model, _bundled(processor))
    ]
    return names, keys


@lru_cache(maxsize=64)
def _surveyed(survey: str, model: Model, processor: Processor) -> dict[str, str]:
    sets = parse_survey(survey)
    names = set_names(sets, model, load_isa(processor.arch))
    return {each.name: name for each, name in zip(sets, names, strict=True)}


def _bundled(processor: Processor) -> Model:
    models = load_models(processor.arch)
    return models.model(processor.name) if processor.name in models.cpus else models.named(None)


@lru_cache(maxsize=1024)
def _counterpart(port: str, is_set: bool, model: Model, judging: Model, processor: Processor) -> str:
    """For a counter, or a set without its survey: all that is known of it is some model's resource."""
    if not is_set and port in model.resources:
        return port
    resource = port.removeprefix("ports(").removesuffix(")")
    parts = {resource} if is_set else {*resource.split("|")}
    models, isa = load_models(processor.arch), load_isa(processor.arch)
    origins = chain([_bundled(processor)], map(models.named, models.model_names), [judging])
    origin = next((each for each in origins if parts <= each.resources.keys()), None)
    if origin and len(parts) > 1:
        # A set that several counters cover is the resource that has just their units, if there is one.
        units = frozenset().union(*map(origin.units_of, parts))
        if whole := next((each for each in origin.resources if origin.units_of(each) == units), None):
            return _counterpart(whole, is_set, model, judging, processor)
    if origin is None or model.is_default:
        return port
    if not is_set:
        return counted_counterpart(resource, origin, model, isa) or resource
    if origin is model:
        # Of groups with the same units, a bundled model uses the first, and an imported one any.
        return next(each for each in model.resources if model.units_of(each) == model.units_of(resource))
    if resource in model.resources and size_of(resource, model) == size_of(resource, origin):
        return resource
    from pyexegesis.code.generate.generator import target_for

    blockers = target_for(processor).uop_probes.blockers
    candidates = dict.fromkeys(opcode for bits in _VECTOR_BITS for opcode in blockers(bits))
    return set_counterpart(resource, origin, model, candidates, isa) or neutral_name(resource)
