"""Results that were measured once, judged by models that have other names and other resources."""

import json
from functools import cache

import pytest
from judging import judge_record
from results.saved import foreign, measured
from simulated_hardware import SimulatedHardware
from uops.simulated_core import Machine, SimulatedCore
from uops.test_ports import CLOCK, COUNTED, PLANTED, both_meters

from pyexegesis.analysis.checks import UNCONFIRMED
from pyexegesis.analysis.judge import judge
from pyexegesis.api.analyze import judge_again
from pyexegesis.api.results import read_results
from pyexegesis.core.measurement import MODES
from pyexegesis.core.ports import SURVEY, parse_survey
from pyexegesis.core.scope import Scope
from pyexegesis.formats.exegesis_yaml import write_yaml
from pyexegesis.formats.measurements import measurement_of, result_of
from pyexegesis.formats.writing import write_records
from pyexegesis.measure.session import Session, Settings
from pyexegesis.measure.tasks import make_tasks
from pyexegesis.model import types
from pyexegesis.model.processor import resolve
from pyexegesis.model.storage import write_models
from pyexegesis.tables import load_isa
from pyexegesis.validate.accepted import Accepted, read_accepted, write_accepted
from pyexegesis.validate.review import Review

CPU = CLOCK.cpu
OPCODES = [name for name, _ in PLANTED] + ["ADD64rr", "IMUL64rr"]


def brand(design):
    """One for each meter, so that one survey serves all of these tests."""
    return f"judged by other models, with {len(design.events)} counters"


@cache
def saved(design):
    machine = Machine(design, brand=brand(design))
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
    """Writes the CPU's model with its resources renamed, more units in some, and some opcodes lacking."""
    model, isa = resolve(CPU).model, load_isa("x86_64")
    names = [name for name in isa.opcode_names if "Z" not in name and name.endswith(("rr", "ri", "mr"))]
    names += [*OPCODES, "IMUL64rri8", "MOV64rm", "VMOVUPSrm", "VPALIGNRrri", "ADD64rm", "VRCPPSr"]
    rename = cache(renamed)
    rules = {name: rename(model.rules[name]) for name in names}

    @cache
    def write(lacking=(), **units):
        resources = [
            each._replace(units=units.get(each.name, each.units)) for each in model.machine.resources
        ]
        kept = {name: rule for name, rule in rules.items() if name not in lacking}
        data = types.ModelData(renamed(model.machine._replace(resources=tuple(resources))), kept)
        cpus, opcodes = {CPU: types.CpuEntry(model.name)}, {name: isa.opcode(name) for name in rules}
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


def validated(design, processor):
    """Every mode of some opcodes and a snippet, each value with a repeat that takes other registers."""
    hardware = SimulatedHardware(lambda _: SimulatedCore(design._replace(noise=0)), CPU)
    hardware.brand = brand(design)
    tasks = make_tasks(processor, Scope(MODES, ["VPXORrr", "VPORrr", "VADDPSrr", "ADD64rm"]))[0]
    tasks += make_tasks(processor, Scope(MODES, asm="imul %rax, %rax; vpxor %xmm1, %xmm2, %xmm3"))[0]
    first, again = (
        [judge(session.run(task), processor) for task in tasks]
        for session in (Session(processor, Settings(seed=seed, hardware=hardware), 0) for seed in (0, 1))
    )
    return [
        result.with_repeat(more, [each.key.path for each in result.checks if is_observed(each)])
        for result, more in zip(first, again, strict=True)
    ]


def is_observed(check):
    """Other sets have a check, and so a repeat, only under some models."""
    return not check.key.is_port or check.name.removeprefix("port:") in check.observation.port_uops


@both_meters
@pytest.mark.parametrize("other", ["edited", "haswell"])
def test_saved_results_are_judged_as_measuring_with_the_model_would(design, other, edited, tmp_path):
    options = {"cpu": CPU, "model": edited(ICXPort5=2)} if other == "edited" else {"cpu": other}
    results = validated_once(design), validated(design, resolve(**options))
    before, fresh = ([measurement_of(each) for each in side] for side in results)
    assert {each.status for each in before} == {"ok"}
    assert [*checks(before).values()] != [*checks(fresh).values()]
    for output_format in ("json", "jsonl", "csv"):
        write_records([each.as_record() for each in before], output_format, tmp_path / "saved")
        read = read_results([tmp_path / "saved"], pytest.fail)
        assert read == before
        assert judge_again(read, warn=lambda _: None, **options) == fresh

    # YAML has no repeats, notes or samples.
    with open(tmp_path / "saved", "w") as stream:
        write_yaml(before, stream)
    read = judge_again(read_results([tmp_path / "saved"], pytest.fail), warn=lambda _: None, **options)
    unrepeated = [judge(each.observation._replace(repeats={}), resolve(**options)) for each in results[1]]
    assert checks(read) == checks(map(measurement_of, unrepeated))


@cache
def validated_once(design):
    return validated(design, resolve(CPU))


def test_a_repeat_that_refutes_one_model_does_not_count_against_another():
    seen = result_of(measured("VPMULLDrr XMM0 XMM1 XMM2", "latency", 4.0)).observation
    result = judge(seen, resolve("skylake"))
    doubted = measurement_of(result.with_repeat(judge(seen._replace(value=None), resolve("skylake")), [""]))
    assert (doubted.verdict, doubted.notes) == ("inconclusive", (UNCONFIRMED,))
    (other,) = judge_again([doubted], cpu="znver2")
    assert (other.verdict, other.notes) == ("agrees", ())


def test_the_repeat_of_a_set_is_summed_as_the_judging_model_groups_its_ports(edited):
    result = result_of(saved(CLOCK)[OPCODES.index("VPORrr")])
    stored = measurement_of(result.with_repeat(result, ["port:ICXPort015"]))

    def readings(record):
        return [each.readings for each in result_of(record).checks if each.attempts > 1 and each.model]

    assert readings(stored) == [(1, 1)]
    # A model that lacks their blockers has no names for two subsets, so their uop counts in the outer set.
    subsets = [
        each for each in parse_survey(stored.details[SURVEY]) if each.name in ("ICXPort5", "ICXPort15")
    ]
    model = edited(subsets[0].members + subsets[1].members)
    assert readings(*judge_again([stored], model=model, warn=lambda _: None)) == [(2, 2)]


def test_a_port_that_no_model_has_judged_takes_more_repeats():
    result = result_of(saved(CLOCK)[OPCODES.index("VPXORrr")])
    unjudged = judge(result.with_repeat(result, ["port:ICXPort5"]).observation, None)
    port = unjudged.checks[-1].key.path
    assert unjudged.with_repeat(unjudged, [port]).checks[-1].attempts == 3


def test_a_bound_that_one_model_concluded_does_not_stay(tmp_path):
    (tmp_path / "saved.yaml").write_text(
        foreign("ADC64rr RAX RAX RCX", "inverse_throughput", inverse_throughput=1)
    )
    read = read_results([tmp_path / "saved.yaml"])
    bounded = judge_again(read)
    assert (bounded[0].bound, bounded[0].verdict) == ("upper", "inconclusive")
    assert judge_again(bounded, cpu="btver2")[0].bound == judge_again(read, cpu="btver2")[0].bound == "exact"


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


def test_a_sets_model_value_does_not_depend_on_what_was_measured():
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
