"""What the measurements of an opcode ask of its class."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.tolerance import RELATIVE, path_verdict, verdict_of
from pyexegesis.analysis.verdicts.paths import offset_of
from pyexegesis.core.measurement import Bound
from pyexegesis.isa import Opcode
from pyexegesis.model import arithmetic
from pyexegesis.model.model import def_count, def_index, use_index
from pyexegesis.model.types import SchedClass

Ports = frozenset[str]
Usage = tuple[tuple[Ports, int], ...]
"""Uops by their set of ports."""
NONE = -1  # for the index of an end that is no operand

# A chain this fast shows only how quickly copies can be renamed.
_NO_LATENCY_BELOW = 0.75
# An upper bound is rounded down, unless noise alone can have put it below the next whole number.
_NEARLY_WHOLE = 0.2
# A cost is in findings. To each is added so much for every doubling by which the model is off.
_BY_ERROR = 0.25
# A value that agrees without being the nearest costs too little ever to outweigh a finding.
INEXACT = 1e-6
_SOFTENING = 0.25  # so that 0 against 1 is a large error, and not an infinite one


def cost_of_finding(measured: float, model: float) -> float:
    return 1 + _BY_ERROR * abs(math.log2((max(measured, 0) + _SOFTENING) / (max(model, 0) + _SOFTENING)))


class Whole(NamedTuple):
    """A measured latency or uop count."""

    best: tuple[int, ...]  # the nearest; for an upper bound, none
    low: int
    high: int  # these two and all between them agree with it

    def cost(self, value: int) -> float:
        if value in self.best:
            return 0.0
        if self.low <= value <= self.high:
            return INEXACT * abs(value - self.best[0]) if self.best else 0.0
        return cost_of_finding(self.best[0] if self.best else self.high, value)

    @property
    def choices(self) -> tuple[int, ...]:
        return self.best or (self.high,)


class Path(NamedTuple):
    use: int
    write: int
    cycles: Whole


class Rate(NamedTuple):
    cycles: float
    bound: Bound

    def cost(self, cycles: float) -> float:
        if verdict_of(self.cycles, cycles, None, self.bound) == "differs":
            return cost_of_finding(self.cycles, cycles)
        return INEXACT * abs(self.cycles - cycles) * (self.bound == "exact")


class Work(NamedTuple):
    """All that bears on a class's uops and resources. None is what was not measured."""

    uops: Whole | None = None
    rate: Rate | None = None
    usage: Usage | None = None
    confined: Usage = ()  # the uops that cannot leave each set that was clearly measured


class Case(NamedTuple):
    """When an opcode is slower than its class says, which needs a variant."""

    predicate: str  # as TableGen
    evidence: str
    rate: Rate | None = None
    delay: int = 0  # added to its latencies
    turns: int = 0  # by which its cycles on resources are multiplied, if they are


class Wanted(NamedTuple):
    paths: tuple[Path, ...]
    work: Work
    addresses: frozenset[int]  # the uses that are parts of an address
    accesses: frozenset[str]  # load, store


def wanted_of(
    opcode: Opcode,
    entry: SchedClass,
    checks: Sequence[Check],
    ports: tuple[Usage | None, Usage],
    references: Mapping[str, int],
) -> Wanted:
    """`references` has the latencies of the plain opcodes from which some paths are measured."""
    rate = next((each for each in checks if each.key.mode == "inverse_throughput"), None)
    # Without the model's value, the model counts another kind of uop.
    count = next((each for each in checks if each.key.is_uop_count and each.model is not None), None)
    is_eliminated = count and count.verdict == "inconclusive" and count.bound == "exact" and count.is_steady
    work = Work(
        _whole(count.readings, None, count.bound) if count and not is_eliminated else None,
        Rate(float(f"{rate.value:.2g}"), rate.bound) if rate and rate.bound != "lower" else None,
        *ports,
    )
    paths = [
        _path(opcode, entry, each, work.rate, references) for each in checks if each.key.mode == "latency"
    ]
    uses = opcode.operands[def_count(opcode) :]
    wanted: Wanted = _shared(
        Wanted(
            _shared(tuple(sorted(filter(None, paths)))),
            _shared(work),
            _shared(frozenset([at for at, operand in enumerate(uses) if operand.role])),
            _shared(opcode.traits & {"load", "store"}),
        )
    )
    return wanted


@lru_cache(maxsize=8192, typed=True)
def _shared(value: Any) -> Any:
    """The first that was equal to it, since a sweep's opcodes ask for the same again and again."""
    return value


def is_modelled(check: Check) -> bool:
    """Whether a model has a value for such a path at all."""
    if (path := check.path) is None:
        return True
    is_through_memory = "memory" in (path.source, path.destination)
    return path.case != "fast" and path.kind != "false_dependency" and not is_through_memory


def offset_in(check: Check, references: Mapping[str, int]) -> float | None:
    if check.path is None or not check.path.reference or not references.keys() >= {*check.path.reference}:
        return None
    return offset_of(check.path, sum([references[name] for name in check.path.reference]))


def _path(
    opcode: Opcode,
    entry: SchedClass,
    check: Check,
    rate: Rate | None,
    references: Mapping[str, int],
) -> Path | None:
    if not is_modelled(check) or check.bound == "lower":
        return None
    path = check.path
    try:
        use, write = (
            (use_index(opcode, path.source), def_index(opcode, path.destination)) if path else (NONE,) * 2
        )
    except (ValueError, IndexError):
        use = write = NONE  # LLVM lists no operand for a register stack
    if write == NONE and check.verdict not in ("agrees", "differs"):
        return None
    own = [each.write_id for each in entry.advances if each.use_index == use]
    if own and not {0, arithmetic.write_of(entry, write).write_id}.intersection(own):
        use = NONE  # its advance is for the results of other writes
    offset = offset_in(check, references)
    short = path.short_chain - (offset or 0) if path and path.short_chain is not None else None
    readings = tuple([round(each - (offset or 0), 1) for each in check.readings])
    cycles = _whole(readings, short and round(short, 1), check.bound if offset is None else "exact")
    if rate and verdict_of(check.value, rate.cycles) == "agrees":
        cycles = cycles._replace(low=0)  # no chain is faster than independent copies
    if offset is not None and opcode.name in references:
        return Path(NONE, write, _exactly(references[opcode.name]))  # other opcodes' values count on it
    return Path(use, write, cycles)


def _exactly(value: int) -> Whole:
    return Whole((value,), value, value)


@lru_cache(maxsize=8192)
def _whole(readings: tuple[float, ...], short_chain: float | None, bound: Bound) -> Whole:
    value = max(sorted(readings)[(len(readings) - 1) // 2], 0.0)
    nearest = 0 if value < _NO_LATENCY_BELOW else round(value)
    if bound == "upper":
        return Whole((), 0, math.floor(value + _NEARLY_WHOLE))
    # A model agrees from about value / 1.1 to value / 0.9, so only those two ends need a look.
    ends = min(readings) / (1 + RELATIVE), max(readings) / (1 - RELATIVE)
    agreeing = [
        whole
        for end in ends
        for whole in range(max(round(end) - 1, 0), round(end) + 2)
        if any(path_verdict(each, None, None, whole, None, bound) == "agrees" for each in readings)
    ]
    best = (nearest,) if short_chain is None else (max(round(short_chain), 0), nearest)
    return Whole(best, min([*agreeing, *best]), max([*agreeing, *best]))
