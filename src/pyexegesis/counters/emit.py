"""Counter tables as TOML or TableGen declares them, where a `place` is `file:line`.

`emit` checks and flattens them by the rules of `llvm-tblgen -gen-exegesis`.
Its result is JSON, and names each counter by its index in `names`:

    names      every counter, once, sorted
    issue      [counter, resource, place], the tables' issue counters one after another
    tables     name, cycles, uops, issue as [offset, count], validation as [kind, counter]
               in event-number order, encodings, meanings, pmu, note
    bindings   [cpu, index of a table], sorted, so that the default with its empty name is first
    efficiency the same, for the efficiency cores of hybrid CPUs
    resources  by CPU, the resources of the models that came with the tables, or null
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.counters.events import Encoding, Meaning, terms
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES

FORMAT_VERSION = 1
Emitted = dict[str, Any]


class IssueCounter(NamedTuple):
    resource: str
    counter: str
    place: str


class ValidationCounter(NamedTuple):
    number: int
    kind: str
    counter: str
    place: str


class Counters(NamedTuple):
    name: str
    place: str
    cycles: str = ""
    uops: str = ""
    issue: Sequence[IssueCounter] = ()
    validation: Sequence[ValidationCounter] = ()
    encodings: Mapping[str, Encoding] = {}
    pmu: str = ""  # libpfm's name for the PMU that has the other events
    note: str = ""
    meanings: Mapping[str, Meaning] = {}


class Binding(NamedTuple):
    cpu: str  # empty for the default
    counters: str
    place: str
    efficiency: bool = False  # for the efficiency cores of a hybrid CPU


class Declared(NamedTuple):
    origin: str
    targets: Sequence[tuple[str, str]]  # each name with its place
    counters: Sequence[Counters]
    bindings: Sequence[Binding]
    resources: Mapping[str, Sequence[str]] | None = None  # by CPU, where the source has models too


def emit(declared: Declared) -> Emitted:
    target = _only_target(declared)
    if not declared.bindings:
        raise InputError(f"{declared.targets[0][1]}: no CPU is bound to counters; bind at least one")
    for counters in declared.counters:
        _check(counters)
    names = sorted({name for counters in declared.counters for name in counters_in(counters)})
    number = {name: index for index, name in enumerate(names)}
    issue: list[list[Any]] = []
    tables = []
    for counters in declared.counters:
        validation = sorted(counters.validation, key=lambda each: each.number)
        tables.append(
            {
                "name": counters.name,
                "cycles": number.get(counters.cycles),
                "uops": number.get(counters.uops),
                "issue": [len(issue), len(counters.issue)],
                "validation": [[each.kind, number[each.counter]] for each in validation],
                "encodings": {event: each.as_record() for event, each in sorted(counters.encodings.items())},
                "meanings": {event: each.as_record() for event, each in sorted(counters.meanings.items())},
                "pmu": counters.pmu,
                "note": counters.note,
            }
        )
        issue += [[number[each.counter], each.resource, each.place] for each in counters.issue]
    position = {counters.name: index for index, counters in enumerate(declared.counters)}
    return {
        "format_version": FORMAT_VERSION,
        "target": target,
        "names": names,
        "issue": issue,
        "tables": tables,
        "bindings": _sorted_bindings([each for each in declared.bindings if not each.efficiency], position),
        "efficiency": _sorted_bindings([each for each in declared.bindings if each.efficiency], position),
        "resources": declared.resources,
    }


def counters_in(counters: Counters) -> Iterator[str]:
    yield from filter(None, (counters.cycles, counters.uops))
    yield from (each.counter for each in counters.issue)
    yield from (each.counter for each in counters.validation)


def _only_target(declared: Declared) -> str:
    if not declared.targets:
        place = declared.bindings[0].place if declared.bindings else f"{declared.origin}:1"
        example = load_arch(ARCHES[0]).llvm_target
        raise InputError(
            f'{place}: these tables have no target; declare one, as `target = "{example}"` in TOML '
            f"or `def {example} : Target` in TableGen"
        )
    (first, first_place), *others = declared.targets
    if others:
        name, place = others[0]
        raise InputError(f"{place}: several targets: {name} here, and {first} at {first_place}; keep one")
    return first


def _check(counters: Counters) -> None:
    seen = set()
    for resource, _, place in counters.issue:
        if not resource:
            raise InputError(f"{place}: empty resource name in {counters.name}; name the model's resource")
        if resource in seen:
            raise InputError(
                f"{place}: duplicate resource name {resource} in {counters.name}; "
                "to add events up, write them as one counter, `a + b`"
            )
        seen.add(resource)
    used = [(counter, counters.place) for counter in (counters.cycles, counters.uops) if counter]
    used += [(each.counter, each.place) for each in counters.issue]
    used += [(each.counter, each.place) for each in counters.validation]
    for counter, place in used:
        if not all(terms(counter)):
            raise InputError(f"{place}: the counter {counter!r} in {counters.name} lacks an event name")


def _sorted_bindings(bindings: Sequence[Binding], position: Mapping[str, int]) -> list[list[Any]]:
    by_cpu: dict[str, Binding] = {}
    for binding in bindings:
        first = by_cpu.setdefault(binding.cpu, binding)
        if first is not binding:
            cpu = binding.cpu or "the default"
            raise InputError(f"{binding.place}: {cpu} is already bound at {first.place}; keep one binding")
    return [[cpu, position[binding.counters]] for cpu, binding in sorted(by_cpu.items())]
