"""Two sets of results, the older standing as the baseline of the newer."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

from pyexegesis.analysis.findings.checks import Check
from pyexegesis.analysis.findings.classes import impact_of
from pyexegesis.core.findings import Key, Moved, Remembered, sched_class_of
from pyexegesis.validate.baseline import Baseline, remember, renewed, standing_of, what_moved

Kind = Literal["new", "worse", "changed", "fixed", "known", "added", "removed"]
"""`known` is a finding on both sides, and nothing moved."""
KINDS: tuple[Kind, ...] = get_args(Kind)


class Change(NamedTuple):
    kind: Kind
    moved: Moved | None
    old: Check | None
    new: Check | None
    latest: Check  # the new one, if there is one

    def as_record(self) -> dict[str, Any]:
        record: dict[str, Any] = dict(zip(("cpu", "opcode", "mode", "path"), self.latest.key, strict=True))
        record |= {"change": self.kind, "moved": self.moved}
        for field in ("value", "bound", "model", "verdict"):
            record |= {
                f"old_{field}": getattr(self.old, field, None),
                f"new_{field}": getattr(self.new, field, None),
            }
        return record | {
            "old_cpu": self.old and self.old.key.cpu,
            "sched_class": sched_class_of(self.latest.record),
        }


def compare_checks(
    old: Sequence[Check], new: Sequence[Check], history: Baseline, with_known: bool = False
) -> list[Change]:
    """The gravest first. Where each side has one CPU, they are set against each other whatever their IDs.

    `history` tells which values have been seen to wander.
    """
    old_cpus, new_cpus = ({check.key.cpu for check in side} for side in (old, new))
    renamed = min(new_cpus) if len(old_cpus) == len(new_cpus) == 1 and old_cpus != new_cpus else None
    before: dict[Key, Check] = {
        check.key._replace(cpu=renamed) if renamed else check.key: check for check in old
    }
    changes = []
    for check in new:
        if (earlier := before.pop(check.key, None)) is None:
            changes.append(Change("added", None, None, check, check))
        elif (earlier.readings, earlier.model) != (check.readings, check.model) and (
            change := _change(earlier, check, history.get(earlier.key))
        ):
            changes.append(change)
        elif with_known and check.verdict == "differs":
            changes.append(Change("known", None, earlier, check, check))
    changes += [Change("removed", None, check, None, check) for check in before.values()]
    return sorted(changes, key=lambda change: (KINDS.index(change.kind), -impact_of(change.latest)))


def _change(old: Check, new: Check, seen: Remembered | None) -> Change | None:
    remembered = renewed(old, seen) if seen else remember(old)
    is_edited = old.readings == new.readings and not new.key.is_port
    if old.model != new.model and (old.key.cpu != new.key.cpu or is_edited):
        # One file of models gives each CPU its own.
        remembered = remembered._replace(model_id="another")
    standing, moved = standing_of(new, remembered), what_moved(new, remembered)
    # `validate` would measure such a value again before it blamed the hardware.
    is_doubtful = moved == "hardware" and (old.is_lone_and_scattered or new.is_lone_and_scattered)
    if standing and standing.state in ("new", "worse", "fixed") and not is_doubtful:
        return Change(standing.state, moved, old, new, new)
    return Change("changed", moved, old, new, new) if moved else None
