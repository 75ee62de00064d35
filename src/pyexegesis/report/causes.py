"""What a cause's edit does to a model's error, in words."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyexegesis.validate.results import Results

if TYPE_CHECKING:
    from pyexegesis.analysis.causes import Cause

_LEAST_SHOWN = 0.0005  # which would print as 0.0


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
    review, (_, name, location) = results.review, cause.definition
    if not location or cause.values.is_empty:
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
