"""The measured ports of an opcode, as uops on the sets of a layout."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.ports import Layout
from pyexegesis.analysis.fitting.wanted import Ports, Usage
from pyexegesis.analysis.tolerance import ABSOLUTE
from pyexegesis.core.ports import ports_of, renamed

_MOST_UOPS = 64  # that are told apart in counts; microcode is left to its rate


def usage_of(checks: Sequence[Check], layout: Layout) -> tuple[Usage | None, Usage]:
    """Its uops by their sets, or None if unknown; and the uops that cannot leave each clear set."""
    check = next((each for each in checks if each.key.is_port), None)
    if check is None or (ports := check.observation.ports) is None:
        return None, ()
    if layout.is_measured:
        if not ports.map:
            return None, ()
        return None if ports.by_set is None else numbered(ports.by_set), numbered(ports.confined or {})
    known = {name.lower(): each for name, each in layout.ports.items()}
    names = check.assessment.port_names
    given = {known.get(renamed(name, names).lower()): uops for name, uops in (ports.uops or {}).items()}
    counts = {each: uops for each, uops in given.items() if each}
    if not counts or (ports.kind == "confined" and None in given):
        return None, ()
    if ports.kind == "confined":
        usage = tuple((each, round(uops)) for each, uops in counts.items() if round(uops))
    elif any(each.key.is_port and each.verdict == "differs" for each in checks):
        usage = _from_counts(counts, list(dict.fromkeys(known.values())))
    else:
        return None, ()
    sets = dict.fromkeys([*counts, *dict(usage)]) if usage else {}
    return usage or None, tuple((each, sum([uops for part, uops in usage if part <= each])) for each in sets)


def numbered(usage: Mapping[str, float]) -> Usage:
    return _numbered(tuple(usage.items()))


@lru_cache(maxsize=4096)
def _numbered(usage: tuple[tuple[str, float], ...]) -> Usage:
    return tuple([(ports_of(name), round(uops)) for name, uops in sorted(usage)])


def _from_counts(counts: Mapping[Ports, float], sets: Sequence[Ports]) -> Usage:
    """Uop by uop, the set whose even spread leaves least of the counts unexplained."""
    left, usage = dict(counts), dict[Ports, int]()
    counted = Ports().union(*counts)

    def without(ports: Ports) -> dict[Ports, float]:
        return {each: uops - len(each & ports) / len(ports) for each, uops in left.items()}

    def unexplained(rest: Mapping[Ports, float]) -> float:
        return sum([uops * uops for uops in rest.values()])

    candidates = [each for each in sets if each <= counted]
    for _ in range(_MOST_UOPS if candidates else 0):
        best = min(candidates, key=lambda ports: unexplained(without(ports)))
        if unexplained(without(best)) > unexplained(left) - ABSOLUTE:
            break
        left, usage[best] = without(best), usage.get(best, 0) + 1
    return tuple(usage.items())
