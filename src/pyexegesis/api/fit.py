"""A model of a measured core."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

from pyexegesis.core.defaults import TIMEOUT_SECONDS
from pyexegesis.core.files import StrPath, declare_input, declare_output, protecting
from pyexegesis.core.scope import listed
from pyexegesis.errors import InputError, Warn
from pyexegesis.measure.hardware import SourceChoice
from pyexegesis.measure.session import Settings
from pyexegesis.validate.fit import Progress, fit_host, fit_saved


@protecting()
def fit(
    sources: StrPath | Iterable[StrPath] = (),
    output: StrPath | None = None,
    *,
    db: StrPath | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    source: SourceChoice = "auto",
    tables: StrPath | None = None,
    core: int | None = None,
    jobs: int | None = None,
    seed: int = 0,
    timeout: float = TIMEOUT_SECONDS,
    warn: Warn = warnings.warn,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write a model file from result files or runs, and sum up what it holds.

    With neither them nor `db`, this machine is measured, on every physical core unless `core` or `jobs` is
    given. What cannot be measured is taken from `model`.
    """
    sources = listed(sources)
    for each in filter(os.path.isfile, sources):
        declare_input(each)
    if output is not None:
        if os.fspath(output) == "-":
            raise InputError("cannot write a model to standard output: --output needs a file")
        declare_output(output)
    if not (sources or db):
        options = {"cpu": cpu, "arch": arch, "model": model, "core": core, "jobs": jobs}
        return fit_host(
            output, Settings(source, tables, seed, timeout), warn=warn, progress=progress, **options
        )
    if output is None:
        raise InputError("give --output, the model file to write")
    return fit_saved(sources or ["latest"], output, db, cpu, model, warn)
