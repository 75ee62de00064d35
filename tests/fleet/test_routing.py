"""Who gets which work."""

import sqlite3
from importlib.metadata import version

import pytest
from fleet.meter import Meter, ProcessMeter, meter_but_on_intel
from fleet.rig import FEW, SWEEP, machines_of, running_rig, until
from simulated_hardware import SimulatedHardware
from validate.scripted import PLANTED, import_model

from pyexegesis.api.report import load_results
from pyexegesis.core.scope import Scope
from pyexegesis.core.target_ids import parse
from pyexegesis.errors import InputError, MeasurementError
from pyexegesis.fleet import agreement
from pyexegesis.fleet.agreement import _SAMPLE_OPCODES, outliers
from pyexegesis.fleet.nodes import Worker
from pyexegesis.fleet.worker import ANNOUNCEMENT
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Settings
from pyexegesis.validate.measurer import LocalMeasurer
from pyexegesis.validate.run import Policy, run_validation


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Machines of several types, which no test may stop."""
    with running_rig(tmp_path_factory.mktemp("mixed")) as rig:
        rig.add(
            zen1={},
            zen2={},
            hidden={"lacks": ["vaes"]},
            intel={"cpu": "skylake", "cycles": 2.0},
            old={"version": version("pyexegesis") + "+0123456789ab"},
        )
        yield rig


@pytest.fixture(scope="module")
def sweep(mixed):
    return mixed.validate(Scope(SWEEP.modes, [*SWEEP.opcodes, "VAES*Yrr"]), db="sweep.db"), list(
        mixed.warnings
    )


def test_a_worker_announces_every_feature_its_meter_and_its_version(mixed):
    workers = mixed.client.scheduler_info(n_workers=-1)["workers"].values()
    announced = {each[ANNOUNCEMENT][1]: each[ANNOUNCEMENT] for each in workers}
    code, _, _, target, meter, *_ = announced["hidden"]
    assert (parse(target).processor, meter) == ("znver3", "clock")
    assert parse(target).features["avx2"] and not parse(target).features["vaes"]
    assert code != announced["old"][0]


def test_types_are_kept_apart_and_machines_of_one_type_share_a_sweep(sweep):
    results, _ = sweep
    seen = {}
    for record in results.review.records:
        seen.setdefault(record.cpu, []).append(record)
    assert [each.opcode for each in seen["skylake"]] == [each.opcode for each in seen["znver3"]]
    assert {each.details["machine"] for each in seen["skylake"]} == {"intel"}
    assert len({each.details["machine"] for each in seen["znver3"]} & {"zen1", "zen2", "hidden"}) > 1
    values = {cpu: {each.value for each in seen[cpu] if each.opcode == "VPADDDrr"} for cpu in seen}
    assert values == {"skylake": {2.0}, "znver3": {1.0}}
    assert {each.name for each in results.run.machines} == {"zen1", "zen2", "hidden", "intel"}
    assert results.review.exit_code == 0


def test_an_opcode_goes_to_the_machines_that_have_its_feature(mixed):
    results = mixed.validate(Scope(SWEEP.modes, ["VAES*Yrr"]), db="vaes.db", cpus=["znver3"])
    assert [record.status for record in results.review.records] == ["ok"] * 4
    assert "hidden" not in machines_of(results)


def test_other_code_of_the_same_version_is_refused(sweep):
    results, warnings = sweep
    assert "old" not in machines_of(results)
    [warning] = warnings
    assert warning.startswith("old is refused") and "+0123456789ab" in warning


def test_batches_are_measured_in_one_process_and_confirmed_in_another(mixed):
    scope = Scope(SWEEP.modes, ["VP[A-D]*rr"])
    results = mixed.validate(
        scope, db="pids.db", cpus=["skylake"], settings=Settings(hardware=SimulatedHardware(ProcessMeter))
    )
    readings = [check.readings for check in results.review.checks if check.key.subject.endswith("DYrr")]
    [(first, second)] = {(round(each[0]), round(each[1])) for each in readings}
    assert first != second and len(readings) > 5


def test_a_target_id_chooses_the_workers(mixed):
    results = mixed.validate(FEW, db="id.db", cpus=["znver3:vaes-"])
    assert machines_of(results) == {"hidden"}
    assert any(each.startswith("zen1 (znver3) gets no work") for each in mixed.warnings)
    assert {record.cpu for record in results.review.records} == {"znver3:vaes-"}


def test_ids_that_could_match_one_machine_are_refused(mixed):
    with pytest.raises(InputError, match="one machine could be both"):
        mixed.validate(FEW, cpus=["znver3,znver3:vaes-"])


def test_a_type_with_no_worker_exits_3_and_the_others_are_measured(mixed):
    results = mixed.validate(FEW, db="absent.db", cpus=["skylake", "haswell"])
    assert results.review.exit_code == 3
    assert "haswell" in results.review.errors[0]
    assert any(each.startswith("no worker can measure for haswell") for each in mixed.warnings)
    assert [(record.cpu, record.status) for record in results.review.records] == [("skylake", "ok")] * 2


def test_a_nightly_resume_measures_again_while_another_type_is_down(mixed):
    options = {
        "db": "nights.db",
        "cpus": ["skylake", "haswell"],
        "settings": Settings(hardware=SimulatedHardware(ProcessMeter)),
    }
    first, second = (mixed.validate(FEW, resume=True, **options) for _ in range(2))
    assert second.run.id != first.run.id and second.review.exit_code
    values = [{record.value for record in each.review.records} for each in (first, second)]
    assert values[1] and values[1].isdisjoint(values[0])
    latest = load_results(db=mixed.folder / "nights.db", warn=mixed.warnings.append)
    assert latest.run.id == second.run.id and "haswell" in latest.review.errors[0]


def test_a_type_whose_machines_cannot_measure_exits_3(mixed):
    results = mixed.validate(
        FEW, db="broken.db", settings=Settings(hardware=SimulatedHardware(meter_but_on_intel))
    )
    assert "intel is set aside: no PMU" in mixed.warnings
    assert results.review.exit_code == 3 and "skylake" in results.review.errors[0]
    assert {record.cpu for record in results.review.records} == {"znver3"}


def test_records_and_findings_are_those_of_one_machine(mixed, tmp_path):
    scope = Scope(["latency", "inverse_throughput"], ["IMUL*", "VPADDD*"])
    fleet = mixed.validate(scope, db="same.db", cpus=["znver3:vaes+"]).review
    settings = Settings(hardware=SimulatedHardware(Meter, "znver3"))
    with Executor(settings, cpu="znver3:vaes+") as executor:
        alone = run_validation(LocalMeasurer(executor), scope, Policy(tmp_path / "alone.db"), settings).review

    def comparable(review):
        return [
            each | {"host": None, "details": each["details"] | {"machine": None}}
            for each in review.as_records()
        ]

    assert fleet.standings and fleet.standings == alone.standings
    assert comparable(fleet) == comparable(alone)


def test_a_model_and_tables_reach_workers_that_cannot_open_them(mixed, tmp_path, monkeypatch):
    """Relative paths name nothing where the workers are."""
    monkeypatch.chdir(tmp_path)
    import_model(PLANTED + 'def : ProcessorModel<"skylake", PlantedModel, []>;\n', tmp_path / "mine.model")
    tables = 'target = "X86"\n[counters.Mine]\ncycles = "task-clock"\ncpus = ["skylake"]\n{}\n'
    (tmp_path / "mine.toml").write_text(tables.format(""))
    options = {
        "settings": Settings(tables="mine.toml", hardware=SimulatedHardware(Meter)),
        "model": "mine.model",
        "cpus": "skylake",
    }
    [record] = mixed.validate(Scope(["latency"], ["IMUL64rr"]), db="model.db", **options).review.records
    assert record.model == 9
    with sqlite3.connect(mixed.folder / "model.db") as connection:
        assert connection.execute("SELECT model_id FROM hosts").fetchall() == [(record.model_id,)]

    # Only the worker, which knows its CPU, sets the tables against the model.
    (tmp_path / "mine.toml").write_text(tables.format('issue = { NoSuchPort = "cpu-clock" }'))
    with pytest.raises(InputError, match=r"mine.toml.*NoSuchPort"):
        mixed.validate(FEW, db="model.db", **options)


def test_a_snippet_reaches_the_workers(mixed, add):
    if add != "ADD64rr":
        pytest.skip("this host is not x86-64, and its assembler takes only its own code")
    results = mixed.validate(Scope(["latency"], asm="imul %rax, %rax"), db="snippet.db")
    assert [(each.cpu, each.value) for each in results.review.records] == [("skylake", 2), ("znver3", 1)]


def test_a_host_that_disagrees_with_its_type_is_named_and_gets_no_work(rig, monkeypatch):
    """Though it has the other's name."""
    monkeypatch.setattr(agreement, "_SAMPLE_OPCODES", _SAMPLE_OPCODES)
    rig.add(sound={"called": "vm"}, slow={"called": "vm", "cycles": 1.5})
    results = rig.validate(FEW)
    [sound] = machines_of(results)
    [slow] = {"vm", "vm#2"} - {sound}
    assert {record.value for record in results.review.records} == {1.0}
    [warning] = rig.warnings
    assert warning.startswith(f"{slow} is set aside: it disagrees with the other znver3 machines")
    assert [each.name for each in results.run.machines if "set_aside" in each.metadata] == [slow]


def test_of_two_containers_on_one_core_one_stands_by_until_the_other_goes(rig):
    rig.add(one={"boot": "same"}, other={"boot": "same"})
    [first] = machines_of(rig.validate())
    assert "stands by" in rig.warnings[0] and "--core" in rig.warnings[0]
    rig.kill(first)
    until(lambda: first not in rig.present())
    assert machines_of(rig.validate(FEW)) == {"one", "other"} - {first}


def test_the_majority_decides_even_against_a_faster_host():
    def readings(value, odd=100):
        return {("cpu", f"OP{n}", "latency", ""): value if n < odd else 3.0 for n in range(100)}

    assert outliers({"a": readings(3.0), "b": readings(3.05), "c": readings(2.0)}).keys() == {"c"}
    assert not outliers({"a": readings(3.0), "b": readings(4.0, odd=2)})


def test_meters_are_not_mixed(rig):
    rig.add(counted={"meter": "counters"}, timed={})
    assert machines_of(rig.validate(FEW)) == {"counted"}
    assert "timed is set aside: its meter is the clock" in rig.warnings[0]


def test_a_worker_that_dask_started_is_left_alone(rig):
    async def start():
        options = {"security": rig.access.security(), "host": "127.0.0.1", "directory": str(rig.folder)}
        return await Worker(rig.access.address, nthreads=1, **options)

    worker = rig.client.sync(start)
    try:
        with pytest.raises(MeasurementError, match="no worker came"):
            rig.validate()
        assert "is left alone" in rig.warnings[0] and not worker.state.executed_count
    finally:
        rig.client.sync(worker.close)
