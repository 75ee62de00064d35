"""The simulated cores have the properties that their designs state. Nothing of the product judges them."""

from dataclasses import replace

import pytest

from pyexegesis.arch import layout
from pyexegesis.code.snippet import Mapped, Snippet
from pyexegesis.codec import load_codec
from pyexegesis.isa import Line
from rehearsal import MACHINES
from rehearsal.loops import Loops

SKYLAKE, GOLDEN_COVE, ZEN3, NEOVERSE = MACHINES.values()
CODE = {
    "nop": "90",
    "add rax, rbx": "4801d8",
    "add rax, 1": "4883c001",
    "imul rax, rax": "480fafc0",
    "xor eax, eax": "31c0",
    "mov rbx, rax": "4889c3",
    "mov rax, rbx": "4889d8",
    "lea rcx, [rbx+1]": "488d4b01",
    "popcnt rax, rbx": "f3480fb8c3",
    "cmp rax, rbx": "4839d8",
    "test eax, 1": "a901000000",
    "je next": "7400",
    "jmp next": "eb00",
    "mov [rdi], rax": "488907",
    "mov rax, [rdi]": "488b07",
    "mov rax, [rdi+8]": "488b4708",
    "cmp [rdi], rbx": "48391f",
    "mov rsi, [rsi]": "488b36",
    "mov rdx, [rdx]": "488b12",
    "paddd xmm0, xmm0": "660ffec0",
    "mulps xmm0, xmm0": "0f59c0",
    "pcmpeqd xmm0, xmm0": "660f76c0",
    "vpaddd xmm1, xmm2, xmm3": "c5e9fecb",
    "vpaddd zmm1, zmm2, zmm3": "62f16d48fecb",
}
TAIL = bytes.fromhex("49ffcf 75fb")  # dec r15; jnz
PAGE, PAGES, FAR = 4096, 1024, 1 << 32
# Each page points at the next.
CHASE = Mapped(
    FAR, b"".join((FAR + (n + 1) % PAGES * PAGE).to_bytes(PAGE, "little") for n in range(PAGES)), ""
)


def counts(core, *texts, repeats=100):
    lines = tuple(Line(bytes.fromhex(CODE[text])) for text in texts)
    registers = {"RDI": layout.DATA, "RSI": FAR, "RDX": FAR + PAGES // 2 * PAGE}
    pace = Loops(core).pace(Snippet(lines, registers, "R15", mappings=(CHASE,)), repeats, TAIL)
    return {name: value / repeats for name, value in pace.counts.items()}


@pytest.mark.parametrize(
    ("core", "code", "cycles"),
    [
        (SKYLAKE, "nop", 1 / 4),
        (GOLDEN_COVE, "nop", 1 / 6),
        (replace(ZEN3, retire_width=2), "nop", 1 / 2),
        (SKYLAKE, "add rax, 1", 1),
        (GOLDEN_COVE, "add rax, 1", 1 / 6),
        (SKYLAKE, "imul rax, rax; xor eax, eax", 1),
        (SKYLAKE, "imul rax, rax; mov rbx, rax; mov rax, rbx", 3),
        (SKYLAKE, "popcnt rax, rbx", 3),
        (GOLDEN_COVE, "popcnt rax, rbx", 1),
        (SKYLAKE, "mulps xmm0, xmm0; pcmpeqd xmm0, xmm0", 1),
        (SKYLAKE, "mulps xmm0, xmm0; paddd xmm0, xmm0", 4 + 1 + 2 * SKYLAKE.bypass_delay),
        (ZEN3, "mov [rdi], rax; mov rax, [rdi]", ZEN3.store_forwarding),
        (SKYLAKE, "mov [rdi], rax; mov rax, [rdi+8]", 1),
        (SKYLAKE, "cmp rax, rbx; je next; nop; nop; nop", 1),
        (ZEN3, "jmp next", 1 / ZEN3.taken_branches),
        (SKYLAKE, "vpaddd xmm1, xmm2, xmm3", 1 / 3),
        (SKYLAKE, "vpaddd xmm1, xmm2, xmm3; vpaddd zmm1, zmm2, zmm3", 1),
        (SKYLAKE, "mov rsi, [rsi]", SKYLAKE.load_latency + SKYLAKE.miss_cycles),
    ],
)
def test_cycles(core, code, cycles):
    repeats = 1 if "rsi" in code else 100
    assert counts(core, *code.split("; "), repeats=repeats)["cycles"] == pytest.approx(cycles, rel=0.04)


@pytest.mark.parametrize(
    ("filler", "size"),
    [
        ("nop", ZEN3.reorder_buffer),
        ("mov [rdi], rax", ZEN3.store_queue),
        ("cmp [rdi], rbx", ZEN3.load_queue),
        ("lea rcx, [rbx+1]", ZEN3.integer_registers - ZEN3.committed_registers[0]),
        ("vpaddd xmm1, xmm2, xmm3", ZEN3.vector_registers - ZEN3.committed_registers[1]),
    ],
)
def test_two_misses_overlap_until_a_structure_is_full(filler, size):
    def cycles(fillers):
        code = ["mov rsi, [rsi]", *[filler] * fillers, "mov rdx, [rdx]", *[filler] * fillers]
        return counts(ZEN3, *code, repeats=1)["cycles"]

    assert cycles(size + 2) > 1.15 * cycles(size - 4)


def test_a_block_has_true_cycles_without_any_meter():
    code = "".join(CODE[text] for text in ("imul rax, rax", "mov [rdi], rax", "mov rax, [rdi]"))
    assert Loops(ZEN3).block_cycles(bytes.fromhex(code)) == 3 + ZEN3.store_forwarding


def test_a_branch_that_changes_its_way_is_mispredicted():
    counted = counts(ZEN3, "add rax, 1", "test eax, 1", "je next", repeats=1)
    assert counted["mispredictions"] == 1
    assert counted["cycles"] == pytest.approx(ZEN3.mispredict_penalty, abs=1)


def test_uops_are_dealt_unevenly():
    dealt = counts(SKYLAKE, "add rax, rbx")
    assert sum(dealt[port] for port in "0156") == pytest.approx(1.01)
    dealt = counts(SKYLAKE, "mov [rdi], rax")
    assert max(dealt[port] for port in "237") > 1.2 * min(dealt[port] for port in "237")


def test_neoverse_fuses_a_compare_with_its_branch_and_nops_in_pairs():
    def slots(*words):
        lines = tuple(Line(word.to_bytes(4, "little")) for word in words)
        assert all(load_codec("aarch64").decode(line.code) for line in lines)
        branch_back = (0xB5FFFFFC).to_bytes(4, "little")
        return Loops(NEOVERSE).pace(Snippet(lines, {}, "X28"), 1, branch_back).counts["slots"] - 1

    compare, branch, nop, add = 0xEB01001F, 0x54000020, 0xD503201F, 0x8B010000
    assert (slots(compare, branch), slots(add, branch), slots(nop, nop)) == (1, 2, 1)
