"""Tonight's values against the baseline's.

A verdict alone would flip from night to night for a value on the edge of the tolerance. So a finding is
new only when something moved: the model's figure, or the measured value by a whole tolerance.
"""

import math
from collections.abc import Iterable, Iterator, Mapping

from pyexegesis.analysis.findings.checks import PORT, Check, apart, error_of
from pyexegesis.results.findings import Key, Moved, Remembered, Standing, State
from pyexegesis.results.ports import port_key

Baseline = Mapping[Key, Remembered]
ALARMS: tuple[State, ...] = ("new", "worse")
# In doublings. A finding that was known raises the alarm again only if hardware makes it this much worse.
_MUCH_WORSE = 0.5
# On a virtual Zen 5, compares of memory into a mask take 0.50 or up to 0.63 cycles, for minutes on end.
_LEAST_MOVE_OF_THROUGHPUT = 1.3
_FIRST, _KNOWN = Standing("first"), Standing("known")


def remember(check: Check) -> Remembered:
    readings, is_finding = check.readings, check.verdict == "differs"
    return Remembered(
        check.value,
        min(readings),
        max(readings),
        check.uncertainty,
        check.model,
        check.record.model_id,
        is_finding,
    )


def what_moved(check: Check, old: Remembered) -> Moved | None:
    """The hardware has moved when every reading is clear of every earlier one."""
    uncertainty = max(check.uncertainty, old.uncertainty)
    least_ratio = _LEAST_MOVE_OF_THROUGHPUT if check.key[2] == "inverse_throughput" else 1
    gaps = (old.high, min(check.readings)), (max(check.readings), old.low)
    hardware = any(high > least_ratio * low and apart(low, high, uncertainty) for low, high in gaps)
    # Which of a model's limits a value is held against can depend on the value.
    model = check.model != old.model and check.record.model_id != old.model_id
    return "both" if hardware and model else "hardware" if hardware else "model" if model else None


def standing_of(check: Check, old: Remembered | None) -> Standing | None:
    """None for what is no finding and has not just ceased to be one."""
    if check.verdict != "differs":
        if old and old.is_finding and (moved := what_moved(check, old)) and _passes(check, moved):
            return Standing("fixed", moved, old.value, old.model)
        return None
    if old is None:
        return _FIRST
    moved = what_moved(check, old)
    if moved is None:
        return _KNOWN
    if moved == "model":
        growth = error_of(check.value, check.model) - error_of(check.value, old.model)
    else:
        before = max(error_of(old.low, old.model), error_of(old.high, old.model))
        growth = min([error_of(reading, check.model) for reading in check.readings]) - before
    # A bound far above the model was no finding, so a smaller error on the other side is new.
    changed_sides = (check.value > (check.model or 0)) != (old.value > (old.model or 0))
    if not old.is_finding and (growth > 0 or changed_sides):
        return Standing("new", moved, old.value, old.model)
    # Timing can miss one of a slow instruction's uops on a port, which is a large error in doublings.
    much_worse = math.inf if check.key[3].startswith(PORT) else _MUCH_WORSE
    is_worse = growth > (much_worse if moved == "hardware" else 0)
    return Standing("worse" if is_worse else "known", moved, old.value, old.model)


def _passes(check: Check, moved: Moved) -> bool:
    """A model may be mended to lie within a bound, but a looser bound mends nothing."""
    is_within_bound = check.bound == "upper" and check.model is not None and check.model < min(check.readings)
    return check.verdict == "agrees" or (is_within_bound and moved != "hardware")


def baseline_updates(
    checks: Iterable[Check], standings: Mapping[Key, Standing], baseline: Baseline, accept_all: bool
) -> dict[Key, Remembered]:
    """What is seen for the first time, and what a model's edit changed without raising an alarm.

    The second makes a mended error new again if it returns. Measured values alone never replace a
    baseline, or a slow drift would go unseen.
    """
    updates: dict[Key, Remembered] = {}
    for check in checks:
        old = baseline.get(check.key)
        if check.key[2:] == ("uops", ""):
            updates |= {key: idle for key, idle in _idle_ports(check) if accept_all or key not in baseline}
        if not _is_clear(check):
            continue
        if old is None or accept_all:
            updates[check.key] = remember(check)
        elif check.model != old.model and check.record.model_id != old.model_id:
            standing = standings.get(check.key, _KNOWN)
            if standing.state not in ALARMS and not check.is_overruled:
                updates[check.key] = remember(check)
    return updates


def _is_clear(check: Check) -> bool:
    """Not a port that was too vague to judge, nor a value that no other process could read."""
    if check.key[3].startswith(PORT):
        return check.verdict in ("agrees", "differs")
    return check.attempts == 1 or len(check.readings) > 1


def _idle_ports(count: Check) -> Iterator[tuple[Key, Remembered]]:
    """The named sets that neither hardware nor model uses. They have no check until one of them does."""
    record = count.record
    for port in record.details.get("confined_uops", ()):
        if port.isidentifier() and port not in record.details.get("port_verdicts", record.ports or ()):
            key = (*count.key[:3], PORT + port_key(record, port))
            yield key, Remembered(0, 0, 0, 0, 0, record.model_id, False)
