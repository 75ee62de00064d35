"""Measuring opcodes and snippets on this machine."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pyexegesis.analysis.judge import judge
from pyexegesis.core.defaults import TIMEOUT_SECONDS
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Measurement
from pyexegesis.core.scope import Blocks, Params, Scope, listed
from pyexegesis.errors import InputError, Warn
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.hardware import Hardware, SourceChoice
from pyexegesis.measure.session import Settings, Task
from pyexegesis.measure.tasks import make_tasks, parse_modes
from pyexegesis.tables import load_isa
from pyexegesis.validate.measured import model_file

if TYPE_CHECKING:
    from pyexegesis.model.models import ModelSet


class Run(Iterator[Measurement]):
    """Records as they are measured. Closing it, or dropping it, stops the measuring."""

    def __init__(self, executor: Executor, tasks: Sequence[Task], literal: frozenset[str]) -> None:
        self.processor = executor.processor
        self.total = len(tasks)
        self.unmeasured: list[Measurement] = []  # so far: snippets, and opcodes named one by one
        self._executor = executor
        self._literal = literal
        self._records = executor.run(tasks)

    def __next__(self) -> Measurement:
        try:
            seen = next(self._records)
            record = measurement_of(judge(seen, self.processor))
            if seen.opcode is None and self._measured_model:
                from pyexegesis.analysis.explanation import explanation

                if why := explanation(seen, self._measured_model):
                    record = record._replace(details={**record.details, "explanation": why})
        except BaseException:
            self.close()
            raise
        if record.status in ("unsupported", "failed") and seen.subject in self._literal:
            self.unmeasured.append(record)
        return record

    @cached_property
    def _measured_model(self) -> "ModelSet | None":
        """The one that judges, or else this host's if it has been made."""
        from pyexegesis.validate.kept_model import kept_models

        models = self.processor.models
        return models if models.is_fitted else kept_models(self._executor.cores[0])

    def close(self) -> None:
        self._records.close()
        self._executor.close()

    __del__ = close


def measure(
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
    event: str | Iterable[str] = (),
    data: StrPath | None = None,
    working_set: int | str | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    source: SourceChoice = "auto",
    tables: StrPath | None = None,
    core: int | None = None,
    jobs: int = 1,
    seed: int = 0,
    timeout: float = TIMEOUT_SECONDS,
    dry_run: bool = False,
    keep_code: bool = False,
    avoided_registers: frozenset[str] = frozenset(),
    validates_all: bool = False,
    warn: Warn = warnings.warn,
) -> Run:
    """One judged record for each opcode, or piece of code, and each mode. The options are the command's.

    Bad input raises InputError at once. What cannot be measured is a record with a `reason`.
    """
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
    if scope.modes:
        parse_modes(scope.modes)
    scope.check()
    model = model_file(model, warn)
    events, inputs = listed(event), None
    if scope.is_code:
        from pyexegesis.code.user.inputs import Inputs

        inputs = Inputs.of(data, working_set, warn)
        timeout *= inputs.slowdown
    elif events or data is not None or working_set is not None:
        raise InputError(
            "--event, --data and --working-set are for code: --snippet, --asm, --code or --blocks"
        )
    settings = Settings(
        source, tables, seed, timeout, dry_run, keep_code, avoided_registers, Hardware(validates_all)
    )
    executor = Executor(settings, cpu=cpu, arch=arch, model=model, core=core, jobs=jobs, warn=warn)
    try:
        if events:
            executor.check_events(events)
        tasks, named = make_tasks(executor.processor, scope, warn, inputs, events)
        # Judging needs them too, so they are read once, before the workers are forked.
        read = load_isa(executor.processor.arch).opcode
        for name in filter(None, [task.opcode for task in tasks]):
            read(name)
    except BaseException:
        executor.close()
        raise
    return Run(executor, tasks, named)
