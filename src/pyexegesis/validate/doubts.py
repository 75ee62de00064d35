"""Which values must be measured again before they can be believed, and whether a host is fit to judge."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pyexegesis.analysis.checks import Check, Result
from pyexegesis.core.changes import HARDWARE
from pyexegesis.core.keys import Key
from pyexegesis.core.observation import Observation
from pyexegesis.validate.baseline import Baseline, standing_of

_ATTEMPTS_TO_CONFIRM = 3  # a third reading decides between two that disagree
# A few instructions have two speeds, and keep one for the life of a process.
_ATTEMPTS_TO_BE_SURE = 8
# A sound host leaves under 1% in doubt, and a disturbed one nearly all.
_MOST_DOUBTFUL_SHARE = 0.15
_FEWEST_DOUBTFUL = 3  # fewer say nothing of the host


def needs_repeat(check: Check, baseline: Baseline, fails_run: bool = False) -> bool:
    """`fails_run` if any finding here would, with no baseline to say that it is old."""
    old = baseline.get(check.key)
    if check.attempts < _ATTEMPTS_TO_BE_SURE:
        if fails_run and check.verdict == "differs":
            return True
        if old and (standing := standing_of(check, old)):
            if standing.moved in HARDWARE:
                return True
            if standing.state == "fixed" and check.attempts == 1:
                return True
            if old.is_finding and standing.moved is None:
                return False  # the baseline's own processes have confirmed this value
    if check.attempts == 1:
        return check.verdict == "differs" or (old is None and check.is_lone_and_scattered)
    if check.attempts >= _ATTEMPTS_TO_CONFIRM:
        return False
    return len(check.readings) == 1 or (check.verdict == "differs" and not check.is_steady)


def odd_ones_out(checks: Iterable[Check], baseline: Baseline) -> set[Key]:
    """Values on their way into the baseline that agree, though many of their class differ.

    If noise made one agree, its true value would look like a change of hardware on the next night.
    """
    agreeing: list[tuple[tuple[str, ...], Key]] = []
    balance: Counter[tuple[str, ...]] = Counter()
    for check in checks:
        if check.model is not None and check.key not in baseline:
            cpu, _, mode, path = check.key
            peers = (cpu, check.sched_class, mode, path)
            if check.verdict == "differs":
                balance[peers] += 1
            elif check.verdict == "agrees" and check.attempts == 1:
                balance[peers] -= 1
                agreeing.append((peers, check.key))
    return {key for peers, key in agreeing if balance[peers] >= 0}


class Noise(NamedTuple):
    """Of one machine's measured records, those that did not settle or did not repeat."""

    machine: str
    doubtful: int
    measured: int
    commonest_cause: str

    def __str__(self) -> str:
        return (
            f"{self.machine or 'the host'} is too noisy to judge: {self.doubtful} of {self.measured} records "
            f"did not settle or repeat ({self.commonest_cause})"
        )


def noisy_machines(checked: Iterable[Result]) -> list[Noise]:
    measured: Counter[str] = Counter()
    causes: dict[str, Counter[str]] = {}
    for result in checked:
        record = result.observation
        if record.status not in ("ok", "unstable"):
            continue
        machine = record.machine or ""
        measured[machine] += 1
        if record.status == "unstable":
            causes.setdefault(machine, Counter())[record.reason or "unstable"] += 1
        elif record.repeats and not all(check.is_steady for check in result.checks):
            causes.setdefault(machine, Counter())["a second process read another value"] += 1
    return [
        Noise(machine, cause.total(), measured[machine], cause.most_common(1)[0][0])
        for machine, cause in causes.items()
        if _are_too_many(cause.total(), measured[machine])
    ]


def without_noisy(results: Iterable[Result], noise: Iterable[Noise]) -> list[Result]:
    noisy = {each.machine for each in noise}
    return [each for each in results if (each.observation.machine or "") not in noisy]


def _are_too_many(doubtful: int, total: int) -> bool:
    return doubtful > _MOST_DOUBTFUL_SHARE * total and doubtful >= min(_FEWEST_DOUBTFUL, total)


def widespread_failures(records: Iterable[Observation]) -> Iterator[str]:
    """An error for each CPU on which so many opcodes failed that a sweep says little."""
    tried = [record for record in records if record.opcode and record.status != "unsupported"]
    for cpu, total in Counter(record.cpu for record in tried).items():
        reasons = Counter(each.reason for each in tried if each.status == "failed" and each.cpu == cpu)
        if _are_too_many(reasons.total(), total):
            yield f"{reasons.total()} of {total} records failed on {cpu} ({reasons.most_common(1)[0][0]})"
