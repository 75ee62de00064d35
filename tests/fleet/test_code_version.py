"""Telling one pyexegesis from another of the same version."""

import shutil
from types import SimpleNamespace

import pytest

from pyexegesis.errors import MeasurementError
from pyexegesis.fleet import supervisor
from pyexegesis.fleet.supervisor import PACKAGE, SUFFIXES, code_version


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(PACKAGE, tmp_path / ".venv/pyexegesis", ignore=shutil.ignore_patterns("*.pyc"))


def test_bytecode_and_an_editors_files_make_no_difference(copy):
    for name in ("errors.py~", "errors.py.orig", ".errors.py.swp", "errors.pyc"):
        (copy / name).write_text("x")
    (copy / ".#errors.py").symlink_to("nowhere")
    assert code_version(copy) == code_version()


def test_any_change_of_code_or_tables_does(copy):
    seen = {code_version(copy)}
    for suffix in SUFFIXES:
        with next(copy.rglob(f"*{suffix}")).open("ab") as file:
            file.write(b"\n")
        seen.add(code_version(copy))
    (copy / "errors.py").rename(copy / "errors2.py")
    assert len(seen | {code_version(copy)}) == len(SUFFIXES) + 2


def test_every_kind_of_bundled_table_is_compared():
    assert {path.suffix for path in PACKAGE.rglob("data/*") if path.is_file()} <= set(SUFFIXES)


def test_a_worker_whose_files_have_changed_under_it_takes_no_work(monkeypatch):
    announced = SimpleNamespace(version="0.1.0+000000000000")
    monkeypatch.setattr(supervisor, "_announced", announced, raising=False)
    with pytest.raises(MeasurementError, match="changed on disk"):
        supervisor.prepare("run", None, "host")
