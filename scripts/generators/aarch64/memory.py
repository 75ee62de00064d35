"""AArch64's addresses and access widths. No descriptor gives them, so they are read from printed text."""

import re

from generators.isa.probes import immediate_indexes, print_text, with_operand
from pyexegesis.isa import Instruction, Opcode
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.exporter.description import Description

# A lane or a tile slice has brackets too, but with no space before them.
_ADDRESS = re.compile(r"\s\[(\w+)(?:\.\w)?(?:, ([wxz]\d+))?[^]]*\]")
_OFFSET = re.compile(r"\s\[[^]]*?\]?, #(-?\d+)(, mul vl)?")
_PAIR = re.compile(
    r"(ld|st)(t?n?p|psw|[al]?xp|iapp|ilp|app?|lp|gp)|(ldclr|ldset|swp|rcws?(clr|set|swp))pa?l?"
)
_NO_FIXED_WIDTH = re.compile(r"r?prf|(ld|st)z?2?gm?$|cpy|set")
# LLVM leaves some accesses to its flag for side effects.
_ACCESSES = {"load": ("ld", "swp", "cas"), "store": ("st", "swp", "cas", "gcsst")}
_ELEMENT_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8}


def add_memory_facts(isa: Description, exporter: Exporter, examples: list[Instruction]) -> None:
    for example, text in zip(examples, print_text(exporter, examples), strict=True):
        opcode = example.opcode
        if _ADDRESS.search(text) and opcode.mnemonic != "adr":
            opcode = _add_address(isa, exporter, example, text)
        elif not ("load" in opcode.traits and any(operand.kind == "pcrel" for operand in opcode.operands)):
            continue
        implied = {trait for trait, starts in _ACCESSES.items() if opcode.mnemonic.startswith(starts)}
        isa.update(opcode, traits=opcode.traits | implied, memory_bytes=_width(isa, example, opcode))


def _add_address(isa: Description, exporter: Exporter, example: Instruction, text: str) -> Opcode:
    operands = list(example.opcode.operands)
    addresses = _ADDRESS.findall(text)
    for index, value in enumerate(example.operands):
        if isinstance(value, str) and not operands[index].is_def:
            for base, offset in addresses:
                if isa.registers[value].text in (base, offset):
                    is_base = isa.registers[value].text == base
                    operands[index] = operands[index]._replace(role="base" if is_base else "index")
    candidates = [index for index in immediate_indexes(example.opcode) if 1 in operands[index].values]
    stepped = print_text(exporter, [with_operand(example, index, 1) for index in candidates])
    zeroed = print_text(exporter, [with_operand(example, index, 0) for index in candidates])
    for index, one, zero in zip(candidates, stepped, zeroed, strict=True):
        offset, before = _OFFSET.search(one), _OFFSET.search(zero)
        if offset and (before is None or before[1] != offset[1]):
            step_bytes = 0 if offset[2] else int(offset[1])
            operands[index] = operands[index]._replace(role="displacement", step_bytes=step_bytes)
    indexing = {
        "pre_indexed": text.endswith("]!") and len(addresses) == 1,
        "post_indexed": re.search(r"\s\[\w+\], ", text),
    }
    traits = example.opcode.traits | {trait for trait, holds in indexing.items() if holds}
    return isa.update(example.opcode, operands=tuple(operands), traits=traits)


def _width(isa: Description, example: Instruction, opcode: Opcode) -> int:
    """0 where the vector length decides it."""
    address_roots = {
        value for value, operand in zip(example.operands, opcode.operands, strict=True) if operand.role
    }
    data = [isa.registers[v] for v in example.operands if isinstance(v, str) and v not in address_roots]
    mnemonic = opcode.mnemonic
    if not data or _NO_FIXED_WIDTH.match(mnemonic) or any(r.name[0] in "ZP" for r in data):
        return 0
    if lanes := re.match(r"(?:LD|ST|LDAP|STL)(\d)(?:i(\d+)|Rv\d+([bhsd]))?", opcode.name):
        if lanes[2] or lanes[3]:
            return int(lanes[1]) * (int(lanes[2]) // 8 if lanes[2] else _ELEMENT_BYTES[lanes[3]])
        if mnemonic in ("ldap1", "stl1"):
            return _ELEMENT_BYTES["d"]
        return max(register.bits for register in data) // 8
    # An exclusive store's status register comes first.
    register = data[-1]
    is_narrow = mnemonic.endswith(("sb", "sh", "sw")) or (register.name[0] == "W" and mnemonic[-1] in "bh")
    each = _ELEMENT_BYTES[mnemonic[-1]] if is_narrow else register.bits // 8
    return each * 2 if _PAIR.fullmatch(mnemonic) else each
