"""Finding a host's sets of ports, and a blocker for each, by measuring the target's candidates."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from pyexegesis.code.generate.mixes import Mixer, Stream, mixed
from pyexegesis.isa import Opcode
from pyexegesis.measure.sampling import Sampler
from pyexegesis.measure.uops.blocking import BLOCKER_COPIES, FULL_RATE, Blocker, Blocking, Pace
from pyexegesis.measure.uops.counting import TimedCounter
from pyexegesis.measure.uops.subject import is_scalar, stays_in_vectors

_CANDIDATE_COPIES = 12  # enough chains to fill any set of ports
_SUBJECT_COPIES = 4  # few enough to leave registers for a blocker of the same kind
_RUNS = 4  # bodies, of which one is enough to pack well
_MIXED_ROUNDS = 24  # of both blockers in an iteration, so that the seam between iterations hardly matters
_HIGHEST_RATE = 1.03  # of a whole number of ports, which only the meter's error can exceed
_COLLISIONS = 0.6  # uops a cycle by which they may keep a mix under the number of its ports
_LEAST_COUNT = 0.05  # a copy: less is what the loop or an interrupt leaves in a counter
_ONE_UOP = (0.85, 1.15)  # a sum of three counters may be off by that much each
_WIDER_COMPANION = 2  # a store's address may have this many more ports than its data


class Overlap(NamedTuple):
    first: str
    second: str
    ports: int  # that both can use
    is_bound: bool  # the two together run as fast as dispatch, so they may share fewer


class Survey(NamedTuple):
    blockers: tuple[Blocker, ...]  # the smallest sets first
    overlaps: tuple[Overlap, ...]  # of sets of which neither is inside the other

    def overlap(self, one: Blocker, other: Blocker) -> Overlap | None:
        pair = {one.opcode, other.opcode}
        return next((each for each in self.overlaps if {each.first, each.second} == pair), None)


class Surveyor:
    def __init__(
        self, sampler: Sampler, mixer: Mixer, counter: TimedCounter, counted: Mapping[str, frozenset[str]]
    ) -> None:
        """`counted` has the ports of each counter that sees all of their uops."""
        self._sampler = sampler
        self._mixer = mixer
        self._counter = counter
        self._counted = counted
        self._blocking = Blocking(sampler, mixer)

    def survey(self, candidates: Sequence[Opcode]) -> Survey:
        usable = list(filter(None, map(self._as_blocker, candidates)))
        # What makes a wide store slower than a narrow one is the path of its data, and not a port.
        stores = [each for each in usable if each.is_store]
        usable = [
            each for each in usable if each not in stores or each.size == max(other.size for other in stores)
        ]
        blockers: list[Blocker] = []
        for candidate in usable:
            for index, blocker in enumerate(blockers):
                if blocker.size == candidate.size and self._occupies(candidate, blocker):
                    blockers[index] = blocker._replace(members=(*blocker.members, candidate.opcode))
                    break
            else:
                blockers.append(candidate)
        blockers = [self._with_dispatch_rate(blocker, blockers) for blocker in blockers]
        blockers.sort(key=lambda blocker: blocker.size)
        survey = self._related(blockers, usable)
        if dropped := _with_two_ports(survey):
            blockers = [each for each in blockers if each.opcode not in dropped]
            usable = [each for each in usable if each.opcode not in dropped]
            survey = self._related(blockers, usable)
        return survey

    def _related(self, blockers: Sequence[Blocker], usable: Sequence[Blocker]) -> Survey:
        blockers = [self._with_outer_sets(blocker, blockers, usable) for blocker in blockers]
        blockers = [each._replace(holds_others=self._holds_others(each, blockers)) for each in blockers]
        apart = [
            (first, second)
            for first, second in combinations(blockers, 2)
            if second.opcode not in first.inside
        ]
        overlaps = tuple(filter(None, [self._overlap(*pair) for pair in apart]))
        return Survey(tuple(blockers), overlaps)

    def _as_blocker(self, opcode: Opcode) -> Blocker | None:
        """The rate of an instruction of one uop is the number of its ports."""
        copies = self._mixer.copies(opcode, frozenset(), _CANDIDATE_COPIES)
        if copies is None:
            return None
        rate = len(copies.units) / self._sampler.least_cycles(copies.snippet, _RUNS)
        size = round(rate)
        if not size or not FULL_RATE <= rate / size <= _HIGHEST_RATE:
            return None
        if self._counter.count(copies, 1 / rate).uops != 1:
            return None
        usages = self._mixer.generator.usages(opcode)
        blocker = Blocker(
            opcode.name,
            size,
            self._counter.padding.width,
            accesses_memory=not opcode.traits.isdisjoint(("load", "store")),
            stays_in_vectors=stays_in_vectors(usages[0]),
            members=(opcode.name,),
            is_scalar=is_scalar(usages[0]) and opcode.traits.isdisjoint(("load", "store")),
            is_branch="branch" in opcode.traits,
            is_store="store" in opcode.traits,
        )
        return self._with_counters(blocker, copies) if self._counted else blocker

    def _with_dispatch_rate(self, blocker: Blocker, blockers: Sequence[Blocker]) -> Blocker:
        """The front end may deliver fewer of its copies than of fillers, which matters for a large set."""
        if blocker.is_masked or 2 * blocker.size <= blocker.dispatch_rate:
            return blocker
        best = max([self._joint_rate(blocker, other) or 0 for other in blockers])
        return blocker._replace(dispatch_rate=min(blocker.dispatch_rate, round(best)))

    def _with_outer_sets(
        self, blocker: Blocker, blockers: Sequence[Blocker], candidates: Sequence[Blocker]
    ) -> Blocker:
        """A larger set contains this one if it confines all that this one does.

        The blocker alone would not tell, as it may use a second port for its result or its data.
        """
        if blocker.accesses_memory and not blocker.is_store:
            # In some processes, loads lose a cycle to arithmetic that has none of their ports.
            candidates = [each for each in candidates if each.accesses_memory]
        confined = [
            candidate
            for candidate in candidates
            if candidate.opcode in blocker.members
            or (
                candidate.size <= blocker.size
                and not blocker.is_masked
                and self._occupies(candidate, blocker)
            )
        ]
        # A branch may fuse with the blocker before it, and so seem to need none of that one's ports.
        confined = [each for each in confined if not each.is_branch] or confined
        larger = [other for other in blockers if other.size > blocker.size and not other.is_masked]
        larger = [other for other in larger if other.accesses_memory == blocker.accesses_memory]
        outer = [other for other in larger if all(self._occupies(each, other) for each in confined)]
        return blocker._replace(inside=tuple(other.opcode for other in outer))

    def _holds_others(self, blocker: Blocker, blockers: Sequence[Blocker]) -> bool:
        """The control experiment: the blocker of a set round it has another port, and should move there."""
        for outer in () if blocker.counters else blockers:
            subject = outer.opcode in blocker.inside and self._copies(
                outer, frozenset(), _SUBJECT_COPIES, lane=0
            )
            if subject and self._blocking.seems_confined(
                subject, Pace(1 / outer.size, 1, 1 / outer.size), blocker
            ):
                return True
        return False

    def _with_counters(self, blocker: Blocker, copies: Stream) -> Blocker:
        """The counters that between them see its uop, if they see no port beyond its own."""
        counted = self._sampler.count(copies.snippet, list(self._counted))
        shares = {name: counted.median(name) / len(copies.units) for name in self._counted}
        busy = [name for name in self._counted if shares[name] > _LEAST_COUNT]

        def one_uop(names: Sequence[str], widths: range) -> tuple[str, ...]:
            """The most that will do, since a scheduler may send few uops to one of their ports."""
            for length in range(len(names), 0, -1):
                for group in combinations(names, length):
                    ports = [port for name in group for port in self._counted[name]]
                    total = sum(shares[name] for name in group)
                    if len(set(ports)) == len(ports) in widths and _ONE_UOP[0] < total < _ONE_UOP[1]:
                        return group
            return ()

        own = one_uop(busy, range(blocker.size, blocker.size + 1))
        seen = {port for name in own for port in self._counted[name]}
        others = [name for name in busy if own and seen.isdisjoint(self._counted[name])]
        companions = one_uop(others, range(blocker.size + _WIDER_COMPANION + 1))
        return blocker._replace(counters=own, companions=companions, busy=tuple(busy))

    def _occupies(self, candidate: Blocker, blocker: Blocker) -> bool:
        if blocker.is_masked:
            return candidate.size == blocker.size
        subject = self._copies(candidate, frozenset(), _SUBJECT_COPIES, lane=0)
        pace = Pace(1 / candidate.size, 1, 1 / candidate.size)
        confined = subject and self._blocking.trial(subject, pace, blocker).settle()
        return bool(confined and confined.uops)

    def _overlap(self, first: Blocker, second: Blocker) -> Overlap | None:
        rate = self._joint_rate(first, second)
        if rate is None:
            return None
        ports = int(rate + _COLLISIONS)
        # A scheduler may deal an even mix badly, and yet fill one port more when one set has all of its own.
        while (fewer := first.size + second.size - ports - 1) > 0:
            shares = (first.size, second.size - fewer), (first.size - fewer, second.size)
            rates = [self._joint_rate(first, second, each) or 0 for each in shares if min(each) > 0]
            if max(rates, default=0) < FULL_RATE * (ports + 1):
                break
            ports += 1
        shared = min(max(first.size + second.size - ports, 0), first.size)
        is_hidden = shared > 0 and ports + 0.5 > min(first.dispatch_rate, second.dispatch_rate)
        return Overlap(first.opcode, second.opcode, shared, is_hidden)

    def _joint_rate(
        self, first: Blocker, second: Blocker, shares: tuple[int, int] | None = None
    ) -> float | None:
        """Mixed in the ratio of their sizes, they run at the rate of all the ports that either has."""
        one = self._copies(first, frozenset(), _SUBJECT_COPIES, lane=0)
        other = one and self._copies(second, one.taken, BLOCKER_COPIES)
        if not one or not other:
            return None
        ones, others = shares or (first.size, second.size)
        mix = mixed([(one, _MIXED_ROUNDS * ones), (other, _MIXED_ROUNDS * others)])
        return len(mix.lines) / self._sampler.least_cycles(mix, _RUNS)

    def _copies(self, blocker: Blocker, taken: frozenset[str], most: int, lane: int = 1) -> Stream | None:
        return self._mixer.copies(self._mixer.generator.isa.opcode(blocker.opcode), taken, most, lane)


def _with_two_ports(survey: Survey) -> set[str]:
    """A candidate inside two sets with no port in common takes a port in each, and stands for neither.

    A move between register files may leave through an ALU and arrive through a vector pipe.
    """
    # A branch may fuse with its neighbour, and so seem to share no port with it.
    unfused = {each.opcode for each in survey.blockers if not each.is_branch}
    apart = [{each.first, each.second} for each in survey.overlaps if not each.ports]
    found = [each for each in survey.blockers if any(pair <= unfused & {*each.inside} for pair in apart)]
    return {opcode for each in found for opcode in each.members}
