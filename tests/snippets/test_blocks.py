"""Blocks as hex: reading them, and setting each up so that it can be repeated."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loops.running import observe

from pyexegesis import host
from pyexegesis.code.listing import read_listing
from pyexegesis.code.source import Source
from pyexegesis.code.user.blocks import is_block_file, read_blocks
from pyexegesis.errors import InputError
from pyexegesis.measure.blocks.code import MAY_ALIAS

on_this_host = pytest.mark.skipif(host.ARCH != "x86_64", reason="needs an x86-64 host to run x86-64 code")
TEXTS = {
    "chase": "mov (%rax),%rax",
    "two pointers": "mov %rax,(%rdi); mov (%rsi),%rbx",
    "own forwarding": "addq $1,8(%rdi)",
    "wild": "movabs $0x123456789000,%rax; mov (%rax),%rbx",
    "low": "mov 16,%rax",
    "walk": "mov (%rdi),%rax; add $4096,%rdi",
    "divisor": "xor %edx,%edx; divl 4(%rdi)",
    "product as divisor": "mov (%rbx),%ecx; imul 4(%rbx),%ecx; imul 8(%rbx),%ecx; cltd; idiv %ecx",
    "thread": "mov %fs:0x28,%rax",
    "aligned constant": "paddd 3(%rip),%xmm0",
    "equal indexes": "and $0,%ecx; and $0,%edx; mov %eax,0x10000000(%rcx); mov 0x10001000(%rdx),%ebx",
    "across pages": "movl $22,(%rax); mov $-1,%eax",
    "branch": "1: nop; jne 1b",
    "trap": "ud2",
    "x87": "fld1",
    "after them": "add %rbx,%rax",
}


@pytest.fixture(scope="module")
def seen():
    blocks = [
        b"".join(line.code for line in read_listing(Source(text), "x86_64")).hex() for text in TEXTS.values()
    ]
    found = observe(blocks=blocks)
    assert list(found) == blocks
    return dict(zip(TEXTS, found.values(), strict=True))


@on_this_host
def test_only_a_block_that_cannot_be_repeated_has_no_value(seen):
    reasons = {name: each.reason for name, each in seen.items() if each.value is None}
    assert list(reasons) == ["branch", "trap", "x87"]
    assert "is a branch" in reasons["branch"] and "`ud2`" in reasons["trap"] and "overflows" in reasons["x87"]


@on_this_host
@pytest.mark.parametrize(
    ("name", "words"),
    [("wild", "memory is mapped there"), ("low", "another displacement"), ("walk", "set back after")],
)
def test_a_note_says_what_was_done_for_its_addresses(seen, name, words):
    assert any(words in note for note in seen[name].notes)


@on_this_host
def test_an_access_across_pages_gives_only_a_bound(seen):
    assert [name for name, each in seen.items() if "crosses a page" in str(each.notes)] == ["across pages"]
    assert seen["across pages"].bound == "upper"


@on_this_host
def test_pointers_differ_within_their_pages(seen):
    values = seen["two pointers"].initial_values
    assert (int(values["RDI"], 16) - int(values["RSI"], 16)) % 4096 >= 64


@on_this_host
def test_only_an_overlap_that_may_be_false_is_doubted(seen):
    assert [name for name, each in seen.items() if MAY_ALIAS in str(each.notes)] == ["equal indexes"]


@given(
    st.lists(st.binary(min_size=1, max_size=20), min_size=1, max_size=5),
    st.sampled_from(["{}", "{},gzip", '"{}";0.5', " 0x{}  # a comment", "{}\t1"]),
    st.sampled_from(["", "hex,program\n", "\ufeffsep=;\r\n"]),
)
def test_any_spelling_of_a_file_gives_its_blocks(tmp_path_factory, blocks, row, title):
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    path.write_text(title + "\r\n".join(row.format(each.hex().upper()) for each in blocks))
    assert [each.code for each in read_blocks(path, pytest.fail)] == blocks


@pytest.mark.parametrize(
    "text",
    [
        ",hex,cycles\n10,4801d8,1.0\n11,90,0.25\n",
        'Program;Hex\r\n"gzip; fast";4801D8\r\n\ufeffProgram;Hex\r\nxz;90\r\n',
        "4801d8|hex\n\ufeff90|hex\n",
        "[0x48,0x01,0xd8]\n0x90\n",
        "{ 0x48, 0x01, 0xD8 },\n90, 12\n",
    ],
)
def test_blocks_are_found_under_their_heading_and_in_lists_of_bytes(tmp_path, text):
    (tmp_path / "b").write_text(text)
    assert [each.name for each in read_blocks(tmp_path / "b", pytest.fail)] == ["4801d8", "90"]
    assert is_block_file(tmp_path / "b")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("90\n489", ":2: '489' has an odd number"),
        ("90\nadd %rax", ":2: .* is not hex"),
        ("90\n4.80108E+11,x", ":2: a spreadsheet"),
        ("hex,weight", "there is no block"),
        ("gzip,90\ngzip,c3", "there is no block; .* headed `hex`"),
        ("id,bb\n1,90", ":2: '1' has an odd number .* the heading `hex`"),
        ("hex\n#NAME?\nn/a\n90", ":3: 'n/a' is not hex"),
        ("hex,weight\nadd %rax,1\n90,2", ":2: .* is not hex"),
    ],
)
def test_a_bad_row_is_named(tmp_path, text, words):
    (tmp_path / "b").write_text(text)
    with pytest.raises(InputError, match=words):
        read_blocks(tmp_path / "b", pytest.fail)


def test_a_row_with_no_bytes_is_left_out_with_a_warning(tmp_path):
    (tmp_path / "b").write_text("90,1\n,2\nc3,3")
    warnings = []
    assert [each.name for each in read_blocks(tmp_path / "b", warnings.append)] == ["90", "c3"]
    assert len(warnings) == 1 and ":2: a row with no bytes" in warnings[0]
