"""The bytes of generated snippets, as an independent decoder sees their dependencies."""

import pytest
from generate.dataflow import next_copies
from iced_x86 import Decoder, InstructionInfoFactory, Mnemonic, OpAccess, Register, RegisterExt, RflagsBits

from pyexegesis.arch.target import FLAGS, MEMORY
from pyexegesis.code.generate.copies import Cut
from pyexegesis.tables import load_isa

NAMES = {number: name for name, number in vars(Register).items() if isinstance(number, int)}
READS = (
    OpAccess.READ,
    OpAccess.COND_READ,
    OpAccess.READ_WRITE,
    OpAccess.READ_COND_WRITE,
    OpAccess.COND_WRITE,
)
WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
GROUPS = {"CF": RflagsBits.CF, "SPAZO": RflagsBits.SF | RflagsBits.PF | RflagsBits.ZF | RflagsBits.OF}
FACTORY = InstructionInfoFactory()


def effects(code):
    """The registers and flag groups that an instruction reads, and those that it writes."""
    instruction = Decoder(64, code).decode()
    assert instruction.len == len(code), code.hex()
    used = [
        (NAMES[RegisterExt.full_register(each.register)], each.access)
        for each in FACTORY.info(instruction).used_registers()
    ]
    reads = {name for name, access in used if access in READS}
    writes = {name for name, access in used if access in WRITES}
    if instruction.mnemonic == Mnemonic.INSERTQ:
        reads |= writes  # it keeps the other bits of its destination, which iced has as only written
    reads |= {group for group, bits in GROUPS.items() if instruction.rflags_read & bits}
    writes |= {group for group, bits in GROUPS.items() if instruction.rflags_modified & bits}
    return reads, writes


def place(slot, instruction):
    if slot.file == FLAGS:
        return "CF" if slot.choices == ("CF",) else "SPAZO"
    register = load_isa("x86_64").registers[
        instruction.operands[slot.operands[0]] if slot.operands else slot.choices[0]
    ]
    return register.parts[0] if register.parts else register.root


def in_registers(usage):
    """The x87 stack renames registers, and the decoder has no view of what an wrapper does."""
    return not usage.wrapper and all(slot.file != "x87" for slot in usage.slots)


@pytest.fixture(scope="module", params=["znver5", "haswell"])
def shapes(request, snippets):
    made = snippets(request.param, 3)
    return made, [name for name in made.one_of_each_shape() if in_registers(made.usages(name)[0])]


def test_each_chain_runs_from_its_output_to_its_input_and_to_no_other(shapes):
    made, names = shapes
    wrong, checked = [], 0
    for name in names:
        for chain, built in made.chains(name):
            if MEMORY in (chain.source.file, chain.output.file):
                continue
            slots = chain.plan.usage.slots
            output = next_copies(
                built, effects, lambda line, slot=chain.output: {place(slot, line.instruction)}
            )
            everything = next_copies(built, effects, lambda line: effects(line.code)[1])
            for (copy, from_output), (_, from_any) in zip(output, everything, strict=True):
                source = place(chain.source, copy)
                allowed = {source, *(place(slot, copy) for slot in slots if slot.walks)}
                if chain.source.file == FLAGS:
                    allowed |= GROUPS.keys()
                checked += 1
                if source not in from_output or from_any - allowed:
                    wrong.append((name, chain.source.source, chain.output.destination, built.snippet.asm[:5]))
    assert checked > 2000
    assert not wrong, f"{len(wrong)}: {wrong[:: len(wrong) // 8 + 1]}"


def test_no_copy_waits_for_the_one_before(shapes):
    made, names = shapes
    wrong = []
    for name in names:
        for built in made.copies(name, Cut.ALL):
            for copy, waiting in next_copies(built, effects, lambda line: effects(line.code)[1]):
                if waiting - {place(slot, copy) for slot in built.plan.usage.slots if slot.walks}:
                    wrong.append((name, waiting, built.snippet.asm[:4]))
    assert not wrong, f"{len(wrong)}: {wrong[:: len(wrong) // 8 + 1]}"
