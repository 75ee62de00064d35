"""Checking a scheduling model against the hardware, night after night."""

import warnings
from collections.abc import Iterable

from pyexegesis.core.changes import FailOn
from pyexegesis.core.defaults import TIMEOUT_SECONDS
from pyexegesis.core.files import StrPath
from pyexegesis.core.scope import Blocks, Params, Scope
from pyexegesis.errors import Warn
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.hardware import SourceChoice
from pyexegesis.measure.session import Settings
from pyexegesis.validate.measured import model_file
from pyexegesis.validate.measurer import LocalMeasurer
from pyexegesis.validate.results import Results
from pyexegesis.validate.rounds import Progress
from pyexegesis.validate.run import Policy, run_validation

__all__ = ["Policy", "Scope", "validate"]


def validate(
    modes: str | Iterable[str] = (),
    *,
    opcodes: str | Iterable[str] = (),
    opcodes_file: StrPath | None = None,
    all_opcodes: bool = False,
    form: str | Iterable[str] = (),
    snippet: StrPath | Iterable[StrPath] | None = None,
    asm: str | Iterable[str] | None = None,
    param: Params = (),
    code: StrPath | None = None,
    function: str | Iterable[str] = (),
    blocks: Blocks | None = None,
    db: StrPath | None = None,
    resume: bool = False,
    update_baseline: bool = False,
    fail_on: FailOn = "new",
    accepted: StrPath | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    source: SourceChoice = "auto",
    tables: StrPath | None = None,
    core: int | None = None,
    jobs: int = 1,
    seed: int = 0,
    timeout: float = TIMEOUT_SECONDS,
    keep_snippets: bool = True,
    warn: Warn = warnings.warn,
    progress: Progress | None = None,
) -> Results:
    """Measure on this machine, confirm what differs, and set it against the baseline in `db`.

    The options are the command's, and `.review.exit_code` of the result is its exit code. Without
    `keep_snippets`, only the history has opcodes' snippets and samples, which saves a sixth of the memory.
    """
    model = model_file(model, warn)
    scope = Scope.of(
        modes=modes,
        opcodes=opcodes,
        opcodes_file=opcodes_file,
        all_opcodes=all_opcodes,
        form=form,
        snippet=snippet,
        asm=asm,
        param=param,
        code=code,
        function=function,
        blocks=blocks,
    )
    policy = Policy(db, resume, update_baseline, fail_on, accepted)
    settings = Settings(source, tables, seed, timeout)
    with Executor(
        settings, cpu=cpu, arch=arch, model=model, core=core, jobs=jobs, wait_for_core=True, warn=warn
    ) as executor:
        measurer = LocalMeasurer(executor)
        return run_validation(measurer, scope, policy, settings, model, warn, progress, keep_snippets)
