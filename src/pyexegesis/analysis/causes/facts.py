"""The definition behind each fact about the core as a whole, and its edit in words."""

from collections.abc import Iterable
from functools import lru_cache

from pyexegesis.analysis.causes.lines import resource_definition, width_definition
from pyexegesis.analysis.causes.words import some_of
from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.edit import Edit
from pyexegesis.analysis.fitting.facts import Core
from pyexegesis.analysis.verdicts.machine import parameter_of
from pyexegesis.arch import load_arch
from pyexegesis.model.definitions import TUNING, Definition
from pyexegesis.model.model import Model
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

_IDIOM_LISTS = {
    "zero_idiom": "IsZeroIdiomFunction",
    "dependency_breaker": "IsDepBreakingFunction",
    "eliminated_move": "IsOptimizableRegisterMove",
}


def edit_of_facts(findings: Iterable[Check], core: Core) -> Edit:
    keys = {check.key for check in findings}
    return Edit(
        tuple([each for each in core.parameters if each.check.key in keys]),
        tuple([each for each in core.idioms if each.check.key in keys]),
    )


def _resource_of_set(check: Check, model: Model) -> str | None:
    names = check.assessment.notes if check.key.mode == "port_set" else ()
    return next((name for name in names if name in model.resources), None)


def definition_of_fact(check: Check, model: Model, processor: Processor, cpu_place: str) -> Definition:
    mode, subject, machine = check.key.mode, check.key.subject, model.machine
    if subject == "dispatch_width":
        return width_definition(model)
    if name := _resource_of_set(check, model):
        return resource_definition(model, name)
    if mode in _IDIOM_LISTS:
        return Definition("machine", _IDIOM_LISTS[mode], _place_of_list(mode, model))
    if mode == "fusion":
        return tuning_definition(cpu_place)
    if mode == "bypass":
        return Definition("machine", "SchedReadAdvance", machine.location)
    return Definition("machine", *parameter_of(subject, model, processor)[:2])


@lru_cache(maxsize=len(_IDIOM_LISTS))
def _place_of_list(mode: str, model: Model) -> str:
    lists = (
        rule.zero_idioms if mode == "zero_idiom" else rule.dependency_breakers
        for rule in model.rules.values()
    )
    places = (each.location for idioms in lists for each in idioms if mode != "eliminated_move")
    return next(places, model.machine.location)


def tuning_definition(cpu_place: str) -> Definition:
    """Fusion and false dependencies are no part of a scheduling model."""
    return Definition("machine", TUNING, cpu_place)


def has_feature(check: Check, processor: Processor) -> bool:
    """Whether a tuning feature of LLVM's says what was measured."""
    return check.key.mode == "latency" and _feature(check, processor) is not None


def is_rate(check: Check) -> bool:
    return check.key.subject.endswith("_per_cycle")


def _feature(check: Check, processor: Processor) -> str | None:
    opcode = load_isa(processor.arch).opcode(check.key.subject)
    return load_arch(processor.arch).false_dependency_feature(opcode)


def fact_steps(findings: Iterable[Check], processor: Processor) -> list[str]:
    """What to change, for findings that have one definition."""
    steps: dict[str, list[str]] = {}
    for check in findings:
        mode, subject = check.key.mode, check.key.subject
        if mode == "latency":
            feature = _feature(check, processor)
            verb = f"add {feature} for" if feature else "no feature tells of the false dependency of"
            steps.setdefault(verb, []).append(subject)
        elif mode == "bypass":
            steps.setdefault("add reads that tell domains apart, for", []).append(subject)
        elif mode in _IDIOM_LISTS or mode == "fusion":
            verb = "add" if check.value else "remove"
            steps.setdefault(f"{verb} the fusion of" if mode == "fusion" else verb, []).append(subject)
        else:
            value = {"lower": "at least ", "upper": "at most "}.get(
                check.bound, ""
            ) + f"{round(check.value, 1 if is_rate(check) else 0):g}"
            name = subject.replace("_per_", " a ").replace("_", " ")
            steps[f"{name} {round(check.model or 0, 1):g} -> {value}"] = []
    return [f"{verb} {some_of(names)}".rstrip() for verb, names in steps.items()]
