"""Issue counters against LLVM's models. Each raw event counts here as its vendor defines it."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from judging import judge_record

from pyexegesis.analysis.judge import judge
from pyexegesis.api.counters import counters
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.observation import Observation, Ports
from pyexegesis.counters.events import terms
from pyexegesis.counters.lookup import Catalogue
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.model.processor import resolve
from pyexegesis.tables import load_isa

INTEGER, VECTOR, DIVISION = 0x8AB, 0x4AB, 0xD4
LOAD, STORE, LOAD_STORE = 0x129, 0x229, 0x429
ZEN = {
    "ADD64rr": {INTEGER: 1},
    "ADD64rm": {INTEGER: 1, LOAD: 1},
    "ADD64mr": {INTEGER: 1, LOAD_STORE: 1},
    "MOV64mr": {INTEGER: 1, STORE: 1},
    "LEA64r": {INTEGER: 1},
    "DIV64r": {INTEGER: 2, DIVISION: 1},
    "DIVPSrr": {VECTOR: 1, 0x800: 1},
    "VMULPSYrm": {VECTOR: 1, LOAD: 1, 0x100: 0.5, 0x200: 0.5},
}
_COUNTS_AS_RETIRED = 0x8000  # Zen 3's choice of when to count a dispatched op


def counted(cpu, events):
    """What each of the CPU's issue counters reads, given the count of each raw event."""
    table = counters(cpu)
    configs = {event: int(each["config"], 16) for event, each in table["encodings"].items()}
    if cpu == "znver3":
        configs = {event: config & ~_COUNTS_AS_RETIRED for event, config in configs.items()}
    return {
        name: sum(events.get(configs[event], 0) for event in terms(counter))
        for name, counter in table["issue"].items()
    }


def judged(cpu, opcode, ports, **fields):
    opcodes = [opcode] if isinstance(opcode, str) else opcode
    isa = load_isa("x86_64")
    lines = tuple(str(example_instruction(isa.opcode(each), isa)) for each in opcodes)
    seen = Observation(opcode if isinstance(opcode, str) else None, "uops", cpu, "x86_64", cpu, "ok")
    seen = seen._replace(instructions=lines, ports=Ports(ports, "counted"), **fields)
    return measurement_of(judge(seen, resolve(cpu)))


def differing(*arguments, **fields):
    verdicts = judged(*arguments, **fields).details["port_verdicts"]
    return {port for port, verdict in verdicts.items() if verdict == "differs"}


@pytest.mark.parametrize("is_described", [True, False], ids=["as measured", "as an old file has it"])
@pytest.mark.parametrize("cpu", ["znver1", "znver2", "znver3", "znver4", "znver5"])
def test_zens_operations_are_not_held_against_cycles(cpu, is_described):
    claims = Catalogue().for_cpu(cpu, "x86_64").claims if is_described else {}
    counts = {name: claim.counts for name, claim in claims.items()}
    for opcode, events in ZEN.items():
        assert not differing(cpu, opcode, counted(cpu, events), port_counts=counts), opcode


def test_dispatched_ops_have_no_value_in_a_model():
    modelled = judged("znver4", "ADD64rm", counted("znver4", ZEN["ADD64rm"])).details["port_model"]
    assert (modelled["Zn4Int"], modelled["Zn4FP"], modelled["Zn4Load"]) == (None, None, 1)


@pytest.mark.parametrize("cpu", ["znver3", "znver4", "znver5"])
def test_a_read_modify_write_is_both_a_load_and_a_store(cpu):
    record = judged(cpu, "ADD64mr", counted(cpu, ZEN["ADD64mr"]))
    accesses = [port for port in record.ports if port.endswith(("Load", "Store"))]
    assert [(record.ports[port], record.details["port_verdicts"][port]) for port in accesses] == [
        (1, "agrees"),
        (1, "agrees"),
    ]


def test_an_old_record_that_lost_its_read_modify_write_does_not_differ():
    assert not differing("znver3", "ADD64mr", {"Zn3Load": 0, "Zn3Store": 0})


def test_operations_differ_where_the_model_has_no_room_for_them_or_no_reason():
    assert differing("znver4", "ADD64rm", counted("znver4", {LOAD: 2})) == {"Zn4Load"}
    assert differing("znver4", "ADD64rr", counted("znver4", {STORE: 1})) == {"Zn4Store"}
    assert differing("znver2", "DIV64r", counted("znver2", {})) == {"Zn2Divider"}
    assert differing("znver1", "DIVPSrr", counted("znver1", {0x100: 1})) == {"ZnFPU0", "ZnFPU3"}


def test_lion_coves_jumps_and_shifts_are_not_all_the_uops_of_their_ports():
    assert not differing("lunarlake", "ADD64rm", counted("lunarlake", {0x1B2: 1, 0x4B2: 1}))
    assert differing("lunarlake", "ADD64rm", counted("lunarlake", {0x1B2: 2, 0x4B2: 1})) == {
        "LNLPPort00_01_02_03_04_05"
    }


def test_a_records_own_word_on_a_counter_outranks_the_bundled_tables():
    record = judged("znver2", "DIV64r", {"Zn2Divider": 14}, port_counts={"Zn2Divider": "busy-cycles"})
    assert record.verdict == judge_record(record, resolve("znver2")).verdict == "differs"


def skylake(*values):
    return {f"SKLPort{port}": value for port, value in enumerate([*values, *[0] * (8 - len(values))])}


def test_an_uneven_spread_is_no_finding_even_without_sets():
    assert not differing("skylake", "ADD64rm", skylake(0.12, 0.2, 0.6, 0.4, 0, 0.28, 0.4))
    assert not differing("skylake", ["ADD64rr", "IMUL64rr"], skylake(0.1, 1.2, 0, 0, 0, 0.3, 0.4))
    golden_cove = {0x1B2: 0.1, 0x2B2: 0.1, 0x20B2: 0.6, 0x40B2: 0.2}
    assert not differing("alderlake", "ADD64rr", counted("alderlake", golden_cove))


@pytest.mark.parametrize(
    ("opcode", "values", "ports"),
    [
        ("IMUL64rr", (0, 0.7, 0, 0, 0, 0.3), "15"),  # a port that the model does not allow
        ("ADD64rr", (0.5, 0.5, 0, 0, 0, 0.5, 0.5), "0156"),  # a uop more, on the right ports
        ("ADD64rr", (0.5, 0, 0, 0, 0, 0, 0.5), "15"),  # fewer ports, and so slower
        ("ADD64rm", (0.25, 0.25, 0, 0, 0, 0.25, 0.25), "23"),  # a uop less
    ],
)
def test_counts_that_no_spread_of_the_models_uops_gives_differ(opcode, values, ports):
    assert differing("skylake", opcode, skylake(*values)) == {f"SKLPort{port}" for port in ports}


@seed(0)
@settings(max_examples=60, deadline=None, database=None)
@given(
    st.sampled_from(["sandybridge", "skylake", "icelake-server", "alderlake", "sapphirerapids"]),
    st.sampled_from(["ADD64mr", "MUL64r", "HADDPSrm", "SHLD64rrCL", "XCHG64rr", "DPPSrmi", "CMPXCHG64rm"]),
    st.randoms(use_true_random=False),
)
def test_no_way_to_deal_out_the_models_own_uops_differs(cpu, opcode, random):
    model, isa = resolve(cpu).model, load_isa("x86_64")
    load = dict.fromkeys(model.resources, 0.0)
    for units, cycles in model.predict(example_instruction(isa.opcode(opcode), isa)).demands.items():
        weights = {unit: random.uniform(1, 2.5) for unit in sorted(units)}
        for unit, weight in weights.items():
            load[unit] += cycles * weight / sum(weights.values())
    ports = {name: sum(map(load.get, model.units_of(name))) for name in counters(cpu)["issue"]}
    assert not differing(cpu, opcode, ports)
