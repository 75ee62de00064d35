import pytest
from hypothesis import given
from hypothesis import strategies as st

from generators.tables import unpacked
from pyexegesis.errors import InputError
from pyexegesis.tables import pack as container
from pyexegesis.tables.pack import Pack, Rows, pack, split_rows

ENTRIES = {"numbers": list(range(50)), "text": "µop", "nested": {"a": [None, True]}}
DATA = pack("sample", 3, ENTRIES)


def test_entries_read_back():
    assert dict(Pack(DATA, "sample", 3)) == ENTRIES


def test_unpacked_content_tells_files_apart():
    assert unpacked(DATA) == unpacked(pack("sample", 3, dict(ENTRIES)))
    assert unpacked(DATA) != unpacked(pack("sample", 3, ENTRIES | {"text": "uop"}))
    assert unpacked(DATA) != unpacked(pack("sample", 4, ENTRIES))


@pytest.mark.parametrize(("kind", "version"), [("sample", 4), ("other", 3)])
def test_another_kind_or_version_is_refused(kind, version):
    with pytest.raises(InputError, match=r"old\.pack: holds 'sample' data of version 3"):
        Pack(DATA, kind, version, "old.pack")


def test_a_foreign_or_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"notes\.txt: not a pyexegesis sample file"):
        Pack(b"hello", "sample", 3, "notes.txt")
    with pytest.raises(InputError, match=r"cannot read .*absent"):
        Pack.open(tmp_path / "absent", "sample", 3)


def test_every_truncation_is_refused():
    for size in range(len(DATA)):
        with pytest.raises(InputError):
            dict(Pack(DATA[:size], "sample", 3))


@given(st.integers(0, len(DATA) - 1), st.integers(1, 255))
def test_a_changed_byte_never_gives_other_content(position, mask):
    damaged = bytearray(DATA)
    damaged[position] ^= mask
    try:
        content = dict(Pack(bytes(damaged), "sample", 3))
    except InputError:
        return
    assert content == ENTRIES


def test_an_entry_past_the_limit_is_refused():
    data = pack("sample", 3, {"large": "0" * container.MAX_ENTRY_BYTES})
    with pytest.raises(InputError):
        Pack(data, "sample", 3)["large"]


@given(st.dictionaries(st.text(max_size=3), st.integers()), st.text(max_size=3))
def test_rows_behave_as_the_dictionary(table, key):
    rows = Rows(Pack(pack("sample", 1, split_rows("t", table, 4)), "sample", 1), "t")
    assert rows.get(key) == table.get(key)
    assert list(rows.items()) == sorted(table.items())
    assert len(rows) == len(table)
