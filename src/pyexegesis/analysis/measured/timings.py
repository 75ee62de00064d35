"""An opcode's timing, from all that was measured of it."""

from collections.abc import Mapping

from pyexegesis.analysis.measured.latencies import LatencyFitter, MeasuredLatencies, settled
from pyexegesis.core.measurement import Mode
from pyexegesis.core.observation import Observation
from pyexegesis.isa import Opcode
from pyexegesis.model.borrowed import borrowed_holder, borrowed_latencies, class_of, grouped
from pyexegesis.model.fitted import LOCK, MEMORY, TAKEN, Timing
from pyexegesis.model.model import Model, Prediction
from pyexegesis.model.pressure import least_cycles
from pyexegesis.model.timed_operations import is_vector
from pyexegesis.tables import InstructionSet

Modes = Mapping[Mode, Observation]
# A loop reads up to so much above its ports' limit when uops are dealt to them unevenly.
_UNEVEN = 1.2
_FRONT_END_CYCLES = 0.34  # a quicker loop may show only how its encoding fits the uop cache
_NOISE = 0.025  # two runs of one loop differ by less
_MOST_UOPS_BY_BOUND = 4  # a higher bound is mostly slots that went to waste
_NO_LATENCY = "no latency"  # starts the reason of an opcode that has no chain to time


class TimingFitter:
    def __init__(self, base: Model, isa: InstructionSet, latencies: LatencyFitter, width: float) -> None:
        self._base, self._isa, self._latencies, self._width = base, isa, latencies, width

    def fit(self, opcode: Opcode, modes: Modes) -> Timing | None:
        """None if nothing was measured."""
        if not any(each.status == "ok" for each in modes.values()):
            return None
        said = class_of(self._base, opcode, self._isa)
        measured, has_latencies = self._paths(opcode, modes.get("latency"))
        rate, count = (_if_settled(modes.get(mode)) for mode in ("inverse_throughput", "uops"))
        usage = count.port_usage if count else None
        ports = {name: round(each) for name, each in (usage or {}).items() if round(each) > 0}

        # A bound may be far above the value, so LLVM's stands where that is lower.
        throughput, uops = _value(rate), _value(count)
        if throughput and rate and rate.bound == "upper" and not ports and throughput > said.rthroughput:
            throughput = None
        if uops and count and count.bound == "upper" and uops > max(said.uops, _MOST_UOPS_BY_BOUND):
            uops = None
        missing = {
            "latency": not has_latencies,
            "inverse_throughput": throughput is None,
            "uops": uops is None,
        }
        throughput = said.rthroughput if throughput is None else throughput
        uops = min(round(said.uops if uops is None else uops), max(round(throughput * self._width), 1))

        explained = _UNEVEN * max(least_cycles(ports), uops / self._width)
        if rate and rate.bound == "upper" and ports:
            throughput = min(throughput, explained)
        quickest = min(rate.cases.get("fast", throughput), throughput) if rate else throughput
        is_held = quickest > (explained if usage is None else max(explained, _FRONT_END_CYCLES))
        return Timing(
            grouped(measured.latencies),
            uops,
            ports,
            {self._holder(opcode, ports, said): _rounded(quickest)} if is_held else {},
            _rounded(throughput),
            measured.renames,
            measured.short_chain,
            measured.slowest,
            [mode for mode, is_missing in missing.items() if is_missing],
        )

    def _paths(self, opcode: Opcode, seen: Observation | None) -> tuple[MeasuredLatencies, bool]:
        """And whether all that there are to measure were measured."""
        declared = borrowed_latencies(self._base, opcode, self._isa)
        measured = self._latencies.fit(opcode, declared)
        is_whole = bool(measured or (seen and (seen.reason or "").startswith(_NO_LATENCY)))
        measured = measured or MeasuredLatencies(declared)
        # It is the load that decides, and an update has been timed with its own.
        if (
            MEMORY in declared
            and not is_vector(opcode, self._isa)
            and not (is_whole and "load" in opcode.traits)
        ):
            measured = measured._replace(renames=True)
        return measured, is_whole

    def _holder(self, opcode: Opcode, ports: Mapping[str, int], said: Prediction) -> str:
        """What keeps it slower than its ports and slots do. It shares that with others on its busiest set."""
        if not opcode.traits.isdisjoint(("branch", "call", "return")):
            return TAKEN
        if "locked" in opcode.traits:
            return LOCK
        if not ports:
            return borrowed_holder(self._base, said)
        return f"unit behind {max(ports, key=lambda name: (ports[name] / (len(name) - 1), name))}"


def _if_settled(seen: Observation | None) -> Observation | None:
    return seen if seen and seen.status == "ok" else None


def _value(seen: Observation | None) -> float | None:
    return None if seen is None or seen.value is None else settled(seen.value, seen.repeats.get("", ()))


def _rounded(cycles: float) -> float:
    """To whole cycles, or whole copies a cycle, where it is that near; so that alike opcodes are equal."""
    if cycles <= 0:
        return 0
    ratio = max(cycles, 1 / cycles)
    if abs(ratio / round(ratio) - 1) < _NOISE:
        return round(ratio) if cycles > 1 else round(1 / round(ratio), 4)
    return float(f"{cycles:.2g}") if cycles < 10 else round(cycles)
