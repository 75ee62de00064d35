"""What a validation sets out to measure, and which interrupted run set out to measure the same."""

import hashlib
import os
from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

import msgspec

from pyexegesis.core.keys import RecordKey
from pyexegesis.core.measurement import FACTS_MODE, MODES
from pyexegesis.core.scope import Scope, absolute
from pyexegesis.errors import InputError, Warn
from pyexegesis.measure.machine.tasks import fact_tasks
from pyexegesis.measure.session import Settings, Task
from pyexegesis.measure.tasks import make_tasks, parse_modes
from pyexegesis.model.processor import Processor
from pyexegesis.validate.history.runs import StoredRun

# Less than the time between two nights, so that no night succeeds on the values of the one before.
_MOST_HOURS_TO_RESUME = 12


class RunPlan(NamedTuple):
    tasks: dict[RecordKey, Task]
    named: frozenset[str]  # the subjects that the user named one by one, which must not fail
    digest: str  # equal for two runs whose records can stand for each other's


def validated_modes(scope: Scope) -> tuple[Sequence[str], bool]:
    """The modes for its opcodes or code, and whether it has the core's facts, as a whole validation does."""
    words = [word.strip() for word in ",".join(scope.modes).split(",") if word.strip()]
    others = [word for word in words if word.lower() != FACTS_MODE]
    is_named = others != words
    if is_named and not others:
        if not (scope.is_empty or scope.all_opcodes):
            raise InputError(f"--mode {FACTS_MODE} takes no opcodes or code; name a mode for those too")
        return (), True
    if scope.is_code and not scope.modes:
        return (), False
    modes = parse_modes(others if scope.modes else "all")
    return modes, is_named or (len(modes) == len(MODES) and (scope.is_empty or scope.all_opcodes))


def make_plan(scope: Scope, processors: Sequence[Processor], settings: Settings, warn: Warn) -> RunPlan:
    modes, has_facts = validated_modes(scope)
    scope = scope._replace(modes=modes, all_opcodes=scope.all_opcodes or scope.is_empty)
    tasks: dict[RecordKey, Task] = {}
    named: frozenset[str] = frozenset()
    for processor in processors:
        own, literal = make_tasks(processor, scope, warn) if modes or scope.is_code else ([], named)
        named |= literal
        # The facts go first, so that the second try of one that a neighbour spoilt comes long after.
        for task in [*(fact_tasks(processor) if has_facts else ()), *own]:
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
