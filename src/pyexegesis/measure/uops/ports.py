"""The port sets of a subject, and what an observation must say about their limits."""

from pyexegesis.code.generate.mixes import Mixer, Stream
from pyexegesis.core.observation import Ports
from pyexegesis.isa import Opcode
from pyexegesis.measure.sampling import Sampler
from pyexegesis.measure.session import rounded
from pyexegesis.measure.uops.blocking import Blocker, Blocking, Confined, Pace, Trial
from pyexegesis.measure.uops.counting import MOST_DECODED_UOPS
from pyexegesis.measure.uops.placement import Readings, UopLimits, port_usage
from pyexegesis.measure.uops.port_map import PortMap, PortMaps
from pyexegesis.measure.uops.subject import Subject, Totals

# Blockers follow a whole unit, so a longer one has left the scheduler before they come.
_MOST_LINES = 16
# A slower copy is not waiting for its own result, so more registers would not help.
_LONGEST_CHAINED_CYCLES = 16
_NONE_CONFINED = Confined(0, True)
DISTURBED = "no port sets: another thread used the core"  # its uops would be taken for the subject's


class PortFinder:
    def __init__(self, sampler: Sampler, mixer: Mixer, maps: PortMaps) -> None:
        self._sampler = sampler
        self._maps = maps
        self._blocking = Blocking(sampler, mixer)

    def find(self, subject: Subject, totals: Totals) -> tuple[Ports | None, list[str]]:
        """The sets, where they can be measured, and the notes that go with them."""
        if self._sampler.doubt:
            return None, ["no port sets: they need a clock that can be trusted"]
        if subject.wrappers is not None:
            return None, ["no port sets: its helpers cannot run alone, to be subtracted"]
        if len(subject.stream.units[0]) > _MOST_LINES:
            return None, ["no port sets: it is too long to mix with blockers"]
        port_map = self._maps.for_width(subject.stream.bits)
        if port_map.is_disturbed:
            return None, [DISTURBED]
        disturbances, pace = self._sampler.disturbances, totals.pace
        if (fullest := subject.fullest) and pace.cycles < _LONGEST_CHAINED_CYCLES:
            cycles = self._sampler.cycles(fullest.snippet).value / fullest.plan.copies
            pace = pace._replace(least_cycles=min(cycles, pace.cycles))
        limits = _limits(subject, totals, pace)
        readings = self._read(port_map, subject.stream, pace, limits.accesses)
        if subject.helpers and totals.helpers_pace:
            share = self._read(port_map, subject.helpers, totals.helpers_pace)
            readings = {name: _without(reading, share[name]) for name, reading in readings.items()}
        if self._sampler.disturbances != disturbances:
            return None, [DISTURBED]
        tried = [reading for reading in readings.values() if reading]
        if 2 * len(tried) <= len(readings) and not any(reading.uops for reading in tried):
            return None, ["no port sets: it is too slow to show among blockers, or leaves them no registers"]
        if totals.uop_count.is_only_a_ceiling and len(tried) > 2 and all(each.uops for each in tried):
            return None, ["no port sets: it holds up blockers of every kind, as a fence does"]
        usage = port_usage(port_map.blockers, readings, limits)
        # An empty mapping says that it uses no port, which takes a try of every set.
        uops = usage.uops if usage.uops or not usage.untried else None
        ports = Ports(uops, "confined", None, uops, usage.confined, port_map.text, rounded(pace.least_cycles))
        notes = []
        if usage.untried and not (limits.needs_ports and sum(usage.uops.values()) >= limits.uops):
            notes.append(f"uops confined to these sets would not show: {', '.join(usage.untried)}")
        if not port_map.is_confirmed:
            return ports._replace(confined={}), [*notes, "the core was too noisy to confirm the port sets"]
        # Among many uops, one that only delays a set's blockers cannot be told from one that runs there.
        if len(subject.opcodes) > 1 and not all(blocker.counters for blocker in port_map.blockers):
            notes.append("the port sets of several instructions are estimates")
            return ports._replace(confined={}), notes
        if usage.unclear:
            notes.append(f"likely, but not confirmed: the uops on {', '.join(usage.unclear)}")
        if usage.delayed:
            notes.append(f"it also delays the uops on {', '.join(usage.delayed)}, and may use those ports")
        return ports, notes

    def _read(self, port_map: PortMap, stream: Stream, pace: Pace, accesses: int | None = None) -> Readings:
        """Where a set confines nothing, neither do those inside it. Otherwise they go first, and help."""
        blockers = port_map.blockers
        readings: Readings = {}
        busy: list[tuple[Blocker, Trial]] = []
        for blocker in reversed(blockers):
            if any(readings.get(outer) == _NONE_CONFINED for outer in blocker.inside):
                readings[blocker.opcode] = _NONE_CONFINED
            elif (trial := self._blocking.trial(stream, pace, blocker)).looks_idle:
                readings[blocker.opcode] = trial.settle()
            else:
                busy.append((blocker, trial))
        for blocker, trial in reversed(busy):
            subsets = [readings[each.opcode] for each in blockers if blocker.opcode in each.inside]
            inside = max([each.uops for each in subsets if each and each.is_clear], default=0)
            # Once every access has its ports, what it adds among other accesses is a conflict in the cache.
            is_full = blocker.accesses_memory and not blocker.counters and 0 < inside == accesses
            readings[blocker.opcode] = Confined(inside, True) if is_full else trial.settle(inside)
        return readings


def _without(whole: Confined | None, helpers: Confined | None) -> Confined | None:
    if whole is None or not whole.uops:
        return whole
    if helpers is None:
        return None
    # A move is eliminated at some times and not at others, so a share that helpers take is not certain.
    return Confined(max(whole.uops - helpers.uops, 0), whole.is_clear and helpers == _NONE_CONFINED)


def _limits(subject: Subject, totals: Totals, pace: Pace) -> UopLimits:
    uops = round(totals.uop_count.uops)
    accesses = sum(len(opcode.traits & {"load", "store"}) for opcode in subject.opcodes)
    # Microcode may access memory any number of times.
    is_microcoded = uops > MOST_DECODED_UOPS * len(subject.opcodes)
    needs_ports = not (accesses or totals.uop_count.bounded) and all(map(_computes, subject.opcodes))
    return UopLimits(
        uops, accesses + uops * is_microcoded, pace.least_cycles, subject.stays_in_vectors, needs_ports
    )


def _computes(opcode: Opcode) -> bool:
    """A move, or an instruction with no input or no result, may be finished when it is renamed."""
    kinds = {operand.is_def for operand in opcode.operands if operand.kind == "register"}
    has_result = True in kinds or bool(opcode.flags_written)
    return has_result and False in kinds and "move" not in opcode.traits
