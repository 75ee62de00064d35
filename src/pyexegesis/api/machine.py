"""A core's widths, buffers, ports and idioms, beside the model's."""

import time
import warnings
from collections.abc import Iterable

from pyexegesis.analysis.judge import judge
from pyexegesis.core.defaults import MACHINE_WAIT_SECONDS, TIMEOUT_SECONDS
from pyexegesis.core.facts import Fact
from pyexegesis.core.files import StrPath
from pyexegesis.core.scope import listed
from pyexegesis.errors import InputError, Warn
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.hardware import SourceChoice
from pyexegesis.measure.machine.tasks import chosen_tasks, measure_facts
from pyexegesis.measure.session import Settings
from pyexegesis.validate.measured import model_file

__all__ = ["Fact", "machine"]


def machine(
    names: str | Iterable[str] = (),
    *,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    source: SourceChoice = "auto",
    tables: StrPath | None = None,
    core: int | None = None,
    seed: int = 0,
    timeout: float = TIMEOUT_SECONDS,
    wait: float = MACHINE_WAIT_SECONDS,
    all_facts: bool = False,
    warn: Warn = warnings.warn,
) -> list[Fact]:
    """Facts about this machine's core: all, or those of these kinds, names or globs.

    The options are the command's. A fact that could not be measured has a `reason` and no `value`.
    """
    model = model_file(model, warn)
    if not wait >= 0:
        raise InputError(f"--wait is {wait}; give seconds, or 0 not to wait")
    deadline, names = time.monotonic() + wait, listed(names)
    settings = Settings(source, tables, seed, timeout)
    with Executor(settings, cpu=cpu, arch=arch, model=model, core=core, warn=warn) as executor:
        seen = measure_facts(executor, chosen_tasks(executor.processor, names), deadline)
    facts = [Fact.of(measurement_of(judge(each, executor.processor))) for each in seen]
    return [
        fact
        for fact in facts
        if fact.is_noteworthy
        or fact.status in ("unstable", "failed")
        or (fact.status == "ok" and all_facts)
        or fact.name.lower() in map(str.lower, names)
    ]
