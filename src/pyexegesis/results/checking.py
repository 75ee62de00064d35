"""A saved record checked against our tables, with names in their own spelling."""

import re
from collections import Counter
from functools import cache

from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES, Arch
from pyexegesis.results.measurement import Measurement
from pyexegesis.tables import InstructionSet, load_isa

_LARGEST_VALUE = 1e12
_has_unsigned_immediate = re.compile(r"i_0x\w{16}").search


def checked(measurement: Measurement) -> Measurement:
    """The record as `judge` needs it. ValueError says why it is of no use."""
    for value in (measurement.value, measurement.uncertainty, *(measurement.ports or {}).values()):
        if value is not None and not -1 < value < _LARGEST_VALUE:
            raise ValueError(f"{value} is no count of cycles or uops")
    if measurement.status == "ok" and measurement.value is None and not measurement.ports:
        raise ValueError("it has no value")
    isa = _isa_of(measurement)
    opcode = measurement.opcode and _opcode_name(measurement.opcode, isa)

    instructions = measurement.instructions
    if opcode and measurement.mode != "latency" and _are_plain_copies(instructions, opcode):
        # These are most of a sweep's text, and only the first is ever looked up.
        instructions = (_spelled(instructions[0], isa), *instructions[1:])
    else:
        instructions = tuple([_spelled(text, isa) for text in instructions])
    if opcode and instructions and instructions[0].partition(" ")[0] != opcode:
        raise ValueError(f"its first instruction is not {opcode}")

    paths = measurement.paths
    if paths and any(
        path.instruction and _spelled(path.instruction, isa) != path.instruction for path in paths
    ):
        paths = tuple(
            [
                path._replace(instruction=path.instruction and _spelled(path.instruction, isa))
                for path in paths
            ]
        )
    changes = {"arch": isa.arch, "opcode": opcode or None, "instructions": instructions, "paths": paths}
    unchanged = all(getattr(measurement, key) == value for key, value in changes.items())
    return measurement if unchanged else measurement._replace(**changes)  # type: ignore[arg-type]


def _isa_of(measurement: Measurement) -> InstructionSet:
    if measurement.arch in ARCHES:
        return load_isa(measurement.arch)
    if measurement.arch:
        raise ValueError(f"there are no tables for the target {measurement.arch[:40]!r}")
    name = measurement.opcode or "".join(measurement.instructions[:1]).partition(" ")[0]
    return load_isa(next((arch for arch in ARCHES if name.upper() in _opcode_spellings(arch)), ARCHES[0]))


def _are_plain_copies(instructions: tuple[str, ...], opcode: str) -> bool:
    text = "\n".join(("", *instructions))
    return text.count(f"\n{opcode} ") == len(instructions) > 1 and not _has_unsigned_immediate(text)


def _opcode_name(name: str, isa: InstructionSet) -> str:
    if name in isa:
        return name
    if spelled := _opcode_spellings(isa.arch).get(name.upper()):
        return spelled
    raise ValueError(f"LLVM {isa.llvm_version} has no {isa.arch} opcode {name[:80]!r}")


def _spelled(text: str, isa: InstructionSet) -> str:
    name, *words = text.split() or [""]
    opcode = isa.opcode(_opcode_name(name, isa))
    expected = len(opcode.operands)
    if len(words) < expected or (len(words) > expected and "variadic" not in opcode.traits):
        raise ValueError(f"{opcode.name} has {expected} operands, and the record gives {len(words)}")
    spellings = _register_spellings(isa.arch)
    for index, word in enumerate(words):
        register = spellings.get(word.upper())
        if register is None and not word.lower().startswith("i_0x"):
            raise ValueError(f"{word[:80]!r} is no {isa.arch} register or immediate")
        if index < expected and (register is None) == (opcode.operands[index].kind == "register"):
            raise ValueError(f"operand {index} of {opcode.name} cannot be {word[:80]}")
        words[index] = register or word.lower()
    spelled = " ".join([opcode.name, *words])
    try:
        return str(isa.parse_instruction(spelled)) if "i_0x" in spelled else spelled
    except InputError as error:
        raise ValueError(str(error)) from error


@cache
def _opcode_spellings(arch: Arch) -> dict[str, str]:
    """Names that differ only in letter case are left out, since either might be meant."""
    names = load_isa(arch).opcode_names
    counts = Counter(map(str.upper, names))
    return {name.upper(): name for name in names if counts[name.upper()] == 1}


@cache
def _register_spellings(arch: Arch) -> dict[str, str]:
    return {name.upper(): name for name in (*load_isa(arch).registers, "%noreg")}
