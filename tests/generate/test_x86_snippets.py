import math
import re
import struct
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.arch import layout
from pyexegesis.arch.target import Unsupported
from pyexegesis.arch.values import float_bits, just_below_one, slow_division
from pyexegesis.arch.x86_64.exceptions import special_case
from pyexegesis.arch.x86_64.usage import _usage
from pyexegesis.arch.x86_64.values import has_cases
from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.generate.generator import Generator
from pyexegesis.code.program import Assembler
from pyexegesis.codec import load_codec
from pyexegesis.model.processor import resolve

seeds = st.integers(-(2**70), 2**70)


def everything(made, name):
    return [built for _, built in made.chains(name)] + made.copies(name)


@pytest.mark.parametrize("cpu", ["x86-64", "sandybridge", "bdver2", "knl", "skylake", "diamondrapids"])
def test_every_shape_builds_from_instructions_that_the_cpu_has(snippets, cpu):
    made = snippets(cpu)
    lacking = {
        (name, line.instruction.opcode.name)
        for name in made.one_of_each_shape()
        for built in everything(made, name)
        for line in built.snippet.lines
        if made.generator.processor.missing(line.instruction.opcode)
    }
    assert not lacking


def test_the_text_of_every_shape_assembles(snippets):
    made = snippets("diamondrapids")
    lines = {
        line
        for name in made.one_of_each_shape()
        for built in everything(made, name)
        for line in built.snippet.asm
    }
    command = ["llvm-mc-22", "-triple=x86_64", "-filetype=null"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert len(lines) > 5000
    assert done.returncode == 0, done.stderr[:2000]


@given(seeds)
def test_c6_the_partner_of_a_compare_is_one_that_skylake_has(snippets, seed):
    for _, built in snippets("skylake", seed).chains("CMP64rr"):
        assert built.helpers == ("CMOV64rr",)
        assert not re.search(r"%r(1[6-9]|[23]\d)", " ".join(built.snippet.asm))


def test_the_partner_that_writes_flags_takes_one_cycle_on_golden_cove(snippets):
    """There the flags of TEST, AND, OR and XOR can take two, which would make every flag path a bound."""
    helpers = {built.helpers for chain, built in snippets("sapphirerapids").chains("CMOV64rr")}
    assert {name for names in helpers for name in names if name != "MOV64rr"} == {"CMP64ri8"}


@given(seeds, st.sampled_from(["PXORrr", "SUB32rr", "VPSUBDZrr", "VPCMPGTBYrr", "KXORWkk"]))
def test_c7_two_sources_are_never_one_register(snippets, seed, name):
    for built in everything(snippets("znver4", seed), name):
        copies = [line.instruction for line in built.snippet.lines if line.instruction.opcode.name == name]
        assert copies
        assert all(copy.operands[1] != copy.operands[2] for copy in copies)


def test_c8_a_load_follows_a_pointer_to_itself(snippets):
    chain, built = snippets("skylake").chains("MOV64rm")[0]
    assert (chain.source.source, built.helpers) == ("op1.base", ())
    assert set(built.snippet.registers.values()) == {layout.DATA}
    assert built.snippet.memory == ((layout.DATA, struct.pack("<Q", layout.DATA)),)


@pytest.mark.parametrize(
    ("name", "ends"), [("VPGATHERDDZrm", {"op0"}), ("VPGATHERDDYrm", {"op0"}), ("VPSCATTERDDZmr", set())]
)
def test_no_path_ends_at_the_mask_that_a_gather_clears(snippets, name, ends):
    assert {chain.output.destination for chain, _ in snippets("znver4").chains(name)} == ends


def test_c8_the_stack_is_wound_back(snippets):
    for name in ("PUSH64r", "POP64r"):
        [built] = snippets("skylake").copies(name)
        assert (built.snippet.rewound, built.snippet.registers["RSP"]) == (("RSP",), layout.STACK_POINTER)


@given(seeds)
def test_c9_a_move_goes_there_and_back(snippets, seed):
    [(_, built)] = snippets("znver3", seed).chains("MOV64rr")
    there, back = (line.instruction.operands for line in built.snippet.lines)
    assert there == back[::-1] != back


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_c10_the_slow_quotient_fills_its_register_and_fits(bits):
    high, low, divisor = slow_division(bits)
    assert 2 ** (bits - 2) < (high << bits | low) // divisor < 2 ** (bits - 1)


@given(st.floats(1e-30, 1e30, width=64))
def test_float_patterns(number):
    assert float_bits(number, "f64") == struct.unpack("<Q", struct.pack("<d", number))[0]
    [single] = struct.unpack("<f", struct.pack("<I", float_bits(number, "f32")))
    assert number * (1 - 2**-23) <= single <= number


def test_c10_the_slow_square_root_is_its_own():
    assert math.sqrt(just_below_one("f64", 1)) == just_below_one("f64", 1) < 1


def test_c11_the_carry_is_cut_between_copies(snippets):
    [built] = snippets("skylake").copies("ADC64rr")
    assert [line.split()[0] for line in built.snippet.asm[:4]] == ["xorl", "adcq"] * 2


def test_c13_no_register_is_set_from_an_immediate(snippets):
    made = snippets("alderlake")
    for _, built in made.chains("SHLX64rr"):
        setup, names = Assembler(made.generator.target.harness).assemble(built.snippet, 1)[0], set()
        while setup:
            decoded = load_codec("x86_64").decode(setup)
            names.add(decoded.instruction.opcode.name)
            setup = setup[decoded.size :]
        assert names == {"MOV64rm", "LFENCE"}


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        (
            "ADC64rr",
            {(a, b) for a in ("op1", "op2", "EFLAGS.CF") for b in ("op0", "EFLAGS.CF", "EFLAGS.SPAZO")},
        ),
        ("CMOV64rr", {(source, "op0") for source in ("op1", "op2", "EFLAGS.ZF", "EFLAGS.CF")}),
        ("CQO", {("RAX", "RDX")}),
        ("MOV64mr", {("op5", "memory")}),
        (
            "VADDPSZrmk",
            {(source, "op0") for source in ("op1", "op2", "op3", "op4.base", "op6.index", "memory")},
        ),
        ("BLENDVPSrr0", {(source, "op0") for source in ("op1", "op2", "XMM0")}),
    ],
)
def test_paths(snippets, name, paths):
    assert {
        (chain.source.source, chain.output.destination) for chain, _ in snippets("znver4").chains(name)
    } == paths


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("PHI", "pseudo"),
        ("HLT", "privileged"),
        ("AAA", "64-bit"),
        ("VADDPSZrr", "avx512f"),
        ("SYSCALL", "kernel"),
        ("TRAP", "traps"),
    ],
)
def test_what_cannot_run_says_why(name, reason):
    generator = Generator(resolve("znver3"))
    with pytest.raises(Unsupported, match=reason):
        generator.usages(generator.isa.opcode(name))


def test_the_seed_alone_chooses_the_snippets(cli):
    def plan(seed, *opcodes):
        options = [
            "--dry-run",
            "--cpu=skylake",
            "--format=jsonl",
            "--seed",
            seed,
            "--opcode",
            ",".join(opcodes),
        ]
        return cli("measure", "--mode=latency,inverse_throughput", *options).records[-2:]

    assert plan(1, "IMUL64rr") == plan(1, "DIV32r", "IMUL64rr")
    assert plan(1, "IMUL64rr")[0]["asm"] != plan(2, "IMUL64rr")[0]["asm"]


def test_vector_opcodes_share_a_usage_only_if_each_would_get_it_alone():
    generator = Generator(resolve("diamondrapids"))
    shared = 0
    for opcode in map(generator.isa.opcode, generator.isa.opcode_names[::3]):
        special = special_case(opcode.name)
        if opcode.mnemonic.startswith("v") and not special.reason and not has_cases(opcode.mnemonic):
            with suppress(Unsupported):
                assert generator.usages(opcode) == [_usage(opcode, special)], opcode.name
                shared += 1
    assert shared > 4000


@pytest.mark.parametrize(("name", "step"), [("MOV8mr", 1), ("MOV16mi", 2), ("MOV32mr", 8), ("ADD8mr", 8)])
def test_narrow_stores_lie_side_by_side_unless_they_load_too(snippets, name, step):
    """Only neighbours share the cost of merging with their word in the cache."""
    [built] = snippets("znver3").copies(name, Cut.NEEDED)
    displacements = [line.instruction.operands[3] for line in built.snippet.lines]
    assert len(displacements) > 4 and displacements == [step * at for at in range(len(displacements))]
