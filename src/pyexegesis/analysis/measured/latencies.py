"""The cycles from each input of an opcode to each result, from its measured paths."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.abi import FLAGS, GPRS, MASKS, VECTORS
from pyexegesis.core.observation import Observation, ObservedPath, Repeat
from pyexegesis.isa import Opcode
from pyexegesis.model.borrowed import Latencies
from pyexegesis.model.fitted import MEMORY, plain_end
from pyexegesis.tables import InstructionSet

_WHOLE = 0.3  # cycles: a result takes whole ones, and so much more is contention in the loop that timed it
_NO_CYCLES = 0.7  # a chain that is quicker shows only how fast its copies are dispatched
_GENERAL = "general"
_FILES = {GPRS | FLAGS: _GENERAL, VECTORS: "vector", MASKS: "mask"}


class MeasuredLatencies(NamedTuple):
    latencies: Latencies
    renames: bool = False
    short_chain: float = 0
    slowest: float = 0


def settled(value: float, repeats: Iterable[Repeat]) -> float:
    """Of two middle readings the lower, since noise adds time."""
    return median_low([value, *[each.value for each in repeats if each.value is not None]])


class LatencyFitter:
    def __init__(
        self, seen: Iterable[Observation], isa: InstructionSet, load: float, forwarding: float
    ) -> None:
        """`load` and `forwarding` are the core's cycles for a plain load, and for a plain store and load."""
        self._isa, self._arch = isa, load_arch(isa.arch)
        self._load, self._forwarding = load, forwarding
        trips: dict[frozenset[str], list[float]] = {}
        for each in seen:
            for path in each.paths or ():
                if path.kind == "difference" and path.reference_value and not _is_of_memory(path):
                    trips.setdefault(frozenset(self._files(path)), []).append(path.reference_value + 1)
        self._round_trips = {files: round(min(cycles)) for files, cycles in trips.items()}

    def fit(self, opcode: Opcode, seen: Observation, declared: Latencies) -> MeasuredLatencies | None:
        """`declared` has all its results, and what stands for a path that did not settle."""
        paths = seen.paths or ()
        if not (timed := [each for each in paths if each.status == "ok" and each.value is not None]):
            return None
        is_fast = any(each.case == "fast" for each in timed)
        slowest = max([each.value or 0 for each in timed if each.case == "slow"], default=0)
        latencies: dict[str, dict[str, float]] = {result: {} for result in declared}
        renames, saved = False, 0.0
        # Paths from memory come last, since they may be told from those from the address.
        for path in sorted(paths, key=lambda each: each.source == MEMORY):
            source, result = (plain_end(end, self._isa.arch) for end in (path.source, path.destination))
            if path.case == ("slow" if is_fast else "fast") or result not in declared:
                continue
            if path not in timed:
                if source in declared[result]:
                    latencies[result].setdefault(source, declared[result][source])
                continue
            cycles = _whole(settled(path.value or 0, seen.repeats.get(path.name, ())))
            if MEMORY in (source, result):
                renames = renames or cycles < self._forwarding - 1
                cycles = self._beside_plain_trip(path, cycles, latencies[result], opcode)
            elif path.bound == "upper":
                cycles = max(cycles - self._way_back(path), 0)
            if path.short_chain is not None:
                saved = max(saved, round(path.value or 0) - path.short_chain)
            latencies[result][source] = max(cycles, latencies[result].get(source, 0))
        for result, sources in latencies.items():
            if result == MEMORY and not sources:
                sources.update(declared[MEMORY])
            addresses = [cycles for end, cycles in sources.items() if _is_address(end, opcode)]
            if addresses and MEMORY in declared[result] and not _moves_address(result, opcode):
                sources.setdefault(MEMORY, max(min(addresses) - self._load, 0))
        longest = max([cycles for sources in latencies.values() for cycles in sources.values()], default=0)
        return MeasuredLatencies(latencies, renames, saved, max(round(slowest - longest), 0) * is_fast)

    def _beside_plain_trip(
        self, path: ObservedPath, cycles: float, known: Mapping[str, float], opcode: Opcode
    ) -> float:
        """A path through memory is timed with a plain store before it, or a plain load after it."""
        if cycles < self._forwarding - 1:  # it was renamed
            addresses = [each for end, each in known.items() if _is_address(end, opcode)]
            return max(min(addresses) - self._load, 0) if addresses and path.source == MEMORY else cycles
        if path.source == MEMORY:
            return max(cycles - self._forwarding, 0)
        # What a vector's trip adds to a general register's counts for the load.
        return max(cycles - max(self._forwarding, path.reference_value or 0), 0)

    def _way_back(self, path: ObservedPath) -> float:
        """Beyond the cycle that was taken off. Only a round trip between files can be timed, so each way
        gets half of it; any other split would give the same for every loop."""
        source, result = self._files(path)
        trip = self._round_trips.get(frozenset((source, result)))
        if source == result or trip is None:
            return 0
        return (math.floor if source < result else math.ceil)(trip / 2) - 1

    def _files(self, path: ObservedPath) -> Sequence[str]:
        words, files = path.instruction.split()[1:], []
        for end in (path.source, path.destination):
            name = end.partition(".")[0]
            if name.startswith("op"):
                name = words[int(name[2:])] if int(name[2:]) < len(words) else ""
            bits = self._arch.abi().bit_of(name) if name in self._isa.registers else 0
            files.append(next((file for members, file in _FILES.items() if bits & members), "other"))
        return files


def _moves_address(result: str, opcode: Opcode) -> bool:
    return any(each.role and f"op{each.tied_to}" == result for each in opcode.operands)


def _whole(cycles: float) -> float:
    if cycles < _NO_CYCLES:
        return 0
    return round(cycles) if abs(cycles - round(cycles)) < _WHOLE else round(cycles, 1)


def _is_address(end: str, opcode: Opcode) -> bool:
    if not end.startswith("op"):
        return end != MEMORY and not any(operand.role for operand in opcode.operands)  # as a pop's is
    return any(operand.role for operand in opcode.operands[int(end[2:]) :][:1])


def _is_of_memory(path: ObservedPath) -> bool:
    return MEMORY in (path.source, path.destination) or path.source.endswith((".base", ".index"))
