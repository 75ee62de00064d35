import bz2
import csv
import gzip
import io
import json
import lzma
import os
from types import MappingProxyType

import pytest

from pyexegesis.core.files import decode_text, open_output, read_text
from pyexegesis.errors import InputError
from pyexegesis.formats.writing import sweep_encoder, table, write_records


def test_a_failed_run_keeps_the_old_file_and_what_it_had_written(tmp_path):
    path = tmp_path / "results"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), open_output(path) as stream:
        stream.write("new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert [partial.read_text() for partial in tmp_path.glob("*.partial")] == ["new"]


def test_replacing_a_file_keeps_its_links_and_permissions(tmp_path):
    path, link = tmp_path / "results", tmp_path / "latest"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    with open_output(link) as stream:
        stream.write("new")
    assert (path.read_text(), link.is_symlink(), os.stat(path).st_mode & 0o777) == ("new", True, 0o600)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_closed_standard_output_is_an_error(monkeypatch):
    monkeypatch.setattr("sys.stdout", None)
    with pytest.raises(InputError, match="closed"), open_output(None):
        pass


def test_an_endless_file_is_refused_at_the_limit():
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_text("/dev/zero", 1 << 20)


def test_users_text_is_no_formula_in_a_spreadsheet(capsys):
    write_records([{"text": "=1+1", "number": -1, "list": ["=1"]}], "csv", None)
    assert list(csv.reader(io.StringIO(capsys.readouterr().out)))[1] == ["'=1+1", "-1", '["=1"]']


def test_users_text_is_no_command_to_a_terminal():
    assert "\x1b" not in table([{"text": "\x1b[2J"}])


def test_a_long_table_is_laid_out_as_a_short_one():
    rows = [
        {"name": "1e5", "two\nlines": 0.5, "count": 1234567890, "flag": True, "note": ""},
        {"name": " a long name", "two\nlines": None, "count": 2, "flag": False, "note": "a\tb"},
    ]
    *heading, first, second = table(rows).split("\n")
    assert first.split() == ["1e5", "0.50", "1234567890", "True"]
    assert table(rows * 1000).split("\n") == heading + [first, second] * 1000


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(b"nop"), "gzip"),
        (lzma.compress(b"nop"), "xz"),
        (bz2.compress(b"nop"), "bzip2"),
        (bytes.fromhex("28b52ffd0458190000") + b"nop", "zstd"),
        (b"PK\3\4\x14\0", "zip"),
        (b"a.s".ljust(257, b"\0") + b"ustar  \0", "tar"),
        (b"\x7fELF\2\1\1\0", "ELF"),
        (b"!<arch>\na.o/", "but an archive"),
        (b"!<thin>\n// ", "thin archive"),
        (b"SQLite format 3\0\x10\0", "SQLite"),
        *[("nop\n".encode(name), "UTF-16") for name in ("utf-16", "utf-16-le", "utf-16-be")],
        ("nop".encode("utf-32"), "UTF-32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_text_is_named_for_what_it_is(data, cause):
    with pytest.raises(InputError, match=cause):
        decode_text(data, "file")


def test_text_that_only_starts_like_another_format_is_read():
    assert decode_text(b"BZhi: nop\r\n", "file") == "BZhi: nop\n"


@pytest.mark.parametrize("text", ["plain", "caf\xe9", "\udcff", 'a "b", c: d\n'])
def test_a_sweep_s_json_is_the_standard_library_s(text):
    record = {"name": text, "values": (1.5, None, 2), "details": MappingProxyType({"a": {}})}
    assert sweep_encoder()(record) == json.dumps(record, default=dict)
