"""The seam between validation and whatever measures for it."""

import os
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from math import ceil
from typing import Any, Protocol

from pyexegesis import host
from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.judge import judge
from pyexegesis.core.observation import Observation
from pyexegesis.host.tuning import system_metadata
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Task
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.model.processor import Processor, host_id
from pyexegesis.tables import load_isa
from pyexegesis.validate.history.runs import MachineInfo

Work = Mapping[str, Sequence[Task]]
"""Tasks by target ID."""
_MOST_SUBJECTS_OF_PROCESS = 2000  # the tables and plans for each stay in its memory


class Measurer(Protocol):
    """This machine, or a cluster. The methods that have a default matter only for a cluster."""

    shares_values: bool = False  # its records have been through `Sharing`

    @property
    def processors(self) -> Sequence[Processor]:
        """The CPUs to validate."""

    @property
    def machines(self) -> Sequence[MachineInfo]: ...

    def measure(self, work: Work, seed: int) -> Generator[Result, None, None]:
        """Judged records from fresh processes, in any order. One that never comes is left for --resume.

        With several machines, a record names its own in `machine`.
        """

    def await_more(self) -> bool:
        """Whether the run must go round again, since machines have come that it has work for."""
        return False

    def discredited(self, records: Iterable[Observation]) -> Collection[str]:
        """The target IDs to measure afresh, since a machine that has been set aside had a part in them."""
        return ()

    def absences(self) -> list[str]:
        """An error for each type of CPU that the run should have had, and had not."""
        return []


class LocalMeasurer(Measurer):
    processors: Sequence[Processor] = ()
    machines: Sequence[MachineInfo] = ()

    def __init__(self, executor: Executor) -> None:
        self._executor, self._records_given = executor, 0
        self.processors = [executor.processor]
        self.machines = [this_machine(executor.processor, executor.cores)]

    def measure(self, work: Work, seed: int) -> Generator[Result, None, None]:
        processor = self._executor.processor
        tasks, most = work.get(processor.id, ()), _MOST_SUBJECTS_OF_PROCESS * len(self._executor.cores)
        most *= 1 if self._records_given else 3  # in the first round this process is still small
        turns = ceil(len({task.subject for task in tasks if _may_run(task, processor)}) / most) or 1
        step = ceil(len(tasks) / turns) if tasks else 1
        for first in range(0, len(tasks), step):
            # Once this process holds a sweep's results, a fork of it would soon have its own copy of them.
            is_fresh = self._records_given >= _MOST_SUBJECTS_OF_PROCESS
            with closing(self._executor.run(tasks[first : first + step], seed, is_fresh)) as records:
                for record in records:
                    self._records_given += 1
                    yield judge(record, processor)


def _may_run(task: Task, processor: Processor) -> bool:
    is_opcode = isinstance(task, OpcodeTask)
    return not (is_opcode and processor.missing(load_isa(processor.arch).opcode(task.subject)))


def this_machine(processor: Processor, cores: Sequence[int]) -> MachineInfo:
    import psutil

    found = host.detect(cores[0])
    metadata: dict[str, Any] = system_metadata() | {
        "host": found.label,
        "host_id": host_id(cores[0]),
        "signature": found.signature,
        "cores_used": list(cores),
        "physical_cores": psutil.cpu_count(logical=False),
        "memory_bytes": psutil.virtual_memory().total,
        "microcode": _microcode(),
    }
    return MachineInfo(os.uname().nodename, processor.id, processor.model_id, metadata)


def _microcode() -> str | None:
    """An update to it is the likeliest reason for a value to move."""
    with open("/proc/cpuinfo") as lines:
        return next((line.partition(":")[2].strip() for line in lines if line.startswith("microcode")), None)
