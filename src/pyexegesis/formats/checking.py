"""A saved record checked against our tables, with names in their own spelling."""

import re
from functools import cache, lru_cache

from pyexegesis.analysis.assessment import Expected
from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.tolerance import path_verdict, reading_verdict
from pyexegesis.core.measurement import KINDS, Measurement, Path
from pyexegesis.core.observation import Observation, ObservedPath, main_path
from pyexegesis.isa import ARCHES, ArchName, Opcode
from pyexegesis.tables import InstructionSet, load_isa
from pyexegesis.tables.selection import OpcodeIndex

# One that is damaged, or a negative one as its 64 bits.
_has_unusual_immediate = re.compile(r"i_0x(?!-?[0-9a-f]{1,15}(?!\S))").search


def checked(measurement: Measurement) -> Measurement:
    """The record as `judge` needs it. ValueError or InputError says why it is of no use."""
    if measurement.status == "ok" and measurement.value is None and not measurement.ports:
        raise ValueError("it has no value")
    isa = _isa_of(measurement)
    if measurement.mode in KINDS:
        if not measurement.opcode:
            raise ValueError("it does not name its fact in `opcode`")
        spelled = tuple([_spelled(text, isa) for text in measurement.instructions])
        return measurement._replace(arch=isa.arch, instructions=spelled)
    opcode = _opcode(measurement.opcode, isa).name if measurement.opcode else None
    part = measurement.details.get("reduced")
    if isinstance(part, dict) and isinstance(texts := part.get("instructions"), list):
        part["instructions"] = [_spelled(str(text), isa) for text in texts]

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


def with_edits(result: Result) -> Result:
    """A value that was edited in a file outranks the verdict, and the path, that it came from."""
    seen, said = result.observation, result.assessment
    if seen.paths:
        paths, expected = list(seen.paths), list(said.paths)
        if (main := main_path(paths, seen.value)) is not None:
            if seen.value not in (None, paths[main].value):
                paths[main] = paths[main]._replace(value=seen.value)
                expected[main] = expected[main]._replace(compared=None)
                seen = seen._replace(paths=tuple(paths))
            elif said.model is not None and all(each.model != said.model for each in expected):
                expected[main] = expected[main]._replace(model=said.model)
        if (current := tuple(map(_current, paths, expected))) != said.paths:
            said = said._replace(paths=current)
    elif said.uop_count:
        if (count := _current(seen, said.uop_count)) != said.uop_count:
            said = said._replace(uop_count=count)
    elif (verdict := _current(seen, Expected(said.model, said.verdict)).verdict) != said.verdict:
        said = said._replace(verdict=verdict)
    return result if seen is result.observation and said is result.assessment else Result(seen, said)


def _current(measured: Observation | ObservedPath, saved: Expected) -> Expected:
    if saved.verdict == "inconclusive":
        return saved
    if measured.value is None or saved.model is None:
        return saved._replace(verdict=None)
    value, rest = measured.value, (saved.model, measured.uncertainty, measured.bound)
    if isinstance(measured, Observation):
        verdict = reading_verdict(measured, value, *rest)
    else:
        offset = None if saved.compared is None else value - saved.compared
        verdict = path_verdict(value, measured.short_chain, offset, *rest)
    return saved if verdict == saved.verdict else saved._replace(verdict=verdict)


def _checked_path(path: Path, isa: InstructionSet) -> Path:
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
    return load_isa(next((arch for arch in ARCHES if _opcode_index(arch).spellings(name)), ARCHES[0]))


def _are_plain_copies(instructions: tuple[str, ...], opcode: str) -> bool:
    text = "\n".join(("", *instructions))
    return text.count(f"\n{opcode} ") == len(instructions) > 1 and not _has_unusual_immediate(text)


def _opcode(name: str, isa: InstructionSet) -> Opcode:
    try:
        return isa.opcode(name)
    except KeyError:
        # Of names that differ only in letter case, either might be meant.
        if len(names := _opcode_index(isa.arch).named(name)) == 1:
            return isa.opcode(names[0])
        raise ValueError(f"LLVM {isa.llvm_version} has no {isa.arch} opcode {name[:80]!r}") from None


@lru_cache(maxsize=64)  # a record's paths repeat one instruction
def _spelled(text: str, isa: InstructionSet) -> str:
    name, *rest = text.split(None, 1) or [""]
    opcode = _opcode(name, isa)
    operands, are_registers = _operands("".join(rest), isa)
    expected = [operand.kind == "register" for operand in opcode.operands]
    given = are_registers[: len(expected)] if "variadic" in opcode.traits else are_registers
    spelled = opcode.name + operands if given == expected else _with_our_operands(opcode, operands.split())
    return str(isa.parse_instruction(spelled)) if _has_unusual_immediate(operands) else spelled


def _with_our_operands(opcode: Opcode, words: list[str]) -> str:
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
            words[index] = "i_0x0"  # its zero for an operand without a type, such as a shift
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
def _opcode_index(arch: ArchName) -> OpcodeIndex:
    return OpcodeIndex(load_isa(arch))


@cache
def _register_spellings(arch: ArchName) -> dict[str, str]:
    return {name.upper(): name for name in (*load_isa(arch).registers, "%noreg")}
