"""The cycles from each input of an opcode to each result, from its measured paths."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_high, median_low
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.abi import FLAGS, GPRS, MASKS, VECTORS
from pyexegesis.core.observation import Observation, ObservedPath, Repeat
from pyexegesis.isa import Opcode
from pyexegesis.model.borrowed import Latencies, borrowed_latencies
from pyexegesis.model.fitted import MEMORY, plain_end
from pyexegesis.model.model import Model
from pyexegesis.tables import InstructionSet

_WHOLE = 0.3  # cycles: a result takes whole ones, and so much more is contention in the loop that timed it
_NO_CYCLES = 0.7  # a chain that is quicker shows only how fast its copies are dispatched
# Only a round trip between register files can be timed. The way to the earlier of these gets half of the
# quickest such trip, and the other way the rest. Any other split would give the same for every loop.
_FILES = (GPRS | FLAGS, VECTORS, MASKS)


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
        self, seen: Iterable[Observation], base: Model, isa: InstructionSet, load: float, forwarding: float
    ) -> None:
        """`load` and `forwarding` are the core's cycles for a plain load, and for a plain store and load."""
        self._base, self._isa, self._abi = base, isa, load_arch(isa.arch).abi()
        self._load, self._forwarding = load, forwarding
        self._seen = {each.subject: each for each in seen if each.mode == "latency" and each.paths}
        self._plain: dict[str, float] = {}
        self._quickest_trips: dict[frozenset[int], float] = {}
        for each in self._seen.values():
            for path in each.paths or ():
                if path.kind == "round_trip" and path.value and not _is_of_memory(path):
                    files, trip = frozenset(self._files(path)), (path.short_chain or path.value) + 1
                    self._quickest_trips[files] = min(round(trip), self._quickest_trips.get(files, math.inf))

    def fit(self, opcode: Opcode, declared: Latencies) -> MeasuredLatencies | None:
        """`declared` has all its results, and what stands for a path that did not settle."""
        seen = self._seen.get(opcode.name)
        paths = (seen and seen.paths) or ()
        timed = {
            (path.source, path.destination, path.case): _whole(
                settled(path.value, seen.repeats.get(path.name, ()))
            )
            for path in paths
            if seen and path.status == "ok" and path.value is not None
        }
        if not timed:
            return None
        latencies: dict[str, dict[str, float]] = {result: {} for result in declared}
        renames, saved, slowest = False, 0.0, [0.0]
        # Paths from memory come last, since they may be told from those from the address.
        for path in sorted(paths, key=lambda each: each.source == MEMORY):
            source, result = (plain_end(end, self._isa.arch) for end in (path.source, path.destination))
            cycles, fast = (timed.get((path.source, path.destination, case)) for case in (path.case, "fast"))
            if result not in declared:
                continue
            if cycles is None:
                if source in declared[result] and fast is None:
                    latencies[result].setdefault(source, declared[result][source])
                continue
            if path.case == "slow" and fast is not None:
                slowest.append(cycles - fast)
                continue
            if MEMORY in (source, result):
                renames = renames or cycles < self._forwarding - 1
                cycles = self._beside_plain_trip(path, cycles, latencies[result], opcode)
            elif path.reference:
                cycles = max(self._without_way_back(path, cycles), 1)
            elif path.short_chain is not None:
                saved = max(saved, round(cycles) - path.short_chain)
            latencies[result][source] = max(cycles, latencies[result].get(source, 0))
        for result, sources in latencies.items():
            if result == MEMORY and not sources:
                sources.update(declared[MEMORY])
            addresses = [cycles for end, cycles in sources.items() if _is_address(end, opcode)]
            if addresses and MEMORY in declared[result] and not _moves_address(result, opcode):
                sources.setdefault(MEMORY, max(min(addresses) - self._load, 0))
        return MeasuredLatencies(latencies, renames, saved, round(median_high(slowest)))

    def _beside_plain_trip(
        self, path: ObservedPath, cycles: float, known: Mapping[str, float], opcode: Opcode
    ) -> float:
        """A path through memory is timed with a plain store before it, or a plain load after it."""
        if cycles < self._forwarding - 1:  # it was renamed
            if path.destination == MEMORY and "load" not in opcode.traits:
                return 0  # the trip is the core's `reload_latency`, and this loop ran at the rate of stores
            addresses = [each for end, each in known.items() if _is_address(end, opcode)]
            return max(min(addresses) - self._load, 0) if addresses and path.source == MEMORY else cycles
        if path.source == MEMORY:
            return max(cycles - self._forwarding, 0)
        # What a vector's trip adds to a general register's counts for the load.
        return max(cycles - max(self._forwarding, path.reference_value or 0), 0)

    def _without_way_back(self, path: ObservedPath, cycles: float) -> float:
        """Of a path to another register file."""
        reference = path.reference_value or 0
        if path.kind == "difference":
            return cycles - reference + sum(map(self._plain_latency, path.reference or ()))
        source, result = self._files(path)
        if result < source and (trip := self._quickest_trips.get(frozenset((source, result)))):
            return trip // 2
        return cycles + reference - sum(map(self._plain_latency, path.reference or ()))

    def _plain_latency(self, name: str) -> float:
        """Of an opcode that others were timed against."""
        if name not in self._plain and name in self._isa:
            opcode = self._isa.opcode(name)
            self._plain[name] = 1  # if it was timed against one of those in turn
            declared = borrowed_latencies(self._base, opcode, self._isa)
            latencies = measured.latencies if (measured := self.fit(opcode, declared)) else declared
            self._plain[name] = max(
                [cycles for own in latencies.values() for source, cycles in own.items() if source != MEMORY],
                default=1,
            )
        return self._plain.get(name, 1)

    def _files(self, path: ObservedPath) -> Sequence[int]:
        """Of its ends, as places in _FILES."""
        words, files = path.instruction.split()[1:], []
        for end in (path.source, path.destination):
            name = end.partition(".")[0]
            if name.startswith("op"):
                name = "".join(words[int(name[2:]) :][:1])
            bits = self._abi.bit_of(name) if name in self._isa.registers else 0
            files.append(next((at for at, members in enumerate(_FILES) if bits & members), len(_FILES)))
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
