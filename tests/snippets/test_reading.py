"""From a user's file to the code and state that will run. Nothing here is executed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.arch import layout
from pyexegesis.arch.values import lanes
from pyexegesis.code.generate.generator import target_for
from pyexegesis.code.regions import read_regions
from pyexegesis.code.source import Source
from pyexegesis.code.user.annotations import Annotations
from pyexegesis.code.user.snippet import read_snippet
from pyexegesis.errors import InputError
from pyexegesis.model.processor import resolve


def read(code, *annotations, cpu="znver4"):
    text = "".join(f"# LLVM-EXEGESIS-{annotation}\n" for annotation in annotations) + code
    return read_snippet(*read_regions(Source(text, "x.s"), resolve(cpu).arch), resolve(cpu))


def is_pointer(value):
    return layout.SCRATCH.start < value < layout.SCRATCH.end


@pytest.mark.parametrize(
    ("annotations", "register", "value"),
    [
        (["DEFREG RAX 0x10"], "RAX", 16),
        (["DEFREG RAX 10"], "RAX", 16),
        (["defreg\t%rax\tFF  # a remark"], "RAX", 255),
        (["DEFREG RAX -1"], "RAX", 2**64 - 1),
        (["DEFREG EAX 1ffffffff"], "RAX", 2**32 - 1),
        (["DEFREG AH 12", "DEFREG AL 34"], "RAX", 0x1234),
        (["DEFREG RSP 0"], "RSP", 0),
        (["DEFREG XMM1 f2"], "XMM1", 2**128 - 14),
        (["DEFREG XMM1 0f2"], "XMM1", 0xF2),
        (["DEFREG XMM1 0xf2"], "XMM1", 0xF2),
        (["DEFREG MXCSR 9fc0"], "MXCSR", 0x9FC0),
        (["DEFREG K1 ff"], "K1", 0xFF),
        (["LIVEIN RDI"], "RDI", layout.DATA),
    ],
)
def test_register_values(annotations, register, value):
    assert read("nop", *annotations).snippet.registers[register] == value


def test_addresses_and_contents():
    for address in ("0x200000", "2097152"):
        snippet = read("nop", "MEM-DEF m 5 a0b", f"MEM-MAP m {address}", "SNIPPET-ADDRESS 300000").snippet
        assert snippet.mappings == ((0x200000, b"\x0b\x0a\x0b\x0a\x0b", "m"),)
        assert snippet.address == 0x300000


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        (["DEFREG RAX 1g"], "not a hexadecimal number"),
        (["DEFREG RAX"], "wrong number of fields"),
        (["DEFREG RAXX 1"], "did you mean RAX"),
        (["DEFREG RAX 10000000000000000"], "does not fit"),
        (["DEFREG RIP 1"], "cannot be given a value"),
        (["DEF-REG RAX 1"], "did you mean DEFREG"),
        (["MEM-MAP m 2097152"], "MEM-DEF must come first"),
        (["MEM-DEF m 99999999999 00"], "limit of 256 MiB"),
        (["MEM-DEF m 1 00", "MEM-DEF m 1 00"], "defined twice"),
        (["MEM-DEF m 8 00", "MEM-MAP m 200000"], "page size"),
        (["MEM-DEF m 8 00", "MEM-MAP m 0"], "cannot map"),
        (["MEM-DEF m 8 00", "MEM-MAP m 0x70000000"], "the harness's"),
        (["MEM-DEF m 70000 00", "MEM-MAP m 0x200000", "MEM-MAP m 0x210000"], "overlaps the memory of x.s:2"),
        (["LOOP-REGISTER R8"], "the snippet writes it"),
        (["DEFREG R9D 1", "LOOP-REGISTER R9"], "DEFREG sets it"),
        (["LOOP-REGISTER XMM0"], "general register"),
    ],
)
def test_a_bad_annotation_gives_its_line(annotations, cause):
    with pytest.raises(InputError, match=f"x.s:{len(annotations)}: .*{cause}.*\n.*{annotations[-1]}"):
        read("movq $5, %r8", *annotations)


def test_only_a_comment_that_starts_with_the_mark_is_an_annotation():
    registers = read("nop // LLVM-EXEGESIS-DEFREG RAX 1\n## LLVM-EXEGESIS-DEFREG RBX 1").snippet.registers
    assert "RAX" in registers and "RBX" not in registers


WORDS = "DEFREG LIVEIN MEM-DEF MEM-MAP SNIPPET-ADDRESS LOOP-REGISTER RAX ST(1) m 0 -0x 4096 0x10000 ٣ # /* \n"


@given(st.lists(st.lists(st.sampled_from(WORDS.split(" ")), max_size=4).map(" ".join), max_size=3))
def test_any_annotation_is_read_or_refused_with_its_line(annotations):
    text = "".join(f"# LLVM-EXEGESIS-{annotation}\n" for annotation in annotations)
    try:
        Annotations(Source(text, "x.s"), "x86_64", 4096)
    except InputError as error:
        assert str(error).split(":")[1].isdigit()


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("lock incq (%rdi)", "f048ff07"),
        ("rep stosb", "f3aa"),
        (".byte 0x0f,0x1f,0x00", "0f1f00"),
        ("subl %eax, %eax", "29c0"),
        (".byte 0x48,0x03,0xc3, 0x40,0x90, 0x06", "4803c3409006"),
        ("1: dec %ecx; jnz 1b; {disp32} jmp 2f; 2: lock addw $1,(%rdi)", "ffc975fce90000000066f0830701"),
    ],
)
def test_the_bytes_are_those_written_and_the_listing_gives_them_again(text, code):
    snippet = read(text).snippet
    assert b"".join(line.code for line in snippet.lines).hex() == code
    assert read_regions(Source("\n".join(snippet.asm)), "x86_64")[0].code.hex() == code


def test_the_counter_is_out_of_the_snippets_way():
    assert read("movq $5,%r8; mov $5,%r15b", "DEFREG R12 0").snippet.counter in ("R13", "R14")
    assert read(".irp n,8,9,10,11,12,13,14,15\ninc %r\\n\n.endr").snippet.counter is None


def test_undeclared_registers_get_safe_values_and_a_note():
    user = read(
        "mov %rsi,%rbx; add %r8,%rbx; mov (%rbx,%r9,8),%r10; div %rcx; mulpd %xmm1,%xmm0; xor %r11,%r11"
    )
    registers = user.snippet.registers
    assert is_pointer(registers["RSI"]) and "RBX" not in registers and "R11" not in registers
    assert [registers[name] for name in ("R8", "R9", "RDX", "RCX")] == [0, 0, 0, 1]
    assert registers["XMM0"] == lanes(1.0, "f64", 128)
    assert "RSI = a pointer into scratch memory" in user.notes[0]


def test_a_loaded_address_is_valid_too():
    snippet = read("mov 8(%rax),%rax").snippet
    assert int.from_bytes(snippet.memory[0].content[:8], "little") == snippet.registers["RAX"]
    assert snippet.rewound == ()


@pytest.mark.parametrize(
    ("text", "rewound"),
    [
        ("add $64,%rdi; mov (%rdi),%rax; inc %rbx", "RDI"),
        ("mov %rbx,(%rdi,%rax); add $256,%rax", "RAX"),
        ("mov (%rdi,%rax,8),%rbx; dec %rax", "RAX"),
        ("movslq %eax,%rcx; lea (%rdi,%rcx,4),%rsi; mov (%rsi),%ebx; inc %eax", "RAX"),
        ("mov %rax,%rcx; shl $8,%rcx; add %rdi,%rcx; mov (%rcx),%rbx; inc %rax", "RAX"),
        ("mov (%rdi),%bl; add %rcx,%rdi; inc %rcx", "RCX RDI"),
        ("mov (%rdi,%r8),%bl; mov %r9,%r8; mov %r10,%r9; mov %r11,%r10; add $64,%r11", "R10 R11 R8 R9"),
        ("bt %rax,(%rdi); add $512,%rax", "RAX"),
        ("movsq", "RDI RSI"),
        ("push %rax", "RSP"),
        ("mov (%rdi,%rax),%rax", ""),
        ("div %rcx", ""),
        ("xor %eax,%eax; 1: mov (%rdi,%rax),%bl; inc %eax; cmp $9,%eax; jb 1b", ""),
    ],
)
def test_whatever_moves_an_address_on_is_set_back(text, rewound):
    user = read(text)
    assert sorted(user.snippet.rewound) == rewound.split() and not user.walks_on
    assert sum(map(is_pointer, user.snippet.registers.values())) == ("%rdi" in text) + 2 * (text == "movsq")


@pytest.mark.parametrize(
    ("text", "rewound"),
    [
        ("str x1, [x0, x2, lsl #3]; sub x2, x2, #32", "X2"),
        ("ldr w1, [x0, w2, sxtw]; add w2, w2, #64", "X2"),
        ("lsl x3, x2, #6; add x3, x3, x0; ldr x1, [x3]; add x2, x2, #1", "X2"),
        ("ld1b z0.b, p0/z, [x0, x2]; incb x2", "X2"),
        ("stp x0, x1, [sp, #-16]!", "SP"),
    ],
)
def test_aarch64_indexes_are_set_back(text, rewound):
    snippet = read(text, cpu="neoverse-v2").snippet
    assert snippet.rewound == (rewound,) and not is_pointer(snippet.registers[rewound])


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, ["and x2, x2, xzr"]),
        (2**64 - 8, ["movk x2, #65528", *[f"movk x2, #65535, lsl #{shift}" for shift in (16, 32, 48)]]),
    ],
)
def test_aarch64_sets_every_bit_of_an_index_back(value, text):
    tail = target_for(resolve("neoverse-v2")).harness.loop_end(4, "X28", False, (("X2", value),))
    assert tail.startswith(read_regions(Source("\n".join(text)), "aarch64")[0].code)


def test_a_declared_register_walks_on_only_in_the_users_own_memory():
    text = "mov (%rdi,%rax),%rbx; add $64,%rax"
    assert read(text, "DEFREG RAX -400").snippet.rewound == ("RAX",)
    mapped = "MEM-DEF m 4096 00", "MEM-MAP m 0x200000", "DEFREG RDI 200000"
    assert read(text, *mapped, "DEFREG RAX 0").snippet.rewound == ()


@pytest.mark.parametrize(
    ("text", "walks_on"),
    [
        ("mov (%rsp),%rax; mov %rbx,(%rdi,%rax); addq $8,(%rsp)", True),
        ("mov (%rsi),%rax; mov (%rax),%bl; add $8,%rax; mov %rax,(%rsi)", True),
        ("vpgatherdd (%rdi,%zmm1,4),%zmm0{%k1}; vpaddd %zmm2,%zmm1,%zmm1", True),
        ("vpgatherdd (%rdi,%zmm1,4),%zmm0{%k1}", False),
        ("mov %rax,(%rax); mov (%rax),%rax", False),
    ],
)
def test_a_walk_that_cannot_be_set_back_is_known(text, walks_on):
    assert read(text).walks_on == walks_on


def test_a_rep_prefix_repeats_in_every_iteration():
    assert read("rep stosb", "DEFREG RCX 40").snippet.asm[0] == "movabsq $64, %rcx"
    assert len(read("mov $8,%ecx; rep stosb", "DEFREG RCX 40").snippet.asm) == 2


@pytest.mark.parametrize(
    ("text", "keeps"),
    [("adc %rax,%rbx", True), ("inc %rcx; adc %rax,%rbx", True), ("cmp %rax,%rbx; setl %cl", False)],
)
def test_the_loop_keeps_flags_that_the_next_iteration_reads(text, keeps):
    assert read(text).snippet.keeps_flags == keeps


def test_the_x87_stack_is_filled_only_as_deep_as_it_is_read():
    assert [name for name in read("fld1; faddp %st,%st(2)").snippet.registers if "ST" in name] == [
        "ST0",
        "ST1",
    ]


def test_a_file_as_people_save_it(tmp_path):
    clean = (
        "# LLVM-EXEGESIS-MEM-DEF page 64 ab\n# LLVM-EXEGESIS-MEM-MAP page 0x200000\n.intel_syntax noprefix\n"
    )
    clean += ".rept 2\n1: add rax, 0xa # LLVM-EXEGESIS-DEFREG RAX ff\njz 1f\njnz 1b\n1:\n.endr\n"
    clean += "lock inc qword ptr [rdi]\n"
    found = []
    for text in (clean, "\ufeff\r\n" + clean.replace("\n", " \r\n\r\n"), clean.upper(), clean.lower()):
        (tmp_path / "x.s").write_bytes(text.encode())
        user = read_snippet(*read_regions(Source.of(tmp_path / "x.s"), "x86_64"), resolve("znver4"))
        found.append((user.snippet.lines, user.initial_values))
    assert found == [found[0]] * 4


def test_aarch64():
    text = (
        "ldr x1, [x0, x2]; fmul d0, d0, d1; add x3, x3, #1 // LLVM-EXEGESIS-DEFREG x3 7\nldr q2, [x29], #16"
    )
    snippet = read(text, cpu="neoverse-n1").snippet
    registers = snippet.registers
    assert is_pointer(registers["X0"]) and (registers["X2"], registers["X3"]) == (0, 7)
    assert registers["Q1"] == lanes(1.0, "f64", 128) and snippet.rewound == ("FP",)


def test_aarch64_flags_and_cache_maintenance():
    snippet = read("subs w2, w2, #1; cset w3, ne; dc zva, x5", cpu="neoverse-n1").snippet
    assert is_pointer(snippet.registers["X5"]) and not snippet.keeps_flags
