"""Two sets of results, the older standing as the baseline of the newer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pyexegesis.analysis.checks import Check, checks_of
from pyexegesis.analysis.code_error import CodeChange, code_changes
from pyexegesis.analysis.ranking import impact_of
from pyexegesis.analysis.redundancy import repeated_findings
from pyexegesis.analysis.tolerance import is_within_bound
from pyexegesis.core.changes import HARDWARE, STATES, BaselineEntry, FailOn, Moved, State, fails
from pyexegesis.core.files import StrPath
from pyexegesis.core.keys import PORT
from pyexegesis.core.ports import usage_text
from pyexegesis.errors import InputError, MeasurementError, Warn
from pyexegesis.validate.accepted import Accepted
from pyexegesis.validate.baseline import Baseline, entry_of, renewed, standing_of, what_moved
from pyexegesis.validate.doubts import noisy_machines, widespread_failures
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.stored import load_baseline
from pyexegesis.validate.results import Saved
from pyexegesis.validate.review import cpus_without_model, no_model_error
from pyexegesis.validate.two_speeds import SAME_SPEED, is_same_speed

# In cycles. Results come in whole ones, so loops that differ by less than half of one have the same latency.
_LEAST_SECOND_SPEED = 0.5


class _Change(NamedTuple):
    state: State
    moved: Moved | None
    old: Check | None
    new: Check | None
    latest: Check  # the new one, if there is one


def compare_results(
    old: Saved, new: Saved, db: StrPath | None, fail_on: FailOn, accepted: Accepted, warn: Warn
) -> tuple[list[dict[str, Any]], list[CodeChange]]:
    """A record for each change, the gravest first; and the error on measured code, before and after.

    It is an error if none fails, but one may be hidden.
    """
    sides = old.merged(), new.merged()
    before, after = map(checks_of, sides)
    accepted.check_names({check.key.cpu for check in after}, warn)
    changes = _changes(before, after, old.db or db, with_known=fails(fail_on, "known"))
    if sum(change.state == "added" for change in changes) == len(after):
        raise InputError(
            f"{old.source} and {new.source} have no measured value in common; "
            "compare the same opcodes and modes"
        )
    records = [_record(change, fail_on, accepted) for change in changes]
    if fail_on == "never" or any(record["fails"] for record in records):
        return records, code_changes(*sides)
    if fail_on != "change" and (cpus := cpus_without_model(after)):
        raise InputError(f"{new.source}: {no_model_error(cpus[0])}")
    for side, checked in zip((old, new), sides, strict=True):
        if doubts := [*noisy_machines(checked), *widespread_failures(each.observation for each in checked)]:
            raise MeasurementError(f"{side.source} cannot show that nothing changed: {doubts[0]}")
    return records, code_changes(*sides)


def code_keys(check: Check | None) -> dict[str, Any]:
    """Which block or loop a change is of. All are null for any other value."""
    seen = check.observation if check and not check.observation.opcode else None
    return {"name": seen and seen.name, "function": seen and seen.function, "asm": seen and list(seen.asm)}


def _changes(
    old: Sequence[Check], new: Sequence[Check], db: StrPath | None, with_known: bool
) -> list[_Change]:
    """The history in `db` tells which values have been seen to wander."""
    old_cpus, new_cpus = ({check.key.cpu for check in side} for side in (old, new))
    before = {check.key: check for check in old}
    # Where each side has one CPU, they are set against each other whatever their IDs.
    if len(old_cpus) == len(new_cpus) == 1 and old_cpus != new_cpus:
        before = {key._replace(cpu=new[0].key.cpu): check for key, check in before.items()}
    # A history only gives a value more room, so it is read only for those that have changed without it.
    moved = {
        earlier.key: change
        for check in new
        if (earlier := before.get(check.key)) and (change := _change(earlier, check))
    }
    history: Baseline = {}
    if db:
        with Database(db) as database:
            history = load_baseline(database, moved)
    changes = []
    for check in new:
        if (earlier := before.pop(check.key, None)) is None:
            changes.append(_Change("added", None, None, check, check))
            continue
        seen = history.get(earlier.key)
        if found := _change(earlier, check, seen) if seen else moved.get(earlier.key):
            changes.append(found)
        elif with_known and check.verdict == "differs":
            changes.append(_Change("known", None, earlier, check, check))
    states = {change.latest.key: change.state for change in changes}
    repeated = {port for port, rate in repeated_findings(new) if states.get(port) == states.get(rate)}
    changes = [change for change in changes if change.latest.key not in repeated]
    changes += [_Change("removed", None, check, None, check) for check in before.values()]
    return sorted(changes, key=lambda change: (STATES.index(change.state), -impact_of(change.latest)))


def _change(old: Check, new: Check, seen: BaselineEntry | None = None) -> _Change | None:
    if new.key.is_port_usage:
        return _change_of_ports(old, new)
    if old.readings == new.readings and old.model == new.model:
        return None
    entry = renewed(old, seen) if seen else entry_of(old)
    is_edited = old.readings == new.readings and not new.key.is_port
    if old.model != new.model and (old.key.cpu != new.key.cpu or is_edited):
        # One file of models gives each CPU its own.
        entry = entry._replace(model_id="another")
    if not (moved := what_moved(new, entry)):
        return None
    standing = standing_of(new, entry)
    # `validate` would measure such a value again before it blamed the hardware.
    is_doubtful = moved == "hardware" and (_may_wander(old, new.value) or _may_wander(new, old.value))
    if standing and standing.state in ("new", "worse", "fixed") and not is_doubtful:
        return _Change(standing.state, moved, old, new, new)
    return _Change("changed", moved, old, new, new)


def _change_of_ports(old: Check, new: Check) -> _Change | None:
    """Format 1 judged fewer sets, so its verdicts cannot be set against those on numbered ones."""
    before, after = old.observation.ports, new.observation.ports
    if not (before and after) or bool(before.map) != bool(after.map):
        return None
    earlier = _confined_uops(old) if before.map == after.map else {}
    has_moved = any(uops.isdisjoint(earlier.get(name, uops)) for name, uops in _confined_uops(new).items())
    entry = entry_of(old)._replace(model_id="another") if old.key.cpu != new.key.cpu else entry_of(old)
    standing = None if old.is_vague else standing_of(new, entry)
    if standing and standing.state in ("new", "worse", "fixed"):
        return _Change(standing.state, standing.moved, old, new, new)
    return (
        _Change("changed", "hardware", old, new, new)
        if has_moved and not (old.is_vague or new.is_vague)
        else None
    )


def _confined_uops(check: Check) -> dict[str, set[float]]:
    """For each set of the first reading, what any process found."""
    seen = check.observation
    repeats = [each.ports for each in seen.repeats.get(PORT, ())]
    tables = [ports.confined or {} for ports in (seen.ports, *repeats) if ports]
    return {name: {table[name] for table in tables if name in table} for name in tables[0]}


def _ports_change(old: Check | None, new: Check | None) -> str | None:
    """A check of ports has the value of one resource, which need not be where they differ."""
    if not (old and new and new.key.is_port_usage):
        return None
    before, after = (usage_text(each.observation.port_usage or {}) or "no port" for each in (old, new))
    return f"{before} -> {after}" if before != after else None


def _may_wander(check: Check, other: float) -> bool:
    """Whether one process alone read the value, and its record shows that another could read `other`."""
    if check.attempts > 1:
        return False
    if check.offset is None and is_within_bound(other, check.value, check.bound):
        return True
    # Microcode that has two speeds shows them on some of its paths in one process, and on others in the next.
    paths = check.observation.paths or ()
    if check.is_lone_and_scattered or any(
        path.status == "unstable"
        or 2 * (path.uncertainty or 0) > max(SAME_SPEED * (path.value or 0), _LEAST_SECOND_SPEED)
        for path in paths
    ):
        return True
    samples = () if check.key.is_port else (check.path or check.observation).samples
    return all(any(is_same_speed(sample, value) for sample in samples) for value in (check.value, other))


def _may_be_equal(old: Check, new: Check) -> bool:
    """Two bounds show no change. Noise alone can turn a uop count into a bound, but not a loop's cycles."""
    if "exact" not in (old.bound, new.bound):
        return True
    return new.key.mode == "uops" and (
        is_within_bound(new.value, old.value, old.bound) or is_within_bound(old.value, new.value, new.bound)
    )


def _record(change: _Change, fail_on: FailOn, accepted: Accepted) -> dict[str, Any]:
    state, moved, old, new, latest = change
    record: dict[str, Any] = latest.model_key.as_record() | {"change": state, "moved": moved}
    for field in ("value", "bound", "model", "verdict"):
        record |= {f"old_{field}": getattr(old, field, None), f"new_{field}": getattr(new, field, None)}
    differs = record["new_verdict"] == "differs"
    # An edit to the model that does no harm is no change in the results.
    has_changed = bool(moved in HARDWARE and old and new and not _may_be_equal(old, new))
    return record | {
        "old_cpu": old and old.key.cpu,
        "sched_class": latest.sched_class,
        **code_keys(latest),
        "detail": _ports_change(old, new),
        "fails": fails(fail_on, state, differs, has_changed) and not accepted.covers(latest),
    }
