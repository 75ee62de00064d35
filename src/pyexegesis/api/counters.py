"""Look up a CPU's performance counters, and try them on this host."""

import warnings
from collections.abc import Iterator
from typing import Any

from pyexegesis import host
from pyexegesis.core.files import StrPath
from pyexegesis.counters.lookup import Catalogue, look_up
from pyexegesis.errors import Warn
from pyexegesis.isa import ARCHES
from pyexegesis.model.processor import known_cpus
from pyexegesis.report.counters import table_record, trial_records
from pyexegesis.validate.measured import model_file


def counters(
    cpu: str | None = None,
    *,
    arch: str | None = None,
    tables: StrPath | None = None,
    model: StrPath | None = None,
    core: int | None = None,
) -> dict[str, Any]:
    """The counters of a CPU, given by name or target ID; by default those of one core of this host."""
    model = model_file(model)
    return table_record(*look_up(Catalogue(tables, model), cpu, arch, core))


def list_counters(
    *, arch: str | None = None, tables: StrPath | None = None, model: StrPath | None = None
) -> Iterator[dict[str, Any]]:
    """Every CPU that the tables of `tables` or `model` bind; without those, every CPU that LLVM knows."""
    model = model_file(model)
    catalogue = Catalogue(tables, model)
    if catalogue.custom:
        cpus = {(each.arch or arch or host.ARCH, cpu) for each in catalogue.custom for cpu in each.cpus}
    else:
        cpus = {(each, cpu) for each in ARCHES for cpu in known_cpus(each)}
    for each, cpu in sorted(cpus, key=lambda entry: entry[::-1]):
        if arch in (None, each):
            yield table_record(catalogue.for_cpu(cpu, each), each)


def check_counters(
    cpu: str | None = None,
    *,
    arch: str | None = None,
    tables: StrPath | None = None,
    model: StrPath | None = None,
    core: int | None = None,
    warn: Warn = warnings.warn,
) -> list[dict[str, Any]]:
    """Open each event on this host, and count a little work. `status` is counts, zero or unavailable."""
    model = model_file(model, warn)
    core = host.topology.default_core() if core is None else core
    table, _ = look_up(Catalogue(tables, model), cpu, arch, core)
    label = host.detect(core).label
    if cpu and table.cpu != label.split()[0]:
        warn(f"this host is {label}, where {cpu}'s encodings may count something else")
    return trial_records(table, core)
