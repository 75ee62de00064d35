"""What a patch to a model fixes and breaks, by measurements that were saved."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from pyexegesis.analysis.findings.checks import Check
from pyexegesis.core.findings import Key
from pyexegesis.core.measurement import Mode

Effect = Literal["breaks", "worsens", "fixes", "improves", "neutral", "unmeasured"]
EFFECTS: tuple[Effect, ...] = ("breaks", "worsens", "fixes", "improves", "neutral", "unmeasured")


class Touched(NamedTuple):
    """A figure that the patch changes on one CPU. One of the whole core has no opcode and no mode."""

    cpu: str
    opcode: str
    mode: Mode
    path: str
    change: Effect
    value: float | None
    bound: str | None
    old_model: float | None
    new_model: float | None
    detail: str = ""


def measured_effects(old: Sequence[Check], new: Sequence[Check]) -> Iterator[Touched]:
    """`old` and `new` are the same measurements, judged by each model."""
    before, after = _with_idle_sets(old, new), _with_idle_sets(new, old)
    for key, check in after.items():
        if key in before and before[key].model != check.model and (effect := _effect(before[key], check)):
            yield Touched(*key, effect, check.value, check.bound, before[key].model, check.model)


def _with_idle_sets(checks: Sequence[Check], others: Sequence[Check]) -> dict[Key, Check]:
    """A set of ports that the hardware leaves idle has a check only under a model that fills it."""
    judged = {check.key._replace(path="") for check in checks if check.record.details.get("sched_class")}
    idle = [
        check._replace(model=0.0, verdict="agrees")
        for check in others
        if check.key.is_port and check.key._replace(path="") in judged and not check.value
    ]
    return {check.key: check for check in (*idle, *checks)}


def _effect(old: Check, new: Check) -> Effect | None:
    if new.verdict == "differs":
        return "breaks" if old.verdict != "differs" else "worsens" if new.error > old.error else "improves"
    if new.verdict == "agrees":
        return "fixes" if old.verdict == "differs" else "neutral"
    return "improves" if old.verdict == "differs" and new.model is not None else None
