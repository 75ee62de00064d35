"""Finding opcodes by name, glob, mnemonic or assembly text."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, cast

from pyexegesis import host
from pyexegesis.codec import load_codec
from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError, unknown_name
from pyexegesis.isa import ArchName, Instruction, Opcode, Operand
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.tables import load_isa
from pyexegesis.tables.example import example_instruction

_LONGEST_WORD = 200
_MOST_WORDS = 100
_REMEDY = "give a name, a glob such as 'VADD*', a mnemonic, or an instruction with its operands"


def find_opcodes(
    pattern: str | None = None,
    *,
    cpu: str | None = None,
    arch: ArchName | None = None,
    model: StrPath | None = None,
) -> Iterator[dict[str, Any]]:
    """A record for each opcode that `pattern` means, or for every opcode. Finding none is an InputError.

    `supported` is None for another architecture than the host's, unless `cpu` names one of its CPUs.
    """
    pattern = (pattern or "").strip()
    processor = None if cpu is None else resolve(cpu, arch, model)
    if model is not None:
        from pyexegesis.model.models import load_models

        models = load_models(arch, model)
        if models.arch is None:
            # The target has no bundled tables. The file has its opcodes, but not what they require.
            return (
                _record(models.opcodes[name], None, None) for name in _search(pattern, models.opcodes, {})
            )
        arch = cast(ArchName, models.arch)
    if processor is None and arch in (None, host.ARCH):
        processor = resolve(None, arch, model)
    arch = processor.arch if processor else arch
    assert arch is not None
    isa, codec = load_isa(arch), load_codec(arch)
    if _is_assembly(pattern):
        found: Iterator[Instruction] = iter(_assembled(pattern, arch))
    else:
        names = _search(pattern, isa.opcode_names, isa.mnemonics)
        found = (example_instruction(isa.opcode(name), isa.register_classes, isa.registers) for name in names)
    return (
        _record(each.opcode, codec.text(each) if codec.can_encode(each.opcode) else None, processor)
        for each in found
    )


def _is_assembly(pattern: str) -> bool:
    """Words between commas are a list of patterns. A space or semicolon elsewhere makes it code."""
    return any(re.search(r"[\s;]", word.strip()) for word in pattern.split(","))


def _assembled(text: str, arch: ArchName) -> list[Instruction]:
    from pyexegesis.code.listing import read_listing
    from pyexegesis.code.source import Source

    return [line.instruction for line in read_listing(Source(text, "PATTERN"), arch) if line.instruction]


def _search(pattern: str, names: Collection[str], mnemonics: Mapping[str, str]) -> Collection[str]:
    if not pattern:
        return names
    words = [word.strip() for word in pattern.split(",") if word.strip()]
    if not words or len(words) > _MOST_WORDS or max(map(len, words)) > _LONGEST_WORD:
        raise InputError(f"give 1 to {_MOST_WORDS} patterns, each of at most {_LONGEST_WORD} characters")
    return dict.fromkeys(name for word in words for name in _search_word(word, names, mnemonics))


def _search_word(word: str, names: Collection[str], mnemonics: Mapping[str, str]) -> list[str]:
    """The first kind of match that finds anything counts."""
    lower = word.lower()

    def named(matches: Callable[[str], object]) -> list[str]:
        return [name for name in names if matches(name.lower())]

    if any(sign in word for sign in "*?["):
        glob = re.compile(fnmatch.translate(lower)).match
        found = named(glob) or [name for each in filter(glob, mnemonics) for name in mnemonics[each].split()]
        if not found:
            raise unknown_name("opcode", word, names, "the glob matches no name and no mnemonic")
        return found
    spelled = mnemonics.get(lower, "").split()
    exact = [word] if word in names else named(lower.__eq__)
    found = [*exact, *spelled] or named(lambda name: lower in name)
    if not found:
        # Comparing with every name is slow, and a typo seldom changes the first letter.
        near = [each for each in (*mnemonics, *names) if each[0].lower() == lower[0]]
        raise unknown_name("opcode or mnemonic", word, near or names, _REMEDY)
    return found


def _record(opcode: Opcode, text: str | None, processor: Processor | None) -> dict[str, Any]:
    reason = "a pseudo-instruction, which has no encoding" if "pseudo" in opcode.traits else None
    if reason is None and processor is not None:
        reason = processor.missing(opcode)
    return {
        "opcode": opcode.name,
        "mnemonic": opcode.mnemonic or None,
        "asm": text and " ".join(text.split()),
        "operands": [_describe(operand) for operand in opcode.operands],
        "implicit_reads": [*opcode.implicit_reads, *opcode.hidden_reads],
        "implicit_writes": [*opcode.implicit_writes, *opcode.hidden_writes],
        "traits": sorted(opcode.traits),
        "features": [list(alternatives) for alternatives in opcode.features],
        "cpu": processor and processor.id,
        "supported": None if processor is None and reason is None else reason is None,
        "reason": reason,
    }


def _describe(operand: Operand) -> str:
    """Such as `out GR64`, `GR64=0` for a source tied to operand 0, `imm` or `base`."""
    if operand.role is not None:
        return operand.role
    if operand.kind != "register":
        return operand.type_name.lower() or ("imm" if operand.kind == "immediate" else "label")
    tie = "" if operand.tied_to is None else f"={operand.tied_to}"
    return f"{'out ' if operand.is_def else ''}{operand.register_class or 'register'}{tie}"
