"""Making a model file from this machine, or from saved results."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from typing import Any

from pyexegesis.analysis.measured.model import Fit, check_base, fit_model
from pyexegesis.core.defaults import MACHINE_WAIT_SECONDS
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import MODES
from pyexegesis.core.observation import Observation
from pyexegesis.core.processes import collector_paused
from pyexegesis.core.scope import Scope
from pyexegesis.errors import InputError, MeasurementError, Warn
from pyexegesis.measure.cache import write_whole
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.machine.tasks import fact_tasks, measure_facts
from pyexegesis.measure.sampling import DISTURBANCES
from pyexegesis.measure.session import Settings
from pyexegesis.measure.tasks import make_tasks
from pyexegesis.model.models import load_models
from pyexegesis.model.processor import resolve
from pyexegesis.model.storage import pack_models, write_models
from pyexegesis.validate.kept_model import model_path
from pyexegesis.validate.results import load, merge_results

Progress = Callable[[Iterable[Observation], int], Iterable[Observation]]
_MOST_DISTURBED = 0.02  # of the records; with more, the model would be LLVM's in too many places


def fit_host(
    output: StrPath | None,
    settings: Settings | None = None,
    *,
    warn: Warn,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """It is also kept as the host's `measured` model, unless `options` name another CPU or model."""
    is_plain = not (options.get("cpu") or options.get("model"))
    options["jobs"] = int(options.get("core") is not None) if options.get("jobs") is None else options["jobs"]
    kept = model_path(options.get("core"))
    if output is None:
        _check_keepable(kept, is_plain)
    with Executor(settings or Settings(), **options, warn=warn) as executor, collector_paused():
        check_base(executor.processor)
        fit = fit_model(
            measure_core(executor, Scope(MODES, all_opcodes=True), progress), executor.processor, warn
        )
    if output is not None:
        write_models(fit.data, output, fit.entries)
    if is_plain:
        try:
            write_whole(kept, pack_models(fit.data, more=fit.entries))
        except OSError as error:
            if output is None:
                raise InputError(
                    f"cannot write {kept}: {error.strerror}; use `model fit --output`"
                ) from error
    return _summary(fit, output or kept)


def measure_core(executor: Executor, scope: Scope, progress: Progress | None = None) -> list[Observation]:
    """Each value once, and again if a neighbour spoilt it."""
    processor = executor.processor
    facts = measure_facts(executor, fact_tasks(processor), time.monotonic() + MACHINE_WAIT_SECONDS)
    tasks, seen = make_tasks(processor, scope)[0], list[Observation]()
    with closing(executor.run(tasks)) as run:
        seen += map(_without_code, progress(run, len(tasks)) if progress else run)
    if spoilt := [at for at, each in enumerate(seen) if _is_disturbed(each)]:
        for at, again in zip(spoilt, executor.run([tasks[at] for at in spoilt]), strict=True):
            seen[at] = _without_code(again)
    left = [each for each in seen if _is_disturbed(each)]
    if len(left) > _MOST_DISTURBED * sum(each.status != "unsupported" for each in seen):
        raise MeasurementError(
            f"no model was made, since {len(left):,} values did not settle: {left[0].reason}"
        )
    return [*facts, *seen]


def fit_saved(
    sources: Sequence[StrPath],
    output: StrPath,
    db: StrPath | None,
    cpu: str | None,
    model: StrPath | None,
    warn: Warn,
) -> dict[str, Any]:
    """`cpu` chooses among the CPUs of the results."""
    with collector_paused():
        records = [record for source in sources for record in load(source, db, warn).records]
        seen = [each.observation for each in merge_results(records)]
        cpus, names = {each.cpu: each.arch for each in seen}, ", ".join(map(str, sources))
        if cpu is not None:
            cpus = {
                name: arch for name, arch in cpus.items() if cpu.lower() in (name, name.partition(":")[0])
            }
        if len(cpus) != 1:
            found = ", ".join(sorted({each.cpu for each in seen})) or "no CPU"
            raise InputError(f"{names} has results of {found}; a model is of one CPU, which --cpu chooses")
        [(name, arch)] = cpus.items()
        fit = fit_model([each for each in seen if each.cpu == name], resolve(name, arch, model), warn)
    write_models(fit.data, output, fit.entries)
    return _summary(fit, output)


def _summary(fit: Fit, path: StrPath) -> dict[str, Any]:
    model_id = load_models(None, path).model_id if os.path.isfile(path) else None
    return {"file": os.fspath(path), "model_id": model_id, **fit.summary}


def _is_disturbed(seen: Observation) -> bool:
    return seen.status == "unstable" and seen.reason in DISTURBANCES


def _without_code(seen: Observation) -> Observation:
    """That is most of its memory."""
    paths = seen.paths and tuple([each._replace(samples=(), asm=()) for each in seen.paths])
    return seen._replace(samples=(), asm=(), initial_values={}, paths=paths)


def _check_keepable(path: str, is_plain: bool) -> None:
    """Now, and not after minutes of measuring."""
    if not is_plain:
        raise InputError("with --cpu or --model it is not this host's `measured` model, so give --output")
    with suppress(OSError):
        if os.path.isabs(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
    if not os.access(os.path.dirname(path), os.W_OK):
        raise InputError(f"cannot write {path}; set XDG_CACHE_HOME, or use `model fit --output FILE`")
