"""Chooses a CPU's counters among a user's tables, a model's and the bundled ones, and encodes them."""

from pyexegesis.arch.detection import Host
from pyexegesis.core.files import StrPath
from pyexegesis.counters.events import Encoding, builtin_encoding
from pyexegesis.counters.tables import CpuCounters, Tables, bundled_tables, load_tables
from pyexegesis.model.cpu_names import spelling
from pyexegesis.model.processor import is_unmodelled_core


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

    def for_host(self, host: Host) -> CpuCounters:
        return self.for_cpu(host.name or host.signature, host.arch, is_unmodelled_core(host), is_host=True)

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
                return _encoded(self._checked(found, tables), bundled, is_host)
        return bundled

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
