"""llvm-exegesis's result files: read as versions 14 to 22 write them, and written as all of those read."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Annotated, Any, TextIO, cast

import msgspec

from pyexegesis.arch import arch_named, linux_triple
from pyexegesis.core.measurement import MODES, UOP_COUNT_KEY, Measurement
from pyexegesis.core.memo import Memo
from pyexegesis.core.observation import main_path
from pyexegesis.errors import printable
from pyexegesis.formats.measurements import FOREIGN, Amount
from pyexegesis.formats.records import Damaged, Entry, Wanted, amended
from pyexegesis.isa import ArchName
from pyexegesis.tables import load_isa

DEFAULT_REPETITIONS = 10000  # llvm-exegesis's own
# The format has no room for more keys, so what we know besides follows this mark in `info`, as JSON.
_INFO_MARK = "pyexegesis "
_KEYS_IN_INFO = (
    *("source", "bound", "uncertainty", "host", "seed", "validation"),
    *("name", "function", "port_usage", "events", "relative"),
)
_PATH_KEYS_IN_INFO = (
    *("from", "to", "value", "bound", "uncertainty", "status", "case", "instruction"),
    *("kind", "reference", "reference_value", "short_chain", "way_back"),
)
_DETAILS_IN_INFO = (
    *("uop_kind", "port_kind", "port_bound", "port_counts", "origin", "occurrence", "loop"),
    *("port_sets", "confined_uops", "port_map", "port_cycles", "port_names", "port_keys"),
)
_NOT_RUN = "actual measurements skipped."
_MAX_DEPTH = 16  # a result is 4 deep
_PLAIN_TEXT = re.compile(r"[A-Za-z][\w.-]{5,}|[A-Za-z][\w.-]*( [\w.,-]+)+|[A-Za-z]+\d\w*", re.ASCII)
_HEX_NUMBER = re.compile(r"0x[0-9a-f]+", re.IGNORECASE)


class _Values(msgspec.Struct):
    """A struct, since msgspec would work a bare type out again for each record."""

    measurements: dict[Annotated[str, msgspec.Meta(min_length=1)], Amount]


class _Counted(msgspec.Struct):
    value: str
    per_snippet_value: str | None = None
    key: str = ""
    debug_string: str = ""  # in place of the key, which LLVM 7 numbered
    validation_counters: dict[str, str] = {}


class _YamlKey(msgspec.Struct):
    instructions: list[str] = []
    config: str = ""
    register_initial_values: list[str] = []


class _Document(msgspec.Struct):
    mode: str
    key: _YamlKey
    cpu_name: str
    measurements: list[_Counted]
    error: str
    llvm_triple: str = ""
    info: str = ""
    assembled_snippet: str = ""


_TEXT = r"('[^'\n]*+'|[A-Za-z][^\n:#]*+)"
_ITEM, _ITEM_END = "    - '", "'\n"
_ITEMS = rf"((?:{_ITEM}.++(?<=')\n)*+)"
_READING = r"  - \{ key: (\w+), value: ([-+.e\d]+), per_snippet_value: ([-+.e\d]+)"
# A sweep is 80 MB, which takes PyYAML a minute. So documents that are laid out exactly as they were
# written are matched here, and PyYAML reads the others.
_AS_WRITTEN = (
    rf"---\nmode: +(\w+)\nkey:\n  instructions:\n{_ITEMS}  config: +{_TEXT}\n"
    rf"  register_initial_values:(?: +\[\])?\n{_ITEMS}cpu_name: +([\w.-]+)\nllvm_triple: +([\w.-]+)\n"
    r"(?:num_repetitions|min_instructions): \d+\nmeasurements:(?: +\[\])?\n"
    r"((?:  - \{ key: \w+, value: [-+.e\d]+, per_snippet_value: [-+.e\d]+"
    r"(?:, validation_counters: \{\})? \}\n)*+)"
    rf"error: +{_TEXT}\ninfo: +{_TEXT}\nassembled_snippet: "
)
_LOOKS_LIKE_A_NUMBER = re.compile(r"\d*(?:E\d+)?|0B[01]+")  # to some reader of YAML
_up_to_a_marker = re.compile(r".*+\n?(?:(?!---|\.\.\.|\Z).*+\n?)*+(?:\.\.\..*+\n?)?").match
_up_to_the_code = re.compile(_AS_WRITTEN).match
_END = "\n...\n"
_ASSIGNMENTS = Memo[str, tuple[str, str]](lambda line: line.partition("=")[::2])  # a sweep repeats them
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_readings_as_written = re.compile(_READING).findall
# 19 and 22 write validation counters as a block mapping inside a flow mapping, which is not YAML.
_SPILLED_COUNTERS = re.compile(r"(validation_counters:) *\n((?:\s*+[\w-]+: *[-\d]+)++)\s*\}", re.I)


def read_yaml(pieces: Iterable[str], wanted: Wanted) -> Iterator[Entry]:
    line = 1
    for text in _whole_documents(pieces):
        for part, lines in _parts(text, wanted):
            try:
                if not isinstance(part, str):
                    yield line, _measurement(part, wanted)
                elif _holds_a_document(part):
                    yield line, _measurement(_parse(part), wanted)
            except (ValueError, RecursionError) as error:
                yield line, Damaged(str(error))
            line += lines


def _whole_documents(pieces: Iterable[str]) -> Iterator[str]:
    """The same text, cut only where a document starts."""
    begun: list[str] = []
    for piece in pieces:
        if cut := piece.rfind("\n---") + 1:
            yield "".join([*begun, piece[:cut]])
            begun.clear()
        begun.append(piece[cut:])
    yield "".join(begun)


def _parts(text: str, wanted: Wanted) -> Iterator[tuple[_Document | str, int]]:
    """Each document that is as it was written, and the text up to each other marker, with their lines."""
    start = 0
    while start < len(text):
        head = _up_to_the_code(text, start)
        # `find` passes over the code many times as fast as a pattern or `count` does.
        if head and text.startswith(_END, end := text.find("\n", head.end())):
            document = _from_match(head, text[head.end() : end] if wanted.code else "", wanted)
            yield document, text.count("\n", start, head.end()) + _END.count("\n")
            end += len(_END)
        else:
            end = cast(re.Match[str], _up_to_a_marker(text, start)).end()
            yield text[start:end], text.count("\n", start, end)
        start = end


def _holds_a_document(part: str) -> bool:
    """Between documents are the tool's messages, where both went to one stream."""
    content = r"^[ \t]*+(?!#|\.\.\.|---\s*$)\S" if part.startswith("---") else r"^(mode|key|cpu_name) *:"
    return re.search(content, part, re.IGNORECASE | re.MULTILINE) is not None


def _from_match(match: re.Match[str], code: str, wanted: Wanted) -> _Document:
    mode, instructions, config, initial_values, cpu, triple, readings, error, info = match.groups()
    return _Document(
        mode,
        _YamlKey(
            _items(instructions), config.strip("'"), _items(initial_values) if wanted.initial_values else []
        ),
        cpu,
        [_Counted(value, total, key) for key, value, total in _readings_as_written(readings)],
        error.strip("'"),
        triple,
        info.strip("'"),
        code.strip("'"),
    )


def _items(lines: str) -> list[str]:
    return lines[len(_ITEM) : -len(_ITEM_END)].split(_ITEM_END + _ITEM) if lines else []


def _parse(text: str) -> _Document:
    import yaml

    if len(re.findall(r"^mode *:", text, re.IGNORECASE | re.MULTILINE)) > 1:
        raise ValueError("several results have no line of --- between them")
    text = _SPILLED_COUNTERS.sub(lambda m: f"{m[1]} {{{', '.join(_lines(m[2]))}}} }}", text)
    try:
        # The C loader recurses without a limit, so it would overflow the stack.
        steps = (
            isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            for event in yaml.parse(text, yaml.CBaseLoader)
        )
        if any(depth > _MAX_DEPTH for depth in accumulate(steps)):
            raise ValueError("it is nested too deeply")
        fields = _mapping(yaml.load(text, yaml.CBaseLoader))
    except yaml.YAMLError as error:
        raise ValueError(f"not YAML: {getattr(error, 'problem', None) or error}") from error
    readings = msgspec.convert(fields.get("measurements") or [], list)
    if "measurements" in fields:
        fields["measurements"] = list(map(_filled, readings))
    return msgspec.convert(fields | {"key": _filled(fields.get("key"))}, _Document)


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _mapping(value: object) -> dict[str, Any]:
    return {key.lower(): item for key, item in msgspec.convert(value or {}, dict[str, Any]).items()}


def _filled(value: object) -> dict[str, Any]:
    """An empty list or mapping may be written as nothing, which is then read as text."""
    return {key: item for key, item in _mapping(value).items() if item}


@lru_cache
def arch_of_triple(triple: str) -> str:
    """Its first part, if that is no instruction set of ours."""
    return arch_named(triple.partition("-")[0])


def _measurement(document: _Document, wanted: Wanted) -> Measurement:
    mode, instructions = document.mode.lower(), tuple(document.key.instructions)
    if mode not in MODES:
        raise ValueError(f"unknown mode {mode[:40]!r}")
    if not instructions:
        raise ValueError("it has no instructions")
    ours = document.info[: len(_INFO_MARK) + 1].lower() == _INFO_MARK + "{"
    more = _decode_object(document.info[len(_INFO_MARK) :]) if ours else {}
    # The generator explains each snippet that it makes, and a user's own has no explanation.
    unexplained = len(instructions) > 1 and not (document.info or document.key.config)
    is_snippet = "opcode" in more if ours else unexplained

    values: dict[str, float] = {}
    validation: dict[str, float] = {}
    for reading in document.measurements:
        each, total = float(reading.value), reading.per_snippet_value
        if is_snippet:
            each = each * len(instructions) if total is None else float(total)
        values[reading.debug_string or reading.key] = each
        for kind, count in reading.validation_counters.items():
            validation[kind.lower()] = float(count)
    msgspec.convert({"measurements": values}, _Values)
    count_key = UOP_COUNT_KEY.lower() if mode == "uops" else mode
    if (value := values.pop(count_key, None)) is None:
        value = next((values.pop(key) for key in values if key.lower() == count_key), None)
    if mode != "uops" and value is None and values:
        raise ValueError(f"it has no measurement with the key {mode}")

    details: dict[str, Any] = {"triple": document.llvm_triple} | ({} if ours else {"origin": FOREIGN})
    if wanted.code:
        details["code"] = document.assembled_snippet
    if document.key.config:
        details["config"] = document.key.config
    assignments = document.key.register_initial_values if wanted.initial_values else []
    measured = not document.error and bool(document.measurements)
    measurement = Measurement(
        opcode=None if is_snippet else instructions[0].partition(" ")[0],
        mode=mode,
        cpu=document.cpu_name,
        host=None,
        status="ok" if measured else "planned" if document.error.lower() in ("", _NOT_RUN) else "failed",
        reason=None if measured else document.error or "the file holds no measurement",
        source="counters" if measured else None,
        value=value,
        bound=None if value is None else "exact",
        ports=values if mode == "uops" and values else None,
        initial_values=dict(map(_ASSIGNMENTS.__getitem__, assignments)),
        validation=validation,
        arch=cast(ArchName, arch_of_triple(document.llvm_triple)),  # `checked` refuses the others
        instructions=instructions,
        details=details,
    )
    if ours:
        more["details"] = details | _mapping(more["details"]) if "details" in more else details
        return amended(measurement, more)
    return measurement


def write_yaml(
    measurements: Iterable[Measurement],
    stream: TextIO,
    repetitions: int = DEFAULT_REPETITIONS,
    triple: str | None = None,
    as_llvm_does: bool = False,
) -> None:
    """A record without instructions would crash llvm-exegesis, so it becomes a comment.

    `as_llvm_does`, validation counts also get a key of their own, which its version 14 refuses.
    """
    uops = []
    for measurement in measurements:
        if (
            measurement.status == "unsupported"
            or not measurement.instructions
            or measurement.mode not in MODES
        ):
            outcome = measurement.reason or f"{measurement.mode} {measurement.value}"
            stream.write(f"# {printable(measurement.label)}: {json.dumps(outcome)}\n")
        elif measurement.mode == "uops":
            uops.append(measurement)
        else:
            stream.write(_document(measurement, (), repetitions, triple, as_llvm_does))
            stream.flush()
    # Its analysis needs the same keys in every record, and those are known only at the end.
    ports = list({port: None for measurement in uops for port in _counted_ports(measurement)})
    stream.writelines(
        _document(measurement, ports, repetitions, triple, as_llvm_does) for measurement in uops
    )


def _counted_ports(measurement: Measurement) -> Iterable[str]:
    """A key there counts all the uops on a resource, which is not what a port set counts."""
    return () if measurement.details.get("port_kind") == "confined" else measurement.ports or ()


def _document(
    measurement: Measurement, ports: Sequence[str], repetitions: int, triple: str | None, as_llvm_does: bool
) -> str:
    instructions, paths = measurement.instructions, measurement.paths or ()
    if (main := main_path(paths, measurement.value)) is not None and paths[main].instruction:
        instructions = (paths[main].instruction,)
    error = {"ok": "", "planned": _NOT_RUN}.get(measurement.status, measurement.reason or measurement.status)
    triple = triple or measurement.details.get("triple") or linux_triple(measurement.arch)
    counts = measurement.validation if as_llvm_does else {}
    code = measurement.details.get("code", "").upper()
    return (
        f"---\nmode:            {measurement.mode}\nkey:\n"
        f"  instructions:{_sequence('    ', map(_quoted, instructions))}"
        f"  config:          {_scalar(measurement.details.get('config', ''))}\n"
        f"  register_initial_values:{_sequence('    ', _initial_values(measurement))}"
        f"cpu_name:        {_scalar(measurement.cpu.partition(':')[0])}\n"
        f"llvm_triple:     {_scalar(triple)}\n"
        f"num_repetitions: {repetitions}\n"
        f"measurements:{_sequence('  ', _readings(measurement, ports, len(instructions), counts))}"
        f"error:           {_scalar(error)}\n"
        f"info:            {_quoted(_INFO_MARK + json.dumps(_beyond_the_format(measurement)))}\n"
        f"assembled_snippet: {_quoted(code) if _LOOKS_LIKE_A_NUMBER.fullmatch(code) else code}\n...\n"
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


def _readings(
    measurement: Measurement, ports: Sequence[str], length: int, counts: Mapping[str, float]
) -> Iterator[str]:
    if measurement.value is None and not measurement.ports:
        return
    values = {port: (measurement.ports or {}).get(port, 0.0) for port in ports}
    if measurement.value is not None:
        values[UOP_COUNT_KEY if measurement.mode == "uops" else measurement.mode] = measurement.value
    counted = ", ".join(f"{kind}: {round(count)}" for kind, count in counts.items())
    more = counted and f", validation_counters: {{ {counted} }}"
    for key, value in values.items():
        each, total = (value, value * length) if measurement.opcode else (value / length, value)
        name = key if key.isidentifier() else _quoted(key)
        yield f"{{ key: {name}, value: {_number(each)}, per_snippet_value: {_number(total)}{more} }}"


def _number(value: float) -> str:
    """Without an exponent, since YAML 1.1 reads `1e-05` as text."""
    return f"{value:.6f}".rstrip("0").rstrip(".")


def _beyond_the_format(measurement: Measurement) -> dict[str, Any]:
    """What a later verdict depends on, so that a bound is never read back as an exact value."""
    more = {key: value for key in _KEYS_IN_INFO if (value := getattr(measurement, key)) not in (None, {})}
    if measurement.status == "unstable":
        more["status"] = measurement.status
    if measurement.opcode is None:
        # Its name comes from its text, and `instructions` lacks the prefixes that a verdict must know of.
        more |= {"opcode": None, "asm": measurement.asm}
    if ":" in measurement.cpu:
        more["cpu"] = measurement.cpu
    if measurement.paths:
        records = [path.as_record() for path in measurement.paths]
        more["paths"] = [
            {key: record[key] for key in _PATH_KEYS_IN_INFO if key in record} for record in records
        ]
    if measurement.port_usage == {}:
        more["port_usage"] = {}
    if measurement.ports and not _counted_ports(measurement):
        more["ports"] = measurement.ports
    if details := {key: measurement.details[key] for key in _DETAILS_IN_INFO if key in measurement.details}:
        more["details"] = details
    return more
