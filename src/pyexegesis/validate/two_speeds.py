"""Throughputs with two speeds, learned from a sweep itself.

Some instructions keep one of two speeds for minutes, in every process, so no repeat shows the other. But a
sweep has many opcodes of one form, and catches some of them going from one speed to the other.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import median
from typing import NamedTuple

from pyexegesis.analysis.assessment import compared
from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.tolerance import RELATIVE, is_scattered
from pyexegesis.arch import load_arch
from pyexegesis.core.observation import Observation
from pyexegesis.isa import ArchName
from pyexegesis.tables import load_isa

# Two processes that are in the same state read a throughput this alike.
SAME_SPEED = 0.04
# Fewer of a form's opcodes than this may have a cause of their own, such as a carry.
_LEAST_SHARE_OF_OPCODES = 0.1
_FEWEST_OPCODES = 8  # noise does not give so many the same two speeds


class _Speeds(NamedTuple):
    fast: float
    slow: float


def with_both_speeds(results: Sequence[Result]) -> list[Result]:
    """The results. A throughput at one of its form's two speeds gets an uncertainty that covers the other."""
    records = [each.observation for each in results]
    timed = [each for each in records if each.mode == "inverse_throughput" and each.status == "ok"]
    # Once is enough, or one speed's new uncertainty would suggest a third.
    timed = [each for each in timed if not each.related]
    seen = {id(record): speeds for record in timed if (speeds := _own_speeds(record))}
    if len(seen) < _FEWEST_OPCODES:
        return list(results)
    caught: dict[object, list[_Speeds]] = defaultdict(list)
    for record in timed:
        if record.opcode and id(record) in seen:
            caught[record.cpu, _form(record.arch, record.opcode)].append(seen[id(record)])
    by_value: dict[float | None, list[Observation]] = defaultdict(list)
    for record in timed:
        by_value[record.value].append(record)
    shared: dict[int, _Speeds] = {}
    for form, own in caught.items():
        for speeds, count in _common(own):
            # The form comes last, since it takes the longest to find.
            members = [
                each
                for value, alike in by_value.items()
                if is_same_speed(value, speeds.fast) or is_same_speed(value, speeds.slow)
                for each in alike
                if each.opcode and (each.cpu, _form(each.arch, each.opcode)) == form
            ]
            if count >= _LEAST_SHARE_OF_OPCODES * len(members):
                shared |= dict.fromkeys(map(id, members), speeds)
    return [_covering(each, both) if (both := shared.get(id(each.observation))) else each for each in results]


def _own_speeds(record: Observation) -> _Speeds | None:
    """A throughput is the best speed that was seen, so another lies above it."""
    fast = record.value or 0.0
    if not is_scattered(fast, record.uncertainty):
        return None
    slower = [sample for sample in record.samples if sample > fast * (1 + RELATIVE)]
    return _Speeds(fast, median(slower)) if slower else None


@cache
def _form(arch: ArchName, name: str) -> object:
    """The register files that it writes and its kinds of memory access, which decide what it waits for."""
    isa = load_isa(arch)
    opcode = isa.opcode(name)
    effects = load_arch(arch).effects(opcode)
    written = [opcode.operands[place.at] for place in effects.writes if isinstance(place.at, int)]
    classes = [each.register_class for each in written if each.register_class]
    files = {isa.registers[isa.register_classes[each][0]].root.rstrip("0123456789") for each in classes}
    return frozenset(files), effects.loads, effects.stores


def _common(seen: Sequence[_Speeds]) -> Iterator[tuple[_Speeds, int]]:
    """The speeds that enough opcodes have shown, each with the number of those."""
    while len(seen) >= _FEWEST_OPCODES:
        speeds = sorted(seen, key=lambda each: each.slow)[len(seen) // 2]
        others = [each for each in seen if not all(map(is_same_speed, each, speeds))]
        alike, seen = len(seen) - len(others), others
        if alike >= _FEWEST_OPCODES:
            yield speeds, alike


def is_same_speed(value: float | None, speed: float) -> bool:
    return math.isclose(value or 0, speed, rel_tol=SAME_SPEED)


def _covering(result: Result, speeds: _Speeds) -> Result:
    seen, said = result.observation, result.assessment
    uncertainty = round((speeds.slow - speeds.fast) / 2, 4)
    if seen.value is None or uncertainty <= (seen.uncertainty or 0):
        return result
    note = f"opcodes of this form were seen to run at two speeds: {speeds.fast:.2f} and {speeds.slow:.2f}"
    seen = seen._replace(uncertainty=uncertainty, notes=(*seen.notes, note), related=speeds._asdict())
    if said.verdict == "differs" and said.model is not None:
        said = said._replace(verdict=compared(seen, said.model).verdict)
    return Result(seen, said)
