"""From the uops that each set of ports confines to the sets that an instruction uses."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from pyexegesis.core.ports import ports_of, set_name
from pyexegesis.measure.uops.blocking import Blocker, Confined
from pyexegesis.measure.uops.numbering import Ports
from pyexegesis.model.pressure import least_cycles

Readings = dict[str, Confined | None]
"""By blocker. None for a set that could not be tried."""

_FULL = 0.9  # of a port's time: collisions keep even a saturated one a little under all of it
_FEW_PORTS = 2
_IDLE = 0.05  # uops: less is what the loop or an interrupt leaves in a counter


class UopLimits(NamedTuple):
    """What is known of an instruction's uops before they are placed."""

    uops: int
    accesses: int  # to memory, which may be fused with those uops
    cycles: float
    stays_in_vectors: bool
    is_scalar: bool  # it has no vector operand
    executed: int  # the uops that are sure to need a port, apart from those that access memory
    uops_in_slot: int  # the most into which the core may split one of `uops`
    runs_in_halves: bool  # its vectors are twice as wide as the pipes
    kinds: frozenset[str] = frozenset()  # of its accesses: "load" and "store"


class PortUsage(NamedTuple):
    uops: Mapping[str, float]  # that may use any port of a set, by its name; none of them is zero
    confined: Mapping[str, float]  # to each set, its subsets included, where that was clearly measured
    untried: tuple[str, ...]
    unclear: tuple[str, ...]  # those in `uops` whose value separate mixes did not confirm
    delayed: tuple[str, ...]  # those that are clearly busier beside it than its uops explain


class Placement:
    def __init__(self, blockers: Sequence[Blocker], readings: Readings, limits: UopLimits) -> None:
        self._blockers, self._limits = blockers, limits
        self._readings = {each: reading for each in blockers if (reading := readings[each.opcode])}
        self._readings = {each: kept for each in self._readings if (kept := self._without_collisions(each))}
        self._shares: Counter[Ports] = Counter()
        self._memory = Ports().union(*[each.ports for each in blockers if each.accesses_memory])
        self._scalar = Ports().union(*[each.ports for each in blockers if each.is_scalar])

    def usage(self) -> PortUsage:
        """Work from small sets to large, and leave to each what the sets inside it do not explain."""
        tried = [each for each in self._readings if not self._is_contradicted(each)]
        tried.sort(key=lambda each: (each.size, not self._readings[each].is_clear))
        # A vector uop with many inputs borrows the register read ports of the pipes that lead out of its
        # file. It delays their blockers, but runs elsewhere.
        if self._limits.stays_in_vectors:
            vector = {each.opcode for each in self._blockers if each.stays_in_vectors or each.counters}
            tried.sort(key=lambda each: vector.isdisjoint([each.opcode, *each.inside]))
        for blocker in self._in_turn(tried):
            if (extra := self._readings[blocker].uops - self._inside(blocker.ports)) > 0:
                self._place(blocker, extra)
            elif self._readings[blocker].is_clear:
                self._merge(blocker)
        clear = {each: self._readings[each].uops - self._inside(each.ports) for each in tried}
        clear = {each: extra for each, extra in clear.items() if self._readings[each].is_clear}
        confined = {each.name: self._readings[each].uops for each, extra in clear.items() if not extra}
        self._place_the_rest()
        used = [each for each in self._blockers if self._shares[each.ports]]
        uops = Counter({set_name(ports): count for ports, count in (+self._shares).items()})
        uops += Counter({each.companion: self._inside(each.ports) for each in used if each.companion})
        return PortUsage(
            dict(sorted(uops.items())),
            confined,
            untried=tuple(each.name for each in self._blockers if each not in (*self._readings, *used)),
            unclear=tuple(each.name for each in used if each.name not in confined),
            delayed=tuple(each.name for each, extra in clear.items() if extra > 0 and each not in used),
        )

    def _in_turn(self, blockers: Sequence[Blocker]) -> Iterator[Blocker]:
        """A result from the vector unit takes a scalar port's bus, which also delays the sets round it.

        So once one scalar set has a vector instruction's uop, the others wait for the vector sets.
        """
        later = []
        for each in blockers:
            is_second = each.is_scalar and not each.counters and self._inside(self._scalar)
            if is_second and not self._limits.is_scalar:
                later.append(each)
            else:
                yield each
        yield from later

    def _inside(self, ports: Ports) -> int:
        return sum([count for each, count in self._shares.items() if each <= ports])

    def _outer(self, blocker: Blocker) -> list[Confined]:
        return [reading for each, reading in self._readings.items() if each.opcode in blocker.inside]

    def _without_collisions(self, blocker: Blocker) -> Confined | None:
        """A scheduler that picks ports early sends some uops to a full one, though they have another."""
        reading, limits = self._readings[blocker], self._limits
        if self._is_of_other_accesses(blocker):
            return None
        if not reading.uops or blocker.counters:
            return reading
        # Both halves of a uop go down the same pipe, so a set confines both or neither.
        is_one_of_two = limits.runs_in_halves and limits.uops == reading.uops == 1
        if is_one_of_two and any(each.uops > 1 for each in self._outer(blocker)):
            return Confined(0, False)
        # Then only the instruction's own rate can bear the reading out.
        return (
            None if blocker.holds_others and reading.uops < _FULL * limits.cycles * blocker.size else reading
        )

    def _is_of_other_accesses(self, blocker: Blocker) -> bool:
        """Accesses of every kind delay each other in the cache, so time shows only a kind's own subset."""
        limits = self._limits
        if not (limits.kinds and blocker.accesses_memory and blocker.inside) or blocker.counters:
            return False
        kind = "store" if blocker.is_store else "load"
        return kind not in limits.kinds or (limits.is_scalar and blocker.stays_in_vectors)

    def _is_contradicted(self, blocker: Blocker) -> bool:
        """It seems to confine more than a set round it clearly does.

        Among timed accesses even a clear reading may be a conflict in the cache.
        """
        reading = self._readings[blocker]
        may_be_conflict = blocker.accesses_memory and not blocker.counters
        return (may_be_conflict or not reading.is_clear) and any(
            each.is_clear and each.uops < reading.uops for each in self._outer(blocker)
        )

    def _room(self, blocker: Blocker) -> int:
        """A uop can delay its neighbours without taking their ports, as when two results meet on one bus.

        So time may place no more uops than the instruction has. Only a clear reading shows that a slot holds
        two, or that a move between register files takes a port on each side.
        """
        limits, accesses = self._limits, self._inside(self._memory)
        cycles = 2 if limits.runs_in_halves else 1  # for which a uop holds its port
        if blocker.accesses_memory:
            return cycles * limits.accesses - accesses
        others = self._shares.total() - accesses
        if not self._readings[blocker].is_clear:
            return cycles * limits.uops - others
        is_first_scalar = (
            not limits.is_scalar and blocker.ports <= self._scalar and not self._inside(self._scalar)
        )
        return max(cycles * limits.uops * limits.uops_in_slot - others, is_first_scalar)

    def _place(self, blocker: Blocker, extra: int) -> None:
        if blocker.counters or (room := self._room(blocker)) > 0:
            # A uop may hold its port for several cycles, but not one of the many for arithmetic or loads.
            # An instruction that seems to fill those has only taken turns with the blockers.
            is_plain = blocker.size > _FEW_PORTS and (blocker.is_scalar or blocker.accesses_memory)
            is_held = (
                blocker.counters
                or (not is_plain and extra >= _FULL * self._limits.cycles * blocker.size)
                or any(each.uops == self._readings[blocker].uops for each in self._outer(blocker))
            )
            self._shares[blocker.ports] += extra if is_held else min(extra, room)
            return
        # A uop that two overlapping sets both confine runs on the ports that they share.
        for ports, count in (+self._shares).items():
            if self._can_take(shared := ports & blocker.ports, both := min(extra, count)) and shared != ports:
                self._shares[ports] -= both
                self._shares[shared] += both
                return

    def _merge(self, blocker: Blocker) -> None:
        """The sets inside this one have more uops than it confines, so two of them have counted the same."""
        for one, other in combinations([ports for ports in +self._shares if ports < blocker.ports], 2):
            twice = self._inside(blocker.ports) - self._readings[blocker].uops
            both, shared = min(twice, self._shares[one], self._shares[other]), one & other
            if both > 0 and shared not in (one, other) and self._can_take(shared, both):
                self._shares.update({one: -both, other: -both, shared: both})

    def _can_take(self, ports: Ports, uops: int) -> bool:
        return bool(ports) and len(ports) * self._limits.cycles >= _FULL * uops

    def _place_the_rest(self) -> None:
        """Time cannot show a set as wide as dispatch, nor a wide one beside a slow instruction.

        But a uop that needs a port, and is on none of the smaller sets, must be there.
        """
        limits = self._limits
        kind = [
            each for each in self._blockers if not each.accesses_memory and each.is_scalar == limits.is_scalar
        ]
        widest = max(kind, key=lambda each: each.size, default=None)
        left = limits.executed - (self._shares.total() - self._inside(self._memory))
        if widest and left > 0 and [each for each in kind if each not in self._readings] == [widest]:
            self._shares[widest.ports] += left


def narrowed(usage: Mapping[str, float], counts: Mapping[Ports, float], cycles: float) -> dict[str, float]:
    """Without the ports that counters saw idle, where only the rest of their set was full.

    A scheduler need not use every port of a set while something else is the limit.
    """
    if least_cycles(usage) >= _FULL * cycles:
        return dict(usage)
    idle = Ports().union(*[ports for ports, count in counts.items() if count < _IDLE])
    full = Ports().union(*[ports for ports, count in counts.items() if count >= _FULL * cycles * len(ports)])
    result: Counter[str] = Counter()
    for name, uops in usage.items():
        used = ports_of(name) - idle
        result[set_name(used) if used and used == full else name] += round(uops)
    return dict(result)
