"""What changed between two sets of results, two files of statistics, or two models."""

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from pyexegesis.analysis.code_error import CodeChange
from pyexegesis.api.stats import compare_stats
from pyexegesis.core.changes import FailOn, check_fail_on, fails
from pyexegesis.core.files import StrPath
from pyexegesis.core.processes import collector_paused
from pyexegesis.core.scope import listed
from pyexegesis.errors import InputError, Warn
from pyexegesis.model.models import is_model_file
from pyexegesis.stats.changes import is_stats_file
from pyexegesis.validate.accepted import read_accepted
from pyexegesis.validate.comparison import compare_results
from pyexegesis.validate.measured import model_file
from pyexegesis.validate.results import load

Kind = Literal["results", "stats", "models"]
_BUNDLED = "bundled"  # in place of a model file: the tables that come with pyexegesis
_NOUNS: dict[Kind, str] = {"results": "results", "stats": "statistics", "models": "a model"}


class Comparison(NamedTuple):
    kind: Kind
    changes: list[dict[str, Any]]  # those that fail first, and then the gravest
    fails: bool  # the command exits 1
    code: Sequence[CodeChange] = ()  # for each CPU with measured blocks or loops


@collector_paused()
def compare(
    old: StrPath,
    new: StrPath,
    *,
    against: StrPath | None = None,
    function: str | Iterable[str] = (),
    db: StrPath | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    fail_on: FailOn | None = None,
    accepted: StrPath | None = None,
    warn: Warn = warnings.warn,
) -> Comparison:
    """The options are the command's. `fail_on` is `new` with `against`, and otherwise `change`."""
    model = model_file(model, warn)
    fail_on = fail_on or ("change" if against is None else "new")
    check_fail_on(fail_on)
    old, new = model_file(old, warn) or old, model_file(new, warn) or new
    kind, other = _kind_of(old), _kind_of(new)
    if kind != other and all(os.path.exists(each) or each == _BUNDLED for each in (old, new)):
        if "results" in (kind, other):
            load(old if kind == "results" else new, db, warn)  # says what it is, if it is not results either
        raise InputError(f"{old} holds {_NOUNS[kind]} and {new} holds {_NOUNS[other]}; compare two of a kind")
    kind = other if kind == "results" else kind
    if against is not None and kind != "models":
        raise InputError(f"--against is for two files from `model import`, and {old} holds {_NOUNS[kind]}")
    if function and against is None:
        raise InputError("--function chooses among the functions of --against; give that too")
    allowed = read_accepted(accepted)
    if kind == "stats":
        changes = compare_stats(old, new, warn)
        # Statistics have no verdicts, so any change counts as a new finding.
        return Comparison(kind, changes, bool(changes) and fails(fail_on, "new"))
    if kind == "models":
        from pyexegesis.validate.against import observations
        from pyexegesis.validate.patches import review_patch

        old_file, new_file = (None if each == _BUNDLED else each for each in (old, new))
        records = observations(against, listed(function), db, cpu, new_file, warn) if against else []
        changes, code = review_patch(old_file, new_file, records, cpu, fail_on, allowed, warn)
    else:
        sides = [load(source, db, warn) for source in (old, new)]
        if cpu or model:
            sides = [side.rejudged(warn, cpu, arch, model) for side in sides]
        changes, code = compare_results(sides[0], sides[1], db, fail_on, allowed, warn)
    changes.sort(key=lambda change: not change["fails"])
    return Comparison(kind, changes, any(change["fails"] for change in changes), code)


def _kind_of(source: StrPath) -> Kind:
    # To look into a pipe would be to use it up.
    is_file = os.path.isfile(source)
    if source == _BUNDLED or (is_file and is_model_file(source)):
        return "models"
    return "stats" if is_file and is_stats_file(source) else "results"
