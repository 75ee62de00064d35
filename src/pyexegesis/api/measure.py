"""Measuring opcodes and snippets on this machine."""

import math
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Self, get_args

from pyexegesis import host
from pyexegesis.analysis.judge import judge
from pyexegesis.api.selection import check_one_kind, select_opcodes
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import MODES, Measurement, Mode
from pyexegesis.errors import InputError, Warn, unknown_name
from pyexegesis.measure.cores import claim_cores
from pyexegesis.measure.perf import table_warnings
from pyexegesis.measure.session import DEFAULT_TIMEOUT, OpcodeTask, Session, Settings, SourceChoice, Task
from pyexegesis.measure.workers import Worker, run_tasks
from pyexegesis.model.processor import Processor, host_warnings, resolve
from pyexegesis.tables import load_isa

_LONGEST_TIMEOUT = 86400
_MODE_NAMES: dict[str, tuple[Mode, ...]] = {
    **{mode: (mode,) for mode in MODES},
    "throughput": ("inverse_throughput",),
    "all": MODES,
}


def parse_modes(modes: str | Iterable[str]) -> tuple[Mode, ...]:
    """`latency`, `inverse_throughput` or `uops`; commas and `all` select several."""
    words = [word.strip() for word in (modes if isinstance(modes, str) else ",".join(modes)).split(",")]
    chosen: list[Mode] = []
    for word in [word for word in words if word] or [""]:
        if (named := _MODE_NAMES.get(word.lower().replace("-", "_"))) is None:
            raise unknown_name("mode", word, MODES, f"choose from {', '.join(MODES)} and all")
        chosen += named
    return tuple(dict.fromkeys(chosen))


class Bench:
    """A processor and the cores claimed for it, on which any number of runs can be made."""

    def __init__(
        self,
        settings: Settings,
        *,
        cpu: str | None = None,
        arch: str | None = None,
        model: StrPath | None = None,
        core: int | None = None,
        jobs: int = 1,
        wait_for_core: bool = False,
        warn: Warn = warnings.warn,
    ) -> None:
        if settings.source not in get_args(SourceChoice):
            raise unknown_name("source", settings.source, get_args(SourceChoice))
        if not (math.isfinite(settings.timeout) and 0 < settings.timeout <= _LONGEST_TIMEOUT):
            raise InputError(
                f"--timeout is {settings.timeout}; give seconds, above 0 and up to {_LONGEST_TIMEOUT}"
            )
        self.settings = settings
        with ExitStack() as claims:
            self.cores = claim_cores(claims, core, jobs, wait_for_core, warn)
            self.processor: Processor = resolve(cpu, arch, model, self.cores[0])
            if settings.tables is not None or model is not None:
                self._read_counter_tables(model)
            if not settings.dry_run and not settings.meter:
                self._check_host(warn)
            self._claims = claims.pop_all()

    def _read_counter_tables(self, model: StrPath | None) -> None:
        """Once for all workers, and so that a fault in them is an error whichever meter is used."""
        from pyexegesis.counters.lookup import Catalogue

        catalogue = self.settings.catalogue or Catalogue(self.settings.tables, model)
        catalogue.for_host(host.detect(self.cores[0]))
        self.settings = self.settings._replace(catalogue=catalogue)

    def _check_host(self, warn: Warn) -> None:
        processor = self.processor
        if processor.arch != host.ARCH:
            raise InputError(
                f"{processor.id} is {processor.arch} and this host is {host.ARCH}, so its code cannot run "
                "here; use --dry-run to see the snippets, or `predict` for the model's figures"
            )
        for warning in host_warnings(processor, self.cores[0]):
            warn(warning)
        if self.settings.source != "clock":
            for warning in table_warnings(self.cores[0], self.settings.catalogue):
                warn(warning)

    def run(self, tasks: Sequence[Task], seed: int | None = None) -> Generator[Measurement, None, None]:
        """Judged records, in order, from fresh processes. Another `seed` takes other registers."""
        with self.workers(seed, len(tasks) or 1) as workers:
            yield from self.run_on(workers, tasks)

    @contextmanager
    def workers(self, seed: int | None = None, most: int | None = None) -> Iterator[list[Worker]]:
        """Fresh processes, which warm up once however many runs they serve."""
        settings = self.settings if seed is None else self.settings._replace(seed=seed)
        with ExitStack() as stops:
            workers = [Worker(Session(self.processor, settings, core)) for core in self.cores[:most]]
            for worker in workers:
                stops.callback(worker.stop)
            yield workers

    def run_on(self, workers: Sequence[Worker], tasks: Sequence[Task]) -> Generator[Measurement, None, None]:
        with closing(run_tasks(tasks, workers)) as records:
            for record in records:
                yield judge(record, self.processor)

    def close(self) -> None:
        self._claims.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Run(Iterator[Measurement]):
    """Records as they are measured. Closing it, or dropping it, stops the measuring."""

    def __init__(self, bench: Bench, tasks: Sequence[Task], literal: frozenset[str]) -> None:
        self.processor = bench.processor
        self.total = len(tasks)
        self.unmeasured: list[Measurement] = []  # so far: snippets, and opcodes named one by one
        self._bench = bench
        self._literal = literal
        self._records = bench.run(tasks)

    def __next__(self) -> Measurement:
        try:
            record = next(self._records)
        except BaseException:
            self.close()
            raise
        if record.status in ("unsupported", "failed") and (
            record.opcode is None or record.opcode in self._literal
        ):
            self.unmeasured.append(record)
        return record

    def close(self) -> None:
        self._records.close()
        self._bench.close()

    __del__ = close


def tasks_for(
    processor: Processor,
    modes: Sequence[Mode],
    opcodes: str | Iterable[str] = (),
    opcodes_file: StrPath | None = None,
    all_opcodes: bool = False,
    snippet: StrPath | None = None,
    asm: str | None = None,
) -> tuple[list[Task], frozenset[str]]:
    """A task for each record, and the opcodes that were named one by one."""
    check_one_kind(
        opcodes=opcodes, opcodes_file=opcodes_file, all_opcodes=all_opcodes, snippet=snippet, asm=asm
    )
    if snippet is not None or asm is not None:
        from pyexegesis.measure.snippets import snippet_tasks

        return list(snippet_tasks(processor, modes, snippet, asm)), frozenset()
    selection = select_opcodes(load_isa(processor.arch), opcodes, opcodes_file, all_opcodes)
    return [OpcodeTask(name, mode) for name in selection.opcodes for mode in modes], selection.literal


def measure(
    modes: str | Iterable[str],
    *,
    opcodes: str | Iterable[str] = (),
    opcodes_file: StrPath | None = None,
    all_opcodes: bool = False,
    snippet: StrPath | None = None,
    asm: str | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    source: SourceChoice = "auto",
    tables: StrPath | None = None,
    core: int | None = None,
    jobs: int = 1,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    dry_run: bool = False,
    keep_code: bool = False,
    avoided_registers: frozenset[str] = frozenset(),
    warn: Warn = warnings.warn,
) -> Run:
    """One judged record for each opcode, or the snippet, and each mode. The options are the command's.

    Bad input raises InputError at once. What cannot be measured is a record with a `reason`.
    """
    chosen_modes = parse_modes(modes)
    settings = Settings(source, tables, seed, timeout, dry_run, keep_code, avoided_registers)
    bench = Bench(settings, cpu=cpu, arch=arch, model=model, core=core, jobs=jobs, warn=warn)
    try:
        tasks = tasks_for(bench.processor, chosen_modes, opcodes, opcodes_file, all_opcodes, snippet, asm)
    except BaseException:
        bench.close()
        raise
    return Run(bench, *tasks)
