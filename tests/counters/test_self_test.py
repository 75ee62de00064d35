"""The self-test, on simulated machines whose tables name the wrong events, and on this host."""

import getpass
import json
import socket

import pytest

from pyexegesis.api.doctor import doctor
from pyexegesis.arch import load_arch
from pyexegesis.code.generate.generator import Generator
from pyexegesis.counters.events import QUANTITIES, RAW, Encoding, Meaning
from pyexegesis.counters.tables import bundled_tables
from pyexegesis.errors import InputError, MeasurementError
from pyexegesis.isa import ARCHES
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.known.expected import ANY, Claimed, claims_of
from pyexegesis.measure.known.stored import cache_for
from pyexegesis.measure.known.trials import snippet_of
from pyexegesis.measure.known.verdicts import Cycles, Reading, Verdict, judge_cycles, judge_table
from pyexegesis.measure.meter import UOPS
from pyexegesis.measure.self_test import run_self_test
from pyexegesis.measure.session import Settings
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.model.processor import resolve
from pyexegesis.report.self_test import self_test_checks, write_report
from rehearsal import MACHINES, SimulatedMachine

CHAINS = {known.name: known for known in load_arch("x86_64").known_set("").snippets}
PORT = "uops_dispatched_port:port_"


class Misprogrammed(SimulatedMachine):
    """Its table has other raw numbers for some events."""

    def __init__(self, name, wrong=()):
        super().__init__(MACHINES[name])
        self.wrong = {event: Encoding(RAW, config) for event, config in dict(wrong).items()}

    def table(self, core, tables):
        table = super().table(core, tables)
        assert table.encodings.keys() >= self.wrong.keys()
        return table._replace(encodings={**table.encodings, **self.wrong})

    def failing(self):
        session = self.session()
        return {key.partition(" ")[2] for key in self.miscounts(session.runner, session.generator, 0, None)}

    def executor(self, source, warn=lambda _: None):
        return Executor(Settings(source, hardware=self), cpu=self.core.cpu, warn=warn)


@pytest.mark.parametrize("name", MACHINES)
def test_the_bundled_tables_pass_on_their_machines(name):
    assert Misprogrammed(name).failing() == set()


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        pytest.param("skylake-sp", {"unhalted_core_cycles": 0xC0}, id="instructions for cycles"),
        pytest.param("skylake-sp", {"uops_issued:any": 0x01B1}, id="executed uops for dispatched"),
        pytest.param("skylake-sp", {"uops_issued:any": 0xC0}, id="instructions for uops"),
        pytest.param("skylake-sp", {"INSTRUCTIONS_RETIRED": 0x010E}, id="uops for instructions"),
        pytest.param("skylake-sp", {f"{PORT}0": 0x40A1, f"{PORT}6": 0x01A1}, id="ports 0 and 6 swapped"),
        pytest.param("skylake-sp", {f"{PORT}1": 0x20A1, f"{PORT}5": 0x02A1}, id="ports 1 and 5 swapped"),
        pytest.param("skylake-sp", {f"{PORT}7": 0x77}, id="a port that counts nothing"),
        pytest.param("skylake-sp", {"BRANCH-MISSES": 0xC4}, id="branches for their misses"),
        pytest.param("golden-cove", {"MEM_LOAD_RETIRED:L1_MISS": 0x81D0}, id="loads for their misses"),
        pytest.param("golden-cove", {"uops_dispatched:port_2_3_10": 0x04A1}, id="an older core's number"),
        pytest.param("zen3", {"ls_dispatch:ld_dispatch": 0x0529}, id="updates among the loads"),
        pytest.param("zen3", {"ls_dispatch:ld_st_dispatch": 0x0229}, id="stores for updates"),
        pytest.param(
            "zen3", {"ops_type_dispatched_from_decoder:fp_disp_retire_mode": 0x0300}, id="two pipes"
        ),
        pytest.param("neoverse-v2", {"OP_RETIRED": 0x08}, id="instructions for operations"),
        pytest.param("neoverse-v2", {"CPU_CYCLES": 0x3A}, id="operations for cycles"),
    ],
)
def test_the_quick_part_finds_just_the_wrong_events(name, wrong):
    assert Misprogrammed(name, wrong).failing() == wrong.keys()


def test_measuring_warns_of_a_wrong_event_and_leaves_it_out():
    machine = Misprogrammed(
        "skylake-sp", {"uops_issued:any": 0x01B1, f"{PORT}7": 0x77, "BRANCH-MISSES": 0x3C}
    )
    for _ in ("tested", "remembered"):
        warnings = []
        with machine.executor("counters", warnings.append) as executor:
            [seen] = executor.run([OpcodeTask("IMUL64rr", "latency")])
        assert {each.split()[0] for each in warnings if "not used" in each} == machine.wrong.keys()
        assert (round(seen.value), seen.source) == (3, "counters")
        assert "instructions-retired" in seen.validation and "branch-prediction-misses" not in seen.validation
    events = machine.session("counters").sampler.meter.events
    assert "SKXPort6" in events and {UOPS, "SKXPort7"}.isdisjoint(events)


def test_a_wrong_cycle_counter_is_never_used():
    machine = Misprogrammed("zen3", {"cycles_not_in_halt": 0xC1})
    assert machine.session("auto").sampler.meter.source == "clock"
    with pytest.raises(MeasurementError, match=r"1.00 for `chain of multiplications`.*--source clock"):
        _ = machine.session("counters").sampler


def test_it_runs_once_for_each_kind_of_host_and_table():
    machine = Misprogrammed("zen3")
    assert machine.known_miscounts(0, None) is None
    machine.failing()
    assert machine.known_miscounts(0, None) == {} == machine.miscounts(None, None, 0, None)
    machine.wrong = {"retired_ops": Encoding(RAW, 0xC0)}
    assert machine.known_miscounts(0, None) is None
    machine.wrong, machine.brand = {}, "another"
    assert machine.known_miscounts(0, None) is None


def test_a_verdict_that_other_work_left_open_is_not_kept():
    machine = Misprogrammed("zen3")
    table = machine.table(0, None)
    cache = cache_for(machine.describe(0), table)
    assert cache.keep({claims_of(table)[0]: Verdict("disturbed", "")}) == {} and cache.load() is None


@pytest.mark.parametrize(
    ("name", "counters", "clock", "status"),
    [
        ("chain of additions", Cycles(1.02), None, "right"),
        ("chain of additions", Cycles(0.8), Cycles(1), "wrong"),
        ("chain of additions", Cycles(0.8, True), Cycles(1), "wrong"),
        ("chain of additions", Cycles(1.2), Cycles(1), "wrong"),
        ("chain of additions", Cycles(1.2, True), Cycles(1), "disturbed"),
        ("chain of additions", Cycles(2, True), Cycles(1), "wrong"),
        ("chain of multiplications", Cycles(3.5), Cycles(3), "wrong"),
        ("chain of multiplications", Cycles(1), Cycles(1, True), "right"),
    ],
)
def test_cycles_are_wrong_only_if_neither_the_clock_nor_a_neighbour_explains_them(
    name, counters, clock, status
):
    assert judge_cycles([Reading(CHAINS[name], clock, counters)], "counters").status == status


def test_a_pipe_that_no_vector_instruction_reaches_is_wrong():
    table = bundled_tables("x86_64").counters("znver1")
    pipes = {f"fpu_pipe_assignment:total{pipe}": 4 * (pipe < 3) for pipe in range(4)}
    verdicts = judge_table(table, [Reading(CHAINS["vector ands"], counts=pipes)], {})
    statuses = {claim.counter: verdict.status for claim, verdict in verdicts.items()}
    assert [statuses[pipe] for pipe in pipes] == ["right", "right", "right", "wrong"]


def test_the_whole_test_reports_and_measuring_goes_by_it(tmp_path):
    machine = Misprogrammed("zen3", {"retired_ops": 0xC0})
    with machine.executor("clock") as executor:
        test = run_self_test(executor)
    checks = self_test_checks(test)
    warnings = [each.detail for each in checks if each.status == "warning"]
    assert warnings[0].startswith("retired_ops does not count dispatched uops: it read 1.00 for `widening")
    assert len(warnings) == 2 and "1 wrong" in warnings[1]
    assert ("agreement", "ok") in [each[:2] for each in checks]
    assert list(machine.known_miscounts(0, None)) == ["uops retired_ops"]
    write_report(test, [], tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    statuses = {each["counter"]: each["status"] for each in report["counters"]}
    assert (statuses["retired_ops"], statuses["L1-DCACHE-STORE-MISSES"]) == ("wrong", "unavailable")
    stores = next(each for each in report["snippets"] if each["name"] == "stores")
    assert stores["expected"]["ls_dispatch:store_dispatch"] == [10, 10]
    assert stores["counts"]["ls_dispatch:store_dispatch"] == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize("arch", ARCHES)
def test_known_snippets_need_nothing_beyond_the_baseline(arch):
    processor = resolve(load_arch(arch).baseline_cpu, arch)
    known_set, generator = load_arch(arch).known_set(processor.name), Generator(processor)
    assert len({known.name for known in known_set.snippets}) == len(known_set.snippets) >= 30
    for known in known_set.snippets:
        assert not any(processor.missing(each.opcode) for _, each in known.steps)
        assert all(line.code for line in snippet_of(known, known_set, generator).lines)


def test_every_quantity_and_every_bundled_port_can_fail():
    for quantity in {*QUANTITIES} - {"cycles"}:
        claim = Claimed("event", "issue", Meaning(quantity))
        assert any(claim.span(known, {}) != ANY for known in CHAINS.values() if known.is_quick), quantity
    tables = bundled_tables("x86_64")
    for cpu in {resolve(cpu).name for cpu in tables.cpus}:
        known = {
            port
            for uops in load_arch("x86_64").known_set(cpu).ports.values()
            for each in uops
            for port in each
        }
        for claim in claims_of(tables.counters(cpu)):
            assert claim.meaning.counts != "executed-uops" or known.issuperset(claim.meaning.ports), cpu


@pytest.mark.timing
def test_the_command_writes_a_file_with_nothing_private(cli, tmp_path):
    tables = tmp_path / "secret-project.toml"
    tables.write_text(
        'target = "Any"\ndefault = "Hush"\n[counters.Hush]\ncycles = "task-clock"\nuops = "faults"\n'
    )
    run = cli("doctor", "--self-test", "--tables", tables, "--format", "jsonl", cwd=tmp_path)
    assert {"cpu", "clock cycles", "self-test"} <= {record["check"] for record in run.records}
    text = (tmp_path / "pyexegesis-self-test.json").read_text()
    report = json.loads(text)
    assert (report["format"], report["format_version"], report["failed"]) == ("pyexegesis-self-test", 1, {})
    assert report["snippets"][0]["cycles"]["clock"]["value"] > 0
    assert report["counters_unusable"] or report["counters"][1]["status"] == "wrong"
    for private in (
        "secret-project",
        "Hush",
        str(tmp_path),
        f'"{getpass.getuser()}"',
        f'"{socket.gethostname()}"',
    ):
        assert private not in text


def test_the_report_replaces_no_input(tmp_path):
    tables = tmp_path / "tables.toml"
    tables.write_text("kept")
    with pytest.raises(InputError, match="is an input"):
        doctor(self_test=True, tables=tables, report=tables)
    with pytest.raises(InputError, match="add --self-test"):
        doctor(report=tmp_path / "report.json")
    assert tables.read_text() == "kept"
