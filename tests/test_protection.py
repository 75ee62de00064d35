"""No output replaces an input or a history, and a run that fails keeps the old file."""

import os
import shutil

import pytest
from validate.scripted import night

from pyexegesis.api import report
from pyexegesis.api.model import import_model
from pyexegesis.core.files import default_history, open_output
from pyexegesis.errors import InputError

DRY_RUN = "--mode latency --cpu skylake --dry-run"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    results = night("lab.db", {("ADD64rr", "latency"): 2})
    report.write_accepted(results, "accepted")
    (tmp_path / "a.s").write_text("addq %rax, %rax\n")
    (tmp_path / "flags").write_text("--mode=latency --mcpu=skylake --opcode-name=ADD64rr\n")
    (tmp_path / "top.td").write_text('include "part.td"\n')
    (tmp_path / "part.td").write_text("def A;\n")
    (tmp_path / "outer.s").write_text('.include "a.s"\n')
    os.symlink("lab.db", "link")
    os.link("lab.db", "hard.db")
    os.link("a.s", "hard.s")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("report lab.db --html lab.db", "history"),
        ("history prune --keep 0 --db lab.db --output link", "history"),
        ("validate --opcode ADD64rr --output new.db --db ./new.db", "history"),
        ("validate --opcode ADD64rr --db new.db --write-accepted new.db-journal", "history"),
        (f"measure {DRY_RUN} --snippet a.s --output hard.s", "an input"),
        ("model check top.td --output part.td", "an input"),
        ("model import top.td --output lab.db", "history"),
        ("predict --cpu skylake --snippet outer.s --output a.s", "an input"),
        ("stats a.s --output ./a.s", "an input"),
        ("stats - --output a.s", "an input"),
        ("report lab.db --accepted accepted --junit accepted", "an input"),
        ("report lab.db --html page --junit ./page", "two options"),
        ("validate --opcode ADD64rr --html /proc/page.html", "cannot write"),
        ("validate --opcode ADD64rr --write-accepted a.s", "a.s:1"),
        ("compat --mode=latency --snippets-file=a.s --benchmarks-file=a.s", "an input"),
        ("compat @flags --benchmarks-file=flags", "an input"),
        ("compat @flags --dump-object-to-disk=lab.db", "history"),
    ],
)
def test_a_harmful_output_is_refused_before_anything_is_done(cli, folder, line, cause):
    before = contents(folder)
    with open("a.s") as stdin:
        assert cause in cli(*line.split(), expect=1 if "compat" in line else 2, stdin=stdin).stderr
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["lab.db", "link", "hard.db", "lab.db-journal", "lab.db-wal", "default"])
def test_no_writer_replaces_a_history_that_was_not_named(folder, name):
    before = contents(folder)
    with (
        pytest.raises(InputError, match="history"),
        open_output(default_history() if name == "default" else name),
    ):
        pass
    assert contents(folder) == before


@pytest.mark.parametrize("write", [report.write_html, report.write_junit, report.write_tablegen])
def test_the_api_does_not_write_a_report_over_what_it_was_made_from(folder, write):
    with pytest.raises(InputError, match="an input"):
        write(report.load_results(["lab.db"], accepted="accepted"), folder / "accepted")


def test_the_api_does_not_write_a_model_over_its_source(folder):
    shutil.copy("top.td", "top")
    with pytest.raises(InputError, match="an input"):
        import_model(folder / "top", "top")


def test_an_accepted_file_is_read_and_updated_in_one_run(cli, folder):
    (folder / "accepted").write_text("# mine\n")
    cli("report", "lab.db", "--accepted", "accepted", "--write-accepted", "accepted")
    assert (folder / "accepted").read_text().startswith("# mine\nznver3 ADD64rr")


def test_exit_3_keeps_the_old_output_and_says_where_the_new_one_is(cli, folder):
    shutil.copy("a.s", "keep.json")
    done = cli("measure", *DRY_RUN.split(), "--opcode=HLT", "--format=json", "-o", "keep.json", expect=3)
    (partial,) = folder.glob("keep.json.*.partial")
    assert (folder / "keep.json").read_text() == (folder / "a.s").read_text()
    assert partial.name in done.stderr and partial.read_text().endswith("]\n")


def test_what_a_run_with_the_same_process_id_left_is_kept(folder):
    left = folder / f"a.s.{os.getpid()}.partial"
    left.write_text("earlier")
    with open_output("a.s") as stream:
        stream.write("new")
    assert ((folder / "a.s").read_text(), left.read_text()) == ("new", "earlier")


def test_a_descriptor_is_appended_to(folder):
    with open("a.s", "a") as log, open_output(f"/dev/fd/{log.fileno()}") as stream:
        stream.write("more")
    assert (folder / "a.s").read_text() == "addq %rax, %rax\nmore"
