"""The port sets of a subject, and what an observation must say about their limits."""

from functools import lru_cache

from pyexegesis.arch import Arch, load_arch
from pyexegesis.code.generate.mixes import Mixer, Stream
from pyexegesis.core.observation import Ports
from pyexegesis.isa import Opcode
from pyexegesis.measure.sampling import Sampler
from pyexegesis.measure.session import rounded
from pyexegesis.measure.uops.blocking import Blocker, Blocking, Confined, Pace, Trial
from pyexegesis.measure.uops.counting import MOST_DECODED_UOPS
from pyexegesis.measure.uops.placement import Placement, PortUsage, Readings, UopLimits, narrowed
from pyexegesis.measure.uops.port_map import PortMap, PortMaps
from pyexegesis.measure.uops.subject import Subject, Totals

# Blockers follow a whole unit, so a longer one has left the scheduler before they come.
_MOST_LINES = 16
# A slower copy is not waiting for its own result, so more registers would not help.
_LONGEST_CHAINED_CYCLES = 16
_ACCESSES = frozenset(("load", "store"))
_NONE_CONFINED = Confined(0, True)
# A faster instruction drains no pipeline.
_FASTEST_FENCE_CYCLES = 3
_FENCE = "no port sets: it holds up blockers of every kind, as a fence does"
DISTURBED = "no port sets: another thread used the core"  # its uops would be taken for the subject's


class PortFinder:
    def __init__(self, sampler: Sampler, mixer: Mixer, maps: PortMaps) -> None:
        self._sampler = sampler
        self._maps = maps
        self._mixer = mixer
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
        limits = self._limits(subject, totals, pace, port_map)
        if self._is_fence(port_map, subject, pace):
            return None, [_FENCE]
        readings = self._read(port_map, subject.stream, pace, limits.accesses, subject.branches)
        if subject.helpers and totals.helpers_pace:
            share = self._read(port_map, subject.helpers, totals.helpers_pace)
            readings = {name: _without(reading, share[name]) for name, reading in readings.items()}
        if self._sampler.disturbances != disturbances:
            return None, [DISTURBED]
        tried = [reading for reading in readings.values() if reading]
        if 2 * len(tried) <= len(readings) and not any(reading.uops for reading in tried):
            return None, ["no port sets: it is too slow to show among blockers, or leaves them no registers"]
        may_be_fence = totals.uop_count.is_only_a_ceiling or subject.has_side_effects
        if may_be_fence and len(tried) > 2 and all(each.uops for each in tried):
            return None, [_FENCE]
        usage = _placed(port_map.blockers, tuple(readings.items()), limits)
        if subject.branches and not usage.uops:
            return None, ["no port sets: a branch may have ports of its own, which no blocker fills"]
        if self._maps.counted and not subject.helpers:
            counts = {ports: totals.issued[name] for name, ports in self._maps.counted.items()}
            usage = usage._replace(uops=narrowed(usage.uops, counts, totals.pace.cycles))
        # An empty mapping says that it uses no port, which takes a try of every set.
        uops = usage.uops if usage.uops or not usage.untried else None
        ports = Ports(uops, "confined", None, uops, usage.confined, port_map.text, rounded(pace.least_cycles))
        notes = []
        if usage.untried and sum(usage.uops.values()) < limits.uops + limits.accesses:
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

    def _is_fence(self, port_map: PortMap, subject: Subject, pace: Pace) -> bool:
        """Blockers that wait for it cannot crowd its uops out of their ports."""
        if pace.cycles < _FASTEST_FENCE_CYCLES or not subject.has_side_effects:
            return False
        # The smallest set that computes and the smallest that accesses memory, which leave dispatch idle.
        kinds = {each.accesses_memory: each for each in reversed(port_map.blockers) if not each.is_branch}
        return all(self._blocking.is_held_up(subject.stream, pace, each) for each in kinds.values())

    def _limits(self, subject: Subject, totals: Totals, pace: Pace, port_map: PortMap) -> UopLimits:
        uops, generator = round(totals.uop_count.uops), self._mixer.generator
        accesses = sum(len(opcode.traits & _ACCESSES) for opcode in subject.opcodes)
        # Microcode may access memory any number of times.
        is_microcoded = uops > MOST_DECODED_UOPS * len(subject.opcodes)
        arch = load_arch(generator.isa.arch)
        computes = not totals.uop_count.bounded and all(_computes(each, arch) for each in subject.opcodes)
        # An access may have a slot of its own, or share that of a uop that computes.
        executed = max(uops - accesses, 1) if computes else 0
        return UopLimits(
            uops,
            accesses + uops * is_microcoded,
            round(pace.least_cycles, 2),  # no finer than it is timed, so that most opcodes have the same
            subject.stays_in_vectors,
            subject.is_scalar,
            executed,
            generator.target.uop_probes.uops_in_slot,
            port_map.runs_in_halves,
            frozenset().union(*[opcode.traits & _ACCESSES for opcode in subject.opcodes]),
        )

    def _read(
        self,
        port_map: PortMap,
        stream: Stream,
        pace: Pace,
        accesses: int | None = None,
        branches: bool = False,
    ) -> Readings:
        """Where a set confines nothing, neither do those inside it. Otherwise they go first, and help.

        But a branch may fuse with the blocker before it, and so seem to need none of that one's ports.
        """
        blockers = port_map.blockers
        readings: Readings = {}
        busy: list[tuple[Blocker, Trial]] = []
        for blocker in reversed(blockers):
            if not branches and any(readings.get(outer) == _NONE_CONFINED for outer in blocker.inside):
                readings[blocker.opcode] = _NONE_CONFINED
            elif blocker.is_branch and blocker.holds_others and not branches:
                readings[blocker.opcode] = None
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
        for blocker in blockers if branches else ():
            for outer in blocker.inside if (readings[blocker.opcode] or _NONE_CONFINED).uops else ():
                readings[outer] = None if readings[outer] == _NONE_CONFINED else readings[outer]
        return readings


@lru_cache(maxsize=512)
def _placed(
    blockers: tuple[Blocker, ...], readings: tuple[tuple[str, Confined | None], ...], limits: UopLimits
) -> PortUsage:
    return Placement(blockers, dict(readings), limits).usage()


def _without(whole: Confined | None, helpers: Confined | None) -> Confined | None:
    if whole is None or not whole.uops:
        return whole
    if helpers is None:
        return None
    # A move is eliminated at some times and not at others, so a share that helpers take is not certain.
    return Confined(max(whole.uops - helpers.uops, 0), whole.is_clear and helpers == _NONE_CONFINED)


def _computes(opcode: Opcode, arch: Arch) -> bool:
    """A move, or an instruction with no input or no result, may be finished when it is renamed or loaded."""
    effects = arch.effects(opcode)
    inputs = [
        each.at for each in effects.reads if isinstance(each.at, str) or not opcode.operands[each.at].role
    ]
    if any(each.is_partial for each in effects.writes) or (opcode.flags_written and effects.reads):
        return True
    if effects.loads or effects.stores:
        return effects.loads and (effects.stores or any(isinstance(each, int) for each in inputs))
    return bool(inputs and effects.writes) and "move" not in opcode.traits
