"""Ports that were measured once, judged by models that have other names and other resources."""

import json
from functools import cache

import pytest
from judging import judge_record
from uops.simulated_core import Machine
from uops.test_ports import CLOCK, COUNTED, PLANTED, both_meters

from pyexegesis.api.analyze import judge_again
from pyexegesis.api.results import read_results
from pyexegesis.core.ports import SURVEY
from pyexegesis.formats.exegesis_yaml_writer import write_yaml
from pyexegesis.formats.measurements import result_of
from pyexegesis.model import types
from pyexegesis.model.processor import resolve
from pyexegesis.model.storage import write_models
from pyexegesis.tables import load_isa
from pyexegesis.validate.accepted import Accepted, read_accepted, write_accepted
from pyexegesis.validate.review import Review

CPU = CLOCK.cpu
OPCODES = [name for name, _ in PLANTED] + ["ADD64rr", "IMUL64rr"]


@cache
def saved(design):
    machine = Machine(design)
    return [judge_record(machine.measure(opcode), machine.processor) for opcode in OPCODES]


def without_surveys(records):
    """As the first release stored them."""
    return [each._replace(details={k: v for k, v in each.details.items() if k != SURVEY}) for each in records]


def renamed(value):
    if type(value) is str:
        return value.replace("ICXPort", "Pipe")
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(renamed, value))
    return value


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    """Writes the CPU's model with its resources renamed, and with more units in some."""
    model, isa = resolve(CPU).model, load_isa("x86_64")
    names = [name for name in isa.opcode_names if "Z" not in name and name.endswith(("rr", "ri", "mr"))]
    names += [*OPCODES, "IMUL64rri8", "MOV64rm", "VMOVUPSrm", "VPALIGNRrri", "ADD64rm", "VRCPPSr"]
    rename = cache(renamed)
    rules = {name: rename(model.rules[name]) for name in names}

    @cache
    def write(**units):
        resources = [
            each._replace(units=units.get(each.name, each.units)) for each in model.machine.resources
        ]
        data = types.ModelData(renamed(model.machine._replace(resources=tuple(resources))), rules)
        cpus, opcodes = {CPU: types.Cpu(model.name)}, {name: isa.opcode(name) for name in rules}
        path = tmp_path_factory.mktemp("models") / "edited.model"
        write_models(types.TargetData("X86", "x86_64", "edited.td", cpus, [data], opcodes), path)
        return path

    return write


def checks(records):
    return {each.key: (each.value, each.model, each.verdict) for r in records for each in result_of(r).checks}


@both_meters
@pytest.mark.parametrize("stored", [list, without_surveys])
def test_renamed_resources_give_the_same_findings_under_the_same_keys(design, stored, edited):
    records = stored(saved(design))
    again = judge_again(records, model=edited(), warn=pytest.fail)
    assert checks(again) == checks(records)
    assert checks(again)[CPU, "VPXORrr", "uops", "port:ICXPort5"][2] == "differs"
    assert "Pipe5" in again[OPCODES.index("VPXORrr")].ports
    assert judge_again(again) == records


@both_meters
def test_another_cpus_model_is_judged_by_its_own_resources(design):
    record = judge_again(saved(design), cpu="skylake-avx512", warn=lambda _: None)[OPCODES.index("VPXORrr")]
    assert record.details["port_sets"] == {"SKXPort5": 1}
    assert record.details["port_verdicts"]["SKXPort5"] == "differs"


@both_meters
def test_saved_results_get_the_verdicts_that_measuring_with_the_model_gives(design, edited):
    processor, machine = resolve(CPU, model=edited(ICXPort5=2)), Machine(design)
    fresh = [judge_record(machine.measure(opcode), processor) for opcode in OPCODES]
    assert [judge_record(record, processor) for record in saved(design)] == fresh


@pytest.mark.parametrize("stored", [list, without_surveys])
def test_ports_that_a_resized_resource_no_longer_fits_are_reported(stored, edited):
    warnings = []
    again = judge_again(stored(saved(CLOCK)), model=edited(ICXPort5=2), warn=warnings.append)
    assert "no resource of this model fits" in warnings[0] and "ICXPort5" in warnings[0]
    assert any("no resource fits" in note for note in again[OPCODES.index("VPXORrr")].notes)
    assert checks(again)[CPU, "VPXORrr", "uops", "port:ICXPort5"] == (1, None, "inconclusive")


@pytest.mark.parametrize("name", ["icxport5", "pipe5"])
def test_an_accepted_file_may_name_a_port_as_either_model_does(name, edited):
    checked = [result_of(record) for record in judge_again(saved(CLOCK), model=edited())]
    review = Review(checked, None, Accepted([(CPU, "vpxorrr", "uops", f"port:{name}")]))
    assert review.standings[CPU, "VPXORrr", "uops", "port:ICXPort5"].state == "accepted"


def test_what_was_unclear_or_a_bound_when_findings_were_accepted_is_listed(tmp_path):
    clear = saved(CLOCK)[OPCODES.index("VPXORrr")]._replace(value=3.0)
    unclear = clear._replace(bound="upper", details={**clear.details, "confined_uops": {}})
    clear, unclear = (result_of(judge_record(each, resolve(CPU))) for each in (clear, unclear))
    assert {check.verdict for check in unclear.checks} == {"inconclusive"}
    write_accepted([unclear], tmp_path / "accepted.txt")
    accepted = read_accepted(tmp_path / "accepted.txt")
    assert [(check.verdict, check.key in accepted) for check in clear.checks] == [("differs", True)] * 3


def test_a_sets_figure_does_not_depend_on_what_was_measured():
    record = saved(CLOCK)[OPCODES.index("VPXORrr")]
    for sets, confined in [({"ICXPort015": 3}, {"ICXPort015": 3}), ({"ICXPort015": 1}, {}), ({}, {})]:
        details = {**record.details, "port_sets": sets, "confined_uops": confined}
        other = judge_record(record._replace(ports=sets, details=details), resolve(CPU))
        assert other.details["port_model"] == {"ICXPort015": 1}
    assert record.details["port_model"] == {"ICXPort5": 0, "ICXPort015": 1}


@pytest.mark.parametrize("design", [CLOCK, COUNTED._replace(noise=0)], ids=["clock", "counters"])
def test_ports_are_judged_alike_after_a_trip_through_yaml(design, tmp_path):
    with open(tmp_path / "saved.yaml", "w") as stream:
        write_yaml(saved(design), stream)
    again = judge_again(read_results([tmp_path / "saved.yaml"], pytest.fail))
    assert [each.details["port_verdicts"] for each in again] == [
        each.details["port_verdicts"] for each in saved(design)
    ]


def test_a_damaged_survey_is_named(tmp_path):
    record = saved(CLOCK)[0].as_record()
    record["details"] = {**record["details"], SURVEY: "a:b"}
    (tmp_path / "saved.jsonl").write_text(json.dumps(record))
    warnings = []
    assert not read_results([tmp_path / "saved.jsonl"], warnings.append)
    assert "no set of ports" in warnings[0]
