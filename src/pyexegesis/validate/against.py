"""The measurements that two models are judged by: saved ones, or code that is measured for the purpose."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress

from pyexegesis.code.signatures import is_program
from pyexegesis.code.user.blocks import is_block_file
from pyexegesis.core.files import StrPath
from pyexegesis.core.observation import Observation
from pyexegesis.core.scope import Scope
from pyexegesis.errors import InputError, MeasurementError, Warn
from pyexegesis.validate.results import load

_MOST_UNANNOUNCED = 5000  # pieces, which take some seconds


def observations(
    against: StrPath,
    globs: Sequence[str],
    db: StrPath | None,
    cpu: str | None,
    model: StrPath | None,
    warn: Warn,
) -> list[Observation]:
    """Where code is measured, its worst pieces by `model` are cut down."""
    if is_program(against):
        scopes = [Scope(blocks=against, function=globs), Scope(code=against, function=globs)]
    elif globs:
        raise InputError(f"--function chooses among the functions of compiled code, and {against} is none")
    elif is_block_file(against):
        scopes = [Scope(blocks=against)]
    else:
        records = [each.observation for each in load(against, db, warn).records]
        if all(record.value is None for record in records):
            raise InputError(f"{against} has no measured value, so nothing can be judged")
        return records
    return _measured(os.fspath(against), scopes, cpu, model, warn)


def _measured(
    name: str, scopes: Sequence[Scope], cpu: str | None, model: StrPath | None, warn: Warn
) -> list[Observation]:
    from pyexegesis.code.loops.inner import NoLoop
    from pyexegesis.measure.executor import Executor
    from pyexegesis.measure.session import Settings, Task
    from pyexegesis.measure.tasks import make_tasks
    from pyexegesis.validate.doubts import noisy_machines
    from pyexegesis.validate.measurer import LocalMeasurer
    from pyexegesis.validate.reduction import reduce_worst

    settings = Settings()
    with Executor(settings, cpu=cpu, model=model, wait_for_core=True, warn=warn) as executor:
        measurer, tasks = LocalMeasurer(executor), list[Task]()
        for scope in scopes:
            with suppress(NoLoop):
                tasks += make_tasks(executor.processor, scope, warn)[0]
        if len(tasks) > _MOST_UNANNOUNCED:
            warn(f"measuring {len(tasks):,} pieces of {name}; saved results of `validate` need no measuring")
        with closing(measurer.measure({executor.processor.id: tasks}, settings.seed)) as fresh:
            results = list(fresh)
        for noise in noisy_machines(results):
            raise MeasurementError(str(noise))
        if not any(each.checks for each in results):
            raise MeasurementError(f"nothing of {name} could be measured: {results[0].observation.reason}")
        reduced = {each.observation.subject: each for each in reduce_worst(results, measurer, settings.seed)}
    return [reduced.get(each.observation.subject, each).observation for each in results]
