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
from pyexegesis.analysis.verdicts.port_names import counterparts
from pyexegesis.api.analyze import judge_again
from pyexegesis.api.results import read_results
from pyexegesis.core.measurement import MODES
from pyexegesis.core.observation import Observation, Ports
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
NEWER_KEYS = ("port_map", "port_cycles", "port_names")
USAGE = CPU, "VPXORrr", "uops", "port:"


def brand(design):
    """One for each meter, so that one survey serves all of these tests."""
    return f"judged by other models, with {len(design.events)} counters"


@cache
def saved(design):
    machine = Machine(design, brand=brand(design))
    return [judge_record(machine.measure(opcode), machine.processor) for opcode in OPCODES]


def as_format_1(records):
    """As the first release stored them: with no map, and with sets under the names that a model lent."""
    older = []
    for each in records:
        sets = counterparts(each.details["port_map"], resolve(CPU).model, load_isa("x86_64"))
        names = {name: found.resource for name, found in sets.items() if found.is_exact}
        details = {key: value for key, value in each.details.items() if key not in NEWER_KEYS}
        details["confined_uops"] = {
            names[name]: uops for name, uops in details["confined_uops"].items() if name in names
        }
        older.append(judge_record(each._replace(port_usage=None, details=details), resolve(CPU)))
    return older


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
@pytest.mark.parametrize("stored", [list, as_format_1])
def test_renamed_resources_give_the_same_findings_under_the_same_keys(design, stored, edited):
    records = stored(saved(design))
    again = judge_again(records, model=edited(), warn=pytest.fail)
    assert checks(again) == checks(records)
    assert checks(again)[USAGE] == (0, 1, "differs")
    assert "Pipe5" in again[OPCODES.index("VPXORrr")].ports
    assert judge_again(again) == records


@both_meters
def test_another_cpus_model_is_judged_by_its_own_resources(design):
    record = judge_again(saved(design), cpu="skylake-avx512", warn=lambda _: None)[OPCODES.index("VPXORrr")]
    assert record.details["port_sets"] == {"SKXPort5": 1}
    assert result_of(record).checks[-1].model_key.path == "port:SKXPort015"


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
        result.with_repeat(more, [each.key.path for each in result.checks])
        for result, more in zip(first, again, strict=True)
    ]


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


def test_a_repeat_is_judged_by_the_model_that_judges_the_record(edited):
    first, other = (result_of(saved(CLOCK)[OPCODES.index(name)]) for name in ("VPXORrr", "VPSUBDrr"))
    # The second process finds the uop on the model's ports.
    again = judge(first.observation._replace(ports=other.observation.ports), resolve(CPU))
    stored = measurement_of(first.with_repeat(again, ["port:"]))
    for record in (stored, *judge_again([stored], model=edited())):
        assert record.verdict == "inconclusive"
        assert result_of(record).checks[-1].readings == (0, 1)


def test_a_bound_that_one_model_concluded_does_not_stay(tmp_path):
    (tmp_path / "saved.yaml").write_text(
        foreign("ADC64rr RAX RAX RCX", "inverse_throughput", inverse_throughput=1)
    )
    read = read_results([tmp_path / "saved.yaml"])
    bounded = judge_again(read)
    assert (bounded[0].bound, bounded[0].verdict) == ("upper", "inconclusive")
    assert judge_again(bounded, cpu="btver2")[0].bound == judge_again(read, cpu="btver2")[0].bound == "exact"


@pytest.mark.parametrize("stored", [list, as_format_1])
def test_a_resource_of_another_size_is_still_judged(stored, edited):
    again = judge_again(stored(saved(CLOCK)), model=edited(ICXPort5=2), warn=pytest.fail)
    assert checks(again)[CPU, "ADD64rr", "uops", "port:"] == (0, 1, "differs")
    assert checks(saved(CLOCK))[CPU, "ADD64rr", "uops", "port:"] == (1, 1, "agrees")


@pytest.mark.parametrize("name", ["icxport5", "pipe015", "ports(vpaddswrr)"])
@pytest.mark.parametrize("opcode", ["vpxorrr", "vpx*"])
def test_an_accepted_file_may_give_the_ports_any_name_that_they_have_had(name, opcode, edited):
    checked = [result_of(record) for record in judge_again(saved(CLOCK), model=edited())]
    review = Review(checked, None, Accepted([(CPU, opcode, "uops", f"port:{name}")]))
    assert [key for key, each in review.standings.items() if each.state == "accepted"] == [USAGE]


def test_what_was_unclear_or_a_bound_when_findings_were_accepted_is_listed(tmp_path):
    clear = saved(CLOCK)[OPCODES.index("VPXORrr")]._replace(value=3.0)
    unclear = clear._replace(bound="upper", details={**clear.details, "confined_uops": {}})
    clear, unclear = (result_of(judge_record(each, resolve(CPU))) for each in (clear, unclear))
    assert {check.verdict for check in unclear.checks} == {"inconclusive"}
    write_accepted([unclear], tmp_path / "accepted.txt")
    accepted = read_accepted(tmp_path / "accepted.txt")
    assert [(check.verdict, check.key in accepted) for check in clear.checks] == [("differs", True)] * 2


@pytest.mark.parametrize("design", [CLOCK, COUNTED._replace(noise=0)], ids=["clock", "counters"])
def test_ports_are_judged_alike_after_a_trip_through_yaml(design, tmp_path):
    with open(tmp_path / "saved.yaml", "w") as stream:
        write_yaml(saved(design), stream)
    again = judge_again(read_results([tmp_path / "saved.yaml"], pytest.fail))
    assert [each.details["port_verdicts"] for each in again] == [
        each.details["port_verdicts"] for each in saved(design)
    ]


def test_a_damaged_map_is_named(tmp_path):
    record = saved(CLOCK)[0].as_record()
    record["details"] = {**record["details"], "port_map": "a:b"}
    (tmp_path / "saved.jsonl").write_text(json.dumps(record))
    warnings = []
    assert not read_results([tmp_path / "saved.jsonl"], warnings.append)
    assert "no set of ports" in warnings[0]


@pytest.mark.parametrize(("opcode", "listed"), [("VMINPSrr", "Zn4FPFMul01"), ("VMOVUPSmr", "Zn4FPSt")])
def test_a_finding_names_the_resource_as_the_models_source_does(opcode, listed):
    """The first has the units of Zn4FPAES01 and others, and the second lies within Zn4FP45."""
    port_map = "p01:VMULPSrr p23:VADDPSrr p45:VMOVUPSrm p67:MOV64mr"
    usage = {"p23": 1} if opcode == "VMINPSrr" else {"p67": 1}
    confined = dict.fromkeys(("p01", "p23", "p45", "p67"), 0) | usage
    ports = Ports(usage, "confined", None, usage, confined, port_map, 0.5)
    seen = Observation(opcode, "uops", "znver4", "x86_64", None, "ok", value=1, bound="exact", ports=ports)
    resources = judge(seen, resolve("znver4")).assessment.resources
    assert [name for name, each in resources.items() if each.verdict == "differs"] == [listed]
