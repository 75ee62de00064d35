"""What needs an AArch64 host. On other hosts, test_emulated.py runs all but the timing tests under QEMU."""

import pytest
from host.runs_code import check_ticks
from loops.running import observe

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.code.listing import read_listing
from pyexegesis.code.source import Source

pytestmark = pytest.mark.skipif(host.ARCH != "aarch64", reason="needs an AArch64 host to run AArch64 code")
EVERY_REGISTER = ",".join(map(str, range(31)))


def run(text, *annotations):
    lines = [f"// LLVM-EXEGESIS-{annotation}" for annotation in annotations]
    [record] = measure("latency", asm="\n".join([*lines, text]), source="clock", warn=lambda _: None)
    return record


def needs(feature):
    if feature not in host.detect().features:
        pytest.skip(f"this host lacks {feature}")


@pytest.mark.parametrize(
    ("check", "annotations"),
    [
        ("cmp x16, #16", ["DEFREG X16 0x10", "DEFREG Q1 1"]),
        ("mov x0, sp; cmp x0, #0x120", ["DEFREG SP 120"]),
        ("", ["DEFREG NZCV 40000000"]),
        ("mov x0, v3.d[1]; cmp x0, #7", ["DEFREG Q3 0x70000000000000000"]),
        ("mrs x0, fpcr; lsr x0, x0, #24; cmp x0, #1", ["DEFREG FPCR 1000000"]),
        ("ldr x0, [x1], #248; cmp x0, #0", []),
        ("stp x0, x1, [sp, #-256]!; cmp x0, x0", []),
        (f".irp n,{EVERY_REGISTER}\nadd x\\n, x\\n, #1\n.endr\ncmp x9, x17", []),
        ("mov x0, #1; msr tpidr_el0, x0; cmp x0, #1", []),
    ],
)
def test_a_snippet_finds_the_state_that_it_asked_for(check, annotations):
    record = run(f"{check}\nb.eq 1f; udf #0; 1:", *annotations)
    assert record.status in ("ok", "unstable"), record.reason


def test_values_fill_sve_registers_of_any_length():
    needs("sve")
    check = "cmpne p0.d, p1/z, z2.d, #5; b.ne 1f; cntp x0, p1, p1.b; decb x0; cbz x0, 2f; 1: udf #0; 2:"
    record = run(check, "DEFREG Z2 0x50000000000000005")
    assert record.status in ("ok", "unstable"), record.reason


def test_streaming_mode_does_not_outlast_a_snippet():
    needs("sme")
    assert run("smstart").status in ("ok", "unstable")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mov x1, #0x1000; ldr x0, [x1, #8]", ["segmentation fault at address 0x1008", "ldr x0, [x1, #8]"]),
        ("nop; udf #7", ["illegal instruction in `udf #7`"]),
        ("nop; brk #1; nop", ["breakpoint trap in `brk #0x1`"]),
    ],
)
def test_a_fault_names_its_instruction(text, words):
    record = run(text)
    assert record.status == "failed" and all(word in record.reason for word in words), record.reason


@pytest.mark.timing
@pytest.mark.parametrize(
    ("opcode", "least", "most"), [("EORXrs", 0.9, 1.1), ("LDRXui", 2.7, 5.5), ("FMULDrr", 2.7, 10)]
)
def test_latencies_are_those_of_some_arm_core(opcode, least, most):
    [record] = measure("latency", opcodes=opcode, warn=lambda _: None)
    assert record.bound == "exact" and least <= record.value <= most


def test_loops_run_as_loops_with_their_constants():
    needs("sve")
    texts = [
        "adrp x3, c; 1: ldr d1, [x3, :lo12:c]; ldr d2, [x0], #8; fmadd d0, d1, d2, d0; subs x1, x1, #1; "
        "b.ne 1b; .section .rodata; .p2align 3; c: .double 0.25",
        "1: ldrb w1, [x0], #1; sub w2, w1, #48; cmp w2, #9; ccmp w1, #20, #4, ls; b.ne 1b",
        "1: ld1w z0.s, p0/z, [x0, x3, lsl #2]; fadd z1.s, z1.s, z0.s; incw x3; whilelo p0.s, x3, x2; b.mi 1b",
        "1: ldr x1, [sp, #8]; add x1, x1, #1; str x1, [sp, #8]; cmp x1, x2; b.lt 1b",
    ]
    loops = [each.loop or each.reason for each in observe(asm=texts).values()]
    assert [each.data for each in loops] == [
        "f64 numbers near 1, its own constants and tables",
        "bytes from 2 to 127, values chosen to keep it on its path, a last value that ends it",
        "f32 numbers near 1",
        "only registers and single words",
    ]
    assert all(each.is_steady and 0 < each.footprint_bytes <= 32768 for each in loops)


def test_a_comparison_of_pairs_of_words_gets_equal_arrays():
    text = "1: ldp x3, x5, [x0], #16; ldp x4, x6, [x1], #16; cmp x3, x4; ccmp x5, x6, #0, eq; b.ne 2f; "
    (seen,) = observe(asm=text + "subs x2, x2, #16; b.hi 1b; 2:").values()
    assert seen.loop.trips[-1] > 100 and "equal" in seen.loop.data


def test_blocks_run_whatever_addresses_they_compute():
    texts = [
        "ldr x0, [x0]",
        "mov x1, #0x1200000000; ldr x0, [x1, #8]",
        "adrp x0, 0x5000; ldr x1, [x0, #16]; ldr w2, [x1]",
        "mrs x0, tpidr_el0; ldr w1, [x0, #16]",
        "stp x29, x30, [sp, #-32]!; ldr q0, [x1], #16",
    ]
    blocks = [b"".join(line.code for line in read_listing(Source(text), "aarch64")).hex() for text in texts]
    assert [each.reason for each in observe(blocks=blocks).values()] == [None] * len(texts)


def test_code_takes_a_working_set_and_data():
    texts = [
        "ldr x1, [x0], #64",
        "1: ldrb w2, [x0], #1; tbz w2, #0, 2f; add x3, x3, #1; 2: cmp x0, x1; b.ne 1b",
    ]
    straight, loop = observe(asm=texts, working_set="256K", data="random").values()
    assert "walks through 26" in straight.notes[-1] and loop.loop.footprint_bytes == 256 * 1024


def test_the_driver_subtracts_each_window_s_readings():
    check_ticks()
