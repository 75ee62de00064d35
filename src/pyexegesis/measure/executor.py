"""The way in: checks the settings and the host, claims cores, and runs tasks on them."""

import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import get_args

from pyexegesis.core.files import StrPath
from pyexegesis.core.observation import Observation
from pyexegesis.errors import InputError, Warn, unknown_name
from pyexegesis.measure.cores import claim_cores
from pyexegesis.measure.hardware import SourceChoice
from pyexegesis.measure.readings import read_tasks
from pyexegesis.measure.sampling import patience_seconds
from pyexegesis.measure.session import Session, Settings, Task
from pyexegesis.measure.workers import WorkerProcess
from pyexegesis.model.processor import Processor, host_warnings, resolve

_LONGEST_TIMEOUT = 86400  # a day, which is as good as none; the kernel's timer overflows on some longer ones


class Executor(ExitStack):
    """Runs tasks in worker processes, on cores that it holds until it is closed. It judges nothing."""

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
        if not 0 < settings.timeout <= _LONGEST_TIMEOUT:
            raise InputError(
                f"--timeout is {settings.timeout}; give seconds, above 0 and up to {_LONGEST_TIMEOUT}"
            )
        patience_seconds()  # a bad one is an error here, not in a worker
        super().__init__()
        self.settings = settings
        with ExitStack() as claims:
            self.cores = claim_cores(claims, core, jobs, wait_for_core, warn)
            self._host = settings.hardware.describe(self.cores[0])
            self.processor: Processor = resolve(cpu, arch, model, found=self._host)
            if settings.tables is not None or model is not None:
                self._read_counter_tables(model)
            if not settings.dry_run:
                self._check_host(warn)
            self.push(claims.pop_all())

    def _read_counter_tables(self, model: StrPath | None) -> None:
        """Once for all workers, and so that a fault in them is an error whichever meter is used."""
        from pyexegesis.counters.lookup import Catalogue

        catalogue = self.settings.catalogue or Catalogue(self.settings.tables, model)
        catalogue.for_host(self._host)
        self.settings = self.settings._replace(catalogue=catalogue)

    def _check_host(self, warn: Warn) -> None:
        processor = self.processor
        if processor.arch != self._host.arch:
            raise InputError(
                f"{processor.id} is {processor.arch} and this host is {self._host.arch}, so its code cannot "
                "run here; use --dry-run to see the snippets, or `predict` for the model's values"
            )
        for warning in host_warnings(processor, self._host):
            warn(warning)
        if self.settings.source == "auto" and (why := self.settings.hardware.counters_refusal(self.cores[0])):
            warn(f"this host has counters, but measuring uses the clock: {why}")
        elif self.settings.source != "clock":
            for reason in self._miscounts():
                warn(f"{reason}. It is not used; `doctor --self-test` tests it again")
        if self.settings.source != "clock":
            for warning in self.settings.hardware.table_warnings(self.cores[0], self.settings.catalogue):
                warn(warning)

    def _miscounts(self) -> Iterable[str]:
        """On a new kind of host, one process runs the self-test's quick part for all."""
        known = self.settings.hardware.known_miscounts(self.cores[0], self.settings.catalogue)
        if known is not None:
            return known.values()

        from pyexegesis.measure.tasks import QuickTestTask

        (seen,) = self.run([QuickTestTask()])
        return seen.notes

    def check_events(self, names: Sequence[str]) -> None:
        """Refuse at once an event that is mistyped, or that the kernel will not open."""
        from pyexegesis.counters.names import named_events
        from pyexegesis.measure.perf.events import refuse_unopenable

        hardware, core = self.settings.hardware, self.cores[0]
        events = named_events(names, hardware.table(core, self.settings.catalogue))
        if not self.settings.dry_run:
            refuse_unopenable(hardware.kernel(core), events)

    def run(
        self, tasks: Sequence[Task], seed: int | None = None, is_fresh: bool = False
    ) -> Generator[Observation, None, None]:
        """Observations in order, from fresh processes. Another `seed` takes other registers."""
        with self.workers(seed, len(tasks) or 1, is_fresh) as workers:
            yield from read_tasks(tasks, workers)

    @contextmanager
    def workers(
        self, seed: int | None = None, most: int | None = None, is_fresh: bool = False
    ) -> Iterator[list[WorkerProcess]]:
        """Fresh processes, which warm up once however many runs they serve."""
        settings = self.settings if seed is None else self.settings._replace(seed=seed)
        with ExitStack() as stops:
            workers = [
                WorkerProcess(Session(self.processor, settings, core), is_fresh) for core in self.cores[:most]
            ]
            for worker in workers:
                stops.callback(worker.stop)
            yield workers
