"""The dependencies in generated snippets, read back from their bytes."""

import subprocess
from functools import cache

import pytest
from generate.dataflow import next_copies

from pyexegesis.arch import load_arch
from pyexegesis.arch.target import MEMORY
from pyexegesis.code.generate.copies import Cut
from pyexegesis.codec import load_codec
from pyexegesis.tables import load_isa

# They have every extension that a Neoverse core has, and the second has the newest ones.
NEOVERSE, NEWEST = "grace", "fujitsu-monaka"
REGISTERS = load_isa("aarch64").registers


def roots(names):
    parts = [part for name in names for part in REGISTERS[name].parts or (name,)]
    # Only a first-faulting load uses FFR, and it cannot do without.
    return {REGISTERS[part].root for part in parts} - {"XZR", "FPCR", "FFR", "VG"}


@cache
def effects(code):
    instruction = load_codec("aarch64").decode(code).instruction
    reads, writes = map(
        roots, load_arch("aarch64").effects(instruction.opcode).registers(instruction.operands)
    )
    opcode = instruction.opcode
    if opcode.memory_bytes or any(operand.role for operand in opcode.operands):
        reads |= {"memory"} if "load" in opcode.traits else set()
        writes |= {"memory"} if "store" in opcode.traits and not opcode.mnemonic.startswith("ldx") else set()
    return reads, writes


def place(end, instruction):
    """What a path's end names in one copy."""
    name = end.partition(".")[0]
    return roots([instruction.operands[int(name[2:])]]) if name.startswith("op") else {name}


def forms_its_chain_and_no_other(chain, built):
    source, output = chain.source.source, chain.output.destination
    claimed = next_copies(built, effects, lambda line: place(output, line.instruction))
    everything = next_copies(built, effects, lambda line: effects(line.code)[1])
    for (copy, from_output), (_, from_any) in zip(claimed, everything, strict=True):
        # Memory's chain through an atomic is left, and shows as a throughput that delays then outlast.
        allowed = place(source, copy) | {"memory"}
        allowed.update(*(place(slot.source, copy) for slot in chain.plan.usage.slots if slot.walks))
        if not from_output & place(source, copy) or from_any - allowed:
            return False
    return True


def computes_a_register(opcode):
    """Whether it has a latency that tables of timings would list: from a register to a register."""
    registers = {operand.is_def for operand in opcode.operands if operand.kind == "register"}
    return registers == {True, False} and opcode.traits <= {"move"} and not opcode.memory_bytes


def test_a_cores_opcodes_have_latency_snippets_that_form_their_chains(snippets):
    isa = load_isa("aarch64")
    opcodes = [
        opcode
        for opcode in map(isa.opcode, isa.opcode_names)
        if load_codec("aarch64").can_encode(opcode)
        and opcode.mnemonic != "movprfx"  # valid only before another instruction
        and not any(map(isa.cpus[NEOVERSE].features.isdisjoint, opcode.features))
    ]
    opcodes = [opcode for opcode in opcodes if computes_a_register(opcode) or "load" in opcode.traits][::2]
    chains = {opcode: snippets(NEOVERSE).chains(opcode.name) for opcode in opcodes}
    proved = {
        opcode
        for opcode, found in chains.items()
        if found and all(forms_its_chain_and_no_other(*each) for each in found)
    }
    assert len(proved) >= 0.97 * len(chains) > 1000
    assert [opcode for opcode in opcodes if computes_a_register(opcode) and opcode not in proved] == []


@pytest.fixture(scope="module", params=[NEOVERSE, NEWEST])
def shapes(request, snippets):
    made = snippets(request.param, 3)
    return made, [name for name in made.one_of_each_shape() if not made.usages(name)[0].wrapper]


def test_each_chain_runs_from_its_output_to_its_input_and_to_no_other(shapes):
    made, names = shapes
    chains = [(name, chain, built) for name in names for chain, built in made.chains(name)]
    wrong = [
        (name, chain.source.source, chain.output.destination, built.snippet.asm[:5])
        for name, chain, built in chains
        if not forms_its_chain_and_no_other(chain, built)
    ]
    assert len(chains) > 1000
    assert not wrong, f"{len(wrong)}: {wrong[:: len(wrong) // 8 + 1]}"


def test_the_analysis_refuses_a_chain_that_is_broken_or_doubled(snippets):
    made = snippets(NEOVERSE)
    chain, built = next(each for each in made.chains("ADCSXr") if each[0].output.destination == "NZCV")
    assert forms_its_chain_and_no_other(chain, built)
    nop = made.generator.line(made.generator.target.nop)
    for helper in (1, 2):
        lines = [nop if at == helper else line for at, line in enumerate(built.snippet.lines)]
        assert not forms_its_chain_and_no_other(
            chain, built._replace(snippet=built.snippet._replace(lines=lines))
        )


def test_no_copy_waits_for_the_one_before(shapes):
    made, names = shapes
    wrong = []
    for name in names:
        for built in made.copies(name, Cut.ALL):
            walking = [slot.source for slot in built.plan.usage.slots if slot.walks]
            for copy, waiting in next_copies(built, effects, lambda line: effects(line.code)[1]):
                if waiting.difference({MEMORY}, *(place(end, copy) for end in walking)):
                    wrong.append((name, waiting, built.snippet.asm[:4]))
    assert not wrong, f"{len(wrong)}: {wrong[:: len(wrong) // 8 + 1]}"


@pytest.mark.parametrize("cpu", [NEOVERSE, NEWEST])
def test_llvm_assembles_the_text_to_the_bytes_that_run(snippets, cpu, tmp_path):
    """It also refuses a use of registers that the architecture leaves unpredictable."""
    made = snippets(cpu, 3)
    built = [
        each
        for name in made.one_of_each_shape()
        for each in (*made.copies(name), *(b for _, b in made.chains(name)))
    ]
    lines = list({line.code: line for each in built for line in each.snippet.lines}.values())
    text = "\n".join(line.text for line in lines if not line.text.startswith("adrp"))
    command = ["llvm-mc-22", "-triple=aarch64", "-mattr=+all", "-filetype=obj", "-o", tmp_path / "code.o"]
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    assert not done.stderr
    assert (
        b"".join(line.code for line in lines if not line.text.startswith("adrp"))
        in (tmp_path / "code.o").read_bytes()
    )
