"""Loops in --asm and --snippet."""

import random

import pytest
from loops.running import observe

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.code.loops.pasted import WHOLE_LOOP
from pyexegesis.code.loops.ways import UNLEARNT_TRIPS

on_this_host = pytest.mark.skipif(host.ARCH != "x86_64", reason="needs an x86-64 host to run x86-64 code")
SUM = ".L: addpd (%rdi),%xmm0; addq $16,%rdi; cmpq %rdi,%rsi; jne .L"
TEXTS = {
    "sum": SUM,
    "declared": f"# LLVM-EXEGESIS-DEFREG RSI 1000\n# LLVM-EXEGESIS-DEFREG XMM0 0x7\n{SUM}",
    "exit elsewhere": ".L3: cmpl %edx,(%rdi,%rax,4); je .L9; incq %rax; cmpq %rax,%rsi; jne .L3",
    "vector scan": "pxor %xmm1,%xmm1; 1: movdqa (%rdi),%xmm0; add $16,%rdi; pcmpeqb %xmm1,%xmm0; "
    "pmovmskb %xmm0,%eax; test %eax,%eax; jz 1b",
    "two paths": "1: test $1,%al; jz 2f; imul %rcx,%rdx; 2: inc %rax; cmp %rsi,%rax; jb 1b",
    "aligned": "nop; .p2align 4; 1: dec %ecx; jnz 1b",
    "listed after a gap": "1000: 90\tnop\n1238: ff c9\tdec %ecx\n123a: 75 fc\tjne 1238 <f+0x238>",
    "up to a carry": "1: mov (%rsi,%rdx,8),%rax; add $4,%rdx; jnc 1b",
    "two borrows": "1: sub $2,%rsi; jb 2f; imul %rax,%rax; sub $2,%rsi; jae 1b; 2:",
    "entered after its test": "jmp 2f; 1: adc (%rsi),%rax; dec %rcx; 2: lea 8(%rsi),%rsi; jnz 1b",
    "one array": "lea 8(%rdi),%rsi; 1: mov (%rdi),%rax; mov %rax,(%rsi); "
    "add $8,%rdi; add $8,%rsi; dec %rdx; jnz 1b",
    # The count also goes down through a word that overlaps it, which the analysis does not see.
    "hidden alias": "1: decl (%rdi); subl $0x10000,-2(%rdi); cmpl $0,(%rdi); jg 1b",
}


@pytest.fixture(scope="module")
def seen():
    return dict(zip(TEXTS, observe(asm=list(TEXTS.values())).values(), strict=True))


@on_this_host
def test_a_pasted_loop_runs_as_a_loop(seen):
    loop, values = seen["sum"].loop, seen["sum"].initial_values
    assert int(values["RSI"], 16) - int(values["RDI"], 16) == 16 * loop.trips[-1] == loop.footprint_bytes
    assert loop.data == "f64 numbers near 1" and loop.path == {"+0x0": 1}


@on_this_host
def test_a_declared_value_holds_unless_it_is_a_pointer_or_a_bound(seen):
    assert seen["declared"].initial_values["XMM0"] == "0x7"
    assert "in place of the value of RSI" in seen["declared"].notes[0]


@on_this_host
@pytest.mark.parametrize("name", ["exit elsewhere", "vector scan"])
def test_an_exit_that_depends_on_data_comes_only_when_it_is_wanted(seen, name):
    assert seen[name].loop.trips[-1] > 1000 and seen[name].loop.is_steady


@on_this_host
@pytest.mark.parametrize("name", ["up to a carry", "two borrows", "entered after its test"])
def test_counts_as_people_write_them_are_steered(seen, name):
    assert seen[name].loop.trips[-1] > 500


@on_this_host
def test_the_record_gives_the_share_of_each_block(seen):
    assert list(seen["two paths"].loop.path.values()) == [1, 0.5, 1] and not seen["two paths"].loop.is_steady


@on_this_host
def test_a_loop_keeps_its_alignment(seen):
    assert seen["aligned"].loop.offset_in_line == 16
    assert seen["listed after a gap"].loop.offset_in_line == 0x38


@on_this_host
def test_pointers_that_the_code_takes_from_one_array_stay_in_it(seen):
    values = seen["one array"].initial_values
    assert int(values["RSI"], 16) - int(values["RDI"], 16) == 8


@on_this_host
def test_a_loop_that_makes_other_trips_than_were_meant_gets_no_value(seen):
    assert seen["hidden alias"].value is None and "were meant" in seen["hidden alias"].reason


@pytest.mark.parametrize(
    ("cpu", "text", "is_whole"),
    [
        ("skylake", "mov $100,%ecx; 1: imul %rax,%rax; dec %ecx; jnz 1b", True),
        ("skylake", "# LLVM-EXEGESIS-DEFREG RDX 9\nxor %eax,%eax; 1: inc %rax; cmp %rdx,%rax; jb 1b", True),
        ("skylake", "lea 64(%rdi),%rsi; mov %rdi,%rax; 1: add $8,%rax; cmp %rsi,%rax; jne 1b", True),
        ("skylake", "movl $9,(%rsp); 1: decl (%rsp); jnz 1b", True),
        ("skylake", "mov $9,%ebx; 1: call 2f; dec %ebx; jnz 1b; jmp 3f; 2: ret; 3:", True),
        ("skylake", "1: lock cmpxchg %rcx,(%rdi); jne 1b", True),
        ("skylake", "1: jmp 1b", True),
        ("skylake", "xor %eax,%eax; 1: inc %rax; cmp %rdx,%rax; jb 1b", False),
        ("skylake", "shr $2,%rdx; 1: dec %rdx; jnz 1b", False),
        ("skylake", "f: mov $9,%ecx; 1: dec %ecx; jnz 1b; ret", False),
        ("skylake", "1: mov (%rax),%rax; test %rax,%rax; jnz 1b", False),
        ("neoverse-v2", "mov x1, #9; 1: subs x1, x1, #1; b.ne 1b", True),
        ("neoverse-v2", "1: ldxr x1, [x0]; stxr w2, x1, [x0]; cbnz w2, 1b", True),
        ("neoverse-v2", "1: ldr q0, [x0], #16; cmp x0, x1; b.ne 1b", False),
    ],
)
def test_a_text_that_sets_its_own_count_still_runs_whole(cpu, text, is_whole):
    [record] = measure(asm=text, cpu=cpu, dry_run=True, warn=lambda _: None)
    assert record.status == "planned" and (WHOLE_LOOP in record.notes) == is_whole


@on_this_host
def test_where_the_users_data_decides_the_trips_they_are_counted():
    decoder = "1: movzbl (%rdi),%eax; inc %rdi; test $1,%al; jz 2f; add $2,%rdi; 2: cmp %rsi,%rdi; jb 1b"
    seen = observe(asm=decoder, data="random")[decoder]
    walked = int(seen.initial_values["RSI"], 16) - int(seen.initial_values["RDI"], 16)
    assert seen.loop.trips[-1] > 100 and walked / seen.loop.trips[-1] == pytest.approx(2, abs=0.2)
    assert seen.bound == "lower"


@on_this_host
def test_branches_on_data_get_more_than_a_predictor_learns_or_give_a_bound(tmp_path):
    count = "1: testb $1,(%rdi); jz 2f; inc %rax; 2: inc %rdi; cmp %rsi,%rdi; jb 1b"
    (tmp_path / "short").write_bytes(random.Random(0).randbytes(5000))
    fresh, short = (observe(asm=count, data=data)[count] for data in ("random", tmp_path / "short"))
    assert (fresh.bound, fresh.loop.trips[-1]) == ("exact", UNLEARNT_TRIPS)
    assert (short.bound, short.loop.trips[-1]) == ("lower", 5000)
