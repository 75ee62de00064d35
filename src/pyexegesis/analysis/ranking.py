"""Findings grouped by scheduling class, with the most important class first."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from pyexegesis.analysis.checks import Check, apart
from pyexegesis.core.measurement import Mode
from pyexegesis.isa import ArchName

FREQUENCY_FORMAT_VERSION = 1
# What an opcode weighs that no counted binary holds, in occurrences per million.
_UNSEEN = 0.01


class ClassFindings(NamedTuple):
    cpu: str
    sched_class: str
    mode: Mode
    findings: list[Check]  # the weightiest first
    measured_opcodes: int
    spread: tuple[float, float] | None  # for a split, two values of one path that no single one fits
    impact: float

    @property
    def kind(self) -> Literal["wrong", "split"]:
        """`wrong`: other values for the whole class would do. `split`: its opcodes differ from each other."""
        return "split" if self.spread else "wrong"

    @property
    def opcodes(self) -> list[str]:
        return list(dict.fromkeys(check.key.subject for check in self.findings))


def frequency_path(arch: ArchName) -> Path:
    """scripts/count_opcodes.py makes these files from real binaries."""
    return Path(__file__).with_name("data") / f"frequency-{arch}.json"


@cache
def per_million(arch: ArchName) -> Mapping[str, float]:
    """Occurrences in a million compiled instructions. An opcode that was never seen is absent."""
    shares: dict[str, float] = json.loads(frequency_path(arch).read_bytes())["per_million"]
    return shares


def impact_of(check: Check) -> float:
    """The error, weighted by the square root of the opcode's frequency.

    Frequencies span seven orders of magnitude and errors two, so the plain product would rank by
    frequency alone.
    """
    return check.error * math.sqrt(per_million(check.observation.arch).get(check.key.subject, 0) + _UNSEEN)


def group_by_class(checks: Iterable[Check]) -> list[ClassFindings]:
    members: dict[tuple[str, str, Mode], list[Check]] = defaultdict(list)
    for check in checks:
        if check.verdict in ("agrees", "differs") and not check.observation.is_fact:
            members[check.key.cpu, check.sched_class, check.key.mode].append(check)
    groups = []
    for name, judged in members.items():
        ranked = [(impact_of(check), check) for check in judged if check.verdict == "differs"]
        if ranked:
            ranked.sort(key=lambda pair: -pair[0])
            # An opcode counts once, by its worst path.
            impact = sum({check.key.subject: weight for weight, check in reversed(ranked)}.values())
            findings, opcodes = [check for _, check in ranked], len({check.key.subject for check in judged})
            groups.append(ClassFindings(*name, findings, opcodes, _disagreement(judged), impact))
    return sorted(groups, key=lambda group: -group.impact)


def _disagreement(checks: Sequence[Check]) -> tuple[float, float] | None:
    """A bound shows only that its opcode is faster than another, never that it is slower."""
    by_path: dict[str, list[Check]] = {check.key.path: [] for check in checks if check.verdict == "differs"}
    for check in checks:
        if check.key.path in by_path:
            by_path[check.key.path].append(check)
    for peers in by_path.values():
        fastest = min(peers, key=lambda check: max(check.readings))
        exact = [check for check in peers if check.bound == "exact"]
        slowest = max(exact, key=lambda check: min(check.readings), default=fastest)
        if apart(max(fastest.readings), min(slowest.readings), max(fastest.uncertainty, slowest.uncertainty)):
            return fastest.value, slowest.value
    return None
