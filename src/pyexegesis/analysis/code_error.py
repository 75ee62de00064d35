"""How far a model is from the measured cycles of users' code."""

from collections.abc import Iterable

from pyexegesis.analysis.checks import Check


def timed_code(checks: Iterable[Check]) -> list[Check]:
    """The cycles of users' code, where the model has some too."""
    return [
        check
        for check in checks
        if check.observation.opcode is None
        and check.key.mode != "uops"
        and check.model is not None
        and check.value > 0
    ]


def relative_error(check: Check, cycles: float | None = None) -> float:
    return abs(((check.model or 0) if cycles is None else cycles) - check.value) / check.value
