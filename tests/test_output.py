import csv
import io
import os

import pytest

from pyexegesis.errors import InputError
from pyexegesis.files import open_output, read_text
from pyexegesis.report.formats import table, write_records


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
