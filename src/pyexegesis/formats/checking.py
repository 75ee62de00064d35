"""A saved record checked against our tables, with names in their own spelling."""

import re
from collections import Counter
from functools import cache, lru_cache

import msgspec

from pyexegesis.core.measurement import Measurement, Path
from pyexegesis.core.ports import KEYS, SURVEY, VALUES, parse_survey
from pyexegesis.isa import ARCHES, ArchName, Opcode
from pyexegesis.tables import InstructionSet, load_isa
from pyexegesis.tables.former_names import current_name

_LARGEST_VALUE = 1e12
_FIGURES_IN_DETAILS = frozenset({"cases", "port_sets", "confined_uops", VALUES})
# One that is damaged, or a negative one as its 64 bits.
_has_unusual_immediate = re.compile(r"i_0x(?!-?[0-9a-f]{1,15}(?!\S))").search


def checked(measurement: Measurement) -> Measurement:
    """The record as `judge` needs it. ValueError or InputError says why it is of no use."""
    for value in (measurement.value, measurement.uncertainty, *(measurement.ports or {}).values()):
        _check_number(value)
    if measurement.mode == "uops" or "cases" in measurement.details:
        for key in _FIGURES_IN_DETAILS.intersection(measurement.details):
            for value in msgspec.convert(measurement.details[key], dict[str, float]).values():
                _check_number(value)
        parse_survey(msgspec.convert(measurement.details.get(SURVEY, ""), str))
        if KEYS in measurement.details:
            msgspec.convert(measurement.details[KEYS], dict[str, str])
    if measurement.status == "ok" and measurement.value is None and not measurement.ports:
        raise ValueError("it has no value")
    isa = _isa_of(measurement)
    opcode = _opcode(measurement.opcode, isa).name if measurement.opcode else None

    instructions = measurement.instructions
    if opcode and measurement.mode != "latency" and _are_plain_copies(instructions, opcode):
        # These are most of a sweep's text, and only the first is ever looked up.
        instructions = (_spelled(instructions[0], isa), *instructions[1:])
    else:
        instructions = tuple([_spelled(text, isa) for text in instructions])
    if opcode and instructions and instructions[0].partition(" ")[0] != opcode:
        raise ValueError(f"its first instruction is not {opcode}")

    paths = measurement.paths and tuple([_checked_path(path, isa) for path in measurement.paths])
    # A model of the user's own may have capitals in its CPU's name.
    cpu = known if (known := measurement.cpu.strip().lower()) in isa.cpus else measurement.cpu
    saved = (
        measurement.cpu,
        measurement.arch,
        measurement.opcode,
        measurement.instructions,
        measurement.paths,
    )
    if saved == (cpu, isa.arch, opcode, instructions, paths):
        return measurement
    return measurement._replace(cpu=cpu, arch=isa.arch, opcode=opcode, instructions=instructions, paths=paths)


def _check_number(value: float | None) -> None:
    if value is not None and not -1 < value < _LARGEST_VALUE:
        raise ValueError(f"{value} is no count of cycles or uops")


def _checked_path(path: Path, isa: InstructionSet) -> Path:
    _check_number(path.value)
    spelled = path.instruction and _spelled(path.instruction, isa)
    source, destination = _path_end(path.source), _path_end(path.destination)
    if (spelled, source, destination) == (path.instruction, path.source, path.destination):
        return path
    return path._replace(instruction=spelled, source=source, destination=destination)


@lru_cache(maxsize=1024)
def _path_end(name: str) -> str:
    """An operand or `memory` in small letters, and a register in capitals."""
    return name.lower() if re.match(r"(?i)op\d|memory", name) else name.upper()


def _isa_of(measurement: Measurement) -> InstructionSet:
    if measurement.arch in ARCHES:
        return load_isa(measurement.arch)
    if measurement.arch:
        raise ValueError(f"there are no tables for the target {measurement.arch[:40]!r}")
    name = measurement.opcode or "".join(measurement.instructions[:1]).partition(" ")[0]
    return load_isa(next((arch for arch in ARCHES if name.upper() in _opcode_spellings(arch)), ARCHES[0]))


def _are_plain_copies(instructions: tuple[str, ...], opcode: str) -> bool:
    text = "\n".join(("", *instructions))
    return text.count(f"\n{opcode} ") == len(instructions) > 1 and not _has_unusual_immediate(text)


def _opcode(name: str, isa: InstructionSet) -> Opcode:
    try:
        return isa.opcode(name)
    except KeyError:
        spellings = _opcode_spellings(isa.arch)
        if spelled := spellings.get(name.upper()) or spellings.get(current_name(name[:80]).upper()):
            return isa.opcode(spelled)
        raise ValueError(f"LLVM {isa.llvm_version} has no {isa.arch} opcode {name[:80]!r}") from None


def _spelled(text: str, isa: InstructionSet) -> str:
    name, *rest = text.split(None, 1) or [""]
    opcode = _opcode(name, isa)
    operands, are_registers = _operands("".join(rest), isa)
    expected = [operand.kind == "register" for operand in opcode.operands]
    given = are_registers[: len(expected)] if "variadic" in opcode.traits else are_registers
    spelled = opcode.name + operands if given == expected else _mended(opcode, operands.split())
    return str(isa.parse_instruction(spelled)) if _has_unusual_immediate(operands) else spelled


def _mended(opcode: Opcode, words: list[str]) -> str:
    """An instruction whose operands llvm-exegesis lists otherwise than our tables do."""
    # Later releases tie a source to some destinations, such as BSR's.
    ties = [(index, each.tied_to) for index, each in enumerate(opcode.operands) if each.tied_to is not None]
    if words and len(words) + len(ties) == len(opcode.operands):
        for index, destination in ties:
            words.insert(index, words[destination])
    if len(words) != len(opcode.operands):
        raise ValueError(
            f"{opcode.name} has {len(opcode.operands)} operands, and the record gives {len(words)}"
        )
    for index, (word, operand) in enumerate(zip(words, opcode.operands, strict=True)):
        if word == "%noreg" and operand.kind != "register":
            words[index] = "i_0x0"  # its zero for an operand without a type, such as AArch64's shift
        elif word.startswith("i_0x") == (operand.kind == "register"):
            raise ValueError(f"operand {index} of {opcode.name} cannot be {word[:80]}")
    return " ".join([opcode.name, *words])


@lru_cache(maxsize=1 << 14)
def _operands(text: str, isa: InstructionSet) -> tuple[str, list[bool]]:
    """Their spelling, each after a space, and which of them are registers."""
    spellings = _register_spellings(isa.arch)
    words, are_registers = [""], []
    for word in text.split():
        register = spellings.get(word.upper())
        if register is None and not word.lower().startswith("i_0x"):
            raise ValueError(f"{word[:80]!r} is no {isa.arch} register or immediate")
        words.append(register or word.lower())
        are_registers.append(register is not None)
    return " ".join(words), are_registers


@cache
def _opcode_spellings(arch: ArchName) -> dict[str, str]:
    """Names that differ only in letter case are left out, since either might be meant."""
    names = load_isa(arch).opcode_names
    counts = Counter(map(str.upper, names))
    return {name.upper(): name for name in names if counts[name.upper()] == 1}


@cache
def _register_spellings(arch: ArchName) -> dict[str, str]:
    return {name.upper(): name for name in (*load_isa(arch).registers, "%noreg")}
