"""llvm-exegesis's result files, versions 14 to 22, read as measurements."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, cast

import msgspec

from pyexegesis.core.measurement import FOREIGN, MODES, UOP_COUNT_KEY, Measurement
from pyexegesis.formats.measurements import Amount
from pyexegesis.formats.records import Damaged, Entry, measurement_from_record
from pyexegesis.isa import ArchName

# The format has no room for more keys, so what we know besides follows this mark in `info`, as JSON.
INFO_MARK = "pyexegesis "
NOT_RUN = "actual measurements skipped."
_MAX_DEPTH = 16
_MACHINE_ALIASES = {"amd64": "x86_64", "x86_64h": "x86_64", "arm64": "aarch64", "arm64e": "aarch64"}


class Reading(NamedTuple):
    key: str
    value: float
    per_snippet_value: float | None = None
    validation: Mapping[str, float] = {}


class Document(NamedTuple):
    mode: str
    instructions: Sequence[str]
    config: str
    initial_values: Sequence[str]
    cpu: str
    triple: str
    readings: Sequence[Reading]
    error: str
    info: str
    code: str


_TEXT = r"('[^'\n]*+'|[A-Za-z][^\n:#]*+)"
_ITEMS = r"((?:    - '[^'\n]*+'\n)*+)"
_READING = r"  - \{ key: (\w+), value: ([-+.e\d]+), per_snippet_value: ([-+.e\d]+)"
# A sweep is 80 MB, which takes PyYAML a minute. So documents that are laid out exactly as they were
# written are matched here, and PyYAML reads the others.
_AS_WRITTEN = (
    rf"---\nmode: +(?P<mode>\w+)\nkey:\n  instructions:\n{_ITEMS}  config: +{_TEXT}\n"
    rf"  register_initial_values:(?: +\[\])?\n{_ITEMS}cpu_name: +([\w.-]+)\nllvm_triple: +([\w.-]+)\n"
    r"(?:num_repetitions|min_instructions): \d+\nmeasurements:(?: +\[\])?\n"
    r"((?:  - \{ key: \w+, value: [-+.e\d]+, per_snippet_value: [-+.e\d]+"
    r"(?:, validation_counters: \{\})? \}\n)*+)"
    rf"error: +{_TEXT}\ninfo: +{_TEXT}\nassembled_snippet: (.*+)\n\.\.\.\n"
)
_UP_TO_A_MARKER = r"(?!\Z).*+\n?(?:(?!---|\.\.\.|\Z).*+\n?)*+(?:\.\.\..*+\n?)?"
_PARTS = re.compile(f"{_AS_WRITTEN}|{_UP_TO_A_MARKER}")
_readings_as_written = re.compile(_READING).findall
# 19 and 22 write validation counters as a block mapping inside a flow mapping, which is not YAML.
_SPILLED_COUNTERS = re.compile(r"(validation_counters:) *\n((?:\s*+[\w-]+: *[-\d]+)++)\s*\}", re.I)


def read_yaml(text: str, keep_code: bool = False) -> Iterator[Entry]:
    """With `keep_code`, `details["code"]` is the `assembled_snippet`, which is most of a file."""
    line = 1
    for part in _PARTS.finditer(text):
        try:
            if part["mode"]:
                yield line, _measurement(_from_match(part), keep_code)
            elif _holds_a_document(part[0]):
                yield line, _measurement(_parse(part[0]), keep_code)
        except (ValueError, RecursionError) as error:
            yield line, Damaged(str(error))
        line += text.count("\n", *part.span())


def _holds_a_document(part: str) -> bool:
    """Between documents are the tool's messages, where both went to one stream."""
    content = r"^[ \t]*+(?!#|\.\.\.|---\s*$)\S" if part.startswith("---") else r"^(mode|key|cpu_name) *:"
    return re.search(content, part, re.IGNORECASE | re.MULTILINE) is not None


def _from_match(match: re.Match[str]) -> Document:
    mode, instructions, config, initial_values, cpu, triple, readings, error, info, code = match.groups()
    return Document(
        mode,
        instructions.split("'")[1::2],
        config.strip("'"),
        initial_values.split("'")[1::2],
        cpu,
        triple,
        [Reading(key, float(value), float(total)) for key, value, total in _readings_as_written(readings)],
        error.strip("'"),
        info.strip("'"),
        code.strip("'"),
    )


def _parse(text: str) -> Document:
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
    try:
        key = _mapping(fields["key"])
        return Document(
            _text(fields["mode"]),
            [_text(line) for line in _list(key["instructions"])],
            _text(key.get("config", "")),
            [_text(line) for line in _list(key.get("register_initial_values"))],
            _text(fields["cpu_name"]),
            _text(fields.get("llvm_triple", "")),
            [_reading(_mapping(reading)) for reading in _list(fields["measurements"])],
            _text(fields["error"]),
            _text(fields.get("info", "")),
            _text(fields.get("assembled_snippet", "")),
        )
    except KeyError as error:
        raise ValueError(f"the key {error} is missing") from error


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _text(value: object) -> str:
    return msgspec.convert(value, str)


def _list(value: object) -> list[Any]:
    return msgspec.convert(value or [], list)


def _mapping(value: object) -> dict[str, Any]:
    return {key.lower(): item for key, item in msgspec.convert(value or {}, dict[str, Any]).items()}


def _reading(fields: dict[str, Any]) -> Reading:
    total = fields.get("per_snippet_value")
    counters = _mapping(fields.get("validation_counters"))
    return Reading(
        _text(fields.get("debug_string") or fields["key"]),  # LLVM 7 numbered its keys
        float(_text(fields["value"])),
        None if total is None else float(_text(total)),
        {kind: float(_text(count)) for kind, count in counters.items()},
    )


def arch_of_triple(triple: str) -> str:
    machine = triple.partition("-")[0].lower()
    return _MACHINE_ALIASES.get(machine, machine)


def _measurement(document: Document, keep_code: bool) -> Measurement:
    mode, instructions = document.mode.lower(), tuple(document.instructions)
    if mode not in MODES:
        raise ValueError(f"unknown mode {mode[:40]!r}")
    if not instructions:
        raise ValueError("it has no instructions")
    ours = document.info[: len(INFO_MARK) + 1].lower() == INFO_MARK + "{"
    more = msgspec.json.decode(document.info[len(INFO_MARK) :], type=dict[str, Any]) if ours else {}
    # The generator explains each snippet that it makes, and a user's own has no explanation.
    unexplained = len(instructions) > 1 and not (document.info or document.config)
    is_snippet = "opcode" in more if ours else unexplained

    values: dict[str, float] = {}
    validation: dict[str, float] = {}
    for key, each, total, counts in document.readings:
        values[key] = each if not is_snippet else each * len(instructions) if total is None else total
        validation.update(counts)
    count_key = UOP_COUNT_KEY.lower() if mode == "uops" else mode
    value = next((values.pop(key) for key in values if key.lower() == count_key), None)
    if mode != "uops" and value is None and values:
        raise ValueError(f"it has no measurement with the key {mode}")

    msgspec.convert([value or 0, *values.values()], list[Amount])

    details: dict[str, Any] = {"triple": document.triple} | ({} if ours else {"origin": FOREIGN})
    if keep_code:
        details["code"] = document.code
    if document.config:
        details["config"] = document.config
    measured = not document.error and bool(document.readings)
    measurement = Measurement(
        opcode=None if is_snippet else instructions[0].partition(" ")[0],
        mode=mode,
        cpu=document.cpu,
        host=None,
        status="ok" if measured else "planned" if _was_not_run(document.error) else "failed",
        reason=None if measured else document.error or "the file holds no measurement",
        source="counters" if measured else None,
        value=value,
        bound=None if value is None else "exact",
        ports=values if mode == "uops" and values else None,
        initial_values=dict(line.partition("=")[::2] for line in document.initial_values),
        validation=validation,
        arch=cast(ArchName, arch_of_triple(document.triple)),  # `checked` refuses the others
        instructions=instructions,
        details=details,
    )
    if ours:
        more["details"] = details | _mapping(more.get("details"))
        return measurement_from_record(measurement._asdict() | more)
    return measurement


def _was_not_run(error: str) -> bool:
    return error.lower() in ("", NOT_RUN)
