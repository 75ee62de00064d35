"""Findings grouped by cause: the one definition of a model's source whose edit fixes them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from operator import truediv

from pyexegesis.analysis.causes.cause import Cause, causes_by_class
from pyexegesis.analysis.causes.search import Search
from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.edit import Edit
from pyexegesis.analysis.fitting.fit import Fit, Freedom
from pyexegesis.analysis.fitting.limited import LimitedFit
from pyexegesis.analysis.ranking import impact_of
from pyexegesis.core.files import StrPath
from pyexegesis.core.keys import Key
from pyexegesis.core.processes import collector_paused
from pyexegesis.errors import InputError, unknown_name
from pyexegesis.model.processor import Processor, resolve

__all__ = ["Cause", "chosen", "find_causes", "judging_processor", "limited_fit"]


def find_causes(checks: Iterable[Check], findings: Collection[Key], model: StrPath | None) -> list[Cause]:
    """The most important first. `model` is the file that judged the checks, if that is known."""
    by_cpu: dict[str, list[Check]] = defaultdict(list)
    for check in checks:
        by_cpu[check.key.cpu].append(check)
    causes = []
    with collector_paused():
        for own in by_cpu.values():
            if wrong := [check for check in own if check.verdict == "differs" and check.key in findings]:
                processor = judging_processor(wrong[0], model)
                causes += (
                    Search(own, findings, processor).causes()
                    if processor and _has_lines(processor)
                    else causes_by_class(wrong)
                )
    return _ranked(causes)


def judging_processor(check: Check, model: StrPath | None) -> Processor | None:
    """None if the model that judged it is not at hand: another's lines would be the wrong ones to edit."""
    for file in dict.fromkeys([model, None]):
        try:
            processor = resolve(check.key.cpu, check.observation.arch, file)
        except InputError:
            continue
        if processor.model and processor.model_id == check.assessment.model_id:
            return processor
    return None


def _has_lines(processor: Processor) -> bool:
    return not processor.models.is_fitted and processor.require_model().machine.has_classes


def limited_fit(causes: Sequence[Cause], freedom: Freedom) -> Fit | None:
    """The edits of some of one CPU's causes together. None if their model has no lines."""
    whole = next((cause.fit for cause in causes if cause.fit), None)
    return whole and LimitedFit(whole, Edit().plus(*[cause.values for cause in causes]), freedom)


def chosen(causes: Sequence[Cause], patterns: Iterable[str]) -> list[Cause]:
    """Those with a name, a FILE:LINE or a kind that one of the globs matches."""
    picked: set[int] = set()
    for pattern in patterns:
        found = {
            at
            for at, cause in enumerate(causes)
            if pattern == cause.name
            or any(fnmatchcase(text.lower(), pattern.lower()) for text in cause.definition)
        }
        if not found:
            known = [text for cause in causes for text in cause.definition[1:]]
            raise unknown_name("cause", pattern, known, "`pyexegesis report --top 0` lists the causes")
        picked |= found
    return [causes[at] for at in sorted(picked)]


def _ranked(causes: Sequence[Cause]) -> list[Cause]:
    """By the sum of their shares: of the findings, of the findings' weight, and of the gain on code."""
    measures = [
        (len(cause.findings), sum(map(impact_of, cause.findings)), max(cause.code_gain or 0, 0))
        for cause in causes
    ]
    totals = [sum(column) or 1 for column in zip(*measures, strict=True)]
    shares = [sum(map(truediv, each, totals)) for each in measures]
    return [causes[at] for at in sorted(range(len(causes)), key=lambda at: -shares[at])]
