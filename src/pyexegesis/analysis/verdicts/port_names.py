"""A record's ports under the names of the model that judges it. A model lends names, and never a value.

A finding must outlive a model's edits, so its key has the port's name in the CPU's bundled model.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from pyexegesis.analysis.verdicts.resources import counted_counterpart, set_counterpart, set_names
from pyexegesis.core.measurement import Measurement
from pyexegesis.core.ports import KEYS, SURVEY, neutral_name, parse_survey, survey_text
from pyexegesis.model.model import Model
from pyexegesis.model.models import load_models
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

_BY_PORT = ("port_sets", "confined_uops")
_NAME = re.compile(r"ports\(\w+\)|[\w|]+")
# Each has a survey of its own.
_VECTOR_BITS = (128, 512)


def with_model_names(record: Measurement, model: Model, processor: Processor) -> Measurement:
    details = dict(record.details)
    is_judged_alike = record.model_id in (None, processor.model_id)
    survey, are_sets = details.get(SURVEY, ""), details.get("port_kind") == "confined"
    names = _names(model, processor, survey, are_sets, is_judged_alike, tuple(details.pop(KEYS, {}).items()))

    def renamed(values: Mapping[str, Any]) -> dict[str, Any]:
        return {names.name(port): value for port, value in values.items()}

    ports = [*(record.ports or ()), *[port for key in _BY_PORT for port in details.get(key, ())]]
    details |= {key: renamed(details[key]) for key in _BY_PORT if key in details}
    if keys := {name: key for port in ports if (name := names.name(port)) != (key := names.key(port))}:
        details[KEYS] = keys
    if survey:
        details[SURVEY] = names.survey
    known = {*ports, *names.surveyed}
    notes = tuple(
        [
            _NAME.sub(lambda word: names.name(word[0]) if word[0] in known else word[0], n)
            for n in record.notes
        ]
    )
    return record._replace(ports=record.ports and renamed(record.ports), details=details, notes=notes)


class _Names:
    """From the names that records have: those in the judging model, and those that findings keep."""

    def __init__(
        self,
        model: Model,
        processor: Processor,
        survey: str,
        are_sets: bool,
        is_judged_alike: bool,
        keys: tuple[tuple[str, str], ...],
    ) -> None:
        self._model, self._processor, self._isa = model, processor, load_isa(processor.arch)
        self._are_sets, self._is_judged_alike, self._keys = are_sets, is_judged_alike, dict(keys)
        self._bundled = load_models(processor.arch)
        is_listed = processor.name in self._bundled.cpus
        self._own = self._bundled.model(processor.name) if is_listed else self._bundled.named(None)
        self._sets = parse_survey(survey)
        self.surveyed = [each.name for each in self._sets]
        self.name, self.key = self._in(model), self._in(self._own)
        self.survey = survey_text(each._replace(name=self.name(each.name)) for each in self._sets)

    def _in(self, model: Model) -> Callable[[str], str]:
        surveyed = dict(zip(self.surveyed, set_names(self._sets, model, self._isa), strict=True))
        return cache(
            lambda port: "&".join([surveyed.get(part) or self._tied(part, model) for part in port.split("&")])
        )

    def _tied(self, name: str, model: Model) -> str:
        """For a counter, or a set without its survey: all that is known of it is another model's resource."""
        is_own = name in self._model.resources and (self._is_judged_alike or not self._are_sets)
        if is_own and model is self._model:
            return name
        known = self._keys.get(name, name)
        resource = known.removeprefix("ports(").removesuffix(")")
        parts = [resource] if self._are_sets else resource.split("|")
        origins = (each for each in self._origins() if {*parts} <= each.resources.keys())
        if (origin := next(origins, None)) is None or model.is_default:
            return known
        if not self._are_sets and resource in model.resources:
            return resource
        if not self._are_sets:
            return counted_counterpart(resource, origin, model, self._isa) or resource
        if origin is model:
            # Of groups with the same units, a bundled model uses the first, and an imported one any.
            return next(each for each in model.resources if model.units_of(each) == model.units_of(resource))
        from pyexegesis.code.generate.generator import target_for

        blockers = target_for(self._processor).uop_probes.blockers
        candidates = dict.fromkeys(opcode for bits in _VECTOR_BITS for opcode in blockers(bits))
        return set_counterpart(resource, origin, model, candidates, self._isa) or neutral_name(resource)

    def _origins(self) -> Iterator[Model]:
        yield self._own
        yield from map(self._bundled.named, self._bundled.model_names)
        yield self._model


_names = lru_cache(maxsize=1024)(_Names)
