"""The one CSV reader, under results, statistics and lists of opcodes."""

import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.api.results import read_results
from pyexegesis.api.stats import compare_stats, stats
from pyexegesis.core.csv_table import find_table
from pyexegesis.errors import InputError
from pyexegesis.formats.writing import csv_cell
from pyexegesis.tables import load_isa
from pyexegesis.tables.selection import select_opcodes


@given(st.text("'\"-=+@ \t\n,;a", max_size=6))
def test_any_text_comes_back_the_same_and_is_no_formula(text):
    written = io.StringIO()
    csv.writer(written, lineterminator="\n").writerows([["id", "text"], [1, csv_cell(text)]])
    assert [cells for _, cells in find_table(written.getvalue(), {"text"}).rows()] == [["1", text]]
    assert not csv_cell(text).lstrip(" ").startswith(("=", "+", "-", "@", "\t"))


def test_an_apostrophe_before_plain_text_is_part_of_it():
    rows = find_table("id,text\n1,'quoted'\n2,'-dash\n", {"text"}).rows()
    assert list(rows) == [(2, ["1", "'quoted'"]), (3, ["2", "-dash"])]


@pytest.mark.parametrize("first", ["sep=;", '"sep=;"', "SEP=;;;", "sep=:"])
def test_a_line_that_names_the_delimiter(tmp_path, first):
    path = tmp_path / "saved.csv"
    rows = "opcode;mode;cpu;value\nADD64rr;latency;skylake;1,5\n".replace(";", ":" if ":" in first else ";")
    path.write_text(f"{first}\n{rows}")
    assert [(each.opcode, each.value) for each in read_results([path])] == [("ADD64rr", 1.5)]
    assert select_opcodes(load_isa("x86_64"), opcodes_file=path).opcodes == ("ADD64rr",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(gzip.compress(b"ret\n"), "gzip"), (b"PK\x03\x04", "zip archive")],
    ids=["gzip", "zip"],
)
@pytest.mark.parametrize(
    "read",
    [
        stats,
        lambda path: compare_stats(path, path),
        lambda path: read_results([path]),
        lambda path: select_opcodes(load_isa("x86_64"), opcodes_file=path),
    ],
)
def test_a_file_that_is_not_text_is_named_for_what_it_is(tmp_path, read, content, cause):
    (tmp_path / "given").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "given")
