import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.errors import InputError
from pyexegesis.tables import load_isa
from pyexegesis.tables.selection import select_opcodes

ISA = load_isa("x86_64")


@pytest.mark.parametrize(
    "content",
    [
        b"ADD64rr\nIMUL64rr\n",
        b"\xef\xbb\xbfADD64rr\r\n\r\n  IMUL64rr  \r\n",
        b"add64rr\rIMUL64RR",
        b"ADD64rr, IMUL64rr; ADD64rr",
        b'Opcode\n"ADD64rr",\n,\n"IMUL64rr",\n',
        b"Nightly opcode list\n\nADD64rr\nIMUL64rr\n",
        b"# integers\nADD64rr  # the first\nIMUL64r[r]\t// the second\n",
        b'Nightly list\nnote,Opcode\n"slow, see\nSUB64rr",ADD64rr\n\n# none,SUB64rr\n,IMUL64rr\n',
        b"opcode;cycles\r\nADD64rr;1,0\r\nIMUL64rr;3,0\r\n",
        b"sep=;\r\nopcode;cycles\r\nADD64rr;1,0\r\nIMUL64rr;3,0\r\n",
        b"sep=;\nADD64rr;IMUL64rr\n",
        b"Opcodes, nightly\nADD64rr, IMUL64rr\n",
    ],
)
def test_a_list_as_people_save_it(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    assert select_opcodes(ISA, opcodes_file=tmp_path / "list") == (("ADD64rr", "IMUL64rr"), frozenset())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ADD64rr\n\nIMUL64r_\n", "list:3: unknown opcode 'IMUL64r_'; did you mean IMUL64r"),
        (b"ADD64r\nIMUL64rr\n", "list:1: unknown opcode 'ADD64r'"),
        (b"ADD64r IMUL64rrr\nSUB64rr\n", "list:1: unknown opcode 'ADD64r'"),
        (b"opcode,note\nADD64rr,a\nADD64r,b\n", "list:3: unknown opcode 'ADD64r'"),
        (b"# nothing\n", "names no opcode"),
        ("ADD64rr".encode("utf-16"), "list:1: not UTF-8"),
    ],
)
def test_a_bad_list_names_the_place(tmp_path, content, message):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(InputError, match=message):
        select_opcodes(ISA, opcodes_file=tmp_path / "list")


def test_globs_are_sweeps_and_names_are_literal():
    selection = select_opcodes(ISA, ["SUB64rr,ADD64r[rm]", "sub64rr"])
    assert selection == (("SUB64rr", "ADD64rm", "ADD64rr"), {"SUB64rr"})


@given(st.text("AD64rm*?[]!^-\\,( ", max_size=12))
def test_any_pattern_selects_opcodes_or_is_refused(text):
    with contextlib.suppress(InputError):
        assert all(name in ISA for name in select_opcodes(ISA, text).opcodes)
