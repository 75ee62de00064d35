"""The other mnemonics of x86 opcodes: those that spell out a condition or a predicate, and synonyms."""

import re

from generators.isa.probes import immediate_indexes, print_text, with_operand
from pyexegesis.arch.example import example_among
from pyexegesis.arch.x86_64.descriptors import PREFIX_WORDS
from pyexegesis.isa import Opcode
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.exporter.description import Description, mnemonic_of

_VECTOR_COMPARISON = re.compile(r"(V?CMP[BPS]|VPC(MP|OM)U?[BWDQ])\w*[rm]b?i")
_PREDICATES = range(32)
# By condition code. LLVM prints the first name, and assemblers take them all.
_CONDITIONS = "o no b,c,nae ae,nb,nc e,z ne,nz be,na a,nbe s ns p,pe np,po l,nge ge,nl le,ng g,nle"


def add_spellings(isa: Description, exporter: Exporter) -> None:
    for opcode in isa.real_opcodes():
        spellings = isa.spellings[opcode.name]
        if any(operand.type_name == "COND_CODE" for operand in opcode.operands):
            isa.spellings[opcode.name] = _with_conditions(opcode, _printed(isa, exporter, opcode, range(16)))
        elif _VECTOR_COMPARISON.match(opcode.name):
            spellings |= set(_printed(isa, exporter, opcode, _PREDICATES))
        elif "shl" in spellings:
            spellings |= {spelling.replace("shl", "sal") for spelling in spellings}


def _printed(isa: Description, exporter: Exporter, opcode: Opcode, values: range) -> list[str]:
    """The mnemonic for each value of the last immediate."""
    example = example_among(opcode, "x86_64", isa.register_classes, isa.registers)
    last = immediate_indexes(opcode)[-1]
    texts = print_text(exporter, [with_operand(example, last, value) for value in values])
    return [mnemonic_of(text, PREFIX_WORDS) for text in texts]


def _with_conditions(opcode: Opcode, printed: list[str]) -> set[str]:
    stem = opcode.mnemonic
    ending = printed[0].removeprefix(f"{stem}o")
    spellings = {*printed, f"{stem}cc{ending}"}
    for mnemonic, names in zip(printed, _CONDITIONS.split(), strict=True):
        first, *others = names.split(",")
        if mnemonic == stem + first + ending:
            spellings |= {stem + name + ending for name in others}
    # A one-letter ending is AT&T's size suffix, which Intel's syntax lacks.
    return spellings | {spelling[:-1] for spelling in spellings if len(ending) == 1}
