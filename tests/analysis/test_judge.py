import pytest
from judging import judge_record
from results.saved import ADD, foreign, measured, snippet

from pyexegesis.analysis.assessment import compared
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.api.analyze import analyze
from pyexegesis.core.measurement import Path
from pyexegesis.core.observation import Observation
from pyexegesis.formats.measurements import result_of
from pyexegesis.model import types
from pyexegesis.model.predicates import Opaque
from pyexegesis.model.processor import resolve
from pyexegesis.model.storage import write_models
from pyexegesis.tables import load_isa

MEMORY = "RDI i_0x1 %noreg i_0x0 %noreg"
IMUL = "IMUL64rr RAX RAX RCX"


def judged(record):
    return judge_record(record, resolve(record.cpu))


def outcome(record):
    record = judged(record)
    return record.model, record.verdict


@pytest.fixture
def analyzed(tmp_path):
    def analyzed(text):
        (tmp_path / "r.yaml").write_text(text)
        return [result.measurement for result in analyze([tmp_path / "r.yaml"], warn=pytest.fail)]

    return analyzed


@pytest.mark.parametrize(
    "value, model, uncertainty, bound, verdict",
    [
        (0.30, 0.25, 0, "exact", "agrees"),
        (0.31, 0.25, 0, "exact", "differs"),
        (1.1, 1, None, "exact", "agrees"),
        (8.9, 10, 0, "exact", "differs"),
        (4, 3, 0.34, "exact", "agrees"),
        (4, 3, 0.33, "exact", "differs"),
        (5, 3, 0, "upper", "inconclusive"),
        (3.1, 3, 0, "upper", "agrees"),
        (2, 3, 0, "upper", "differs"),
    ],
)
def test_tolerance(value, model, uncertainty, bound, verdict):
    assert verdict_of(value, model, uncertainty, bound) == verdict


def test_a_wrong_model_is_repeated_and_refuted(analyzed):
    theirs = analyzed(foreign("DIV32r ECX", latency=27) + foreign("DIV32r ECX", "uops", NumMicroOps=10))
    ours = [judged(measured("DIV32r ECX", "latency", 27)), judged(measured("DIV32r ECX", "uops", 10))]
    for records in (theirs, ours):
        assert [(r.value, r.model, r.verdict) for r in records] == [(27, 76, "differs"), (10, 32, "differs")]


@pytest.mark.parametrize("copies", [1, 3])
def test_a_group_is_compared_with_the_sum_of_its_units(analyzed, copies):
    records = analyzed(
        foreign(f"PREFETCHNTA {MEMORY}", "uops", "znver1", ZnAGU=1.0, NumMicroOps=1.0) * copies
    )
    assert [(r.verdict, r.details["port_model"]) for r in records] == [("agrees", {"ZnAGU": 1.0})] * copies


def test_each_path_has_its_own_value_and_the_main_one_decides():
    paths = (Path("op1", "op0", 1.0), Path("op2.base", "op0", 8.0, "upper"), Path("op1", "EFLAGS.CF", 0.8))
    record = judged(measured(f"ADD64rm RAX RAX {MEMORY}", "latency", 1.0, paths=paths))
    assert [(p.model, p.verdict) for p in record.paths] == [
        (1, "agrees"),
        (6, "inconclusive"),
        (1, "differs"),
    ]
    assert (record.model, record.verdict) == (1, "agrees")
    assert "ADD64rm" in record.details["sched_class"]


def test_a_path_is_judged_with_its_own_registers():
    paths = (Path("op2", "op0", 1.0, instruction="PXORrr XMM0 XMM0 XMM1"),)
    assert outcome(measured("PXORrr XMM0 XMM0 XMM0", "latency", 1.0, "znver3", paths=paths)) == (1, "agrees")


@pytest.mark.parametrize("bound", ["exact", "upper"])
def test_memory_renaming_does_not_refute_a_load_latency(bound):
    paths = (Path("memory", "op0", 1.0, bound),)
    assert outcome(measured(f"MOV64rm RAX {MEMORY}", "latency", 1.0, paths=paths)) == (5, "inconclusive")


def test_the_x87_stack_takes_the_latency_of_the_instruction():
    paths = (Path("ST0", "ST0", 7.0),)
    assert outcome(measured("ADD_FST0r ST1", "latency", 7.0, paths=paths)) == (3, "differs")
    assert outcome(measured(f"ADD_F32m {MEMORY}", "latency", 7.0, paths=paths)) == (10, "inconclusive")


def test_only_a_dividers_slow_case_counts():
    paths = (Path("op0", "op0", 9.0, case="fast"), Path("op1", "op0", 14.0, case="slow"))
    record = judged(measured("DIVSDrr XMM0 XMM0 XMM1", "latency", 14.0, paths=paths))
    assert [path.verdict for path in record.paths] == ["inconclusive", "agrees"]
    assert record.verdict == "agrees"


def test_an_eliminated_move_shows_only_its_throughput():
    verdicts = [outcome(measured("MOV64rr RAX RCX", "latency", v, "znver3"))[1] for v in (0.17, 0.4, 1.0)]
    assert verdicts == ["agrees", "inconclusive", "differs"]


def test_issue_width_may_limit_throughput():
    # The model has 9 uops for a core that issues 6, on ports that would allow 0.67.
    records = [measured(f"BTS64mr {MEMORY} RCX", "inverse_throughput", v, "znver4") for v in (0.7, 1.5, 3)]
    assert list(map(outcome, records)) == [
        (pytest.approx(2 / 3), "agrees"),
        (1.5, "agrees"),
        (1.5, "differs"),
    ]


def test_a_chain_that_limits_throughput_does_not_count(analyzed):
    assert outcome(measured("ADC64rr RAX RAX RCX", "inverse_throughput", 1.0, bound="upper")) == (
        0.5,
        "inconclusive",
    )
    registers = ["RAX", "RBX", "RDX", "RSI"]
    carried, free = analyzed(
        foreign([f"ADC64rr {r} {r} RCX" for r in registers], "inverse_throughput", inverse_throughput=1)
        + foreign([f"IMUL64rr {r} {r} RCX" for r in registers], "inverse_throughput", inverse_throughput=2)
    )
    assert (carried.verdict, carried.bound, free.verdict) == ("inconclusive", "upper", "differs")
    assert "latency limits" in carried.notes[0]


def test_a_partner_shares_the_blame(analyzed):
    pair = ["CMP64rr RAX RCX", "SETCCr AL i_0x4"]
    right, slow = analyzed(foreign(pair, latency=1) + foreign(pair, latency=2))
    assert (right.model, right.verdict, slow.verdict) == (1, "agrees", "inconclusive")
    assert "SETCCr" in slow.notes[0]
    (impossible,) = analyzed(foreign(["DIV32r ECX", "MOV32rr ECX EAX"], latency=13))
    assert impossible.verdict == "differs"


def test_a_foreign_chain_has_the_read_advance(analyzed):
    (record,) = analyzed(foreign(f"ADD64rm RAX RAX {MEMORY}", latency=1, info=""))
    assert (record.model, record.verdict) == (1, "agrees")


def test_no_model_no_value_and_no_steady_value():
    assert outcome(measured(ADD, "latency", 1.0, "i386")) == (None, None)
    assert outcome(measured(ADD, "latency", None, status="planned")) == (1, None)
    assert outcome(measured(ADD, "latency", 9.0, status="unstable")) == (1, "inconclusive")


def test_judging_again_leaves_nothing_of_the_first_verdict():
    record = measured(ADD, "uops", 1.0, ports={"SKLPort0": 1.0}, notes=("kept",))
    assert judged(record).verdict == "differs"
    assert judge_record(judged(record), None) == record
    assert judged(judged(record)) == judged(record)


@pytest.mark.parametrize(
    "cpu, instruction, kind, expected",
    [
        ("skylake", f"ADD64rm RAX RAX {MEMORY}", "dispatched", (None, "inconclusive")),
        ("skylake", f"ADD64rm RAX RAX {MEMORY}", "executed", (2, "differs")),
        ("skylake", ADD, "dispatched", (1, "agrees")),
        ("znver3", f"ADD64rm RAX RAX {MEMORY}", "dispatched", (1, "agrees")),
        ("znver3", ADD, "executed", (None, "inconclusive")),
    ],
)
def test_uop_counts_are_compared_only_with_their_own_kind(cpu, instruction, kind, expected):
    assert outcome(measured(instruction, "uops", 1.0, cpu, details={"uop_kind": kind})) == expected


def test_port_sets_are_compared_with_the_declared_sets():
    def verdicts(ports):
        record = measured(
            f"ADD64rm RAX RAX {MEMORY}", "uops", 2.0, ports=ports, details={"port_kind": "confined"}
        )
        return judged(record).verdict, *judged(record).details.get("port_verdicts", {}).values()

    assert verdicts({"SKLPort0156": 1, "SKLPort23": 1}) == ("agrees", "agrees", "agrees")
    assert verdicts({"SKLPort06": 1, "SKLPort23": 1}) == ("differs", "agrees", "differs")
    assert verdicts({"set3": 2}) == ("agrees",)


def test_a_snippet_is_judged_by_its_steady_state():
    record = judged(snippet([ADD, IMUL], 4.0))
    assert (record.model, record.verdict) == (4, "agrees")
    assert "RAX" in record.details["bottleneck"].upper()
    assert outcome(snippet([ADD, IMUL], 6.0)) == (4, "differs")
    assert outcome(snippet([ADD, IMUL], 2.0, "uops")) == (2, "agrees")


@pytest.mark.parametrize(
    "instructions, asm",
    [
        (["DEC32r ECX ECX", "JCC_1 i_0x-4 i_0x5"], ()),
        ([f"MOV64mr {MEMORY} RAX", f"MOV64rm RAX {MEMORY}"], ()),
        (["STOSB RDI"], ("rep stosb",)),
        ([], (".byte 0x06",)),
    ],
)
def test_what_the_steady_state_leaves_out_is_inconclusive(instructions, asm):
    record = judged(snippet(instructions, 50.0, asm=asm))
    assert record.verdict == "inconclusive" and record.notes


def test_a_users_model_with_a_class_that_only_cpp_can_choose(cli, tmp_path):
    slow = types.SchedClass("Slow", 1, (types.WriteLatency(7),))
    rules = {
        "IMUL64rr": types.Rule(slow),
        "ADD64rr": types.Rule(types.Variant("V", ((Opaque("isFast()"), slow),))),
    }
    model = types.ModelData(types.Machine("Toy", has_classes=True), rules)
    opcodes = {name: load_isa("x86_64").opcode(name) for name in rules}
    path = tmp_path / "toy.model"
    write_models(
        types.TargetData("X86", "x86_64", "toy.td", {"toy": types.CpuEntry("Toy")}, [model], opcodes), path
    )

    text = foreign(IMUL, latency=3) + foreign(ADD, latency=1) + foreign("SUB64rr RAX RAX RCX", latency=1)
    records = cli("analyze", "-", "--model", path, "--cpu", "toy", "--format", "jsonl", input=text).records
    assert [(r["model"], r["verdict"]) for r in records] == [(7, "differs"), *[(None, "inconclusive")] * 2]
    assert "isFast()" in records[1]["notes"][0] and "toy.td" in records[0]["model_id"]
    assert "has toy" in cli("analyze", "-", "--model", path, input=text, expect=2).stderr


def test_a_snippets_lock_prefix_chooses_the_variant():
    def figure(text):
        record = snippet(["CMPXCHG64rm RDI i_0x1 %noreg i_0x0 %noreg RAX"], 20.0, asm=(text,))
        return judge_record(record, resolve("btver2")).model

    assert figure("lock cmpxchgq %rax, (%rdi)") > figure("cmpxchgq %rax, (%rdi)")


@pytest.mark.parametrize("instruction", ["CVTSI642SDrr XMM4 R9", "MOVZX16rr8 AX BL"])
def test_a_result_that_merges_into_its_register_is_a_chain_too(analyzed, instruction):
    (record,) = analyzed(foreign(instruction, "inverse_throughput", inverse_throughput=4))
    assert (record.verdict, record.bound) == ("inconclusive", "upper")


def test_the_uop_count_of_a_snippet_that_branches_is_no_finding():
    record = snippet([ADD, "JCC_1 i_0x0 i_0x4"], 9.0, "uops")
    assert [check.verdict for check in result_of(judged(record)).checks] == ["inconclusive"]


@pytest.mark.parametrize(
    ("model", "verdict"), [(0.5, "differs"), (1, "differs"), (1.2, "agrees"), (2, "agrees")]
)
def test_loops_that_ran_slower_excuse_no_model_that_is_faster_than_the_best(model, verdict):
    seen = Observation(
        "VEXPANDPDZrr", "inverse_throughput", "znver4", "x86_64", None, "ok", value=1.33, uncertainty=0.33
    )
    assert compared(seen, model).verdict == verdict
