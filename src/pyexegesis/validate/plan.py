"""What a validation sets out to measure, and which interrupted run set out to measure the same."""

import hashlib
import os
from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

import msgspec

from pyexegesis.core.keys import RecordKey
from pyexegesis.core.scope import Scope, absolute
from pyexegesis.errors import Warn
from pyexegesis.measure.session import Settings, Task
from pyexegesis.measure.tasks import make_tasks
from pyexegesis.model.processor import Processor
from pyexegesis.validate.history.runs import StoredRun

# Less than the time between two nights, so that no night succeeds on the values of the one before.
_MOST_HOURS_TO_RESUME = 12


class RunPlan(NamedTuple):
    tasks: dict[RecordKey, Task]
    named: frozenset[str]  # the subjects that the user named one by one, which must not fail
    digest: str  # equal for two runs whose records can stand for each other's


def make_plan(scope: Scope, processors: Sequence[Processor], settings: Settings, warn: Warn) -> RunPlan:
    if not scope.is_code:
        scope = scope._replace(modes=scope.modes or ["all"], all_opcodes=scope.all_opcodes or scope.is_empty)
    tasks: dict[RecordKey, Task] = {}
    named: frozenset[str] = frozenset()
    for processor in processors:
        own, literal = make_tasks(processor, scope, warn)
        named |= literal
        for task in own:
            tasks[RecordKey(processor.id, task.subject, task.mode)] = task

    conditions = {"seed": str(settings.seed), "source": settings.source, "tables": absolute(settings.tables)}
    if scope.is_code:
        # Never resumed: a file's text may have changed since, and there is little to save.
        conditions["snippet"] = os.urandom(8).hex()
    models = {each.id: each.model_id for each in processors}
    content = msgspec.json.encode([version("pyexegesis"), models, conditions, list(tasks)])
    return RunPlan(tasks, named, hashlib.sha256(content).hexdigest())


def interrupted_scope(runs: Sequence[StoredRun]) -> Scope:
    """The scope for a bare --resume: the last run's, if that was interrupted not long ago."""
    if runs and runs[-1].state == "interrupted" and _is_recent(runs[-1]):
        scope = Scope.from_options(runs[-1].options)
        if not scope.reads_stdin:
            return scope
    return Scope()


def resumable_run(runs: Sequence[StoredRun], plan: RunPlan, warn: Warn) -> StoredRun | None:
    """The latest run with this plan, if it was interrupted not long ago."""
    run: StoredRun | None = next((each for each in reversed(runs) if each.plan == plan.digest), None)
    if run and run.state == "interrupted":
        if _is_recent(run):
            return run
        warn(f"run {run.id} is over {_MOST_HOURS_TO_RESUME} hours old, so a new run starts")
    elif runs and runs[-1].state == "interrupted":
        warn(f"run {runs[-1].id} had other opcodes, modes, CPU, model, seed or source, so a new run starts")
    return None


def _is_recent(run: StoredRun) -> bool:
    return abs(run.age_in_days) * 24 < _MOST_HOURS_TO_RESUME
