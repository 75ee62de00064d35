"""How each changed value was measured, in words for a comment."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.definitions import Line, Totals
from pyexegesis.analysis.fitting.facts import Parameter
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.analysis.fitting.groups import Group
from pyexegesis.analysis.fitting.overrides import Override
from pyexegesis.analysis.fitting.paths import paths_cost
from pyexegesis.analysis.fitting.wanted import is_modelled

MARK = "Measured"
_METHODS = {"clock": "from elapsed time", "counters": "from performance counters"}
_FACTS = {
    "dispatch_width": "by the rate of instructions that need no port",
    "retire_width": "by the rate at which piled-up instructions retire",
    "mispredict_penalty": "as all the time that a branch on random bits loses",
    "load_latency": "by a pointer chase",
}
_MOST_VALUES = 3
_BUFFER = "by how many instructions fit behind a stalled one"


def methods_text(cpu: str, checks: Iterable[Check]) -> str:
    sources = {check.observation.source for check in checks}
    how = " and ".join(words for source, words in _METHODS.items() if source in sources)
    return (
        f'"{MARK}" in a comment marks what pyexegesis read on {f"{cpu} {how}".strip()}: latencies in chains '
        "of dependent copies, rthroughput among independent ones, and ports by contention with opcodes whose "
        "ports are known. `pyexegesis measure --mode MODE --opcode NAME` repeats a reading."
    )


def fact_text(parameter: Parameter) -> str:
    check = parameter.check
    value = f"{'at least ' * (check.bound == 'lower')}{round(check.value, 1):g}"
    return f"{MARK} {_FACTS.get(check.key.subject, _BUFFER)}: {value}."


def ports_text(opcodes: Sequence[str], size: int) -> str:
    if not opcodes:
        return f"{MARK}: some opcodes contend for just {'this port' if size == 1 else 'these ports'}."
    return f"{MARK}: the {size} port{'s' * (size != 1)} of {', '.join(opcodes[:3])}."


class Evidence:
    def __init__(self, fit: Fit, known: Mapping[Line, str]) -> None:
        """`known` has that of the writes which were not fitted to opcodes."""
        self._fit, self._known = fit, known
        self._checks: defaultdict[str, list[Check]] = defaultdict(list)
        for (opcode, _), (_, checks) in fit.measured.items():
            self._checks[opcode] += checks
        self._users: defaultdict[Line | str, list[Group]] = defaultdict(list)
        for group in fit.voters:
            parts: list[Line | str] = [*group.operands.lines, *group.operands.reads]
            for part in set(parts):
                self._users[part].append(group)

    def of_writes(self, lines: Sequence[Line]) -> str:
        """For the first of them that was changed for an opcode's sake."""
        definitions = self._fit.definitions
        for line in lines:
            if line in self._known:
                return self._known[line]
            groups = self._users[line]
            alone = {line: definitions.old_writes[line]}
            changes = [
                (each, definitions.totals(each.operands, alone), definitions.totals(each.operands))
                for each in groups
            ]
            if text := self._of_best(changes):
                return text
        return "Not measured: it follows the values that it was derived from."

    def of_override(self, override: Override) -> str:
        """Against their class; or, where they stand in for an edit of it, against what they had."""
        texts = (
            self._of_best([(each, totals(each.operands), override.totals) for each in override.groups])
            for totals in (self._fit.definitions.totals, self._fit.definitions.old_totals)
        )
        text = next(filter(None, texts), "")
        return f"{text} {override.variant[0].evidence}" if override.variant else text

    def of_read(self, name: str) -> str:
        totals = self._fit.definitions.totals
        groups = [
            each for each in self._users[name] if len({path.cycles.best for path in each.wanted.paths}) > 1
        ]
        best = min(
            groups,
            key=lambda each: (round(each.cost(totals(each.operands), self._fit.cycles), 6), -each.weight),
            default=None,
        )
        return f"{MARK} on {best.opcodes[0]}: {self._latency(best.opcodes[0])}." if best else ""

    def _of_best(self, changes: Sequence[tuple[Group, Totals, Totals]]) -> str:
        """The opcode that the new values fit best, and the most frequent of those."""
        cycles = self._fit.cycles
        gaining = [each for each in changes if each[0].cost(each[2], cycles) < each[0].cost(each[1], cycles)]
        if not gaining:
            return ""
        group, old, new = min(
            gaining,
            key=lambda each: (round(each[0].cost(each[2], cycles)), -each[0].weight / len(each[0].opcodes)),
        )
        old, new, opcode = old.sorted(), new.sorted(), group.opcodes[0]
        is_nearer = paths_cost(group.wanted.paths, *new[:2]) < paths_cost(group.wanted.paths, *old[:2])
        parts = [self._latency(opcode)] if is_nearer else []
        for check in self._checks[opcode]:
            value = f"{'at most ' * (check.bound == 'upper')}{check.value:.{2 if check.value < 10 else 0}f}"
            if check.key.mode == "inverse_throughput" and (
                old.cycles != new.cycles or (not group.wanted.work.uops and old.uops != new.uops)
            ):
                parts.append(f"rthroughput {value}")
            elif check.key.is_uop_count and old.uops != new.uops and group.wanted.work.uops:
                parts.append(f"uops {value.removesuffix('.00')}")
        work = group.wanted.work
        if (
            old.cycles != new.cycles
            and work.usage is not None
            and cycles.ports_cost(work.usage, work.confined, new.cycles) < 1
        ):
            parts.append("ports")
        return f"{MARK} on {opcode}: {', '.join(filter(None, parts))}."

    def _latency(self, opcode: str) -> str:
        """Each different value once, from the shortest path to the longest."""
        checks = [each for each in self._checks[opcode] if each.key.mode == "latency" and is_modelled(each)]
        readings = list(map(self._fit.compared, checks))
        exact = [each for each in readings if each[2] == "exact"]
        if not exact:
            return f"latency at most {max(readings, key=itemgetter(0))[0]:.1f}" if readings else ""
        long = _numbers([value for value, _, _ in exact])
        short = _numbers([value if short is None else short for value, short, _ in exact])
        trips = [each.path.reference for each in checks if each.path and each.path.kind == "round_trip"]
        split = f", as its share of a round trip through {trips[0][-1]}" if trips and trips[0] else ""
        return f"latency {long}" + f" ({short} in short chains)" * (short != long) + split


def _numbers(values: Iterable[float]) -> str:
    whole = sorted({round(each) for each in values})
    return "/".join(map(str, whole)) if len(whole) <= _MOST_VALUES else f"{whole[0]} to {whole[-1]}"
