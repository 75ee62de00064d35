"""A patch to LLVM's source that makes a scheduling model fit the measurements."""

import os
import tempfile
import warnings
from collections.abc import Iterable
from typing import Any

from pyexegesis.analysis.checks import Result
from pyexegesis.api.report import load_results
from pyexegesis.core.files import StrPath, declare_output, output_path, protecting
from pyexegesis.core.processes import collector_paused
from pyexegesis.core.scope import listed
from pyexegesis.errors import InputError, Warn
from pyexegesis.mca.build import llvm_directory
from pyexegesis.patch.make import Options, make_patch
from pyexegesis.validate.rounds import Progress


@protecting()
def patch(
    sources: StrPath | Iterable[StrPath] = (),
    *,
    llvm: StrPath,
    output: StrPath,
    like: str | None = None,
    cpu: str | None = None,
    name: str | None = None,
    db: StrPath | None = None,
    causes: str | Iterable[str] = (),
    top: int | None = None,
    max_overrides: int | None = None,
    tests: bool = False,
    model_output: StrPath | None = None,
    tblgen: StrPath | None = None,
    llvm_config: StrPath | None = None,
    core: int | None = None,
    jobs: int = 1,
    warn: Warn = warnings.warn,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write a checked diff of the tree `llvm`, and sum up what it fixes, breaks and leaves.

    With neither result files, runs nor `db`, this machine is validated first. `cpu` chooses among the
    CPUs of the results.
    """
    llvm_directory(llvm)
    for each in filter(None, (output, model_output)):
        if os.fspath(each) == "-":
            raise InputError(
                "standard output has the summary; give a file's name for the patch and the model"
            )
        declare_output(each)
    if (sources := listed(sources)) or db:
        review = load_results(sources, db=db, warn=warn).review
        for error in review.errors:
            warn(error)
        results = review.checked
    else:
        from pyexegesis.api.validate import validate

        with tempfile.TemporaryDirectory(prefix="pyexegesis-") as scratch:
            history = os.path.join(scratch, "history.db")
            run = validate(
                all_opcodes=True, db=history, cpu=cpu, core=core, jobs=jobs, warn=warn, progress=progress
            )
        results = run.review.checked
    options = Options(like, name, listed(causes), top, max_overrides, tests, tblgen, llvm_config)
    with collector_paused():
        made = make_patch(_of_one_cpu(results, cpu), llvm, options, warn)
    for path, data in ((output, made.diff.encode(errors="surrogateescape")), (model_output, made.model)):
        if path is not None:
            with output_path(path) as written, open(written, "wb") as file:
                file.write(data)
    return {
        "patch": os.fspath(output),
        **made.outcome._asdict(),
        "left": [each._asdict() for each in made.outcome.left],
    }


def _of_one_cpu(results: Iterable[Result], cpu: str | None) -> list[Result]:
    by_cpu: dict[str, list[Result]] = {}
    for each in results:
        by_cpu.setdefault(each.observation.cpu, []).append(each)
    names = [name for name in by_cpu if cpu in (None, "native", name, name.partition(":")[0])]
    if len(names) != 1:
        raise InputError(
            f"these results are of {', '.join(by_cpu) or 'no CPU'}; choose one for the patch with --cpu"
        )
    if not any(each.observation.opcode and each.checks for each in by_cpu[names[0]]):
        raise InputError(
            "these results have no measured opcode, so there is nothing to fit; run `validate` first"
        )
    return by_cpu[names[0]]
