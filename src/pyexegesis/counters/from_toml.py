"""Counter tables from TOML: one file, or a directory of them. docs/counters.md has the format."""

import os
from typing import Any

from pyexegesis.core.ports import DIGITS
from pyexegesis.counters.emit import Binding, Counters, Declared, IssueCounter, ValidationCounter
from pyexegesis.counters.events import (
    EXECUTED_UOPS,
    PIPE_OPS,
    QUANTITIES,
    RAW,
    VALIDATION_KINDS,
    Encoding,
    Meaning,
)
from pyexegesis.counters.toml_places import Keys, TomlFile
from pyexegesis.errors import InputError, unknown_name

FORMAT_VERSION = 1
# Far beyond any real table. They bound the work that a faulty file can cause.
MAX_ANCESTORS = 100
MAX_COUNTERS = 200_000  # over all tables, the inherited ones included
_FILE_KEYS = ("format", "target", "default", "counters")
_TEXT_KEYS = ("cycles", "uops", "pmu", "note", "resource_prefix", "definitions")
_TABLE_KEYS = (
    *_TEXT_KEYS,
    "inherits",
    "cpus",
    "efficiency_cpus",
    "issue",
    "validation",
    "encodings",
    "source",
    "events",
)
_PORTS = range(len(DIGITS))


def declared_in(path: str) -> Declared:
    paths = [path]
    if os.path.isdir(path):
        paths = [os.path.join(path, name) for name in sorted(os.listdir(path)) if name.endswith(".toml")]
    files = [TomlFile(each) for each in paths]
    homes: dict[str, TomlFile] = {}
    for file in files:
        file.allow_only((), _FILE_KEYS)
        if file.get(("format",), FORMAT_VERSION) != FORMAT_VERSION:
            raise file.error(("format",), f"this release reads format {FORMAT_VERSION}; upgrade pyexegesis")
        for name in file.get(("counters",), dict[str, Any]()):
            file.allow_only(("counters", name), _TABLE_KEYS)
            if homes.setdefault(name, file) is not file:
                first = homes[name].place("counters", name)
                raise file.error(("counters", name), f"{name} is already declared at {first}; rename one")
    counters, size = [], 0
    for name in sorted(homes):
        counters.append(table := _counters(name, homes))
        size += len(table.issue) + len(table.encodings) + len(table.meanings)
        if size > MAX_COUNTERS:
            raise InputError(f"{table.place}: more than the limit of {MAX_COUNTERS} counters in all")
    targets = [(name, file.place("target")) for file in files for name in _targets(file)]
    return Declared(path, targets, counters, [each for file in files for each in _bindings(file, homes)])


def _targets(file: TomlFile) -> list[str]:
    if isinstance(file.root.get("target"), list):
        return file.texts(("target",))
    return [name] if (name := file.get(("target",), "")) else []


def _reference(file: TomlFile, keys: Keys, homes: dict[str, TomlFile]) -> str:
    name = file.get(keys, "")
    if name and name not in homes:
        raise file.error(keys, unknown_name("table", name, homes, "declare it as [counters.NAME]"))
    return name


def _bindings(file: TomlFile, homes: dict[str, TomlFile]) -> list[Binding]:
    default = _reference(file, ("default",), homes)
    return ([Binding("", default, file.place("default"))] if default else []) + [
        Binding(cpu, name, file.place("counters", name, key), efficiency=key != "cpus")
        for name in file.root.get("counters", ())
        for key in ("cpus", "efficiency_cpus")
        for cpu in file.texts(("counters", name, key))
    ]


def _lineage(name: str, homes: dict[str, TomlFile]) -> list[str]:
    """The table's ancestors, the oldest first, and then itself."""
    line = [name]
    while parent := _reference(homes[line[0]], keys := ("counters", line[0], "inherits"), homes):
        if parent in line:
            raise homes[line[0]].error(keys, f"{parent} inherits from itself; break the circle")
        if len(line) > MAX_ANCESTORS:
            raise homes[line[0]].error(keys, f"{name} has more than the limit of {MAX_ANCESTORS} ancestors")
        line.insert(0, parent)
    return line


def _counters(name: str, homes: dict[str, TomlFile]) -> Counters:
    texts = dict.fromkeys(_TEXT_KEYS, "")
    issue: dict[str, tuple[str, str]] = {}
    validation: dict[str, tuple[str, str]] = {}
    encodings: dict[str, Encoding] = {}
    meanings: dict[str, Meaning] = {}
    for ancestor in _lineage(name, homes):
        file, keys = homes[ancestor], ("counters", ancestor)
        texts["note"] = ""
        texts = {key: file.get((*keys, key), inherited) for key, inherited in texts.items()}
        file.allow_only((*keys, "validation"), tuple(VALIDATION_KINDS), "validation kind")
        issue = _overlaid(issue, file, (*keys, "issue"))
        validation = _overlaid(validation, file, (*keys, "validation"))
        for event in file.get((*keys, "encodings"), dict[str, Any]()):
            encodings[event] = _encoding(file, keys, event)
        for event in file.get((*keys, "events"), dict[str, Any]()):
            meanings[event] = _meaning(file, (*keys, "events", event))
    prefix, definitions = texts.pop("resource_prefix"), texts.pop("definitions")
    numbers = {kind: number for number, kind in enumerate(VALIDATION_KINDS)}
    return Counters(
        name,
        homes[name].place("counters", name),
        issue=[IssueCounter(resource and prefix + resource, *entry) for resource, entry in issue.items()],
        validation=[ValidationCounter(numbers[kind], kind, *entry) for kind, entry in validation.items()],
        encodings=encodings,
        meanings={
            event: each._replace(source=each.source or definitions) for event, each in meanings.items()
        },
        **texts,
    )


def _overlaid(
    inherited: dict[str, tuple[str, str]], file: TomlFile, keys: Keys
) -> dict[str, tuple[str, str]]:
    """Each key's counter and place. An empty counter takes an inherited one away."""
    entries = dict(inherited)
    for key in file.get(keys, dict[str, Any]()):
        counter = file.get((*keys, key), "")
        if counter or key not in entries:
            entries[key] = (counter, file.place(*keys, key))
        else:
            del entries[key]
    return entries


def _encoding(file: TomlFile, table: Keys, event: str) -> Encoding:
    keys = (*table, "encodings", event)
    if isinstance(file.get(keys[:-1], dict[str, Any]())[event], dict):
        file.allow_only(keys, ("type", "config", "config1"))
        kind, config = file.get((*keys, "type"), RAW), file.get((*keys, "config"), -1)
        config1 = file.get((*keys, "config1"), 0)
    else:
        kind, config, config1 = RAW, file.get(keys, 0), 0
    if not (0 <= kind < 1 << 32 and 0 <= config < 1 << 64 and 0 <= config1 < 1 << 64):
        raise file.error(keys, f"{event!r} needs a config, unsigned and of at most 64 bits")
    return Encoding(kind, config, config1, file.get((*table, "source"), ""))


def _meaning(file: TomlFile, keys: Keys) -> Meaning:
    file.allow_only(keys, Meaning._fields)
    texts = {key: file.get((*keys, key), "") for key in Meaning._fields if key != "ports"}
    if texts["counts"] not in QUANTITIES:
        choices = f"{keys[-1]} needs `counts`, one of {', '.join(QUANTITIES)}"
        cause = unknown_name("quantity", texts["counts"], QUANTITIES, choices) if texts["counts"] else choices
        raise file.error((*keys, "counts"), cause)
    ports = file.get((*keys, "ports"), list[Any]())
    if not all(type(port) is int and port in _PORTS for port in ports) or len({*ports}) < len(ports):
        raise file.error((*keys, "ports"), f"'ports' must be different numbers from 0 to {_PORTS[-1]}")
    if ports and texts["counts"] not in (EXECUTED_UOPS, PIPE_OPS):
        raise file.error((*keys, "ports"), f"only {EXECUTED_UOPS} and {PIPE_OPS} are counted by port")
    return Meaning(ports=tuple(sorted(ports)), **texts)
