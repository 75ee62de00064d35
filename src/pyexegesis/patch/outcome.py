"""What a patch fixes and breaks, and what it has to leave."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.code_error import code_changes
from pyexegesis.analysis.fitting.definitions import can_be_replaced
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.analysis.fitting.wanted import is_modelled
from pyexegesis.analysis.ranking import impact_of
from pyexegesis.model.processor import Processor
from pyexegesis.tablegen.source.parser import parse
from pyexegesis.validate.review import Review

_OF_FACTS = {
    "fusion": "fusion is a tuning feature of the CPU, and no part of a scheduling model",
    "bypass": "a delay between two kinds of vector work needs reads that the instructions do not list",
    "eliminated_move": "moves are eliminated by a register file, whose classes are the author's choice",
}


class Left(NamedTuple):
    reason: str
    findings: int
    subjects: list[str]  # the weightiest first


class Outcome(NamedTuple):
    cpu: str
    sched_model: str
    file: str
    lines: int
    instrws: int
    resources: int
    files_changed: int
    findings_before: int
    findings_after: int
    fixed: int
    broken: int  # values that were no findings, and now are
    code: int  # measured loops, blocks and snippets. None of them is used in fitting
    code_error_before: float | None  # mean and relative
    code_error_after: float | None
    left: list[Left]
    tests_by_hand: list[str]


def outcome_of(
    fit: Fit,
    before: Review,
    after: Review,
    processor: Processor,
    file: str,
    text: str,
    diff: str,
    by_hand: list[str],
) -> Outcome:
    old, new = ({c.key[1:]: c for c, _ in each.findings if c.observation.opcode} for each in (before, after))
    differed = {check.key[1:] for check in before.checks if check.verdict == "differs"}
    differs = {check.key[1:] for check in after.checks if check.verdict == "differs"}
    code = next(iter(code_changes(before.checked, after.checked)), None)
    model = processor.require_model()
    return Outcome(
        processor.name,
        model.name,
        file,
        text.count("\n"),
        sum(each.base == "InstRW" for each in parse(text)),
        len(model.resources),
        len(re.findall("^diff --git ", diff, re.MULTILINE)),
        len(old),
        len(new),
        len(old.keys() - differs),
        len(new.keys() - differed),
        code.new.pieces if code else 0,
        code.old.mean if code else None,
        code.new.mean if code else None,
        _left(fit, list(new.values())),
        by_hand,
    )


def _left(fit: Fit, findings: Sequence[Check]) -> list[Left]:
    found: defaultdict[str, list[Check]] = defaultdict(list)
    for check in sorted(findings, key=lambda each: -impact_of(each)):
        found[_reason(fit, check)].append(check)
    left = [
        Left(reason, len(own), list(dict.fromkeys(each.key.subject for each in own)))
        for reason, own in found.items()
    ]
    return sorted(left, key=lambda each: -each.findings)


def _reason(fit: Fit, check: Check) -> str:
    opcode = check.key.subject
    if check.observation.is_fact:
        return _OF_FACTS.get(
            check.key.mode, "a value of the core that was not chosen, or that the model has no field for"
        )
    if check.path and check.path.kind == "false_dependency":
        return "a false dependency is a tuning feature of the CPU, and no part of a scheduling model"
    if (rule := fit.model.rule(opcode)) and not can_be_replaced(rule.tree):
        return "the opcode has variants, forwarding or flags that an override would lose"
    if opcode in fit.held:
        return "its cause was not chosen, or its InstRW is no plain list"
    if opcode in fit.waiting:
        return "the opcode differs from its class, and --max-overrides leaves no InstRW for it"
    if check.key.mode == "latency":
        is_plain = is_modelled(check)
        return (
            "no latency for each result, less an advance for each input, fits all its paths"
            if is_plain
            else "the path runs through memory"
        )
    return "no whole cycles on the measured ports give both its ports and its rate"
