"""`model patch` on a small tree in LLVM's layout. The command checks that a patch imports as fitted."""

import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest
from tablegen.oracle import INCLUDES, TBLGEN

from pyexegesis.analysis.checks import Result
from pyexegesis.api import validate
from pyexegesis.api.model import import_model
from pyexegesis.api.patch import patch
from pyexegesis.api.report import load_results, write_tablegen
from pyexegesis.core.observation import Observation, ObservedPath, Ports
from pyexegesis.errors import InputError
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.formats.writing import write_records
from pyexegesis.patch import make, writer
from rehearsal import MACHINES, QUIET, SimulatedMachine

HERE, X86 = Path(__file__).parent, "llvm/lib/Target/X86"
SCHEDULE = """
class Foldable : SchedWrite { SchedWrite Folded; }
foreach name = ["WriteALU", "WriteIMul"] in {
  def name#"Ld" : SchedWrite;
  def name : Foldable { let Folded = !cast<SchedWrite>(name#"Ld"); }
}
def WriteShift : SchedWrite;
def WritePOPCNT : SchedWrite;
def ReadAfterLd : SchedRead;
multiclass X86WriteRes<SchedWrite RW, list<ProcResourceKind> Ports, int Lat, list<int> Res, int UOps> {
  def : WriteRes<RW, Ports> { let Latency = Lat; let ReleaseAtCycles = Res; let NumMicroOps = UOps; }
}
"""
COUNTERS = """
def Core1PfmCounters : ProcPfmCounters { let IssueCounters = [PfmIssueCounter<"C1P0", "port_0">]; }
def : PfmCountersBinding<"core1", Core1PfmCounters>;
def : PfmCountersBinding<"core2", Core1PfmCounters>;
"""
MAP = "p012:ADD64rr,SUB64rr p1:IMUL64rr p34:ADD64rm"


@pytest.fixture
def tree(tmp_path):
    root, headers = tmp_path / "tree", Path(shutil.which(TBLGEN)).resolve().parents[1] / "include/llvm"
    for name in ("Target", "TableGen", "CodeGen"):
        only = shutil.ignore_patterns("*.h", "*.inc", "*.def")
        shutil.copytree(headers / name, root / "llvm/include/llvm" / name, ignore=only)
    shutil.copytree(INCLUDES[0], root / "llvm/include", dirs_exist_ok=True)
    (root / X86).mkdir(parents=True)
    shutil.copy(HERE / "target.td", root / X86 / "X86.td")
    shutil.copy(HERE / "model.td", root / X86 / "X86SchedCore1.td")
    (root / X86 / "X86Schedule.td").write_text(SCHEDULE)
    (root / X86 / "X86PfmCounters.td").write_text(COUNTERS)
    return root


def seen(opcode, mode, value, **more):
    return Observation(
        opcode, mode, "core2", "x86_64", "core2", "ok", None, "clock", value, 0.0, "exact", **more
    )


def latency(opcode, cycles, address=None):
    paths = [ObservedPath("op1", "op0", cycles), *[ObservedPath("op2.base", "op0", address)] * bool(address)]
    return [seen(opcode, "latency", address or cycles, paths=tuple(paths))]


def work(opcode, rate, **sets):
    totals = {
        name: sum(n for each, n in sets.items() if {*each} <= {*name}) for name in ("p012", "p1", "p34")
    }
    ports = Ports(sets, "confined", None, sets, totals, MAP, rate)
    return [seen(opcode, "inverse_throughput", rate), seen(opcode, "uops", 1.0, ports=ports)]


@pytest.fixture
def patched(tree, tmp_path):
    """The summary, and the model's file once the patch is applied."""

    def run(observations, **options):
        results, diff = tmp_path / "results.jsonl", tmp_path / "fix.patch"
        write_records([measurement_of(Result(each)).as_record() for each in observations], "jsonl", results)
        warnings = []
        made = patch(results, llvm=tree, output=diff, tblgen=TBLGEN, warn=warnings.append, **options)
        subprocess.run(["patch", "-s", "-p1", "--binary", "-d", tree, "-i", diff], check=True)
        return made | {"warnings": warnings, "diff": diff.read_text()}, (
            tree / X86 / made["file"]
        ).read_text()

    return run


def test_one_wrong_class_is_one_edited_line(patched):
    made, text = patched(latency("IMUL64rr", 3) + latency("IMUL64rm", 3, 7) + latency("ADD64rr", 1))
    assert (
        "// Measured on IMUL64rr: latency 3.\ndefm : C1Pair<WriteIMul, [C1P1], 3>; // Multiplication.\n"
        in text
    )
    assert "5 cycles" not in text and "FIXME" not in text
    assert len(re.findall(r"^[+]defm? ", made["diff"], re.M)) == 1
    assert (made["findings_before"], made["findings_after"], made["broken"]) == (3, 0, 0)
    assert any("changes core1 too" in each for each in made["warnings"])


def test_each_style_of_definition_is_edited_in_its_own_way(patched):
    measured = {
        "ADD64rr": 1,
        "SUB64rr": 1,
        "ADC64rr": 2,
        "OR64rr": 1,
        "XOR64rr": 6,
        "SHLX64rr": 1,
        "POPCNT64rr": 1,
    }
    pair = latency("IMUL64rr", 5) + latency("IMUL64rm", 7, 11)
    made, text = patched([each for item in measured.items() for each in latency(*item)] + pair)
    assert made["findings_after"] == 0
    # A write that is named for its values keeps them, and its other user.
    assert "SchedAlias<WriteShift, C1Write_1c_1P0>" in text and "[C1Write_2c_1P0], (instrs BSWAP64r)" in text
    assert '[C1WriteSlow], (instregex "^XOR64rr$")' in text and "let Latency = 6;" in text
    assert "defm : X86WriteRes<WriteIMulLd, [C1Load, C1P1], 11, [1, 1], 1>;" in text
    # Only the opcode that differs from its class, and the one whose line is in a loop, get new InstRWs.
    assert re.findall(r"\(instrs (\w+)\)", text) == ["BSWAP64r", "ADC64rr", "POPCNT64rr"]


def test_a_new_model_has_the_measured_ports_and_is_wired_in(patched, tree):
    facts = [
        seen("dispatch_width", "parameter", 6.0),
        seen("SUB64rr", "zero_idiom", 1.0, instructions=("SUB64rr RAX RAX RAX",)),
        seen("OR64rr", "zero_idiom", 0.0, instructions=("OR64rr RAX RAX RAX",)),
        seen("AND64rr", "zero_idiom", 0.0, instructions=("AND64rr RAX RAX RAX",)),
    ]
    alu = [each for name in ("ADD64rr", "SUB64rr") for each in work(name, 0.33, p012=1)]
    others = work("IMUL64rr", 1.0, p1=1) + work("ADD64rm", 0.5, p012=1, p34=1)
    made, text = patched(facts + alu + others, like="core1")
    assert (made["file"], made["findings_after"], made["instrws"]) == ("X86SchedCore2.td", 0, 2)
    assert "def C2P012 : ProcResGroup<[C2P0, C2P1, C2P2]>;" in text and "C2Pair<WriteALU, [C2P012]>" in text
    assert "let IssueWidth = 6;" in text and "dispatches four" not in text and "two ALUs" not in text
    assert "[OR64rr]" not in text and "DepBreakingClass<[]" not in text
    assert "<[XOR64rr], Check" in text and "SUB64rr\n  ], CheckSameRegOperand<1, 2>" in text
    assert (tree / X86 / "X86SchedCore1.td").read_text() == (HERE / "model.td").read_text()
    assert '<"core2", Core2Model' in (tree / X86 / "X86.td").read_text()
    counters = (tree / X86 / "X86PfmCounters.td").read_text()
    assert '<"C2P0", "port_0">' in counters and re.findall(r'"core2", (\w+)', counters) == [
        "Core2PfmCounters"
    ]


def test_a_cpu_that_llvm_lacks_is_added(patched, tree):
    patched(latency("IMUL64rr", 3), like="core1", name="3rd-core")
    assert 'ProcessorModel<"3rd-core", Measured3rdCoreModel, []>' in (tree / X86 / "X86.td").read_text()


def test_one_cause_alone_in_a_file_with_other_line_ends(patched, tree):
    file = tree / X86 / "X86SchedCore1.td"
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    made, text = patched(latency("IMUL64rr", 3) + latency("SHLX64rr", 1), causes="WriteIMul")
    assert "[C1P1], 3>" in text and "<WriteShift, C1Write_2c_1P0>" in text
    assert [(each["subjects"], "not chosen" in each["reason"]) for each in made["left"]] == [
        (["SHLX64rr"], True)
    ]
    assert file.read_bytes().count(b"\r\n") == text.count("\n")


def append(tree, file, text, before="} // SchedModel"):
    path = tree / X86 / file
    path.write_text(path.read_text().replace(before, f"{text}\n{before}"))


def differing(results, model):
    review = load_results([results], model=model).review
    return {check.key for check, _ in review.findings}


@pytest.mark.parametrize(
    ("name", "edit", "line", "more"),
    [
        ("C1P01", "2 -> 3 units", "C1P01 : ProcResGroup<[C1P0, C1P1, C1P2]>", None),
        ("WriteIMul", "latency 5 -> 3", "C1Pair<WriteIMul, [C1P1], 3>", "let Latency = 3;"),
        ("WriteALU", "override ADC64rr", "[C1Write_2c_1P01], (instrs ADC64rr)", "let Latency = 2;"),
        # Its line is in a loop, so the opcodes get the values.
        ("WritePOPCNT", "latency 3 -> 4", "[C1Write_4c_1P1], (instrs POPCNT64rr)", "let Latency = 4;"),
    ],
)
def test_the_edit_that_a_cause_shows_is_the_one_that_its_patch_writes(
    patched, tree, tmp_path, name, edit, line, more
):
    measured = {"ADD64rr": 1, "SUB64rr": 1, "ADC64rr": 2, "IMUL64rr": 3, "POPCNT64rr": 4}
    observations = [each for item in measured.items() for each in latency(*item)] + latency("IMUL64rm", 3, 7)
    observations += [each for opcode in ("ADD64rr", "SUB64rr") for each in work(opcode, 0.33, p012=1)]
    old, new, results = tmp_path / "old.model", tmp_path / "new.model", tmp_path / "results.jsonl"
    import_model(old, tree / X86 / "X86.td", tblgen=TBLGEN)
    made, text = patched(observations, causes=name, model_output=new)
    shown = load_results([results], model=old, causes=name)
    (cause,) = shown.review.causes
    assert cause.edit == edit and line in text
    assert (made["fixed"], made["broken"]) == (cause.removes, cause.breaks)
    assert differing(results, old) - differing(results, new) == {check.key for check in cause.findings}
    write_tablegen(shown, tmp_path / "fix.td")
    assert (more or "[C1P0, C1P1, C1MeasuredP2]") in (tmp_path / "fix.td").read_text()


def test_without_results_the_machine_is_measured(tree, tmp_path, monkeypatch):
    hardware, whole = SimulatedMachine(MACHINES["skylake-sp"], QUIET), validate.Scope.of

    def some(*, all_opcodes, **options):
        assert all_opcodes
        return whole(**options | {"opcodes": "IMUL64rr,ADD64rr", "modes": ["latency", "inverse_throughput"]})

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(validate, "Settings", partial(validate.Settings, hardware=hardware))
    monkeypatch.setattr(validate.Scope, "of", some)
    made = patch(llvm=tree, output=tmp_path / "fix.patch", like="core1", tblgen=TBLGEN, warn=print)
    assert (made["cpu"], made["findings_after"]) == ("skylake-avx512", 0)
    assert re.search(r"Pair<WriteIMul, \[\w+P1\], 3>", (tmp_path / "fix.patch").read_text())


BORROWING = """
def Core3Model : SchedMachineModel { let LoadLatency = 4; let CompleteModel = 0; }
let SchedModel = Core3Model in {
foreach write = [WriteALU, WriteALULd, WriteIMul, WriteShift, WritePOPCNT] in def : WriteRes<write, []>;
def : WriteRes<WriteIMulLd, []> { let Latency = !add(3, Core1Model.LoadLatency); }
def : ReadAdvance<ReadAfterLd, 4>;
}
def : ProcessorModel<"core3", Core3Model, []>;
"""


@pytest.fixture
def borrowing(tree):
    (tree / X86 / "X86SchedCore3.td").write_text(BORROWING)
    append(tree, "X86.td", 'include "X86SchedCore3.td"', 'include "X86Pfm')
    return [seen("load_latency", "parameter", 5.0), *latency("IMUL64rm", 5, 10)]


def test_a_model_that_reads_the_patched_ones_field_keeps_its_values(patched, tree, borrowing):
    made, text = patched(borrowing)
    assert "let LoadLatency = 5;" in text and made["files_changed"] == 2
    assert "!add(3, Core3Model.LoadLatency)" in (tree / X86 / "X86SchedCore3.td").read_text()


def test_a_patch_that_would_change_another_model_is_not_written(patched, borrowing, monkeypatch):
    monkeypatch.setattr(writer, "without_borrowed", lambda _, text: text)
    with pytest.raises(RuntimeError, match="IMUL64rm changes on core3"):
        patched(borrowing)


def test_a_borrowed_field_is_not_where_its_borrower_is_edited(patched, tree, borrowing):
    made, text = patched(borrowing, name="core3")
    assert "let Latency = 10;" in text and (made["files_changed"], made["findings_after"]) == (1, 0)


def test_operands_and_prefixes_that_cost_more_get_variants_and_those_that_do_not_lose_them(patched, tree):
    opcodes = """
    foreach name = ["ADD64mr", "LOCK_ADD64mr", "LEA64r"] in def name : Op<GR64, [WriteALU]>;
    def CMOV64rr : Op<GR64, [WriteALU]>;
    def CheckLockPrefix : CheckFunctionPredicate<"X86_MC::hasLockPrefix", "X86InstrInfo::hasLockPrefix">;
    """
    append(tree, "X86.td", opcodes, 'include "X86SchedCore1')
    lea = """
def C1WriteSlowLEA : SchedWriteRes<[C1P01]> { let Latency = 2; }
// It has an offset or a scale.
def C1SlowLEA : MCSchedPredicate<CheckAny<[CheckNot<CheckZeroOperand<4>>, CheckNot<CheckImmOperand<2, 1>>]>>;
def C1WriteLEA : SchedWriteVariant<[SchedVar<C1SlowLEA, [C1WriteSlowLEA]>,
  SchedVar<NoSchedPred, [WriteALU]>]>;
def : InstRW<[C1WriteLEA], (instrs LEA64r)>;"""
    append(tree, "X86SchedCore1.td", lea)
    rates = {"ADD64rr": 0.5, "ADD64mr": 0.5, "LOCK_ADD64mr": 20.0, "CMOV64rr": 0.5}
    delays = {"scaled_lea": (0, 1), "three_part_lea": (1, 3), "unsigned_cmov": (1, 2), "signed_cmov": (0, 1)}
    observations = [seen(opcode, "inverse_throughput", rate) for opcode, rate in rates.items()]
    observations += [
        seen(f"{name}_delay", "parameter", float(delay), related={"slots": slots})
        for name, (delay, slots) in delays.items()
    ]
    made, text = patched(observations)
    assert made["findings_after"] == 0
    assert "<CheckLockPrefix>, [C1Write_1c_40P01]>" in text and "Variant], (instrs ADD64mr)" in text
    assert re.findall(r"COND_(\w+)", text) == ["BE", "A"] and "]>>, [C1Write_2c_2P01]>" in text
    assert "MCSchedPredicate<CheckNot<CheckZeroOperand<4>>>;" in text and "or a scale" not in text
    assert "let Latency = 2; let ReleaseAtCycles = [3];" in text


def test_the_issue_width_is_the_dispatch_width_though_dense_code_is_slower(patched):
    dense = seen("dense_code_width", "parameter", 6.0, related={"cycles_for_16": 2.4, "cycles_for_64": 16.0})
    made, text = patched([seen("dispatch_width", "parameter", 8.0), dense, *latency("ADD64rr", 1)])
    assert "let IssueWidth = 8;" in text and not made["left"]


def test_a_few_opcodes_do_not_decide_a_class_that_stands_for_unknown_costs(patched, tree):
    file = tree / X86 / "X86SchedCore1.td"
    file.write_text(file.read_text().replace("<WriteALU, [C1P01]>", "<WriteALU, [C1P01], 100>"))
    _, text = patched(latency("ADD64rr", 1))
    assert "<WriteALU, [C1P01], 100>" in text and "(instrs ADD64rr)" in text


def test_what_finds_no_room_is_listed(patched):
    made, text = patched(
        latency("ADD64rr", 1) + latency("SUB64rr", 1) + latency("ADC64rr", 2), max_overrides=2
    )
    assert made["diff"] == "" and "ADC64rr" not in text
    assert [(each["subjects"], "--max-overrides" in each["reason"]) for each in made["left"]] == [
        (["ADC64rr"], True)
    ]


def test_a_patch_that_is_not_what_was_fitted_is_not_written(patched, tmp_path, monkeypatch):
    def spoilt(*arguments, write=make.write):
        written = write(*arguments)
        return written._replace(
            texts={name: text.replace("1], 3>", "1], 4>") for name, text in written.texts.items()}
        )

    monkeypatch.setattr(make, "write", spoilt)
    with pytest.raises(RuntimeError, match="not what was fitted: IMUL64r"):
        patched(latency("IMUL64rr", 3))
    assert not (tmp_path / "fix.patch").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "core3"}, "core3 has no scheduling model.*--like"),
        ({"like": "core9"}, "core9"),
        ({"cpu": "znver4"}, "of core2"),
    ],
)
def test_a_wrong_choice_of_cpu_is_explained(patched, options, message):
    with pytest.raises(InputError, match=message):
        patched(latency("IMUL64rr", 3), **options)
