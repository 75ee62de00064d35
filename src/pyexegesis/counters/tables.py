"""Emitted tables, bundled or a user's, and one CPU's counters out of them."""

import functools
import json
import os
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.core.files import StrPath
from pyexegesis.counters.emit import FORMAT_VERSION, Emitted, emit
from pyexegesis.counters.events import EXECUTED_UOPS, Claim, Encoding, Meaning, terms
from pyexegesis.errors import InputError, unknown_name
from pyexegesis.isa import ARCHES, ArchName

BUNDLED = "bundled"


class CpuCounters(NamedTuple):
    cpu: str
    table: str
    is_default: bool  # no binding names this CPU
    cycles: str | None
    uops: str | None
    issue: Mapping[str, str]
    validation: Mapping[str, str]
    encodings: Mapping[str, Encoding]  # by event: each term of `a + b` has its own
    pmu: str
    note: str
    places: Mapping[str, str]  # where each issue counter was declared
    origin: str = ""
    meanings: Mapping[str, Meaning] = {}  # by event. A user's table need not give any
    assumed_ports: Mapping[str, tuple[int, ...]] = {}  # by resource, from a model, where it gives none

    @property
    def roles(self) -> list[tuple[str, str, str]]:
        """Each counter, after its part (cycles, uops, issue or validation) and its resource or kind."""
        return [
            *((role, "", counter) for role in ("cycles", "uops") if (counter := getattr(self, role))),
            *(("issue", *entry) for entry in self.issue.items()),
            *(("validation", *entry) for entry in self.validation.items()),
        ]

    @property
    def events(self) -> list[str]:
        return list(dict.fromkeys(event for *_, counter in self.roles for event in terms(counter)))

    @property
    def unencoded(self) -> list[str]:
        return [event for event in self.events if event not in self.encodings]

    @property
    def claims(self) -> dict[str, Claim]:
        """By resource. An event that nobody has described is taken for the uops on its resource."""
        claims = {}
        for resource, counter in self.issue.items():
            meanings = [self.meanings.get(event, Meaning(EXECUTED_UOPS)) for event in terms(counter)]
            counts = " + ".join(dict.fromkeys(each.counts for each in meanings))
            if counts != EXECUTED_UOPS:
                claims[resource] = Claim(counts)
            elif self.assumed_ports or not all(each.ports for each in meanings):
                claims[resource] = Claim(counts, self.assumed_ports.get(resource, ()))
            else:
                ports = {port for each in meanings for port in each.ports}
                claims[resource] = Claim(counts, tuple(sorted(ports)), is_numbered=True)
        return claims

    def check_resources(self, resources: Collection[str]) -> None:
        for resource, place in self.places.items():
            if resource not in resources:
                cause = unknown_name("resource", resource, resources)
                raise InputError(
                    f"{place}: the model of {self.cpu} lacks an issue counter's resource: {cause}"
                )


class Tables:
    def __init__(self, emitted: Emitted, origin: StrPath) -> None:
        if emitted.get("format_version") != FORMAT_VERSION:
            raise InputError(f"{origin}: its counter tables are from another release; make the file again")
        self.emitted = emitted
        self.origin = os.fspath(origin)
        self.arch = next((arch for arch in ARCHES if emitted["target"].lower() in _spellings(arch)), None)
        self.resources: Mapping[str, list[str]] | None = emitted["resources"]
        self._bindings: dict[str, int] = dict(emitted["bindings"])
        self._efficiency: dict[str, int] = dict(emitted["efficiency"])
        self.cpus = self._bindings.keys() - {""}

    def counters(self, cpu: str, efficiency: bool = False) -> CpuCounters | None:
        """The CPU's own table, or else the default one if there is one."""
        bindings = self._efficiency if efficiency else self._bindings
        index = bindings.get(cpu, self._bindings.get(""))
        if index is None:
            return None
        names: list[str] = self.emitted["names"]
        table: dict[str, Any] = self.emitted["tables"][index]
        offset, count = table["issue"]
        issue = self.emitted["issue"][offset : offset + count]
        return CpuCounters(
            cpu,
            table["name"],
            cpu not in bindings,
            None if table["cycles"] is None else names[table["cycles"]],
            None if table["uops"] is None else names[table["uops"]],
            {resource: names[counter] for counter, resource, _ in issue},
            {kind: names[counter] for kind, counter in table["validation"]},
            {event: Encoding.from_record(record) for event, record in table["encodings"].items()},
            table["pmu"],
            table["note"],
            {resource: place for _, resource, place in issue},
            self.origin,
            # The tables in a model file of release 0.1.0 have none.
            {event: Meaning.from_record(record) for event, record in table.get("meanings", {}).items()},
        )


def _spellings(name: ArchName) -> tuple[str, ...]:
    arch = load_arch(name)
    return name, arch.title.lower(), arch.llvm_target.lower()


def bundled_path(arch: str) -> str:
    return os.path.join(os.path.dirname(__file__), "data", f"{arch}.json")


@functools.cache
def bundled_tables(arch: str) -> Tables:
    with open(bundled_path(arch), encoding="utf-8") as file:
        return Tables(json.load(file), BUNDLED)


def load_tables(path: StrPath) -> Tables:
    """TableGen if the name ends in .td or .json; otherwise TOML, in one file or a directory."""
    if re.search(r"\.(td|json)$", os.fspath(path), re.IGNORECASE):
        from pyexegesis.counters import from_tablegen
        from pyexegesis.tablegen.records import load_records

        return Tables(emit(from_tablegen.declared_in(load_records(path))), path)
    from pyexegesis.counters import from_toml

    return Tables(emit(from_toml.declared_in(os.fspath(path))), path)
