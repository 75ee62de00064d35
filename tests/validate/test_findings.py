"""What becomes a finding. znver3's model gives ADD64rr and SUB64rr a latency of 1, and IMUL64rr 3."""

import json

import pytest
from validate.scripted import ScriptedMeasurer, night, states

from pyexegesis import host
from pyexegesis.analysis.ranking import FREQUENCY_FORMAT_VERSION, frequency_path, per_million
from pyexegesis.api.validate import Scope
from pyexegesis.core.measurement import Measurement
from pyexegesis.isa import ARCHES
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Settings
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.measure.uops.counting import BOTH, PADDING
from pyexegesis.tables import load_isa

ADD, SUB, IMUL = (("ADD64rr", "latency"), ("SUB64rr", "latency"), ("IMUL64rr", "latency"))
QUIET = {(name, "latency"): 1 for name in ("AND64rr", "OR64rr", "XOR64rr", "AND32rr", "OR32rr", "XOR32rr")}


@pytest.mark.parametrize(
    ("reading", "is_finding"),
    [
        (3.3, False),
        (3.4, True),
        (2.6, True),
        (("upper", 5), False),
        (("upper", 3), False),
        (("upper", 2), True),
    ],
)
def test_a_bound_refutes_only_from_its_side(db, reading, is_finding):
    assert bool(states(night(db, {IMUL: reading}))) == is_finding


def test_only_the_paths_that_differ_are_measured_again_with_another_seed(db):
    measurer = ScriptedMeasurer({IMUL: {"op1->op0": 3, "op2->op0": 5}, ADD: 1})
    assert states(measurer.night(db)) == {"IMUL64rr latency op2->op0": "first"}
    assert [(task.opcode, task.paths, seed) for task, seed in measurer.measured[2:]] == [
        ("IMUL64rr", {("op2", "op0"): 0}, 1)
    ]


@pytest.mark.parametrize("again", [3, 1, None], ids=["agrees", "differs the other way", "unstable"])
def test_a_difference_that_does_not_repeat_is_inconclusive(db, again):
    results = night(db, {IMUL: lambda seed: again if seed else 5, **QUIET}, fail_on="any")
    record = next(results.review.as_records())
    assert (results.review.exit_code, record["findings"]) == (0, [])
    assert record["verdict"] == record["paths"][0]["verdict"] == "inconclusive"


def test_a_third_reading_settles_two_that_disagree(db):
    results = night(db, {IMUL: lambda seed: 5 if seed else 9, **QUIET})
    (finding,) = next(results.review.as_records())["findings"]
    assert (finding["value"], finding["readings"]) == (5, (9, 5, 5))


def test_a_bound_is_asked_for_only_where_it_would_refute_the_model(db):
    measurer = ScriptedMeasurer(
        {("IMUL64rr", "inverse_throughput"): 0.4, ("IMUL32rr", "inverse_throughput"): 2}
    )
    measurer.night(db)
    assert {task.opcode: task.ceiling for task, seed in measurer.measured if seed} == {
        "IMUL64rr": pytest.approx(0.42),
        "IMUL32rr": 0,
    }


@pytest.mark.timing
@pytest.mark.parametrize("mode", ["latency", "inverse_throughput"])
def test_a_ceiling_gives_a_bound_if_it_holds_and_else_the_value(mode):
    opcode = {"x86_64": "IMUL64rr", "aarch64": "MADDXrrr"}[host.ARCH]
    with Executor(Settings(), warn=lambda message: None) as executor:
        limits = [
            {"paths": {("op1", "op0"): each}} if mode == "latency" else {"ceiling": each}
            for each in (50, 0.01)
        ]
        bounded, whole = executor.run([OpcodeTask(opcode, mode, **each) for each in limits])
    assert (bounded.bound, whole.bound) == ("upper", "exact")
    assert 0.95 * whole.value < bounded.value < 50


def test_an_unstable_record_gets_a_second_try(db):
    readings = iter([None, 3])
    assert night(db, {IMUL: lambda seed: next(readings)}).review.records[0].verdict == "agrees"


@pytest.mark.parametrize(("methods", "kept"), [(BOTH, (1, "exact")), ([PADDING], (2, "upper"))])
def test_a_uop_count_on_which_two_methods_differ_gets_a_second_try(db, methods, kept):
    bound = Measurement("", "uops", "", "", "ok", value=2, bound="upper", details={"uop_methods": methods})
    readings = iter([bound, 1])
    (record,) = night(db, {("ADD64rr", "uops"): lambda seed: next(readings)}).review.records
    assert (record.value, record.bound) == kept


@pytest.mark.parametrize(
    ("add", "sub", "kind"),
    [
        (2, 2, "wrong"),
        (2, 1, "split"),
        (2, 4, "split"),
        (2, ("upper", 5), "wrong"),
        (2, ("upper", 0.5), "split"),
    ],
)
def test_a_wrong_class_is_told_from_one_that_must_be_split(db, models, add, sub, kind):
    (group,) = night(db, {ADD: add, SUB: sub}, models["planted"]).review.groups
    assert (group.sched_class, group.kind) == ("WriteALU", kind)


def test_classes_rank_by_error_and_by_frequency(db):
    def ranking(hardware):
        return [group.opcodes[0] for group in night(db, hardware).review.groups]

    assert ranking({("PDEP64rr", "latency"): 6, ADD: 2}) == ["ADD64rr", "PDEP64rr"]
    assert ranking({ADD: 1.2, IMUL: 90}) == ["IMUL64rr", "ADD64rr"]


@pytest.mark.parametrize("arch", ARCHES)
def test_frequencies_name_real_opcodes_and_their_sources(arch):
    data = json.loads(frequency_path(arch).read_text())
    assert data["format_version"] == FREQUENCY_FORMAT_VERSION
    assert sum(source["instructions"] for source in data["sources"]) > 1e6
    assert all(name in load_isa(arch) for name in per_million(arch))


def test_counters_give_one_finding_that_names_the_resource_of_the_class(db, models):
    hardware = {("IMUL64rr", "uops"): {"": 3, "PlP0": 0, "PlP1": 1, "PlP2": 0}}
    assert set(states(night(db, hardware, models["planted"]))) == {"IMUL64rr uops port:PlP0"}


def test_an_opcode_named_literally_must_be_measured(db):
    def errors(scope):
        review = ScriptedMeasurer({IMUL: 5}).night(db, scope, fail_on="any").review
        return review.exit_code, review.errors

    assert errors(Scope((), ["IMUL64rr"])) == (1, [])
    assert errors(Scope(["latency", "uops"], ["IMUL64rr"])) == (1, ["IMUL64rr (uops): not in the script"])
    assert errors(Scope((), ["ADD64rr"]))[0] == 3
    assert errors(Scope((), ["ADD64r?", "IMUL64rr"])) == (1, [])


@pytest.mark.parametrize(
    ("uops", "methods", "known"),
    [(1, BOTH, 1), (1, BOTH[:1], 0), (3, BOTH, 0)],
    ids=["sure", "one method", "differs"],
)
def test_a_repeat_of_the_ports_counts_the_uops_again_unless_they_are_sure(db, uops, methods, known):
    details = {"uop_methods": methods}
    record = Measurement(None, "uops", "", None, "ok", value=uops, bound="exact", ports={"Zn3ALU1": 4.0})
    measurer = ScriptedMeasurer({("IMUL64rr", "uops"): record._replace(details=details)})
    assert "IMUL64rr uops port:" in " ".join(states(measurer.night(db)))
    assert [task.known_uops for task, seed in measurer.measured if seed] == [known]


def narrow_port():
    """An addition on one port, where Zen 3's model has four."""
    details = {"uop_methods": BOTH, "port_kind": "confined", "confined_uops": {"p0": 1, "p0123": 1}}
    details["port_map"] = "p0:IMUL64rr p0123:XOR64rr"
    return Measurement(
        None, "uops", "", None, "ok", value=1, bound="exact", port_usage={"p0": 1}, details=details
    )


@pytest.mark.parametrize(
    ("again", "fail_on", "is_repeated"), [(1, "new", False), (0.25, "new", True), (1, "any", True)]
)
def test_ports_that_explain_a_throughput_are_repeated_only_if_they_may_be_reported(
    db, again, fail_on, is_repeated
):
    rate = ("ADD64rr", "inverse_throughput")
    measurer = ScriptedMeasurer(
        {rate: lambda seed: again if seed else 1, ("ADD64rr", "uops"): narrow_port(), **QUIET}
    )
    found = " ".join(states(measurer.night(db, fail_on=fail_on)))
    assert any(task.mode == "uops" and seed for task, seed in measurer.measured) == is_repeated
    assert ("port:" in found, "inverse_throughput" in found) == (again != 1, again == 1)
