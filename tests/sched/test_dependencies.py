"""What instructions read and write, and the dependencies that follow, against llvm-mca's."""

import subprocess
from pathlib import Path

import pytest
from bench_dependencies import AGREES, STALE_ALIAS, ZERO_REGISTER, assembled, compare, inputs_of, simulate

from pyexegesis.arch import load_arch
from pyexegesis.model.models import load_models
from pyexegesis.model.sequence import steady_state
from pyexegesis.tables import load_isa

X86, ARM = "x86_64", "aarch64"


def kinds(arch, cpu, text):
    return {result.kind for region in compare(arch, cpu, simulate(arch, cpu, text)) for result in region}


def chain_cycles(arch, cpu, lines):
    return steady_state(load_models(arch).model(cpu), assembled(arch, lines), load_isa(arch)).chain_cycles


CHAINS = {
    "a partial write waits for the whole register": (X86, "znver3", "imul %eax,%eax; mov %bl,%al", 4),
    "unless the model renames it apart": (X86, "skylake", "imul %eax,%eax; mov %bl,%al", 3),
    "a slow partial write overlaps the wait": (X86, "btver2", "lzcnt %eax,%eax; imul $3,%bx,%ax", 4),
    "the two low bytes are renamed together": (X86, "znver3", "add %cl,%al; add %cl,%ah", 2),
    "a 32-bit write clears the rest": (X86, "znver3", "imul %rax,%rax; lea 1(%rbx),%eax", 0),
    "an SSE write keeps the upper half": (X86, "skylake", "vmulps %ymm0,%ymm0,%ymm0; movaps %xmm1,%xmm0", 4),
    "a VEX write clears it": (X86, "skylake", "vmulps %ymm0,%ymm0,%ymm0; vmovaps %xmm1,%xmm0", 0),
    "no reader issues before its writer": (X86, "skylake", "add (%rsi),%rax; inc %rax", 6),
    "the stack engine leaves the flags' push": (X86, "skylake", "pushfq; popfq", 10),
    "a write of a tuple clears nothing": (
        ARM,
        "neoverse-n1",
        "fmul v0.4s,v0.4s,v2.4s; ld1 {v0.8b,v1.8b},[x0]",
        3,
    ),
}


@pytest.mark.parametrize(("arch", "cpu", "text", "cycles"), CHAINS.values(), ids=CHAINS)
def test_a_chain_is_llvm_mcas(arch, cpu, text, cycles):
    lines = tuple(text.split("; "))
    assert kinds(arch, cpu, "\n".join(lines)) == {AGREES}
    assert chain_cycles(arch, cpu, lines) == cycles


@pytest.mark.parametrize(
    ("arch", "cpu", "text", "cycles", "fault"),
    [
        (X86, "znver3", "mov %rax,%rbx; imul %rax,%rax; imul %rbx,%rcx", 3, STALE_ALIAS),
        (X86, "znver3", "imul %rax,%rax; xchg %rax,%rbx", 1.5, STALE_ALIAS),
        (ARM, "neoverse-n1", "cmp x1,#1; subs x0,x0,#1; mul x0,x0,x0", 5, ZERO_REGISTER),
    ],
)
def test_llvm_mcas_own_faults_are_not_copied(arch, cpu, text, cycles, fault):
    lines = tuple(text.split("; "))
    assert kinds(arch, cpu, "\n".join(lines)) == {AGREES, fault}
    assert chain_cycles(arch, cpu, lines) == cycles


def test_a_sample_of_llvm_mcas_own_inputs_agrees():
    script = Path(__file__).parents[2] / "scripts" / "fetch_llvm_source.sh"
    tests = Path(subprocess.check_output([script], text=True).strip(), "llvm/test/tools/llvm-mca/X86/BtVer2")
    sample = [
        each for each in inputs_of(tests) if each[0].name.startswith(("partial-reg", "reg-move", "zero"))
    ]
    assert len(sample) > 10
    assert {kind for path, cpu, _ in sample for kind in kinds(X86, cpu, path.read_text())} == {AGREES}


@pytest.mark.parametrize(
    ("arch", "text", "prefixes", "reads", "writes"),
    [
        (X86, "MUL64r RCX", (), "RCX RAX", "RAX RDX EFLAGS"),
        (X86, "XOR32rr EAX EAX EAX", (), "", "EAX EFLAGS"),
        (X86, "SBB32rr EAX EAX EAX", (), "EFLAGS", "EAX EFLAGS"),
        (X86, "SQRTSSr XMM0 XMM1", (), "XMM0 XMM1 MXCSR", "XMM0"),
        (X86, "NOOPL RAX i_0x1 %noreg i_0x0 %noreg", (), "", ""),
        (X86, "STOSB RDI", ("rep",), "RDI AL EDI DF RCX", "RDI EDI RCX"),
        (ARM, "FMOVXDHighr Q0 X1 i_0x1", (), "Q0 X1", "Q0"),
    ],
)
def test_effects_add_what_llvm_leaves_out(arch, text, prefixes, reads, writes):
    opcode, operands = load_isa(arch).parse_instruction(text)
    assert load_arch(arch).effects(opcode, prefixes).registers(operands) == (reads.split(), writes.split())


@pytest.mark.parametrize(
    ("arch", "name", "loads", "stores"),
    [
        (X86, "ADD64mr", True, True),
        (X86, "PUSH64r", False, True),
        (X86, "PREFETCHT0", False, False),
        (ARM, "LDXRX", True, False),
        (ARM, "DMB", False, False),
    ],
)
def test_only_real_accesses_are_loads_and_stores(arch, name, loads, stores):
    effects = load_arch(arch).effects(load_isa(arch).opcode(name))
    assert (effects.loads, effects.stores) == (loads, stores)
