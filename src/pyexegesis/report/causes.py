"""A model's error on real code, and what a cause's edit does to it, in words."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import TYPE_CHECKING

from pyexegesis.analysis.code_error import relative_error, timed_code
from pyexegesis.analysis.tolerance import RELATIVE
from pyexegesis.model.definitions import TUNING
from pyexegesis.validate.results import Results
from pyexegesis.validate.review import Review

if TYPE_CHECKING:
    from pyexegesis.analysis.causes import Cause

_LEAST_SHOWN = 0.0005  # which would print as 0.0


def code_errors(review: Review) -> list[str]:
    """A sentence for each CPU on which several blocks or loops were timed."""
    by_cpu: dict[str, list[float]] = defaultdict(list)
    for check in timed_code(review.checks):
        by_cpu[check.key.cpu].append(relative_error(check))
    return [
        f"On {len(errors):,} pieces of measured code, {cpu}'s model is off by {fmean(errors):.0%} on average "
        f"(median {median(errors):.0%}), and within {RELATIVE:.0%} for "
        f"{fmean(each <= RELATIVE for each in errors):.0%} of them."
        for cpu, errors in by_cpu.items()
        if len(errors) > 1
    ]


def error_text(cause: "Cause") -> str:
    """Points of the mean error on measured code; without any, a share of compiled opcodes' error."""
    gain, unit = (cause.compiled_share, "%") if cause.code_gain is None else (cause.code_gain, " points")
    return f"{-100 * gain:+.1f}{unit}" if abs(gain) >= _LEAST_SHOWN else ""


def error_note(causes: Sequence["Cause"]) -> str:
    if any(cause.code_gain is not None for cause in causes):
        return "error: what the edit alone does to the mean error on the measured code."
    return "error: what the edit alone does to these opcodes' error, weighted as compilers emit them."


def cause_command(cause: "Cause", results: Results) -> str:
    """That which writes a checked patch for it. Empty if a patch of a model cannot help."""
    review, (kind, name, location) = results.review, cause.definition
    if not location or (kind == "machine" and not cause.removes) or name == TUNING:
        return ""
    # A name lasts while a tree's lines move.
    is_unique = sum(each.cpu == cause.cpu and each.definition.name == name for each in review.causes) == 1
    options = ["--cause", name if is_unique else location, *(["--cpu", cause.cpu] * (len(review.counts) > 1))]
    return shlex.join(
        [
            "pyexegesis",
            "model",
            "patch",
            *results.sources,
            *options,
            "--llvm",
            "llvm-project",
            "-o",
            "fix.patch",
        ]
    )
