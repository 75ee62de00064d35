"""Users' text to bytes, with the host's assembler and with llvm-mc."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis import host
from pyexegesis.code.linking import link
from pyexegesis.code.listing import read_listing
from pyexegesis.code.regions import read_regions
from pyexegesis.code.source import Source
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES

FOREIGN = next(arch for arch in ARCHES if arch != host.ARCH)


def assemble_code(source, arch):
    return link(*read_regions(source, arch)).code


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("addq %rbx, %rax; nop", "4801d890"),
        ("add rax, rbx # not %rcx", "4801d8"),
        (".intel_syntax noprefix\nadd rax, rbx\n.att_syntax\naddq %rbx, %rax", "4801d84801d8"),
        ("ADD RAX, QWORD PTR [RBX]", "480303"),
        ("push rax", "50"),
        ("push 5", "6a05"),
        ("stosd", "ab"),
        ("incl 16", "ff042510000000"),
        (".globl f\nf: jmp f", "ebfe"),
        (".macro twice what\n\\what\n\\what\n.endm\ntwice nop", "9090"),
        ('.ascii "\\"\\\\"', "225c"),
        ('.LONG 1; .ascii ".L 1B"', "010000002e4c203142"),
        (".intel_syntax noprefix\nmov eax, dword ptr[rdi]", "8b07"),
        (".loc 1 2 3 view .LVU1; nop\n.intel_syntax noprefix\nmovsx rax, edi", "904863c7"),
        ("vaddps %zmm0, %zmm1, %zmm2", "62f1744858d0"),
    ],
)
def test_x86(text, code):
    assert assemble_code(Source(text), "x86_64").hex() == code


def test_every_aarch64_feature_is_on():
    assert (
        assemble_code(Source(".arch armv8-a\nadd z0.s, z0.s, z1.s; nop"), "aarch64").hex()
        == "0000a1041f2003d5"
    )


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nop\n\nfrob 1", r"x.s:3: .*\n +frob 1"),
        ('# 70 "main.c"\nfrob', "x.s:2: "),
        (".macro m a\nnop\nfrob \\a\n.endm\nm 1", r"x.s:3: .*\n +frob"),
        ("nop\n.quad missing", "x.s:2: the symbol 'missing' is not defined"),
        ("nop\n.quad .L3", "x.s:2: the symbol '.L3' is not defined"),
        ("nop\n.quad 1f", "x.s:2: "),
        ("nop\n.quad here\n.data\nhere:", "x.s:2: .*only to a linker"),
        ("nop\n.rept 3\nnop", "x.s:2: "),
        ("# nothing", "no instructions"),
        ("nop\nn\0p", "x.s:2: a NUL byte"),
        ("nop\n.rept 2000000000\nnop\n.endr", "x.s:2: .*limit of 1 MiB"),
        (".rept 2000\n.rept 2000\nnop\n.endr\n.endr", "x.s:2: .*limit of 1 MiB"),
        ("nop\n.zero 2000000", "x.s:2: .*limit of 1 MiB"),
        (".zero 2000000000", "limit of"),
        (".fill 2000000000, 8, 1", "limit of"),
    ],
)
def test_errors_name_their_place(arch, text, message):
    with pytest.raises(InputError, match=message):
        assemble_code(Source(text, "x.s"), arch)


def test_a_computed_count_meets_the_assemblers_limits():
    with pytest.raises(InputError, match=r":\d: assembling exceeded the limit"):
        assemble_code(Source(f".rept 1000*1000*1000\n{'nop;' * 50}\n.endr"), host.ARCH)


def test_code_that_is_only_looked_at_may_name_symbols():
    found = read_listing(Source("call puts; mov .LC0(%rip), %eax"), "x86_64")
    assert [line.instruction.opcode.name for line in found] == ["CALL64pcrel32", "MOV32rm"]


def test_a_foreign_target_needs_llvm_mc(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="needs llvm-mc"):
        assemble_code(Source("nop"), FOREIGN)


@given(
    st.lists(st.sampled_from(["nop", ".byte", ".rept", ".endr", " 1", "a", *'\n;:,"\\#(é']), max_size=8).map(
        "".join
    )
)
def test_any_text_is_assembled_or_refused(text):
    try:
        assert assemble_code(Source(text, "x.s"), host.ARCH)
    except InputError as error:
        assert str(error).startswith("x.s:")
