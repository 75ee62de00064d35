"""An opcode's timing, from all that was measured of it."""

from collections.abc import Mapping

from pyexegesis.analysis.measured.latencies import LatencyFitter, MeasuredLatencies, settled
from pyexegesis.core.measurement import Mode
from pyexegesis.core.observation import Observation
from pyexegesis.isa import Opcode
from pyexegesis.model.borrowed import borrowed_latencies, class_of, grouped
from pyexegesis.model.fitted import LOCK, MEMORY, TAKEN, Timing
from pyexegesis.model.model import Model
from pyexegesis.model.pressure import least_cycles
from pyexegesis.model.timed_operations import is_vector
from pyexegesis.tables import InstructionSet

Modes = Mapping[Mode, Observation]
NO_PORT = "microcode"  # what is held by the instructions whose ports are unknown
# A loop reads up to so much above its ports' limit when uops are dealt to them unevenly.
_UNEVEN = 1.2
_FRONT_END_CYCLES = 0.34  # a quicker loop may show only how its encoding fits the uop cache
_MOST_UOPS_BY_BOUND = 4  # a higher bound is mostly slots that went to waste
_NO_LATENCY = "no latency"  # starts the reason of an opcode that has no chain to time


class TimingFitter:
    def __init__(self, base: Model, isa: InstructionSet, latencies: LatencyFitter, width: float) -> None:
        self._base, self._isa, self._latencies, self._width = base, isa, latencies, width

    def fit(self, opcode: Opcode, modes: Modes) -> Timing | None:
        """None if nothing was measured."""
        if not any(each.status == "ok" for each in modes.values()):
            return None
        said, borrowed = class_of(self._base, opcode, self._isa), list[str]()
        declared = borrowed_latencies(self._base, opcode, self._isa)
        chains = modes.get("latency")
        measured = self._latencies.fit(opcode, declared)
        if not measured:
            has_none = chains and (chains.reason or "").startswith(_NO_LATENCY)
            measured = MeasuredLatencies(declared)
            borrowed += [] if has_none else ["latency"]

        if MEMORY in declared and not is_vector(opcode, self._isa):
            measured = measured._replace(renames=True)  # it is the load that decides
        rate, count = (each if each and each.status == "ok" else None for each in map(modes.get, _COSTS))
        if rate and rate.value is not None:
            throughput = settled(rate.value, rate.repeats.get("", ()))
        else:
            throughput = said.rthroughput
            borrowed.append("inverse_throughput")
        uops = settled(count.value, count.repeats.get("", ())) if count and count.value is not None else None
        if uops is None or (count and count.bound == "upper" and uops > max(said.uops, _MOST_UOPS_BY_BOUND)):
            uops = said.uops
            borrowed.append("uops")
        uops = min(round(uops), max(round(throughput * self._width), 1))
        usage = count and count.port_usage
        ports = {name: round(each) for name, each in (usage or {}).items() if round(each) > 0}
        is_bound = bool(rate and rate.bound == "upper" and ports)
        least = max(least_cycles(ports), uops / self._width)
        if is_bound:
            throughput = min(throughput, _UNEVEN * least)
        quickest = rate.cases.get("fast", throughput) if rate else throughput
        is_held = quickest > max(_UNEVEN * least, _FRONT_END_CYCLES)
        holds = {_holder(opcode, ports): _rounded(quickest)} if is_held else {}
        return Timing(
            grouped(measured.latencies),
            uops,
            ports,
            holds,
            _rounded(throughput),
            measured.renames,
            short_chain=measured.short_chain,
            slowest=measured.slowest,
            borrowed=borrowed,
        )


def _holder(opcode: Opcode, ports: Mapping[str, int]) -> str:
    """What keeps it slower than its ports and slots do. It shares that with others on its busiest set."""
    if not opcode.traits.isdisjoint(("branch", "call", "return")):
        return TAKEN
    if "locked" in opcode.traits:
        return LOCK
    if not ports:
        return NO_PORT
    return f"unit behind {max(ports, key=lambda name: (ports[name] / (len(name) - 1), name))}"


_COSTS: tuple[Mode, Mode] = ("inverse_throughput", "uops")


def _rounded(cycles: float) -> float:
    """To whole cycles, or whole copies a cycle, where it is that near; so that alike opcodes are equal."""
    ratio = max(cycles, 1 / cycles) if cycles > 0 else 1
    if abs(ratio / round(ratio) - 1) < _NOISE:
        return round(cycles) if cycles > 0.75 else round(1 / round(ratio), 4) * (cycles > 0)
    return float(f"{cycles:.2g}") if cycles < 10 else round(cycles)


_NOISE = 0.025  # two runs of one loop differ by less
