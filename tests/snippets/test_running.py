"""Users' snippets on the real CPU. Each checks its own state, and traps if that is wrong."""

import pytest

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.model.processor import resolve

pytestmark = [
    pytest.mark.timing,
    pytest.mark.skipif(host.ARCH != "x86_64", reason="needs an x86-64 host to run x86-64 code"),
]
PAGE = ("MEM-DEF page 4096 1234", "MEM-MAP page 0x200000")
EVERY_REGISTER = "ax,bx,cx,dx,si,di,bp,sp,8,9,10,11,12,13,14,15"


def annotated(code, annotations):
    return "".join(f"# LLVM-EXEGESIS-{annotation}\n" for annotation in annotations) + code


@pytest.mark.parametrize(
    ("check", "annotations"),
    [
        ("cmp $16,%rax", ["DEFREG RAX 0x10"]),
        ("cmp $0x123,%rsp", ["DEFREG RSP 123"]),
        ("pushf; pop %rax; not %eax; test $0x400,%eax", ["DEFREG DF 1"]),
        ("", ["DEFREG EFLAGS 40"]),
        ("movq %xmm3,%rax; cmp $-14,%rax", ["DEFREG XMM3 f2"]),
        ("stmxcsr (%rdi); cmpl $0x9fc0,(%rdi)", ["DEFREG MXCSR 9fc0"]),
        ("cmpl $0x12341234,0x200ffc", PAGE),
        ("incl 0x200000; mov 0x200000,%eax; cmp 0x300000,%eax", [*PAGE, "MEM-MAP page 0x300000"]),
        ("lea (%rip),%rax; shr $16,%rax; cmp $0x1f,%rax", [*PAGE, "SNIPPET-ADDRESS 1f0000"]),
        ("mov %fs:2,%ax; cmp %gs:4,%ax", [*PAGE, "DEFREG FS 200001", "DEFREG GS 200003"]),
        ("cmpq $0,0xffff8(%rdi)", ["LIVEIN RDI"]),
        ("add $4096,%rdi; cmpq $0,(%rdi)", []),
        ("push %rax; cmp %eax,%eax", []),
        (f".irp r,{EVERY_REGISTER}\nmov $5,%r\\r\n.endr\ncmp $5,%r8", []),
    ],
)
def test_the_snippet_finds_the_state_that_it_asked_for(check, annotations):
    (record,) = measure("latency", asm=annotated(f"{check}\nje 1f; ud2; 1:", annotations))
    assert record.status in ("ok", "unstable"), record.reason


def test_nothing_is_left_behind():
    text = annotated("imul %rax,%rbx", ["DEFREG DF 1", "DEFREG MXCSR 7f80"])
    first, second = measure("latency,inverse_throughput", asm=text)
    assert first.value == pytest.approx(second.value, rel=0.25)


@pytest.mark.parametrize(
    ("code", "annotations", "words"),
    [
        (
            "nop; mov 8(%rax),%rbx",
            ["DEFREG RAX 1000"],
            ["segmentation fault at address 0x1008", "movq 8(%rax), %rbx"],
        ),
        ("ud2", ["SNIPPET-ADDRESS 300000"], ["illegal instruction in `ud2`", "at 0x3000"]),
        ("div %rcx", ["DEFREG RCX 0"], ["division by zero", "divq %rcx"]),
        ("mov $39,%eax; syscall", [], ["system call", "`syscall`"]),
        ("mov $39,%eax; syscall", ["SNIPPET-ADDRESS 300000"], ["system call"]),
        ("1: jmp 1b", [], ["endless loop"]),
    ],
)
def test_a_failure_exits_3_with_its_cause(cli, code, annotations, words):
    text = annotated(code, annotations)
    done = cli(
        "measure", "--mode=latency", "--snippet=-", "--timeout=0.5", "--format=jsonl", input=text, expect=3
    )
    assert all(word in done.records[0]["reason"] for word in words), done.records[0]["reason"]
    assert done.records[0]["asm"]


def test_a_slow_instruction_is_no_endless_loop():
    """A hypervisor takes thousands of cycles over CPUID."""
    (record,) = measure("latency", asm="cpuid", timeout=2)
    assert record.status in ("ok", "unstable"), record.reason


def test_a_syntax_error_exits_2(cli):
    done = cli("measure", "--mode=latency", "--snippet=-", input="nop\nadd %rax\n", expect=2)
    assert "<stdin>:2:" in done.stderr and "add %rax" in done.stderr


@pytest.mark.skipif("avx" not in resolve().features, reason="needs AVX")
def test_scratch_memory_is_present_before_a_masked_load_that_would_not_bring_it():
    (record,) = measure("latency", asm="vxorps %xmm1,%xmm1,%xmm1; vmaskmovps 0x8000(%rdi),%xmm1,%xmm0")
    assert record.value < 20


def cycles(text, *annotations):
    (record,) = measure("latency", asm=annotated(text, annotations))
    assert record.value, record.reason
    return record.value


@pytest.mark.parametrize(
    "walk",
    [
        "mov %rbx,(%rdi,%rax); add $256,%rax",
        "mov %rbx,(%rdi,%rax,8); sub $32,%rax",
        "mov %rbx,(%rdi,%rax); add $4096,%rax",
    ],
)
def test_a_walk_costs_what_it_does_in_the_cache(walk):
    assert cycles(walk) < 1.5 * cycles("mov %rbx,(%rdi); add $64,%rdi")


@pytest.mark.parametrize(("source", "destination"), [("(%rdi)", "8(%rdi)"), ("(%rsi,%rdi)", "8(%rsi,%rdi)")])
def test_setting_a_walk_back_does_not_cut_a_chain_through_memory(source, destination):
    chain = "movsd {},%xmm0; addsd %xmm1,%xmm0; movsd %xmm0,{}"
    walking = cycles(chain.format(source, destination) + "; add $8,%rdi")
    assert walking == pytest.approx(cycles(chain.format(source, source)), rel=0.3)


def test_a_declared_rep_count_holds_for_every_iteration():
    assert cycles("rep stosb", "DEFREG RCX 1000") > 4096 / 128  # no core stores more in a cycle


def test_an_index_in_memory_gives_only_a_bound():
    (record,) = measure("latency", asm="mov (%rsp),%rax; mov %rbx,(%rdi,%rax); addq $8,(%rsp)")
    assert record.bound == "upper"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("fldpi; fsin", "overflows, since"),
        ("fldl (%rdi); fcos", "overflows, since"),
        ("faddp", "underflows, since"),
        ("fistpl (%rdi)", "underflows, since"),
        (".rept 9\nfld1\n.endr\n.rept 9\nfstp %st(0)\n.endr", "overflows or underflows"),
        ("movq %rax,%mm0; fld1; fstp %st(0)", "overflows or underflows"),
    ],
)
def test_an_x87_stack_fault_gives_no_value(text, fault):
    for record in measure("latency,uops", asm=text):
        assert (record.status, record.value) == ("failed", None) and f"x87 stack {fault}" in record.reason


@pytest.mark.parametrize(
    "text",
    [
        "fldpi; fsin; fstp %st(0)",
        "fld1; ffree %st(0); fincstp",
        "test %eax,%eax; jz 1f; fld1; jmp 2f; 1: fldz; 2: fstp %st(0)",
    ],
)
def test_a_balanced_x87_stack_is_measured(text):
    assert cycles(text) > 0
