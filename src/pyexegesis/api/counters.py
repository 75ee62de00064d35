"""Look up a CPU's performance counters, and try them on this host."""

import warnings
from collections.abc import Iterator
from typing import Any

from pyexegesis import host
from pyexegesis.core.files import StrPath
from pyexegesis.core.target_ids import parse
from pyexegesis.counters.lookup import Catalogue
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.errors import InputError, Warn, unknown_name
from pyexegesis.isa import ARCHES
from pyexegesis.model.cpu_names import CPU_ALIASES, spelling
from pyexegesis.model.processor import known_cpus, resolve

Record = dict[str, Any]


def counters(
    cpu: str | None = None,
    *,
    arch: str | None = None,
    tables: StrPath | None = None,
    model: StrPath | None = None,
    core: int | None = None,
) -> Record:
    """The counters of a CPU, given by name or target ID; by default those of one core of this host."""
    return _record(*_look_up(Catalogue(tables, model), cpu, arch, core))


def list_counters(
    *, arch: str | None = None, tables: StrPath | None = None, model: StrPath | None = None
) -> Iterator[Record]:
    """Every CPU that the tables of `tables` or `model` bind; without those, every CPU that LLVM knows."""
    catalogue = Catalogue(tables, model)
    if catalogue.custom:
        cpus = {(each.arch or arch or host.ARCH, cpu) for each in catalogue.custom for cpu in each.cpus}
    else:
        cpus = {(each, cpu) for each in ARCHES for cpu in known_cpus(each)}
    for each, cpu in sorted(cpus, key=lambda entry: entry[::-1]):
        if arch in (None, each):
            yield _record(catalogue.for_cpu(cpu, each), each)


def check_counters(
    cpu: str | None = None,
    *,
    arch: str | None = None,
    tables: StrPath | None = None,
    model: StrPath | None = None,
    core: int | None = None,
    warn: Warn = warnings.warn,
) -> list[Record]:
    """Open each event on this host, and count a little work. `status` is counts, zero or unavailable."""
    from pyexegesis.counters.events import terms
    from pyexegesis.measure.meter import Rejected
    from pyexegesis.measure.perf.kernel import LinuxKernel
    from pyexegesis.measure.perf.plan import try_event
    from pyexegesis.measure.perf.pmu import find_pmu

    core = host.topology.default_core() if core is None else core
    table, _ = _look_up(Catalogue(tables, model), cpu, arch, core)
    label = host.detect(core).label
    if cpu and table.cpu != label.split()[0]:
        warn(f"this host is {label}, where {cpu}'s encodings may count something else")
    kernel = LinuxKernel(find_pmu(core))
    with host.topology.pinned(core):
        counts: dict[str, int | Rejected] = {}
        for event in table.events:
            try:
                counts[event] = try_event(kernel, table, event)
            except Rejected as error:
                counts[event] = error
    records = []
    for role, name, counter in table.roles:
        for event in terms(counter):
            count = counts[event]
            refused = isinstance(count, Rejected)
            records.append(
                {
                    "cpu": table.cpu,
                    "host": label,
                    "role": role,
                    "name": name or None,
                    "event": event,
                    "status": "unavailable" if refused else "counts" if count else "zero",
                    "count": None if refused else count,
                    "reason": str(count) if isinstance(count, Rejected) else None,
                }
            )
    return records


def _look_up(
    catalogue: Catalogue, cpu: str | None, arch: str | None, core: int | None
) -> tuple[CpuCounters, str]:
    if cpu is None or cpu.lower() == "native":
        if arch not in (None, host.ARCH):
            raise InputError(f"this host is {host.ARCH}, so --arch {arch} needs a CPU name")
        return catalogue.for_host(host.detect(core)), host.ARCH
    typed = parse(cpu).processor
    for each in catalogue.custom:
        if arch in (None, each.arch or arch) and (
            name := spelling(typed, [*each.cpus, *(each.resources or ())])
        ):
            name = typed if typed in each.cpus else name
            return catalogue.for_cpu(name, each.arch or arch or host.ARCH), each.arch or arch or host.ARCH

    try:
        processor = resolve(cpu, arch, catalogue.model)
    except InputError as error:
        custom = [name for each in catalogue.custom for name in each.cpus]
        if custom and typed == cpu:
            raise unknown_name("processor", typed, [*custom, *known_cpus(arch)]) from error
        raise
    name = typed.lower() if typed.lower() in CPU_ALIASES else processor.name
    return catalogue.for_cpu(name, processor.arch), processor.arch


def _record(table: CpuCounters, arch: str) -> Record:
    notes = [table.note] if table.note else []
    if table.is_default:
        notes.insert(0, f"No table lists {table.cpu}, so it falls back on the default, generic events.")
    if table.unencoded:
        notes.append(f"No encoding is known for {', '.join(table.unencoded)}.")
    return {
        "cpu": table.cpu,
        "cycles": table.cycles,
        "uops": table.uops,
        "issue": table.issue,
        "validation": table.validation,
        "encodings": {
            event: table.encodings[event].as_record() if event in table.encodings else None
            for event in table.events
        },
        "arch": arch,
        "table": table.table,
        "origin": table.origin,
        "fallback": table.is_default,
        "notes": notes,
    }
