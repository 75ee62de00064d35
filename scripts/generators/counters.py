"""The bundled tables, from their sources: aliases bound, events encoded and resources checked."""

import json
import os
from collections.abc import Callable

from pyexegesis.arch import load_arch
from pyexegesis.core.files import StrPath
from pyexegesis.counters import from_toml, libpfm
from pyexegesis.counters.emit import Counters, counters_in, emit
from pyexegesis.counters.events import Encoding, builtin_encoding, builtin_meaning, terms
from pyexegesis.counters.tables import Tables
from pyexegesis.errors import InputError, unknown_name
from pyexegesis.isa import ArchName
from pyexegesis.model.cpu_names import CPU_ALIASES
from pyexegesis.model.models import load_models

Encoder = Callable[[str], Encoding | None]


def generate(sources: StrPath, arch: ArchName, encode: Encoder = libpfm.encode) -> str:
    """The text of the packaged file."""
    declared = from_toml.declared_in(os.fspath(sources))
    models = load_models(arch)
    for binding in declared.bindings:
        if binding.cpu and binding.cpu not in models.cpus:
            raise InputError(f"{binding.place}: {unknown_name('CPU', binding.cpu, models.cpus)}")
    aliases = [
        binding._replace(cpu=alias)
        for binding in declared.bindings
        for alias, cpu in CPU_ALIASES.items()
        if cpu == binding.cpu
    ]
    bound = {binding.counters for binding in declared.bindings}
    emitted = emit(
        declared._replace(
            counters=[_encoded(each, encode) for each in declared.counters if each.name in bound],
            bindings=[*declared.bindings, *aliases],
        )
    )
    tables, target = Tables(emitted, sources), load_arch(arch).llvm_target
    if tables.arch != arch or tables.counters("") is None:
        raise InputError(f"{declared.targets[0][1]}: these tables need the target {target} and a default")
    for binding in declared.bindings:
        found = tables.counters(binding.cpu, binding.efficiency)
        if found and found.issue:
            found.check_resources(models.model(binding.cpu).resources if binding.cpu else ())
    for entry in emitted["issue"]:
        entry[2] = ""  # so that a comment added to the sources does not make the tables stale
    return _one_row_a_line(emitted)


def _encoded(counters: Counters, encode: Encoder) -> Counters:
    encodings, meanings = {}, {}
    for event in filter(None, (event for counter in counters_in(counters) for event in terms(counter))):
        encoding = counters.encodings.get(event) or builtin_encoding(event)
        if encoding is None and counters.pmu:
            encoding = encode(f"{counters.pmu}::{event}")
        if encoding is None or not encoding.source:
            raise InputError(
                f"{counters.place}: no source encodes {event} for {counters.name}; give libpfm4's `pmu` "
                "(and install libpfm4), or `encodings` with their `source`"
            )
        meaning = counters.meanings.get(event) or builtin_meaning(encoding)
        if meaning is None or not meaning.source:
            raise InputError(
                f"{counters.place}: nothing says what {event} counts for {counters.name}; describe it in "
                "`events`, and name the vendor's list in `definitions`"
            )
        encodings[event], meanings[event] = encoding, meaning
    return counters._replace(encodings=encodings, meanings=meanings)


def _one_row_a_line(emitted: dict[str, object]) -> str:
    def spread(value: object) -> str:
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(map(json.dumps, value)) + "\n]"
        return json.dumps(value)

    return "{\n" + ",\n".join(f'"{key}": {spread(value)}' for key, value in emitted.items()) + "\n}\n"
