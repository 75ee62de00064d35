from validate.scripted import ScriptedMeasurer, states

from pyexegesis.analysis.checks import Result
from pyexegesis.api.report import load_results
from pyexegesis.core.measurement import MODES
from pyexegesis.core.observation import Observation, Ports
from pyexegesis.core.scope import Scope
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Settings
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.measure.workers import WorkerProcess
from pyexegesis.validate import measurer
from pyexegesis.validate.run import Policy, run_validation
from pyexegesis.validate.sharing import Sharing


def result(uops, value):
    ports = Ports({"p01": uops})
    return Result(Observation("ADD64rr", "uops", "znver3", "x86_64", None, "ok", value=value, ports=ports))


def test_equal_values_become_one_object_and_no_number_changes_its_type_or_sign():
    results = [result(1, 0.0), result(1.0, -0.0), result(1, 1), result(1.0, 1.0)]
    shared = list(map(Sharing(), results))
    assert repr(shared) == repr(results)
    assert shared[0].observation.ports.uops is shared[2].observation.ports.uops


def test_a_run_that_keeps_no_snippets_stores_them_and_finds_the_same(tmp_path):
    hardware = {("IMUL64rr", mode): 5 for mode in MODES}
    scope, db = Scope(MODES, ["IMUL64rr"]), tmp_path / "brief.db"
    whole = ScriptedMeasurer(hardware).night(tmp_path / "whole.db", scope)
    brief = run_validation(ScriptedMeasurer(hardware), scope, Policy(db), Settings(), keep_snippets=False)
    assert len(states(brief)) == len(MODES) and states(brief) == states(whole)
    assert [each.asm for each in brief.review.records] == [()] * len(MODES)
    assert load_results(db=db).review.records == load_results(db=tmp_path / "whole.db").review.records


def test_a_long_round_goes_on_in_new_interpreters(monkeypatch):
    monkeypatch.setattr(measurer, "_MOST_SUBJECTS_OF_PROCESS", 1)
    started = []
    fork = WorkerProcess._fork
    monkeypatch.setattr(
        WorkerProcess, "_fork", lambda self, fresh: (started.append(fresh), fork(self, fresh))
    )
    names = ["ADD64rr", "SUB64rr", "XOR64rr", "AND64rr", "OR64rr"]
    with Executor(Settings(dry_run=True), cpu="znver3") as executor:
        work = {"znver3": [OpcodeTask(name, "latency") for name in names]}
        found = [each.observation for each in measurer.LocalMeasurer(executor).measure(work, 7)]
    assert started == [False, True]
    assert [(each.opcode, each.status, each.seed) for each in found] == [
        (name, "planned", 7) for name in names
    ]
