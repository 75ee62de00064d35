"""A result as the public `Measurement`, which every file stores, and a stored one as a result."""

from collections.abc import Mapping
from itertools import repeat
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.structs import astuple

from pyexegesis.analysis.assessment import Assessment, Expected, ExpectedPort
from pyexegesis.analysis.checks import UNCONFIRMED, Result
from pyexegesis.core.keys import PORT
from pyexegesis.core.measurement import Bound, Case, Measurement, Path, Verdict
from pyexegesis.core.observation import (
    LoopRun,
    Observation,
    ObservedPath,
    PortKind,
    Ports,
    Reduced,
    Repeat,
    UopKind,
)
from pyexegesis.core.ports import SET_NAME, parse_map, renamed, renamed_path

FOREIGN = "llvm-exegesis"  # the origin of a record that we did not measure
_MODEL_NOTE = "model: "
# Noise may take a value a little below zero, and no code that ends takes 1e12 cycles.
_IN_RANGE = msgspec.Meta(gt=-1, lt=10**12)
Amount = Annotated[float, _IN_RANGE]  # of cycles or uops
_Uops = dict[str, Annotated[int, _IN_RANGE] | Amount]  # whole numbers are written back as they came
PortUsage = dict[Annotated[str, msgspec.Meta(pattern=f"^{SET_NAME}$")], Annotated[int, _IN_RANGE] | Amount]
_V = TypeVar("_V")
_new = tuple.__new__  # as `_make`, in a third of the time
_EMPTY: Mapping[Any, Any] = {}  # shared, since a sweep would otherwise hold an empty one for each record
_UNJUDGED = repeat(Expected())


class _StoredPorts(msgspec.Struct, gc=False):
    uops: _Uops | None = None
    kind: PortKind | None = None
    bound: Bound | None = None
    sets: _Uops | None = None
    confined: _Uops | None = None
    map: str = ""
    cycles: Amount | None = None


class _StoredRepeat(msgspec.Struct, gc=False):
    seed: int | None
    value: float | None
    uncertainty: float
    bound: Bound
    ports: _StoredPorts | None = None
    reference_value: float | None = None
    short_chain: float | None = None


class _StoredLoop(msgspec.Struct, gc=False):
    trips: tuple[int, ...]
    path: dict[str, float]
    is_steady: bool
    data: str
    footprint_bytes: int
    offset_in_line: int


class _StoredReduced(msgspec.Struct, gc=False):
    name: str
    asm: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    instructions: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    value: Amount
    uncertainty: Amount


class _Details(msgspec.Struct, gc=False):
    triple: str | None = None
    origin: str | None = None
    cases: dict[Case, Amount] = {}
    uop_kind: UopKind | None = None
    uop_methods: tuple[str, ...] = ()
    port_kind: PortKind | None = None
    port_sets: _Uops | None = None
    confined_uops: _Uops | None = None
    port_map: str = ""
    port_cycles: Amount | None = None
    port_names: dict[str, str] = {}
    port_bound: Bound | None = None
    port_counts: dict[str, str] = {}
    code: str | None = None
    config: str = ""
    occurrence: int = 0
    related: dict[str, float | str] = {}
    loop: _StoredLoop | None = None
    reduced: _StoredReduced | None = None
    reduced_model: Amount | None = None
    machine: str | None = None
    repeats: dict[str, list[_StoredRepeat]] = {}
    port_keys: dict[str, str] = {}
    sched_class: str | None = None
    bottleneck: str | None = None
    count_verdict: Verdict | None = None
    port_values: _Uops = {}
    port_model: dict[str, float | None] = {}
    port_verdicts: dict[str, Verdict | None] = {}
    resource_verdicts: dict[str, ExpectedPort] = {}


def measurement_of(result: Result, is_final: bool = True) -> Measurement:
    """Final verdicts take the repeats into account."""
    seen, said = result.observation, result.final_assessment if is_final else result.assessment
    paths = None if seen.paths is None else tuple(map(_path_of, seen.paths, said.paths or _UNJUDGED))
    ports, bound = seen.ports, said.bound or seen.bound
    # By position, which is several times as quick over a sweep as by keyword.
    fields = (
        seen.opcode, seen.mode, seen.cpu, seen.host, seen.status, seen.reason, seen.source,
        seen.value, seen.uncertainty, bound, said.model, said.verdict, paths,
        ports and _renamed(ports.uops, said.port_names), seen.asm, seen.seed, seen.helpers,
        seen.initial_values, seen.validation, said.model_id, seen.arch, seen.instructions, seen.samples,
        _notes(seen, said), _details(seen, said), ports and seen.port_usage,
        seen.name, seen.function, seen.events, seen.relative,
    )  # fmt: skip
    return _new(Measurement, fields)


def _path_of(seen: ObservedPath, said: Expected) -> Path:
    """It is an ObservedPath with half of an Expected after its fourth field, and half at its end."""
    own = astuple(seen)
    return _new(Path, (*own[:4], said.model, said.verdict, *own[4:], said.compared, said.reason))


def _observed_path(path: Path) -> ObservedPath:
    own: tuple[Any, ...] = path[:4] + path[6:-2]
    return ObservedPath(*own)


def notes_of(result: Result) -> tuple[str, ...]:
    return _notes(result.observation, result.final_assessment)


def _notes(seen: Observation, said: Assessment) -> tuple[str, ...]:
    if not said.notes:
        return seen.notes
    return (
        *seen.notes,
        *[note if note == UNCONFIRMED else _MODEL_NOTE + note for note in said.notes],
    )


def _details(seen: Observation, said: Assessment) -> dict[str, Any]:
    ports, names = seen.ports, said.port_names
    details: dict[str, Any] = {}
    if seen.triple is not None:
        details["triple"] = seen.triple
    if seen.is_foreign:
        details["origin"] = FOREIGN
    if seen.cases:
        details["cases"] = seen.cases
    if seen.uop_kind:
        details["uop_kind"] = seen.uop_kind
    if seen.uop_methods:
        details["uop_methods"] = list(seen.uop_methods)
    if ports:
        of_ports = {
            "port_kind": ports.kind,
            "port_sets": _renamed(ports.sets, names),
            "confined_uops": ports.confined if ports.map else _renamed(ports.confined, names),
            "port_map": ports.map or None,
            "port_cycles": ports.cycles,
            "port_names": {port: names[port] for port in seen.port_usage or () if port in names} or None,
            "port_bound": ports.bound,
            "port_counts": _renamed(seen.port_counts, names) or None,
        }
        details |= {key: value for key, value in of_ports.items() if value is not None}
    if seen.code is not None:
        details["code"] = seen.code.hex()
    if seen.config:
        details["config"] = seen.config
    if seen.loop:
        details["loop"] = seen.loop._asdict() | {"trips": list(seen.loop.trips)}
    if part := seen.reduced:
        details["reduced"] = part._asdict() | {"asm": list(part.asm), "instructions": list(part.instructions)}
        details["reduced_model"] = said.reduced_model
    if seen.occurrence:
        details["occurrence"] = seen.occurrence
    if seen.related:
        details["related"] = seen.related
    if seen.machine is not None:
        details["machine"] = seen.machine
    if seen.repeats:
        details["repeats"] = stored_repeats(Result(seen, said))
    if ports and names and (keys := _port_keys(ports, said)):
        details["port_keys"] = keys
    if said.sched_class is not None:
        details["sched_class"] = said.sched_class
    if said.uop_count:
        details["count_verdict"] = said.uop_count.verdict
    if said.ports:
        judged = {renamed(port, names): each for port, each in said.ports.items()}
        uops = _renamed(seen.port_uops, names) or {}
        if sums := {port: each.value for port, each in judged.items() if each.value != uops.get(port, 0)}:
            details["port_values"] = sums
        details["port_model"] = {port: each.model for port, each in judged.items()}
        details["port_verdicts"] = {port: each.verdict for port, each in judged.items()}
    if said.resources and not seen.are_ports_sets:
        details["resource_verdicts"] = {name: list(each) for name, each in said.resources.items()}
    if said.bottleneck is not None:
        details["bottleneck"] = said.bottleneck
    return details


def stored_repeats(result: Result) -> dict[str, list[dict[str, Any]]]:
    """The repeats by the paths of their checks' keys."""
    return {
        renamed_path(path, result.assessment.port_keys): list(map(_stored_repeat, repeats))
        for path, repeats in result.repeats.items()
    }


def _stored_repeat(again: Repeat) -> dict[str, Any]:
    seed, value, uncertainty, bound, ports, reference_value, short_chain = astuple(again)
    stored: dict[str, Any] = {"seed": seed, "value": value, "uncertainty": uncertainty, "bound": bound}
    if ports:
        pairs = zip(Ports._fields, ports, strict=True)
        stored["ports"] = {key: each for key, each in pairs if each is not None and each != ""}
    if reference_value is not None:
        stored["reference_value"] = reference_value
    if short_chain is not None:
        stored["short_chain"] = short_chain
    return stored


def _observed_repeat(stored: _StoredRepeat) -> Repeat:
    fields = astuple(stored)
    if stored.ports:
        fields = stored.seed, None, *fields[2:4], _new(Ports, astuple(stored.ports)), *fields[5:]
    return Repeat(*fields)


def _port_keys(ports: Ports, said: Assessment) -> dict[str, str]:
    """For counters, and for the sets of format 1, which have no other name than some model's."""
    listed = [] if ports.kind == "confined" else [*(ports.uops or ())]
    listed += [] if ports.map else [*(ports.sets or ()), *(ports.confined or ())]
    pairs = [(renamed(port, said.port_names), renamed(port, said.port_keys)) for port in listed]
    return {name: key for name, key in pairs if name != key}


def _renamed(values: Mapping[str, _V] | None, names: Mapping[str, str]) -> Mapping[str, _V] | None:
    return (
        {(names.get(port) or renamed(port, names)): value for port, value in values.items()}
        if values and names
        else values
    )


def result_of(record: Measurement, repeats: str | None = None) -> Result:
    """The observation, and apart from it what the record's model said. ValueError if it is damaged.

    A history has the `repeats` apart, as JSON.
    """
    try:
        details = msgspec.convert(record.details, _Details, strict=False)
        if repeats:
            details.repeats = msgspec.json.decode(repeats, type=dict[str, list[_StoredRepeat]])
    except msgspec.ValidationError as error:
        raise ValueError(f"its details are damaged: {error}") from None
    notes, model_notes = [], []
    for note in record.notes:
        if note.startswith(_MODEL_NOTE) or note == UNCONFIRMED:
            model_notes.append(note.removeprefix(_MODEL_NOTE))
        else:
            notes.append(note)
    is_foreign = details.origin == FOREIGN
    # llvm-exegesis knows no bounds, so one on its throughput is a model's conclusion.
    is_concluded = is_foreign and record.mode == "inverse_throughput" and record.bound == "upper"
    paths, repeated = record.paths, _EMPTY
    if details.repeats:
        repeated = {path: list(map(_observed_repeat, more)) for path, more in details.repeats.items()}
    seen = Observation(
        record.opcode,
        record.mode,
        record.cpu,
        record.arch,
        record.host,
        record.status,
        record.reason,
        record.source,
        record.value,
        record.uncertainty,
        "exact" if is_concluded else record.bound,
        record.samples,
        record.validation,
        tuple(notes),
        record.instructions,
        record.asm,
        record.helpers,
        record.initial_values,
        record.seed,
        None if details.code is None else bytes.fromhex(details.code),
        None if paths is None else tuple(map(_observed_path, paths)),
        cases=details.cases or _EMPTY,
        uop_kind=details.uop_kind,
        uop_methods=details.uop_methods,
        name=record.name,
        function=record.function,
        events=record.events,
        relative=record.relative,
        occurrence=details.occurrence,
        loop=LoopRun(*astuple(details.loop)) if details.loop else None,
        related=details.related or _EMPTY,
        machine=details.machine,
        reduced=Reduced(*astuple(details.reduced)) if details.reduced else None,
        repeats=repeated,
        is_foreign=is_foreign,
        triple=details.triple,
        config=details.config,
    )
    said = Assessment(
        record.model,
        record.verdict,
        tuple(model_notes),
        record.model_id,
        details.sched_class,
        details.bottleneck,
        details.reduced_model,
        bound="upper" if is_concluded else None,
        paths=tuple([Expected(p.model, p.verdict, p.compared, p.reason) for p in paths]) if paths else (),
        uop_count=Expected(record.model, details.count_verdict)
        if "count_verdict" in record.details
        else None,
    )
    if record.ports is None and details.port_kind is None and details.port_sets is None:
        return Result(seen, said)
    return _with_ports(seen, said, record, details)


def _with_ports(seen: Observation, said: Assessment, record: Measurement, details: _Details) -> Result:
    """A numbered set is observed under its numbers, and any other port under its key."""
    parse_map(details.port_map)
    keys, are_sets = details.port_keys, details.port_kind == "confined"
    sets = record.port_usage if details.port_map else _renamed(details.port_sets, keys)
    ports = Ports(
        sets if are_sets and details.port_map else _renamed(record.ports, keys),
        details.port_kind,
        details.port_bound,
        sets,
        details.confined_uops if details.port_map else _renamed(details.confined_uops, keys),
        details.port_map,
        details.port_cycles,
    )
    values = {**(record.ports or {}), **details.port_values}
    judged = {
        renamed(port, keys): ExpectedPort(values.get(port, 0.0), details.port_model.get(port), verdict)
        for port, verdict in details.port_verdicts.items()
    }
    repeated = {
        path: [each.value for each in more] for path, more in details.repeats.items() if path.startswith(PORT)
    }
    return Result(
        seen._replace(ports=ports, port_counts=_renamed(details.port_counts, keys) or _EMPTY),
        said._replace(
            ports=judged,
            resources=(judged if are_sets and seen.opcode else details.resource_verdicts) or _EMPTY,
            port_repeats=repeated or _EMPTY,
            port_names={**{key: name for name, key in keys.items()}, **details.port_names} or _EMPTY,
        ),
    )
