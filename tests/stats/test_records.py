"""Each value, on code small enough to work out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.api.stats import stats
from pyexegesis.code.binary.loops import find_loops
from pyexegesis.errors import InputError

X86 = "skylake"


@pytest.fixture
def records(tmp_path):
    def run(text, cpu=X86):
        path = tmp_path / "code.s"
        path.write_text(text.replace("; ", "\n") + "\n")
        return stats(path, cpu=cpu, verbose=True)

    return run


@pytest.fixture
def function(records):
    def run(body, cpu=X86):
        (record,) = records(f".type f,@function; f:; {body}", cpu)
        return record

    return run


def test_compiler_operands(records):
    (record,) = records("movl %fs:depth@TPOFF, %eax; nopw %cs:0(%rax,%rax); subq $0xfffffffffffffff0, %rsi")
    assert record["instructions"] == 3
    assert record["memory_accesses"] == {"loads": {"4": 1}, "stores": {}}


def test_a_prefixed_instruction_counts_once_under_its_own_mnemonic(function):
    record = function("lock; incq (%rdi); rep stosb; .byte 0x0f,0x1f,0x00; rep ret")
    assert record["verbose"]["mnemonics"] == {"incq": 1, "stosb": 1, "nopl": 1, "retq": 1}
    assert (record["instructions"], record["barriers"]) == (4, 1)


def test_a_bad_line_is_reported_with_its_number(records):
    with pytest.raises(InputError, match=r"code.s:4: .*\n +frob \.L3"):
        records('.loc 1 2 3 view .LVU1; # 70 "x.c" 1; nop; frob .L3')


def test_cycles_are_weighted_sixteen_times_a_level(function):
    record = function("nop; .L1: nop; .L2: imul %rax,%rax; imul %rax,%rax; jne .L2; jb .L1; ret")
    blocks = record["blocks"]
    assert [(block["label"], block["loop_depth"]) for block in blocks] == [
        ("f", 0), (".L1", 1), (".L2", 2), (None, 1), (None, 0),
    ]  # fmt: skip
    assert blocks[2]["cycles"] == 3 + 3 + 1 and blocks[2]["stall_cycles"] > 0
    for total, key in (("loop_weighted_cycles", "cycles"), ("loop_weighted_stall_cycles", "stall_cycles")):
        assert record[total] == sum(block[key] * 16 ** block["loop_depth"] for block in blocks)
    assert record["static_cycles"] == sum(block["cycles"] for block in blocks)


def test_comments_and_backward_jumps_are_no_loops(function):
    record = function("jmp .L2 # Inner Loop Header: Depth=1; .L1: ret; .L2: jmp .L1")
    assert record["loops"] == 0 and record["loop_weighted_cycles"] == record["static_cycles"]


def test_a_cycle_with_two_entries_is_noted(function):
    record = function("je .L2; .L1: nop; .L2: jne .L1; ret")
    assert record["loops"] == 0 and "several entries" in record["notes"][0]


def test_a_call_that_cannot_return_closes_no_loop(function):
    assert function(".L1: test %edi,%edi; je .L3; call abort; .L2: jmp .L1; .L3: ret")["loops"] == 0
    assert function(".L1: test %edi,%edi; je .L3; call other; .L2: jmp .L1; .L3: ret")["loops"] == 1


def test_a_callee_that_ends_a_function_is_taken_to_return_only_if_another_call_shows_it(records):
    text = (
        ".type f,@function; f:; .L1: test %edi,%edi; je .L2; call fatal; .L2: jne .L1; ret; "
        ".type g,@function; g:; call fatal"
    )
    for more, depth in (("", 0), ("; .type h,@function; h:; call fatal; ret", 1)):
        assert records(text + more)[0]["blocks"][1]["loop_depth"] == depth


@pytest.mark.parametrize(
    "body",
    [
        "mulsd .L1(%rip),%xmm0; ret; .section .rodata.cst8; .L1: .double {}",
        "mov table+{}(%rip),%eax; ret",
        "mov table+{}(%rip),%eax; ret; .data; .type table,@object; .size table,16; table: .zero 16",
        "mov v{}@GOTPCREL(%rip),%rax; ret; .data; .type v4,@object; .type v8,@object; v4: .long 0; v8:",
    ],
)
def test_the_hash_follows_the_data_that_is_meant(function, body):
    assert function(body.format(4))["binary_hash"] != function(body.format(8))["binary_hash"]


def test_a_table_whose_address_was_spilled(function):
    record = function(
        "lea .L9(%rip),%rax; mov %rax,-8(%rsp); .L1: mov -8(%rsp),%rcx; movslq (%rcx,%rdi,4),%rax; "
        "add %rcx,%rax; jmp *%rax; .L2: jmp .L1; .L3: ret; .section .rodata; .L9: .long .L2-.L9, .L3-.L9"
    )
    assert (record["loops"], record["notes"]) == (1, [])


@pytest.mark.parametrize(
    ("body", "used", "pressure"),
    [
        ("mov $1,%eax; mov %eax,%ecx; mov %ecx,%edx; mov %edx,%esi; mov %esi,%eax; ret", 4, 1),
        ("mov $1,%eax; mov $2,%ecx; mov $3,%edx; add %ecx,%eax; add %edx,%eax; ret", 3, 3),
        ("xor %ecx,%ecx; mov %ecx,%eax; ret", 2, 1),
        ("push %rbx; push %rbp; mov $1,%ebx; mov %ebx,%eax; pop %rbp; pop %rbx; ret", 3, 2),
        ("mov $1,%edi; mov $2,%esi; mov $3,%edx; call g; ret", 3, 3),
        ("mov $9,%ecx; .L1: mov %ecx,%eax; mov $1,%edx; add %edx,%eax; jne .L1; ret", 3, 3),
    ],
)
def test_pressure_comes_from_liveness(function, body, used, pressure):
    record = function(body)
    assert (record["registers_used"]["gpr"], record["max_register_pressure"]["gpr"]) == (used, pressure)


def test_register_totals_follow_the_cpu(function):
    assert function("ret")["registers_total"] == {"gpr": 16, "vector": 16}
    assert function("ret", "diamondrapids")["registers_total"] == {"gpr": 32, "vector": 32}
    assert function("ret", "neoverse-n1")["registers_total"] == {"gpr": 31, "vector": 32}


@pytest.mark.parametrize(
    ("body", "cpu", "expected"),
    [
        ("mov %rdi,-8(%rsp); .L1: add -8(%rsp),%rax; jne .L1; ret", X86, (1, 1, 17, 8)),
        ("sub $24,%rsp; mov %rdi,8(%rsp); push $1; mov 16(%rsp),%rax; add $32,%rsp; ret", X86, (1, 1, 2, 32)),
        ("mov 8(%rsp),%rax; mov %rax,(%rdi); ret", X86, (0, 0, 0, 0)),
        ("push %rbx; mov %rdi,%rbx; call g; pop %rbx; ret", X86, (0, 0, 0, 8)),
        ("push %rax; call g; pop %rcx; ret", X86, (0, 0, 0, 8)),
        ("sub $8,%rsp; movl $0,4(%rsp); lea 4(%rsp),%rdi; call g; mov 4(%rsp),%eax; ud2", X86, (0, 0, 0, 8)),
        # Only the callee can read the first store to 16(%rsp). The slot past the object is a spill.
        ("sub $40,%rsp; mov %rsi,24(%rsp); mov %rdx,16(%rsp); lea 8(%rsp),%rdi; call g; mov %rax,16(%rsp); "
         "call h; mov 16(%rsp),%rax; add 24(%rsp),%rax; ud2", X86, (1, 1, 2, 40)),
        # A string that points at its own buffer.
        ("lea -16(%rsp),%rax; mov %rax,-32(%rsp); mov %rsi,-24(%rsp); mov -32(%rsp),%rax; "
         "add -24(%rsp),%rax; ret", X86, (0, 0, 0, 32)),
        # Arguments: one pushed from a spill slot, one from the caller's, and one that a pop discards.
        ("sub $8,%rsp; mov %rdi,(%rsp); push (%rsp); push 24(%rsp); call g; ud2", X86, (1, 1, 2, 24)),
        ("mov %rdi,%rax; push %rax; call g; pop %rdx; ret", X86, (0, 0, 0, 8)),
        ("mov %rdi,%rax; push %rax; call g; pop %rax; ret", X86, (1, 1, 2, 8)),
        # A conversion between SSE and the x87, and the x87's own spill.
        ("movsd %xmm0,-8(%rsp); fldl -8(%rsp); fstpt -24(%rsp); fldt -24(%rsp); ret", X86, (1, 1, 2, 24)),
        ("push %rbx; mov %rdi,%rbx; call g; pop %rbx; jne f; ret", X86, (0, 0, 0, 8)),
        # The callee fills 24(%rsp), so 16(%rsp) lies within an object; the slot below it is a spill.
        ("sub $40,%rsp; mov %rsi,(%rsp); mov %rdx,16(%rsp); lea 8(%rsp),%rdi; call g; mov 16(%rsp),%rax; "
         "add 24(%rsp),%rax; add (%rsp),%rax; ud2", X86, (1, 1, 2, 40)),
        (".L1: mov %rdi,-8(%rsp); jne .L1; mov -16(%rsp),%rax; ret", X86, (1, 1, 17, 16)),
        ("sub $8,%rsp; mov %rdi,(%rsp); call g; add $8,%rsp; ret", X86, (0, 0, 0, 8)),
        ("mov %rdi,-16(%rsp); mov %rdi,-8(%rsp); mov -16(%rsp,%rsi,8),%rax; ret", X86, (0, 0, 0, 16)),
        ("push %rbp; mov %rdi,%rbp; mov %rax,8(%rbp); mov 8(%rbp),%rax; pop %rbp; ret", X86, (0, 0, 0, 8)),
        ("stp x29,x30,[sp,-32]!; mov x29,sp; str x0,[x29,24]; bl g; ldr x0,[sp,24]; ldp x29,x30,[sp],32; ret",
         "neoverse-n1", (1, 1, 2, 32)),
    ],
)  # fmt: skip
def test_spills(function, body, cpu, expected):
    record = function(body, cpu)
    assert tuple(record[key] for key in ("spills", "fills", "spill_fill_weighted", "stack_bytes")) == expected


def test_flag_spills(function):
    x86 = function("pushf; popf; kmovw %k1,-2(%rsp); kmovw -2(%rsp),%k2; ret", "skylake-avx512")
    arm = function("mrs x1,nzcv; msr nzcv,x1; ret", "neoverse-n1")
    assert [(each["flag_spills"], each["flag_fills"], each["spills"]) for each in (x86, arm)] == [
        (2, 2, 0),
        (1, 1, 0),
    ]


def test_barriers_and_widths(function):
    record = function("mfence; xchg %eax,(%rdi); xchg %eax,%ebx; vmovups (%rdi),%ymm0; movb %al,(%rsi); "
                      "lea 8(%rdi),%rax; prefetcht0 (%rdi); ret")  # fmt: skip
    assert record["barriers"] == 2
    assert record["memory_accesses"] == {"loads": {"4": 1, "32": 1}, "stores": {"1": 1, "4": 1}}


def test_verbose_values(function):
    verbose = function("movzbl (%rdi),%eax; add %esi,%eax; sete %cl; orb %cl,(%rdx); ret")["verbose"]
    del verbose["mnemonics"]
    assert verbose == {
        "alu_instructions": 3,
        "partial_register_writes": 1,
        "byte_read_modify_writes": 1,
        "back_to_back_dependencies": 3,
        "load_dependencies": 1,
        "live_ranges": 5,  # RDI, RSI, RDX, RAX and RCX
        "global_live_ranges": 0,
        "interference_edges": 7,
        "max_neighbors": 4,
        "average_neighbors": 2.8,
    }


def test_plain_labels_start_functions_only_where_nothing_flows_in(records):
    found = records(
        "first: xor %eax,%eax; again: dec %edi; jne again; call second; ret; second: ret; third: ret"
    )
    assert [(each["name"], each["loops"]) for each in found] == [("first", 1), ("second", 0), ("third", 0)]


def test_aliases_and_foreign_instructions(records):
    (record,) = records(
        ".type f,@function; .type g,@function; f:; g:; vaddps %zmm0,%zmm0,%zmm0; .byte 6; ret"
    )
    assert {record["name"], *record["aliases"]} == {"f", "g"}
    assert record["notes"][:2] == ["1 bytes are no instruction", "skylake cannot run VADDPSZrr"]


def test_a_literal_pool_is_not_code(function):
    assert function("ldr x0,=0x123456789abc; ret; .ltorg", "neoverse-n1")["instructions"] == 2


def test_code_of_another_target_is_refused(function):
    with pytest.raises(InputError, match="is aarch64 code, but skylake is x86_64"):
        function("add x0, x0, x1")


def _reachable(successors, start, without=None):
    seen, waiting = set(), [start]
    while waiting:
        if (node := waiting.pop()) != without and node not in seen:
            seen.add(node)
            waiting += successors[node]
    return seen


@given(st.lists(st.lists(st.integers(0, 7), max_size=3), min_size=8, max_size=8))
def test_loops_agree_with_their_definition(successors):
    live = _reachable(successors, 0)
    predecessors = [[source for source in live if node in successors[source]] for node in range(8)]
    expected = dict.fromkeys(live, 0)
    for header in live:
        latches = set(predecessors[header]) - _reachable(successors, 0, without=header)
        for node in {header}.union(*(_reachable(predecessors, latch, header) for latch in latches)):
            expected[node] += bool(latches)
    depths = find_loops(successors).depths
    assert {node: depths[node] for node in live} == expected


def test_an_unwind_opcode_that_pyelftools_does_not_know(function):
    assert function(".cfi_startproc; nop; .cfi_escape 0x2c; ret; .cfi_endproc")["instructions"] == 2


def test_damaged_unwind_information_gives_a_warning(tmp_path):
    (tmp_path / "code.s").write_text('f: ret\n.section .eh_frame,"a"\n.long 8, 99, 0\n')
    warnings = []
    (record,) = stats(tmp_path / "code.s", cpu=X86, warn=warnings.append)
    assert record["instructions"] == 1 and ".eh_frame cannot be read" in warnings[0]


def test_text_that_a_snippet_may_have(function):
    record = function(".intel_syntax noprefix; .REPT 2; mov eax, dword ptr[rdi]; .ENDR; ret")
    assert record["memory_accesses"]["loads"] == {"4": 2}
