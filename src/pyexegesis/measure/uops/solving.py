"""From a survey's sets and their overlaps to one map of numbered ports."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from pyexegesis.core.ports import PortSet, ports_of, set_name
from pyexegesis.measure.uops.blocking import Blocker
from pyexegesis.measure.uops.numbering import Ports, Relation, number_ports
from pyexegesis.measure.uops.survey import Survey

# What a relation rests on. A joint rate also falls when two results meet on a bus, so it counts for less
# than a blocking experiment or a counter. A likelihood only settles what no reading does.
_BLOCKED, _JOINT_RATE, _VERY_LIKELY, _LIKELY = 1024, 256, 16, 1
_IDLE, _BUSY, _NARROW = "idle ", "busy ", "narrow "  # before a blocker's name: other ports that concern it


def solve(
    survey: Survey, counted: Mapping[str, Ports], narrow: Sequence[Blocker], twins: Mapping[str, str]
) -> tuple[Blocker, ...]:
    """The survey's blockers, each with its set's name. `counted` has the ports of each counter.

    The widest vectors have their own survey. It keeps the numbers of the `narrow` one, in which `twins`
    gives the same operation on narrower registers.
    """
    if _runs_in_halves(survey, narrow, twins):
        return tuple(narrow)
    blockers = sorted(
        survey.blockers, key=lambda each: (each.accesses_memory, not each.is_scalar, -each.size)
    )
    known: dict[str, Ports] = {_NARROW + each.name: ports_of(each.name) for each in narrow}
    relations = [each for pair in combinations(blockers, 2) for each in _between(*pair, survey)]
    for blocker in blockers:
        opcode, size = blocker.opcode, blocker.size
        if blocker.counters:
            known[opcode] = _seen_by(blocker.counters, counted)
        elif counted:
            known[_BUSY + opcode] = _seen_by(blocker.busy, counted)
            known[_IDLE + opcode] = _seen_by([*counted], counted) - known[_BUSY + opcode]
            relations.append(Relation(opcode, _IDLE + opcode, 0, 0, _BLOCKED))
            relations.append(Relation(opcode, _BUSY + opcode, size, size, _LIKELY))
            # A counter that saw it covers one of its ports, unless it saw a second uop.
            for counter in () if blocker.accesses_memory else blocker.busy:
                known[counter] = counted[counter]
                relations.append(Relation(opcode, counter, 1, size, _JOINT_RATE))
        for other in narrow:
            if opcode in other.members and other.size == size:
                known.setdefault(opcode, ports_of(other.name))
            elif shared := sum(twins.get(each, each) in other.members for each in blocker.members):
                both = min(size, other.size)
                relations.append(Relation(opcode, _NARROW + other.name, both, both, _LIKELY * shared))
    ports = number_ports({each.opcode: each.size for each in blockers}, relations, known)
    sets = [ports[each.opcode] for each in blockers]
    return tuple(
        blocker._replace(
            name=set_name(ports[blocker.opcode]),
            companion=set_name(_with_twins(_seen_by(blocker.companions, counted), sets))
            if blocker.companions
            else "",
            inside=tuple(
                other.opcode
                for other in survey.blockers
                if ports[blocker.opcode] < ports[other.opcode] and not other.is_masked
            ),
        )
        for blocker in survey.blockers
    )


def port_sets(blockers: Sequence[Blocker]) -> tuple[PortSet, ...]:
    sets = {each.companion: PortSet(each.companion, each.members) for each in blockers if each.companion}
    sets |= {each.name: PortSet(each.name, each.members, each.is_masked) for each in blockers}
    return tuple(sorted(sets.values()))


def _runs_in_halves(survey: Survey, narrow: Sequence[Blocker], twins: Mapping[str, str]) -> bool:
    """Every wide operation has half its twin's rate: it has the same pipes, and holds one for two cycles."""
    sizes = {opcode: each.size for each in narrow for opcode in each.members}
    ratios = {
        sizes[twins[opcode]] / each.size
        for each in survey.blockers
        for opcode in each.members
        if opcode not in sizes and twins.get(opcode) in sizes and not each.accesses_memory
    }
    return ratios == {2}


def _seen_by(counters: Sequence[str], counted: Mapping[str, Ports]) -> Ports:
    return frozenset().union(*map(counted.__getitem__, counters))


def _with_twins(ports: Ports, sets: Sequence[Ports]) -> Ports:
    """With those in all the same sets: a scheduler with ports to spare may never choose one of two."""
    homes = {port: [each for each in sets if port in each] for each in sets for port in each}
    return ports.union([twin for twin in homes for port in ports if homes.get(port) == homes[twin]])


def _between(one: Blocker, other: Blocker, survey: Survey) -> Iterator[Relation]:
    small, large = sorted((one, other), key=lambda each: each.size)

    def sharing(least: int, most: int, weight: int) -> Relation:
        return Relation(small.opcode, large.opcode, least, most, weight)

    if large.opcode in small.inside:
        yield sharing(small.size, small.size, _BLOCKED)
    elif small.accesses_memory != large.accesses_memory:
        # What a store shares with arithmetic is the port of its data, which is another uop.
        yield sharing(0, 0, _BLOCKED)
    elif _has_second_uop_in(small, large, survey) or _has_second_uop_in(large, small, survey):
        yield sharing(0, 0, _JOINT_RATE)
    elif overlap := survey.overlap(small, large):
        if not large.is_masked:
            yield sharing(0, small.size - 1, _BLOCKED)
        yield sharing(0 if overlap.is_bound else overlap.ports, overlap.ports, _JOINT_RATE)
        if overlap.is_bound:
            # A set as wide as dispatch is taken to hold those of its own kind, and others to be apart.
            is_alike = large.is_masked and small.is_scalar == large.is_scalar and not small.is_branch
            yield sharing(small.size * is_alike, small.size * is_alike, _VERY_LIKELY if is_alike else _LIKELY)


def _has_second_uop_in(blocker: Blocker, other: Blocker, survey: Survey) -> bool:
    """It adds its whole time to a set that does not contain its own, and `other` is that set or inside it.

    A move between register files may take a port on each side.
    """
    return any(
        other.opcode == outer.opcode or outer.opcode in other.inside
        for outer in survey.blockers
        if outer.size > blocker.size and outer.accesses_memory == blocker.accesses_memory
        if (overlap := survey.overlap(blocker, outer)) and overlap[2:] == (blocker.size, False)
    )
