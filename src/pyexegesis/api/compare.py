"""What changed between two sets of results, two files of statistics, or two models."""

import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, get_args

from pyexegesis.analysis.findings.checks import Check
from pyexegesis.api.analyze import judge_again
from pyexegesis.api.stats import compare_stats, is_stats_file
from pyexegesis.core.files import StrPath
from pyexegesis.core.findings import Key
from pyexegesis.errors import InputError, MeasurementError, Warn, unknown_name
from pyexegesis.model.models import is_model_file
from pyexegesis.validate.accepted import Accepted, read_accepted
from pyexegesis.validate.baseline import ALARMS, Baseline
from pyexegesis.validate.comparison import Change, compare_checks
from pyexegesis.validate.doubts import noisy_machines, widespread_failures
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.stored import load_baseline
from pyexegesis.validate.review import Checked, cpus_without_model, no_model_error
from pyexegesis.validate.saved import checked_records, load, run_named

Kind = Literal["results", "stats", "models"]
FailOn = Literal["change", "new", "any", "never"]
BUNDLED = "bundled"  # in place of a model file: the tables that come with pyexegesis
_NOUNS: dict[Kind, str] = {"results": "results", "stats": "statistics", "models": "a model"}
_FAILING_EFFECTS: dict[FailOn, tuple[str, ...]] = {
    "change": ("breaks", "worsens", "fixes", "improves", "neutral", "unmeasured"),
    "new": ("breaks", "worsens"),
    "any": ("breaks", "worsens", "improves"),
    "never": (),
}


class Comparison(NamedTuple):
    kind: Kind
    changes: list[dict[str, Any]]  # those that fail first, and then the gravest
    fails: bool  # the command exits 1


def compare(
    old: StrPath,
    new: StrPath,
    *,
    against: StrPath | None = None,
    db: StrPath | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    fail_on: FailOn | None = None,
    accepted: StrPath | None = None,
    warn: Warn = warnings.warn,
) -> Comparison:
    """The options are the command's. `fail_on` is `new` with `against`, and otherwise `change`."""
    fail_on = fail_on or ("change" if against is None else "new")
    if fail_on not in get_args(FailOn):
        raise unknown_name("--fail-on", fail_on, get_args(FailOn))
    kind, other = _kind_of(old), _kind_of(new)
    if kind != other and all(os.path.exists(each) or each == BUNDLED for each in (old, new)):
        if "results" in (kind, other):
            load(old if kind == "results" else new, db, warn)  # says what it is, if it is not results either
        raise InputError(f"{old} holds {_NOUNS[kind]} and {new} holds {_NOUNS[other]}; compare two of a kind")
    kind = other if kind == "results" else kind
    if against is not None and kind != "models":
        raise InputError(f"--against is for two files from `model import`, and {old} holds {_NOUNS[kind]}")
    allowed = read_accepted(accepted)
    if kind == "stats":
        changes = compare_stats(old, new, warn)
        return Comparison(kind, changes, bool(changes) and fail_on != "never")
    if kind == "models":
        from pyexegesis.api.patches import review_patch

        files = [None if each == BUNDLED else each for each in (old, new)]
        records = load(against, db, warn).records if against else []
        if against and all(record.value is None for record in records):
            raise InputError(f"{against} has no measured value, so nothing can be judged")
        touched = review_patch(*files, records=records, cpu=cpu, warn=warn)
        allowed.check_names({each.cpu for each in touched}, warn, {each.opcode for each in touched})
        failing = _FAILING_EFFECTS[fail_on]
        changes = [
            each._asdict()
            | {
                "fails": each.change in failing
                and Key(each.cpu, each.opcode, each.mode, each.path) not in allowed
            }
            for each in touched
        ]
    else:

        def checked_in(source: StrPath) -> list[Checked]:
            records = load(source, db, warn).records
            if cpu or model:
                records = judge_again(records, cpu=cpu, arch=arch, model=model, warn=warn)
            return checked_records(records)

        changes = _compare_results(old, new, checked_in, db, fail_on, allowed, warn)
    changes.sort(key=lambda change: not change["fails"])
    return Comparison(kind, changes, any(change["fails"] for change in changes))


def _compare_results(
    old: StrPath,
    new: StrPath,
    checked_in: Callable[[StrPath], list[Checked]],
    db: StrPath | None,
    fail_on: FailOn,
    allowed: Accepted,
    warn: Warn,
) -> list[dict[str, Any]]:
    sides = {source: checked_in(source) for source in (old, new)}
    before, after = ([check for _, checks in sides[source] for check in checks] for source in (old, new))
    allowed.check_names({check.key.cpu for check in after}, warn)
    found = compare_checks(before, after, _history(old, db, before), with_known=fail_on == "any")
    if sum(change.kind == "added" for change in found) == len(after):
        raise InputError(
            f"{old} and {new} have no measured value in common; compare the same opcodes and modes"
        )
    changes = [change.as_record() | {"fails": _fails(change, fail_on, allowed)} for change in found]
    if fail_on == "never" or any(change["fails"] for change in changes):
        return changes
    if fail_on != "change" and (cpus := cpus_without_model(after)):
        raise InputError(f"{new}: {no_model_error(cpus[0])}")
    for source, checked in sides.items():
        doubts = [*noisy_machines(checked), *widespread_failures(record for record, _ in checked)]
        if doubts:
            raise MeasurementError(f"{source} cannot show that nothing changed: {doubts[0]}")
    return changes


def _history(source: StrPath, db: StrPath | None, checks: Iterable[Check]) -> Baseline:
    """The baseline of these values in the history that the results come from, or that --db names."""
    if (named := run_named(source, db)) is None and db is None:
        return {}
    with Database(named.db if named else db) as database:
        return load_baseline(database, (check.key for check in checks))


def _kind_of(source: StrPath) -> Kind:
    # To look into a pipe would be to use it up.
    is_file = os.path.isfile(source)
    if source == BUNDLED or (is_file and is_model_file(source)):
        return "models"
    return "stats" if is_file and is_stats_file(source) else "results"


def _fails(change: Change, fail_on: FailOn, allowed: Accepted) -> bool:
    """A model's edit that does no harm is no change in the results, and two bounds do not show one."""
    if fail_on == "never" or allowed.covers(change.latest):
        return False
    if fail_on == "any":
        return change.new is not None and change.new.verdict == "differs"
    is_exact = any(check and check.bound == "exact" for check in (change.old, change.new))
    has_changed = is_exact and change.moved in ("hardware", "both")
    return change.kind in ALARMS or (fail_on == "change" and has_changed)
