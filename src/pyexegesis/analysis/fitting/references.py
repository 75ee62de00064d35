"""Latencies for the plain opcodes from which other paths are measured.

A chain into another register file and back times only a sum, and a model must split it somehow.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.wanted import is_modelled, offset_in
from pyexegesis.analysis.tolerance import path_verdict
from pyexegesis.core.measurement import PathKind

_LEAST_VOTES = 50  # hundreds of opcodes take a mask; the few that cross to another file pay for crossing
_ROUNDS = 3  # a reference may be measured from one that is measured from a third


def dependents_of(checks: Mapping[str, Sequence[Check]], kind: PathKind | None = None) -> Counter[str]:
    """How many paths are measured from each."""
    paths = [
        check.path
        for own in checks.values()
        for check in own
        if check.path and kind in (None, check.path.kind)
    ]
    return Counter([name for path in paths for name in path.reference or ()])


def fit_references(checks: Mapping[str, Sequence[Check]], present: Mapping[str, int]) -> dict[str, int]:
    """`checks` are latencies by opcode, and `present` has the model's for the references."""
    anchored = _by_other_paths(checks)
    found = {name: anchored.get(name, cycles) for name, cycles in present.items()}
    trips = dependents_of(checks, "round_trip")

    def order(name: str) -> tuple[bool, int]:
        """The first half of a round trip takes its whole error, so that is the one that fewer trips pass."""
        return any(each.path and each.path.kind == "round_trip" for each in checks[name]), trips[name]

    for name in (
        sorted(found.keys() & checks.keys() - anchored.keys(), key=lambda name: (*order(name), name))
        * _ROUNDS
    ):
        found[name] = _own_latency(checks[name], found[name], found)
    return found


def _own_latency(checks: Sequence[Check], present: int, references: Mapping[str, int]) -> int:
    paths = [(each, offset_in(each, references)) for each in checks if is_modelled(each)]
    exact = [(each, offset or 0) for each, offset in paths if offset is not None or each.bound == "exact"]
    if not exact:
        return present
    check, offset = max(exact, key=lambda pair: pair[0].value - pair[1])
    short = check.path.short_chain if check.path else None
    if path_verdict(check.value, short, offset, present, None, "exact") == "agrees":
        return present
    return max(round((short or check.value) - offset), 1)


def _by_other_paths(checks: Mapping[str, Sequence[Check]]) -> dict[str, int]:
    """The split by which most opcodes take as long from a mask as from their other registers."""
    votes: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for own in checks.values():
        paths = [each.path for each in own if each.path and is_modelled(each) and "." not in each.path.source]
        plain = [each for each in paths if each.bound == "exact" and each.short_chain is None]
        for path in paths:
            if path.kind == "difference" and path.reference and len(path.reference) == 1:
                beyond = (path.value or 0) - (path.reference_value or 0)
                others = [each.value or 0 for each in plain if each.destination == path.destination]
                votes[path.reference[0]].update({round(min(others) - beyond)} if others else ())
    best = {name: counts.most_common(1)[0] for name, counts in votes.items() if counts}
    return {
        name: cycles
        for name, (cycles, count) in best.items()
        if cycles > 0 and count > max(votes[name].total() / 2, _LEAST_VOTES)
    }
