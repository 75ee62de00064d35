"""How a value stands to an earlier one, and which of those states make a command exit 1.

`validate` sets a run against its baseline, and `compare` sets results, models or statistics against
older ones. All of them use these words.
"""

from typing import Literal, NamedTuple, get_args

from pyexegesis.errors import unknown_name

State = Literal[
    "new",  # a finding that was none
    "worse",  # a finding that is further off
    "found",  # a finding in results that have no baseline
    "first",  # a finding of which the baseline had no value
    "changed",  # it has moved, with no new finding
    "fixed",  # no longer a finding
    "better",  # a finding that a patch brings nearer, or within a bound
    "known",  # a finding as it was
    "accepted",  # a finding that the --accepted file lists
    "neutral",  # a patch changes it within the tolerance
    "added",
    "removed",
    "unmeasured",  # a patch changes it, and no measured value shows that
]
STATES: tuple[State, ...] = get_args(State)  # the gravest first
ALARMS: tuple[State, ...] = ("new", "worse")
_FINDINGS: tuple[State, ...] = (*ALARMS, "found", "first", "better", "known")
# The review of a patch says what the patch does.
PATCH_WORDS: dict[State, str] = {
    "new": "breaks",
    "worse": "worsens",
    "fixed": "fixes",
    "better": "improves",
    "neutral": "neutral",
    "unmeasured": "unmeasured",
}

Moved = Literal["hardware", "model", "both"]
HARDWARE: tuple[Moved, ...] = ("hardware", "both")  # the measured value has moved

FailOn = Literal["change", "new", "any", "never"]


class BaselineEntry(NamedTuple):
    """The baseline of one key."""

    value: float
    low: float  # the least and the greatest that it has been seen to be
    high: float
    uncertainty: float
    model: float | None
    model_id: str | None
    is_finding: bool


class Standing(NamedTuple):
    """How a value stands to the baseline."""

    state: State
    moved: Moved | None = None
    old_value: float | None = None
    old_model: float | None = None


def check_fail_on(fail_on: str, choices: tuple[FailOn, ...] = get_args(FailOn)) -> None:
    if fail_on not in choices:
        raise unknown_name("--fail-on", fail_on, choices)


def fails(fail_on: FailOn, state: State, differs: bool = False, has_changed: bool = False) -> bool:
    """Whether a value that is not accepted makes the command exit 1.

    `differs` is for a finding whose state does not say that it is one. `has_changed` is what
    `--fail-on change` fails for besides.
    """
    if fail_on == "any":
        return differs or state in _FINDINGS
    is_new = state in ALARMS or state == "found"
    return fail_on != "never" and (is_new or (fail_on == "change" and has_changed))
