"""From the uops that each set of ports confines to the sets that an instruction uses."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.core.ports import ports_of, set_name
from pyexegesis.measure.uops.blocking import Blocker, Confined

Readings = dict[str, Confined | None]
"""By blocker. None for a set that could not be tried."""
Shares = Counter[tuple[Blocker, ...]]
"""Uops by their set of ports: one blocker's, or what two have in common."""

_FULL = 0.9  # of a port's time: collisions keep even a saturated one a little under all of it


class UopLimits(NamedTuple):
    """What an instruction is known to have at most."""

    uops: int
    accesses: int  # to memory, which may be fused with those uops
    cycles: float
    stays_in_vectors: bool
    needs_ports: bool  # each of its uops is sure to be executed, and none accesses memory


class PortUsage(NamedTuple):
    uops: Mapping[str, float]  # that may use any port of a set, by its name; none of them is zero
    confined: Mapping[str, float]  # to each set, its subsets included, where that was clearly measured
    untried: tuple[str, ...]
    unclear: tuple[str, ...]  # those in `uops` whose value separate mixes did not confirm
    delayed: tuple[str, ...]  # those that are clearly busier beside it than its uops explain


def port_usage(blockers: Sequence[Blocker], readings: Readings, limits: UopLimits) -> PortUsage:
    """Work from small sets to large, and leave to each what the sets inside it do not explain."""
    shares: Shares = Counter()
    confined: dict[str, float] = {}
    unclear, delayed = [], []
    tried = [(blocker, reading) for blocker in blockers if (reading := readings[blocker.opcode])]
    tried.sort(key=lambda pair: (pair[0].size, not pair[1].is_clear))
    # A vector uop with many inputs borrows the register read ports of the pipes that lead out of its file.
    # It delays their blockers, but runs elsewhere.
    if limits.stays_in_vectors:
        vector = {blocker.opcode for blocker in blockers if blocker.stays_in_vectors or blocker.counters}
        tried.sort(key=lambda pair: vector.isdisjoint([pair[0].opcode, *pair[0].inside]))
    for blocker, reading in tried:
        extra = reading.uops - _inside(shares, blocker)
        if extra > 0:
            _place(shares, blocker, extra, readings, limits)
        is_placed = _inside(shares, blocker) == reading.uops
        if reading.is_clear and is_placed:
            confined[blocker.name] = reading.uops
        elif shares[blocker,]:
            unclear.append(blocker.name)
        elif reading.is_clear and extra > 0:
            delayed.append(blocker.name)
    # Time cannot show a set that is as wide as dispatch, but a uop that fits no smaller set must be there.
    masked = [
        each for each in blockers if each.is_masked and each.stays_in_vectors == limits.stays_in_vectors
    ]
    if limits.needs_ports and len(tried) + 1 == len(blockers) and masked and shares.total() < limits.uops:
        shares[masked[0],] = limits.uops - shares.total()
        unclear.append(masked[0].name)
    uops: Counter[str] = Counter()
    for sets, count in sorted((+shares).items(), key=lambda share: blockers.index(share[0][0])):
        uops[set_name(_common(sets))] += count
        if companion := sets[0].companion:
            uops[companion] += count
    untried = tuple(
        blocker.name for blocker in blockers if not (readings[blocker.opcode] or shares[blocker,])
    )
    return PortUsage(dict(uops), confined, untried, tuple(unclear), tuple(delayed))


def _common(blockers: Sequence[Blocker]) -> frozenset[str]:
    return frozenset.intersection(*[ports_of(each.name) for each in blockers])


def _inside(shares: Shares, blocker: Blocker) -> int:
    return sum(
        count
        for sets, count in shares.items()
        if any(each is blocker or blocker.opcode in each.inside for each in sets)
    )


def _place(shares: Shares, blocker: Blocker, extra: int, readings: Readings, limits: UopLimits) -> None:
    """A uop can delay its neighbours without taking their ports, as when two results meet on one bus.

    So time may place no more uops than the instruction has, unless one of them holds its port for longer.
    """
    alike = [sets for sets in +shares if sets[0].accesses_memory == blocker.accesses_memory]
    room = (limits.accesses if blocker.accesses_memory else limits.uops) - sum(shares[sets] for sets in alike)
    reading = readings[blocker.opcode]
    assert reading
    fills_set = extra >= _FULL * limits.cycles * blocker.size
    is_held = fills_set or any(
        (outer := readings[name]) and outer.uops == reading.uops for name in blocker.inside
    )
    if blocker.counters or room > 0:
        shares[blocker,] = extra if blocker.counters or is_held else min(extra, room)
        return
    # A uop that two overlapping sets both confine runs on the ports that they share.
    for sets in alike:
        both = min(extra, shares[sets])
        ports = len(_common((sets[0], blocker))) if len(sets) == 1 else None
        if ports and ports < sets[0].size and ports * limits.cycles >= _FULL * both:
            shares[sets] -= both
            shares[sets[0], blocker] = both
            return
