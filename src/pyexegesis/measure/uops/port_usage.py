"""From the uops that each set of ports confines to the sets that an instruction uses."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from pyexegesis.generate.mixes import Strand
from pyexegesis.measure.uops.blocking import Blocker, Blocking, Confined, Pace
from pyexegesis.measure.uops.port_map import PortMap

Readings = dict[str, Confined | None]
"""By blocker. None for a set that could not be tried."""


class PortUsage(NamedTuple):
    uops: Mapping[str, float]  # that may use any port of a set, by its name; none of them is zero
    confined: Mapping[str, float]  # to each set, its subsets included, where that was clearly measured
    untried: tuple[str, ...]
    unclear: tuple[str, ...]  # those in `uops` whose figure separate mixes did not confirm


def read_sets(blocking: Blocking, port_map: PortMap, subject: Strand, pace: Pace) -> Readings:
    """The largest sets go first: where one confines nothing, neither do the sets inside it."""
    readings: Readings = {}
    for blocker in reversed(port_map.survey.blockers):
        outer = [readings[other] for other in blocker.inside]
        if any(each and each.is_clear and not each.uops for each in outer):
            readings[blocker.opcode] = Confined(0, True)
        else:
            readings[blocker.opcode] = blocking.confined(subject, pace, blocker)
    return readings


def less(readings: Readings, helpers: Readings) -> Readings:
    def difference(whole: Confined | None, part: Confined | None) -> Confined | None:
        if whole is None or not whole.uops or part is None:
            return whole if whole and not whole.uops else None
        # A move is eliminated at some times and not at others, so a helper's share is not certain.
        return Confined(max(whole.uops - part.uops, 0), whole.is_clear and part == Confined(0, True))

    return {name: difference(whole, helpers[name]) for name, whole in readings.items()}


def port_usage(port_map: PortMap, readings: Readings, most_sets: int) -> PortUsage:
    """Work from small sets to large, and leave to each what the sets inside it do not explain.

    A uop also delays its neighbours without using their ports, as when results of different latencies
    meet on one bus. So no more sets are used than `most_sets`, the uops that could be executed.
    """
    names = port_map.names
    own: dict[Blocker, int] = {}
    confined: dict[str, float] = {}
    unclear = []
    tried = [(blocker, each) for blocker in port_map.survey.blockers if (each := readings[blocker.opcode])]
    # Of sets of one size, the clear readings go first.
    for blocker, reading in sorted(tried, key=lambda pair: (pair[0].size, not pair[1].is_clear)):
        inner = [other for other in own if blocker.opcode in other.inside]
        extra = reading.uops - sum(own[other] for other in inner)
        is_kept = extra > 0 and len(own) < most_sets
        if is_kept:
            own[blocker] = extra
            unclear += [names[blocker.opcode]] * (not reading.is_clear)
        if reading.is_clear and (is_kept or not extra):
            confined[names[blocker.opcode]] = reading.uops
    uops = Counter({names[blocker.opcode]: count for blocker, count in own.items()})
    for blocker, count in own.items():
        if companion := port_map.companion_names.get(blocker.opcode):
            uops[companion] += count
    untried = tuple(names[name] for name, reading in readings.items() if reading is None)
    return PortUsage(dict(uops), confined, untried, tuple(unclear))
