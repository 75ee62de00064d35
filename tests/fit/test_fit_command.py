"""`model fit` on saved results, its file, and `--model measured`."""

import json
import shutil
from pathlib import Path

import pytest

from pyexegesis.api.fit import fit
from pyexegesis.api.model import show_opcodes
from pyexegesis.api.predict import predict
from pyexegesis.api.report import load_results
from pyexegesis.errors import InputError
from pyexegesis.model import fitted
from pyexegesis.validate import fit as fitting
from pyexegesis.validate.kept_model import model_path

RESULTS = Path(__file__).parents[1] / "released/files/results.jsonl"


@pytest.fixture(scope="module")
def saved(tmp_path_factory, cli):
    path = tmp_path_factory.mktemp("saved") / "saved.model"
    return path, cli("model", "fit", RESULTS, "--output", path, "--format", "jsonl")


def test_a_model_of_saved_results_agrees_with_them_on_any_host(saved):
    path, done = saved
    assert done.records[0]["opcodes"] > 0 and "widths were not measured" in done.stderr
    measured = {
        (record["opcode"], record["mode"]): record["value"] for record in map(json.loads, RESULTS.open())
    }
    [record] = predict(opcodes="IMUL64rr", model=path)
    assert (record["cpu"], record["model_id"]) == (done.records[0]["cpu"], done.records[0]["model_id"])
    assert record["rthroughput"] == pytest.approx(measured["IMUL64rr", "inverse_throughput"], rel=0.03)
    assert show_opcodes("IMUL64rr", model=path)[0]["chain"]
    findings = load_results([RESULTS], model=path).review.findings
    assert not [check.key for check, _ in findings if check.observation.opcode and check.key.mode != "uops"]


def test_a_fitted_model_is_no_base_for_another(saved, tmp_path):
    with pytest.raises(InputError, match="`model import`"):
        fit(RESULTS, tmp_path / "again.model", model=saved[0])


def test_a_later_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(fitted, "FIT_VERSION", fitted.FIT_VERSION + 1)
        fit(RESULTS, tmp_path / "first.model", warn=lambda _: None)
    with pytest.raises(InputError, match="make it again with `model fit`"):
        predict(opcodes="IMUL64rr", model=shutil.copy(tmp_path / "first.model", tmp_path / "later.model"))


def test_bad_input_names_its_cause(tmp_path):
    two = tmp_path / "two.jsonl"
    text = RESULTS.read_text()
    two.write_text(text + text.replace('"cpu": "znver4"', '"cpu": "znver5"'))
    for arguments, message in [
        ((RESULTS,), "give --output"),
        ((RESULTS, "-"), "needs a file"),
        ((two, two), "two.jsonl"),
        ((two, tmp_path / "a.model"), "results of znver4, znver5; a model is of one CPU"),
    ]:
        with pytest.raises(InputError, match=message):
            fit(*arguments)
    assert two.read_text().startswith(text) and not (tmp_path / "a.model").exists()


def test_measured_is_made_once_and_again_if_it_is_damaged(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    kept, made, warnings = Path(model_path()), [], []
    kept.parent.mkdir(parents=True)
    monkeypatch.setattr(fitting, "fit_host", lambda *_, **__: made.append(shutil.copy(saved[0], kept)))

    def times_made():
        [record] = predict(opcodes="IMUL64rr", model="measured", warn=warnings.append)
        assert record["model_id"].startswith("measured+") and len(warnings) == len(made)
        return len(made)

    assert (times_made(), times_made()) == (1, 1)
    kept.write_bytes(kept.read_bytes()[:-1])
    assert times_made() == 2
