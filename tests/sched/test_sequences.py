"""Loops in their steady state, and blocks that run once."""

import re
import subprocess
from random import Random

import pytest

from pyexegesis.codec import load_codec
from pyexegesis.model.block import run_once
from pyexegesis.model.models import load_models
from pyexegesis.model.sequence import steady_state
from pyexegesis.tables import load_isa

IMUL = "IMUL64rr RAX RAX RCX"


def run(function, cpu, lines, arch="x86_64"):
    isa = load_isa(arch)
    return function(load_models(arch).model(cpu), list(map(isa.parse_instruction, lines)), isa)


@pytest.mark.parametrize(
    ("cpu", "lines", "cycles", "bottleneck"),
    [
        (
            "skylake",
            [IMUL, "ADD64rr RAX RAX RDX"],
            4,
            "dependency chain through RAX: IMUL64rr #1 -> ADD64rr #2",
        ),
        ("skylake", [f"IMUL64rri8 {each} RSI i_0x3" for each in ("RAX", "RBX")], 2, "resource SKLPort1"),
        (
            "skylake",
            [f"MOV64rm {each} RSI i_0x1 %noreg i_0x0 %noreg" for each in ("RAX", "RBX")],
            1,
            "SKLPort23",
        ),
        ("znver3", ["XOR32rr EAX EAX EAX"] * 12, 2, "issue width"),
        (
            "skylake",
            ["ADC64rr RAX RAX RSI", "ADC64rr RBX RBX RSI", "ADC64rr RCX RCX RSI"],
            3,
            "through EFLAGS",
        ),
        ("skylake", ["XOR32rr EAX EAX EAX", IMUL], 1, "resource"),
        ("skylake", ["XOR32rr EAX EAX EDX", IMUL], 4, "dependency"),
        ("znver3", ["VPMULLDrr XMM0 XMM0 XMM1", "VPCMPEQDrr XMM0 XMM0 XMM0"], 0.5, "resource"),
        ("skylake", ["ADD64rm RAX RAX RSI i_0x1 %noreg i_0x0 %noreg"], 1, "dependency"),
        ("skylake", ["ADD64rm RAX RAX RAX i_0x1 %noreg i_0x0 %noreg"], 6, "dependency"),
        ("skylake", ["ADD8rr AL AL CL", "ADD8rr AH AH CL"], 1, "dependency"),
        ("znver3", ["VMULPSrr XMM0 XMM1 XMM2", "VMOVAPSrr XMM1 XMM0"], 3, "dependency"),
        ("btver2", [IMUL, "MOV64rr RBX RAX", "MOV64rr RAX RBX"], 8, "dependency"),
        # The chain visits both multiplications, and takes two passes to come round.
        (
            "skylake",
            ["MOV64rr RDX RAX", "IMUL64rri8 RAX RBX i_0x3", "IMUL64rri8 RBX RDX i_0x3"],
            3.5,
            "dependency",
        ),
        ("skylake", [], 0, "issue width"),
    ],
)
def test_steady_state(cpu, lines, cycles, bottleneck):
    steady = run(steady_state, cpu, lines)
    assert steady.cycles == cycles
    assert bottleneck in steady.bottleneck
    assert not steady.unmodelled


def test_only_moves_of_zero_are_eliminated_on_jaguar():
    def busy(first):
        return sum(run(steady_state, "btver2", [first, "MOV32rr EBX EAX"]).pressure.values())

    assert (busy("XOR32rr EAX EAX EAX"), busy("XOR32rr EAX EAX ECX")) == (0, 2)


def test_the_zero_register_carries_no_dependency():
    steady = run(steady_state, "neoverse-v2", ["MADDXrrr XZR XZR X1 X2"], "aarch64")
    assert steady.chain_cycles == 0


def test_an_opcode_without_figures_is_named():
    assert run(steady_state, "skylake", [IMUL, "PHI"]).unmodelled == ("PHI",)


def test_chains_take_as_long_as_llvm_mca_simulates():
    random, registers = Random(0), ["XMM0", "XMM1", "XMM2", "XMM3"]
    isa, codec = load_isa("x86_64"), load_codec("x86_64")
    loops = [
        [
            " ".join([random.choice(["VMULPSrr", "VPMULLDrr", "VPADDDrr"]), *random.choices(registers, k=3)])
            for _ in range(4)
        ]
        for _ in range(25)
    ]
    texts = ["\n".join(codec.text(isa.parse_instruction(line)) for line in loop) for loop in loops]
    source = "".join(f"# LLVM-MCA-BEGIN\n{text}\n# LLVM-MCA-END\n" for text in texts)
    command = ["llvm-mca-22", "-mtriple=x86_64", "-mcpu=skylake", "-iterations=600"]
    output = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    simulated = [int(cycles) / 600 for cycles in re.findall(r"Total Cycles: +(\d+)", output)]
    predicted = [run(steady_state, "skylake", loop).cycles for loop in loops]
    # The simulation also loses the odd cycle when two ready instructions want one port.
    assert all(ours <= theirs <= ours * 1.1 + 0.5 for ours, theirs in zip(predicted, simulated, strict=True))
    assert len(set(predicted)) > 5


@pytest.mark.parametrize(
    ("lines", "cycles", "stalls"),
    [
        ([], 0, 0),
        ([IMUL], 3, 0),
        ([IMUL] * 4, 12, 6),
        ([f"IMUL64rr {each} {each} RSI" for each in ("RAX", "RBX", "RCX", "RDX")], 6, 0),
        (["MOV64rm RCX RSI i_0x1 %noreg i_0x0 %noreg", IMUL], 8, 3),
        ([IMUL, "XOR32rr EAX EAX EAX", IMUL], 4, 0),
    ],
)
def test_a_block_that_runs_once(lines, cycles, stalls):
    assert run(run_once, "skylake", lines) == (cycles, stalls, 0)


def test_a_wait_delays_what_follows_only_on_an_in_order_core():
    chain, apart = ["SDIVXr X0 X1 X2", "ADDXri X3 X0 i_0x1 i_0x0"], ["FDIVDrr D0 D1 D2"]
    for cpu, overlaps in (("cortex-a55", False), ("neoverse-v2", True)):
        first, second, both = (
            run(run_once, cpu, each, "aarch64").cycles for each in (chain, apart, chain + apart)
        )
        assert (both == max(first, second)) == overlaps


def test_pushes_and_pops_do_not_wait_for_each_other():
    pops = ["POP64r RBX", "POP64r RBP", "POP64r R12", "POP64r R13"]
    assert run(steady_state, "skylake", pops).cycles == 2
    assert run(run_once, "skylake", pops).stall_cycles == 0


@pytest.mark.parametrize(
    "lines",
    [
        ["MOVZWi W1 i_0x10 i_0x0", "MADDXrrr X1 X1 X2 XZR"],
        ["FMOVWSr S1 W0", "FMULv4f32 Q1 Q1 Q2"],
    ],
)
def test_an_aarch64_write_cuts_the_chain_through_the_whole_register(lines):
    assert run(steady_state, "neoverse-n1", lines, "aarch64").chain_cycles == 0
    assert run(steady_state, "neoverse-n1", lines[1:], "aarch64").chain_cycles > 1
