"""Measurements in the YAML that llvm-exegesis 14, 19 and 22 all read."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

from pyexegesis.core.measurement import UNMODELLED_TEXT, UOP_COUNT_KEY, Measurement, headline
from pyexegesis.core.ports import SURVEY
from pyexegesis.errors import printable
from pyexegesis.formats.exegesis_yaml import INFO_MARK, NOT_RUN
from pyexegesis.tables import load_isa

DEFAULT_REPETITIONS = 10000
_PLAIN_TEXT = re.compile(r"[A-Za-z][\w.-]{5,}( [\w.,-]+)*|[A-Za-z]+\d\w*", re.ASCII)
_HEX_NUMBER = re.compile(r"0x[0-9a-f]+", re.IGNORECASE)
_PATH_KEYS = ("from", "to", "value", "bound", "uncertainty", "status", "case", "instruction")


def write_yaml(
    measurements: Iterable[Measurement], stream: TextIO, repetitions: int = DEFAULT_REPETITIONS
) -> None:
    """A record without instructions would crash llvm-exegesis, so it becomes a comment."""
    uops = []
    for measurement in measurements:
        if measurement.status == "unsupported" or not measurement.instructions:
            outcome = measurement.reason or f"{measurement.mode} {measurement.value}"
            stream.write(f"# {measurement.opcode or 'snippet'}: {json.dumps(outcome)}\n")
        elif measurement.mode == "uops":
            uops.append(measurement)
        else:
            stream.write(_document(measurement, (), repetitions))
            stream.flush()
    # Its analysis needs the same keys in every record, and those are known only at the end.
    ports = list({port: None for measurement in uops for port in _counted_ports(measurement)})
    stream.writelines(_document(measurement, ports, repetitions) for measurement in uops)


def _counted_ports(measurement: Measurement) -> Iterable[str]:
    """A key there counts all the uops on a resource, which is not what a port set counts."""
    return () if measurement.details.get("port_kind") == "confined" else measurement.ports or ()


def _document(measurement: Measurement, ports: Sequence[str], repetitions: int) -> str:
    path = headline(measurement.paths or ())
    instructions = (path.instruction,) if path and path.instruction else measurement.instructions
    error = {"ok": "", "planned": NOT_RUN}.get(measurement.status, measurement.reason or measurement.status)
    triple = measurement.details.get("triple") or f"{measurement.arch}-unknown-linux-gnu"
    return (
        f"---\nmode:            {measurement.mode}\nkey:\n"
        f"  instructions:{_sequence('    ', map(_quoted, instructions))}"
        f"  config:          {_scalar(measurement.details.get('config', ''))}\n"
        f"  register_initial_values:{_sequence('    ', _initial_values(measurement))}"
        f"cpu_name:        {_scalar(measurement.cpu.partition(':')[0])}\n"
        f"llvm_triple:     {_scalar(triple)}\n"
        f"num_repetitions: {repetitions}\n"
        f"measurements:{_sequence('  ', _readings(measurement, ports, len(instructions)))}"
        f"error:           {_scalar(error)}\n"
        f"info:            {_quoted(INFO_MARK + json.dumps(_beyond_the_format(measurement)))}\n"
        f"assembled_snippet: {_quoted(measurement.details.get('code', '').upper())}\n...\n"
    )


def _sequence(indent: str, items: Iterable[str]) -> str:
    return ("".join([f"\n{indent}- {item}" for item in items]) or " []") + "\n"


def _scalar(text: str) -> str:
    return text if _PLAIN_TEXT.fullmatch(text) else _quoted(text)


def _quoted(text: str) -> str:
    text = printable(text)
    return "'" + text.replace("'", "''") + "'"


def _initial_values(measurement: Measurement) -> Iterator[str]:
    registers = load_isa(measurement.arch).registers
    for name, value in measurement.initial_values.items():
        if name in registers and _HEX_NUMBER.fullmatch(value):
            yield f"'{name}=0x{int(value, 16):X}'"


def _readings(measurement: Measurement, ports: Sequence[str], length: int) -> Iterator[str]:
    if measurement.value is None and not measurement.ports:
        return
    values = {port: (measurement.ports or {}).get(port, 0.0) for port in ports}
    if measurement.value is not None:
        values[UOP_COUNT_KEY if measurement.mode == "uops" else measurement.mode] = measurement.value
    for key, value in values.items():
        each, total = (value, value * length) if measurement.opcode else (value / length, value)
        name = key if key.isidentifier() else _quoted(key)
        yield f"{{ key: {name}, value: {_number(each)}, per_snippet_value: {_number(total)} }}"


def _number(value: float) -> str:
    """Without an exponent, since YAML 1.1 reads `1e-05` as text."""
    return f"{value:.6f}".rstrip("0").rstrip(".")


def _beyond_the_format(measurement: Measurement) -> dict[str, Any]:
    """What a later verdict depends on, so that a bound is never read back as an exact value."""
    keys = ("source", "bound", "uncertainty", "host", "seed", "validation")
    more = {key: value for key in keys if (value := getattr(measurement, key)) not in (None, {})}
    if measurement.status == "unstable":
        more["status"] = measurement.status
    if measurement.opcode is None:
        more["opcode"] = None
        # `instructions` has no prefixes or raw bytes, and a verdict must know of them.
        if any(line.startswith(UNMODELLED_TEXT) for line in measurement.asm):
            more["asm"] = measurement.asm
    if ":" in measurement.cpu:
        more["cpu"] = measurement.cpu
    if measurement.paths:
        records = [path.as_record() for path in measurement.paths]
        more["paths"] = [{key: record[key] for key in _PATH_KEYS} for record in records]
    if measurement.ports and not _counted_ports(measurement):
        more["ports"] = measurement.ports
    kinds = (
        "uop_kind",
        "port_kind",
        "port_bound",
        "origin",
        "port_sets",
        "confined_uops",
        SURVEY,
        "port_keys",
    )
    if details := {key: measurement.details[key] for key in kinds if key in measurement.details}:
        more["details"] = details
    return more
