"""Tonight's values against the baseline's.

A verdict alone would flip from night to night for a value on the edge of the tolerance. So a finding is
new only when something moved: the model's value, or the measured value by a whole tolerance. The baseline
holds the range in which a value has been seen, so only a value that wanders has a wide one.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pyexegesis.analysis.checks import Check, apart
from pyexegesis.analysis.tolerance import RELATIVE, UNCERTAINTIES, is_within_bound
from pyexegesis.core.changes import ALARMS, BaselineEntry, Moved, Standing, State
from pyexegesis.core.keys import Key

Baseline = Mapping[Key, BaselineEntry]
_FIRST, _KNOWN = Standing("first"), Standing("known")


def entry_of(check: Check) -> BaselineEntry:
    readings, is_finding = check.readings, check.verdict == "differs"
    return BaselineEntry(
        check.value,
        min(readings),
        max(readings),
        check.uncertainty,
        check.model,
        check.assessment.model_id,
        is_finding,
    )


def _is_clear_of(check: Check, old: BaselineEntry, readings: Sequence[float]) -> bool:
    """Whether the readings all lie a whole tolerance above the old range, or all below it."""
    low, high = (old.high, min(readings)) if min(readings) > old.high else (max(readings), old.low)
    uncertainty = max(check.uncertainty, old.uncertainty)
    if check.key.mode == "inverse_throughput":
        # It is timed over thousands of copies, so a sixth of a cycle is read as finely as six cycles.
        return high - low > max(RELATIVE * high, UNCERTAINTIES * uncertainty)
    return apart(low, high, uncertainty)


def _has_model_moved(check: Check, old: BaselineEntry) -> bool:
    """Which of a model's limits a value is held against can depend on the value."""
    return check.model != old.model and check.assessment.model_id != old.model_id


def _what_moved_in_ports(check: Check, old: BaselineEntry) -> Moved | None:
    """The values are of whichever resource is worst, so only the verdict and the error can be compared."""
    if check.is_vague or old.model is None:
        return None
    is_edited = check.assessment.model_id != old.model_id
    if (check.verdict == "differs") != old.is_finding:
        return "model" if is_edited else "hardware"
    return (
        "model"
        if is_edited and old.is_finding and check.error != check.error_at(old.value, old.model)
        else None
    )


def what_moved(check: Check, old: BaselineEntry) -> Moved | None:
    if check.key.is_port_usage:
        return _what_moved_in_ports(check, old)
    hardware, model = _is_clear_of(check, old, check.readings), _has_model_moved(check, old)
    return "both" if hardware and model else "hardware" if hardware else "model" if model else None


def standing_of(check: Check, old: BaselineEntry | None) -> Standing | None:
    """None for what is no finding, and is as it was."""
    if old is None:
        return _FIRST if check.verdict == "differs" else None
    if (moved := what_moved(check, old)) is None:
        return _KNOWN if check.verdict == "differs" else None
    state: State
    if check.verdict == "differs":
        state = _state_of_finding(check, old, moved)
    elif old.is_finding and (check.key.is_port_usage or _is_fixed(check, moved)):
        state = "fixed"
    elif moved != "model" and _is_clear(check):
        state = "changed"
    else:
        return None
    return Standing(state, moved, old.value, old.model)


def _state_of_finding(check: Check, old: BaselineEntry, moved: Moved) -> State:
    if check.key.is_port_usage:
        is_worse = check.error > check.error_at(old.value, old.model)
        return "new" if not old.is_finding else "worse" if is_worse else "known"
    if moved == "model":
        growth = check.error - check.error_at(check.value, old.model)
    else:
        before = max(check.error_at(old.low, old.model), check.error_at(old.high, old.model))
        growth = min([check.error_at(reading, check.model) for reading in check.readings]) - before
    # A bound far above the model was no finding, so a smaller error on the other side is new.
    offset = check.offset or 0
    changed_sides = (check.value - offset > (check.model or 0)) != (old.value - offset > (old.model or 0))
    if not old.is_finding and (growth > 0 or changed_sides):
        return "new"
    # A tighter bound may come of the same value.
    return "worse" if growth > 0 and (check.bound == "exact" or moved != "hardware") else "known"


def _is_fixed(check: Check, moved: Moved) -> bool:
    """A model may be fixed to lie within a bound, but a looser bound fixes nothing."""
    model = check.model
    is_within = model is not None and all(
        is_within_bound(model, each, check.bound) for each in check.readings
    )
    return check.verdict == "agrees" or (is_within and moved != "hardware")


def with_excursions(
    baseline: Baseline, checks: Iterable[Check], excursions: Mapping[Key, Sequence[float]]
) -> dict[Key, BaselineEntry]:
    """Wider entries for the values that have been away on earlier nights, and are back."""
    return {
        check.key: _including(old, excursions[check.key])
        for check in checks
        if check.key in excursions and not _is_clear_of(check, old := baseline[check.key], check.readings)
    }


def _including(old: BaselineEntry, values: Sequence[float]) -> BaselineEntry:
    return old._replace(low=min(old.low, *values), high=max(old.high, *values))


def baseline_updates(
    checks: Iterable[Check], standings: Mapping[Key, Standing], baseline: Baseline, accept_all: bool
) -> Iterator[tuple[Key, BaselineEntry]]:
    """What is seen for the first time, what wanders, and what a model's edit changed without an alarm.

    The last makes a fixed error new again if it returns. A steady reading never replaces an entry or
    widens it, or a slow drift would go unseen.
    """
    for check in checks:
        old = baseline.get(check.key)
        if not _is_clear(check):
            continue
        if old is None or (check.key.is_port_usage and old.model is None):
            yield check.key, entry_of(check)
            continue
        entry = _including(old, check.readings) if _has_wandered(check, old) else old
        is_harmless = standings.get(check.key, _KNOWN).state not in ALARMS and not check.is_overruled
        is_edited = what_moved(check, old) in ("model", "both")
        if accept_all or (is_edited and is_harmless):
            entry = renewed(check, entry)
        if entry is not old:
            yield check.key, entry


def _has_wandered(check: Check, old: BaselineEntry) -> bool:
    """Whether some processes read the old value and others another. One alone may have been disturbed."""
    if len(check.readings) < 3:
        return False
    return 1 < sum(_is_clear_of(check, old, [reading]) for reading in check.readings) < len(check.readings)


def renewed(check: Check, old: BaselineEntry) -> BaselineEntry:
    """Tonight's entry. What is known of its wandering holds, unless it has moved to another value."""
    entry = entry_of(check)
    if _is_clear_of(check, old, check.readings):
        return entry
    entry = entry._replace(uncertainty=max(entry.uncertainty, old.uncertainty))
    return _including(entry, [old.low, old.high]) if apart(old.low, old.high, 0) else entry


def _is_clear(check: Check) -> bool:
    """Not a port that was too vague to judge, nor a value that no other process could read."""
    return not check.is_vague and (check.attempts == 1 or len(check.readings) > 1)
