"""Chooses a CPU's counters among a user's tables, a model's and the bundled ones, and encodes them."""

from pyexegesis import host
from pyexegesis.arch.detection import Host
from pyexegesis.core.files import StrPath
from pyexegesis.core.ports import DIGITS
from pyexegesis.core.target_ids import parse
from pyexegesis.counters.events import (
    EXECUTED_UOPS,
    Claim,
    Encoding,
    builtin_encoding,
    builtin_meaning,
    terms,
)
from pyexegesis.counters.tables import CpuCounters, Tables, bundled_tables, load_tables
from pyexegesis.errors import InputError, unknown_name
from pyexegesis.model.cpu_names import CPU_ALIASES, spelling
from pyexegesis.model.processor import detect_host, is_native, is_unmodelled_core, known_cpus, resolve


class Catalogue:
    """`tables` outranks the tables in `model`, and both outrank the bundled ones."""

    def __init__(self, tables: StrPath | None = None, model: StrPath | None = None) -> None:
        self.model = model
        self.users = None if tables is None else load_tables(tables)
        self.custom = [self.users] if self.users else []
        if model is not None:
            from pyexegesis.model.models import load_models

            if emitted := load_models(None, model).counters:
                self.custom.append(Tables(emitted, model))

    def for_host(self, found: Host) -> CpuCounters:
        return self.for_cpu(
            found.name or found.signature, found.arch, is_unmodelled_core(found), is_host=True
        )

    def for_cpu(self, cpu: str, arch: str, efficiency: bool = False, is_host: bool = False) -> CpuCounters:
        bundled = bundled_tables(arch).counters(cpu, efficiency)
        assert bundled is not None, "the generator demands a default"
        for tables in self.custom:
            if tables.arch not in (None, arch):
                continue
            name = cpu if cpu in tables.cpus else spelling(cpu, tables.cpus) or cpu
            found = tables.counters(name, efficiency)
            # LLVM's own defaults have a cycle counter at best, so ours serve a model's other CPUs better.
            if found and (not found.is_default or (tables is self.users and found.cycles)):
                found = self._checked(found, tables)
                if tables is not self.users:
                    found = _completed(found, bundled)
                found = _described(_encoded(found, bundled, is_host), bundled)
                return self._with_assumed_ports(found, arch) if is_host else found
        return bundled

    def _with_assumed_ports(self, found: CpuCounters, arch: str) -> CpuCounters:
        """Where a table names no ports, a counter has as many as its resource has in the model."""
        unnumbered = [name for name, claim in found.claims.items() if claim == Claim(EXECUTED_UOPS)]
        if not any(found.encodings.keys() >= {*terms(found.issue[name])} for name in unnumbered):
            return found
        from pyexegesis.model.models import load_models

        models = load_models(arch, self.model)
        if not (name := spelling(found.cpu, models.cpus)):
            return found
        model = models.model(name)
        units = {name: model.units_of(name) for name in found.issue if name in model.resources}
        counted = sorted(frozenset().union(*units.values()))
        ports = [unit for unit in counted for _ in range(model.copies_of(unit))]
        if len(ports) > len(DIGITS):  # more than a set's name can hold, so the sets are timed
            return found
        return found._replace(
            assumed_ports={
                name: tuple(port for port, unit in enumerate(ports) if unit in own)
                for name, own in units.items()
            }
        )

    def _checked(self, found: CpuCounters, tables: Tables) -> CpuCounters:
        resources = (tables.resources or {}).get(found.cpu)
        if not found.issue or found.is_default:
            return found
        if tables is not self.users:
            # LLVM's own targets name resources that their models lack, which must not make a model unusable.
            lacking = [name for name in found.issue if name not in (resources or ())]
            issue = {name: counter for name, counter in found.issue.items() if name not in lacking}
            note = f"Left out, as the model lacks them: {', '.join(lacking)}." if lacking else found.note
            return found._replace(issue=issue, note=note)
        # TableGen source speaks of its own models, which need not be the bundled ones.
        if not resources and (self.model is not None or (tables.resources is None and tables.arch)):
            from pyexegesis.model.models import load_models

            models = load_models(tables.arch, self.model)
            if name := spelling(found.cpu, models.cpus):
                resources = list(models.model(name).resources)
        if resources:
            found.check_resources(resources)
        return found


def _completed(found: CpuCounters, bundled: CpuCounters) -> CpuCounters:
    """A model file's sum that lacks some of our terms, as LLVM's loads and stores of Zen do, gets them."""
    whole = {
        name: counter
        for name, counter in bundled.issue.items()
        if name in found.issue and {*terms(found.issue[name])} < {*terms(counter)}
    }
    if not whole:
        return found
    note = f"{found.note} Completed from the bundled table: {', '.join(whole)}."
    return found._replace(issue={**found.issue, **whole}, note=note.strip())


def _encoded(found: CpuCounters, bundled: CpuCounters, is_host: bool) -> CpuCounters:
    """An event that nothing can encode has no entry in `encodings`."""
    known = {
        event.lower(): encoding for each in (bundled, found) for event, encoding in each.encodings.items()
    }

    def encode(event: str) -> Encoding | None:
        from pyexegesis.counters import libpfm

        if found.pmu and "::" not in event:
            return libpfm.encode(f"{found.pmu}::{event}")
        # libpfm takes a bare name for an event of the host's PMU, which would be wrong for another CPU.
        return libpfm.encode(event) if is_host or "::" in event else None

    encodings = {
        event: known.get(event.lower()) or builtin_encoding(event) or encode(event) for event in found.events
    }
    return found._replace(encodings={event: each for event, each in encodings.items() if each is not None})


def _described(found: CpuCounters, bundled: CpuCounters) -> CpuCounters:
    """An event that is the bundled table's, by name and by number, counts what it does there."""
    known = {(event.lower(), bundled.encodings[event][:3]): each for event, each in bundled.meanings.items()}
    meanings = {
        event: known.get((event.lower(), encoding[:3])) or builtin_meaning(encoding)
        for event, encoding in found.encodings.items()
    }
    return found._replace(
        meanings={event: each for event, each in meanings.items() if each} | {**found.meanings}
    )


def look_up(
    catalogue: Catalogue, cpu: str | None, arch: str | None, core: int | None
) -> tuple[CpuCounters, str]:
    """The counters and the architecture of the CPU that a user names, which only their tables need list."""
    if cpu is None or is_native(cpu):
        return catalogue.for_host(detect_host(arch, core, "a CPU name")), host.ARCH
    typed = parse(cpu).processor
    for tables in catalogue.custom:
        own_arch = tables.arch or arch or host.ARCH
        name = typed if typed in tables.cpus else spelling(typed, [*tables.cpus, *(tables.resources or ())])
        if name and arch in (None, own_arch):
            return catalogue.for_cpu(name, own_arch), own_arch
    try:
        processor = resolve(cpu, arch, catalogue.model)
    except InputError as error:
        custom = [name for tables in catalogue.custom for name in tables.cpus]
        if custom and typed == cpu:
            raise unknown_name("processor", typed, [*custom, *known_cpus(arch)]) from error
        raise
    name = typed.lower() if typed.lower() in CPU_ALIASES else processor.name
    return catalogue.for_cpu(name, processor.arch), processor.arch
