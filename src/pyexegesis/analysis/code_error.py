"""How far a model is from the measured cycles of users' code. Every report takes its figures from here."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from statistics import fmean, median
from typing import Any, NamedTuple

from pyexegesis.analysis.blame import Blame, blame_of, opcodes_of, shares_of
from pyexegesis.analysis.checks import Check, Result
from pyexegesis.analysis.tolerance import RELATIVE, verdict_of
from pyexegesis.core.observation import Observation

WORST = 10  # pieces that are listed, and cut down
_LEAST_RANKED = 3  # two pieces give a correlation of 1 or -1


class Piece(NamedTuple):
    """A block, loop or snippet, or the part of one that still shows its error."""

    name: str | None
    function: str | None
    asm: Sequence[str]
    value: float
    model: float
    error: float  # relative, and positive where the model has too many cycles


class WrongPiece(NamedTuple):
    whole: Piece
    reduced: Piece | None  # None unless a part was measured, and shows this model's error too
    opcode: str  # the one most to blame
    alike: int  # other wrong pieces with the same opcode to blame, on the same side
    check: Check

    def as_record(self) -> dict[str, Any]:
        reduced = self.reduced and self.reduced._asdict()
        return self.whole._asdict() | {"opcode": self.opcode, "alike": self.alike, "reduced": reduced}


class CodeError(NamedTuple):
    """Of one CPU's model. Errors are relative to the measured cycles."""

    cpu: str
    model_id: str | None
    pieces: int
    left_out: Mapping[str, int]  # by the reason
    mean: float
    median: float
    within_tolerance: float  # the share of the pieces
    rank_correlation: float | None  # Kendall's tau-b
    opcodes: Sequence[Blame]  # the most to blame first; their errors add up to `mean`
    worst: Sequence[WrongPiece]  # one for each opcode that is to blame

    def as_record(self) -> dict[str, Any]:
        return self._asdict() | {
            "opcodes": [each._asdict() for each in self.opcodes],
            "worst": [each.as_record() for each in self.worst],
        }


class OpcodeChange(NamedTuple):
    opcode: str
    change: float  # of the mean error


class CodeChange(NamedTuple):
    """Both sides are on the pieces that both can be judged on."""

    old: CodeError
    new: CodeError
    nearer: int  # pieces whose error has fallen by more than the tolerance
    further: int
    opcodes: Sequence[OpcodeChange]  # the greatest gain first; they add up to the change of the mean

    def as_record(self) -> dict[str, Any]:
        return self._asdict() | {
            "old": self.old.as_record(),
            "new": self.new.as_record(),
            "opcodes": [each._asdict() for each in self.opcodes],
        }


def timed_code(checks: Iterable[Check]) -> list[Check]:
    """The cycles of users' code that a model's error is taken on."""
    return [check for check in checks if _is_timed_code(check.observation) and not _unfit(check)]


def relative_error(check: Check, cycles: float | None = None) -> float:
    return abs(((check.model or 0) if cycles is None else cycles) - check.value) / check.value


def code_errors(results: Iterable[Result]) -> list[CodeError]:
    """For each CPU that has measured code which its model predicts."""
    return [_error(checks, left_out) for checks, left_out in _by_cpu(results).values() if checks]


def code_changes(old: Iterable[Result], new: Iterable[Result]) -> list[CodeChange]:
    """Where each side has one CPU, they are set against each other whatever their IDs."""
    before, after = _by_cpu(old), _by_cpu(new)
    if len(before) == len(after) == 1:
        before = dict(zip(after, before.values(), strict=True))
    changes = []
    for cpu in filter(before.__contains__, after):
        sides = before[cpu], after[cpu]
        if shared := [subject for subject in sides[1].checks if subject in sides[0].checks]:
            errors = [
                _error(
                    {subject: checks[subject] for subject in shared},
                    left_out + Counter({"judged on one side only": len(checks) - len(shared)}),
                )
                for checks, left_out in sides
            ]
            pairs = [(sides[0].checks[subject], sides[1].checks[subject]) for subject in shared]
            changes.append(CodeChange(errors[0], errors[1], *_movements(pairs)))
    return changes


def rank_correlation(pairs: Sequence[tuple[float, float]]) -> float | None:
    """Kendall's tau-b. None where one side is all ties."""
    earlier: list[float] = []
    balance = 0
    for _, tied in groupby(sorted(pairs), lambda pair: pair[0]):
        values = [pair[1] for pair in tied]
        balance += sum(bisect_left(earlier, y) - (len(earlier) - bisect_right(earlier, y)) for y in values)
        for value in values:
            insort(earlier, value)
    untied = [
        math.comb(len(pairs), 2) - sum(math.comb(count, 2) for count in Counter(side).values())
        for side in zip(*pairs, strict=True)
    ]
    return balance / math.sqrt(math.prod(untied)) if untied and all(untied) else None


class _Corpus(NamedTuple):
    checks: dict[str, Check]  # by subject
    left_out: Counter[str]


def _by_cpu(results: Iterable[Result]) -> dict[str, _Corpus]:
    """Code is timed as it was written in two modes, and counts once."""
    found: dict[str, _Corpus] = {}
    reasons: dict[tuple[str, str], str] = {}
    for result in results:
        if _is_timed_code(seen := result.observation):
            corpus = found.setdefault(seen.cpu, _Corpus({}, Counter()))
            check = next(iter(result.checks), None)
            if check and not _unfit(check):
                corpus.checks.setdefault(check.key.subject, check)
            else:
                reason = _unfit(check) if check else "unconfirmed" if seen.status == "ok" else seen.status
                reasons[seen.cpu, seen.subject] = reason
    for (cpu, subject), reason in reasons.items():
        if subject not in found[cpu].checks:
            found[cpu].left_out[reason] += 1
    return found


def _is_timed_code(seen: Observation) -> bool:
    return seen.opcode is None and seen.mode != "uops"


def _unfit(check: Check) -> str:
    """Why its distance from the model is no error of the model's. Empty if it is one."""
    if check.model is None:
        return "without a prediction"
    if check.bound != "exact" or check.value <= 0:
        return "only bounded"
    loop = check.observation.loop
    return "with more than one path" if loop and not loop.is_steady else ""


def _error(by_subject: Mapping[str, Check], left_out: Counter[str]) -> CodeError:
    checks = list(by_subject.values())
    errors = list(map(relative_error, checks))
    signed = [((each.model or 0) - each.value) / each.value for each in checks]
    # The worst are chosen without their parts, so that cutting them down does not change which they are.
    worst = _worst(checks, shares := shares_of(checks, signed))
    if cut := {each.check.key.subject for each in worst if each.reduced}:
        shares = shares_of(checks, signed, cut)
    pairs = [(check.value, round(check.model or 0, 4)) for check in checks]
    return CodeError(
        checks[0].key.cpu,
        checks[0].assessment.model_id,
        len(checks),
        dict(left_out.most_common()),
        fmean(errors),
        median(errors),
        fmean([each <= RELATIVE for each in errors]),
        rank_correlation(pairs) if len(pairs) >= _LEAST_RANKED else None,
        blame_of(checks, shares),
        worst,
    )


def _worst(checks: Sequence[Check], shares: Sequence[Mapping[str, float]]) -> list[WrongPiece]:
    """By ratio, since a model with too few cycles is never off by over 100%."""
    groups: dict[tuple[str, bool], list[Check]] = {}
    for check, own in sorted(zip(checks, shares, strict=True), key=lambda pair: -pair[0].error):
        model = check.model or 0
        if own and not check.is_overruled and verdict_of(check.value, model, check.uncertainty) == "differs":
            groups.setdefault((max(own, key=lambda name: abs(own[name])), model > check.value), []).append(
                check
            )
    return [_wrong(own[0], opcode, len(own) - 1) for (opcode, _), own in list(groups.items())[:WORST]]


def _wrong(check: Check, opcode: str, alike: int) -> WrongPiece:
    seen, model = check.observation, check.assessment.reduced_model
    whole, part = _piece(seen.name, seen.function, seen.asm, check.value, check.model or 0), seen.reduced
    if part and model is not None and shows_error(check, len(part.asm), part.value, part.uncertainty, model):
        if opcode not in (kept := opcodes_of(check, is_cut=True)):
            opcode, alike = list(kept)[-1], 0
        return WrongPiece(whole, _piece(part.name, None, part.asm, part.value, model), opcode, alike, check)
    return WrongPiece(whole, None, opcode, alike, check)


def _piece(name: str | None, function: str | None, asm: Sequence[str], value: float, model: float) -> Piece:
    return Piece(name, function, list(asm), value, model, model / value - 1)


def shows_error(whole: Check, length: int, value: float, uncertainty: float, model: float) -> bool:
    """Whether a part of `length` instructions has the whole's error, and not just any.

    It is wrong on the same side, by at least half as many cycles. A part of an error that many instructions
    add to has less: then half as many for each instruction will do, with the root of the whole's ratio.
    """
    predicted = whole.model or 0
    if min(value, model, predicted) <= 0 or predicted == whole.value:
        return False
    cycles = (model - value) / (predicted - whole.value)
    ratio = math.log(model / value) / math.log(predicted / whole.value)
    share = max(cycles, min(cycles * len(whole.observation.asm) / length, ratio))
    return share >= 1 / 2 and verdict_of(value, model, uncertainty) == "differs"


def _movements(pairs: Sequence[tuple[Check, Check]]) -> tuple[int, int, list[OpcodeChange]]:
    steps = [relative_error(new) - relative_error(old) for old, new in pairs]
    totals: dict[str, float] = {}
    for own in shares_of([new for _, new in pairs], steps):
        for opcode, share in own.items():
            totals[opcode] = totals.get(opcode, 0) + share / len(pairs)
    return (
        sum(step < -RELATIVE for step in steps),
        sum(step > RELATIVE for step in steps),
        sorted(map(OpcodeChange._make, totals.items()), key=lambda each: each.change),
    )
