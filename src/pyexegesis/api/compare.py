"""What changed between two sets of results, two files of statistics, or two models."""

import os
import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

from pyexegesis.analysis.findings.accepted import Accepted, read_accepted
from pyexegesis.analysis.findings.checks import Check
from pyexegesis.analysis.findings.comparison import Change, compare_checks
from pyexegesis.api.analyze import judge_again
from pyexegesis.api.saved import checked_records, load
from pyexegesis.api.stats import compare_stats, is_stats_file
from pyexegesis.errors import InputError, unknown_name
from pyexegesis.files import StrPath
from pyexegesis.sched.models import is_model_file

Kind = Literal["results", "stats", "models"]
FailOn = Literal["change", "new", "any", "never"]
BUNDLED = "bundled"  # in place of a model file: the tables that come with pyexegesis
_NOUNS: dict[Kind, str] = {"results": "results", "stats": "statistics", "models": "a model"}


class Comparison(NamedTuple):
    kind: Kind
    changes: list[dict[str, Any]]  # the gravest first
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
    warn: Callable[[str], None] = warnings.warn,
) -> Comparison:
    """The options are the command's. `fail_on` is `new` with `against`, and otherwise `change`."""
    fail_on = fail_on or ("change" if against is None else "new")
    if fail_on not in get_args(FailOn):
        raise unknown_name("--fail-on", fail_on, get_args(FailOn))
    kind, other = _kind_of(old), _kind_of(new)
    if kind != other and all(os.path.exists(each) or each == BUNDLED for each in (old, new)):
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
        touched = review_patch(
            *files, records=load(against, db, warn).records if against else (), cpu=cpu, warn=warn
        )
        failing = {"new": ("breaks", "worsens"), "any": ("breaks", "worsens", "improves"), "never": ()}.get(
            fail_on
        )
        fails = any(
            (failing is None or each.change in failing) and each[:4] not in allowed for each in touched
        )
        return Comparison(kind, [each._asdict() for each in touched], fails)

    def checks_in(source: StrPath) -> list[Check]:
        records = load(source, db, warn).records
        if cpu or model:
            records = judge_again(records, cpu=cpu, arch=arch, model=model, warn=warn)
        return [check for _, checks in checked_records(records) for check in checks]

    before, after = checks_in(old), checks_in(new)
    found = compare_checks(before, after)
    if sum(change.kind == "added" for change in found) == len(after):
        raise InputError(
            f"{old} and {new} have no measured value in common; compare the same opcodes and modes"
        )
    fails = any(_fails(change, fail_on, allowed) for change in found)
    if fail_on == "any":
        fails = any(check.verdict == "differs" and check.key not in allowed for check in after)
    return Comparison(kind, [change.as_record() for change in found], fails)


def _kind_of(source: StrPath) -> Kind:
    # To look into a pipe would be to use it up.
    is_file = os.path.isfile(source)
    if source == BUNDLED or (is_file and is_model_file(source)):
        return "models"
    return "stats" if is_file and is_stats_file(source) else "results"


def _fails(change: Change, fail_on: FailOn, allowed: Accepted) -> bool:
    """A model's edit that does no harm is no change in the results, and two bounds do not show one."""
    if fail_on == "never" or change.latest.key in allowed:
        return False
    is_exact = any(check and check.bound == "exact" for check in (change.old, change.new))
    has_changed = is_exact and change.moved in ("hardware", "both")
    return change.kind in ("new", "worse") or (fail_on == "change" and has_changed)
