"""Importing, checking and comparing LLVM's own X86 and AArch64 models.

An import takes ten seconds, so each target is edited once, with every edit in a different model.
"""

import gc
import re
import shutil
import subprocess
import warnings
from collections import defaultdict

import pytest
from tablegen.oracle import TBLGEN

from pyexegesis.api.compare import compare
from pyexegesis.api.model import check_model, import_model, show_opcodes
from pyexegesis.api.predict import predict
from pyexegesis.core.measurement import MODES, Measurement
from pyexegesis.formats.writing import write_records
from pyexegesis.isa import ARCHES
from pyexegesis.model.models import load_models

LATENCY, THROUGHPUT, UOPS = MODES
CRC32 = [f"CRC32r{sizes}" for sizes in ("32r8", "32r16", "32r32", "64r8", "64r64")]
CRC32 += [re.sub(r"r(\d+)$", r"m\1", name) for name in CRC32]
ARM_CRC32 = [f"CRC32{kind}{size}rr" for kind in ("", "C") for size in "BHWX"]

# A file, a pattern, and what replaces it.
X86_EDITS = [
    ("X86SchedHaswell.td", r"(<WriteCRC32, +\[HWPort1\], +)3", r"\g<1>4"),
    ("X86SchedBroadwell.td", r"(<WriteCRC32, +)\[BWPort1\]", r"\1[BWPort5]"),
    ("X86SchedSkylakeClient.td", r"(<WriteCRC32, +\[SKLPort1\], 3)", r"\1, [1], 2"),
    ("X86ScheduleSLM.td", r"<ReadAfterLd, 3>", "<ReadAfterLd, 2>"),
    ("X86ScheduleBtVer2.td", r"IssueWidth = 2", "IssueWidth = 3"),
    ("X86ScheduleBdVer2.td", r"(def PdMul +: ProcResource)<1>", r"\1<2>"),
    ("X86SchedIceLake.td", r'"PDEP\(32\|64\)rr"', '"PDEP32rr"'),
    ("X86SchedSapphireRapids.td", r"MispredictPenalty = 14", "MispredictPenalty = 17"),
    ("X86ScheduleZnver1.td", r"XOR32rr, XOR64rr\n", "XOR32rr\n"),
    ("X86ScheduleZnver3.td", r"(Zn3SlowLEAPredicate : MCSchedPredicate<\s+)CheckAny", r"\1CheckAll"),
    ("X86ScheduleZnver4.td", r"(<WriteFMAZ, \[Zn4FPFMul01\], 4, )\[2\]", r"\1[1]"),
    ("X86ScheduleAtom.td", r"(def : InstRW<\[AtomWrite1_1\], \(instrs FCOMPP\)>;)", r"\1\n\1"),
    ("X86.td", r'"knm", HaswellModel', '"knm", SandyBridgeModel'),
    ("X86SchedSkylakeServer.td", r"(<WriteCRC32, +)\[SKXPort1\]", r"\1[SKXPort5]"),
    ("X86SchedSkylakeServer.td", r"SKXPort", "SKXPipe"),
    ("X86ScheduleZnver2.td", r"Zn2", "Matisse"),
    ("*.td", r"WriteIMul64", "WriteWideProduct"),
]
AARCH64_EDITS = [
    (
        "AArch64SchedNeoverseV1.td",
        r"(V1Rd_CRC : SchedReadAdvance<1, )\[V1Wr_CRC\]",
        r"\1[V1Wr_CRC, V1Wr_FMA]",
    ),
    ("AArch64SchedNeoverseV2.td", r"(V2Rd_CRC : SchedReadAdvance<)1", r"\g<1>2"),
    (
        "AArch64SchedNeoverseV3.td",
        r"SchedVar<NeoverseHQForm,( +\[V3Write_7c)",
        r"SchedVar<MCSchedPredicate<CheckQForm>,\1",
    ),
    ("AArch64SchedA57.td", r"(<WriteID32, +A57Write_)19", r"\g<1>35"),
    ("AArch64SchedCyclone.td", r"(def WriteX : SchedWriteRes<\[\]> \{ let Latency = )0", r"\g<1>2"),
    ("AArch64SchedFalkorDetails.td", r"FalkorWr_|FalkorOp1ZrReg", r"Renamed\g<0>"),
    ("AArch64SchedFalkorDetails.td", r"\A", "\n\n"),
    ("AArch64SchedNeoverseN3.td", r"N3(Unit|Wr|Rd)", r"Hermes\1"),
]


@pytest.fixture(scope="module", autouse=True)
def rare_collections():
    """As in the command: a model is millions of small values, which the collector would keep scanning."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    yield
    gc.set_threshold(*thresholds)


@pytest.fixture(scope="module")
def llvm(llvm_source):
    return llvm_source / "llvm"


@pytest.fixture(scope="module")
def build(llvm, tmp_path_factory):
    def imported(target, edits=()):
        directory = shutil.copytree(llvm / "lib/Target" / target, tmp_path_factory.mktemp("llvm") / target)
        for files, pattern, replacement in edits:
            texts = {path: re.subn(pattern, replacement, path.read_text()) for path in directory.glob(files)}
            assert any(count for _, count in texts.values()), f"LLVM's {files} no longer has {pattern}"
            for path, (text, _) in texts.items():
                path.write_text(text)
        model, includes = directory.with_suffix(".model"), [llvm / "include"]
        import_model(model, directory / f"{target}.td", include_dirs=includes, tblgen=TBLGEN, warn=print)
        gc.collect()
        return model

    return imported


@pytest.fixture(scope="module")
def x86(build):
    return build("X86")


@pytest.fixture(scope="module")
def aarch64(build):
    return build("AArch64")


@pytest.fixture(scope="module")
def edited_x86(build):
    return build("X86", X86_EDITS)


@pytest.fixture(scope="module")
def changes(x86, edited_x86, aarch64, build, tmp_path_factory):
    """By CPU, and then by opcode (or figure of the core) and mode. Zen 5 has one measurement."""
    ports = {"ports(VMULPSZrr)": 1}
    details = {"port_kind": "confined", "confined_uops": ports | {"Zn4FPFMisc0123": 1}}
    fma = Measurement("VFMADD231PSZr", UOPS, "znver5", "znver5", "ok", value=1.0, bound="exact")
    results = tmp_path_factory.mktemp("results") / "uops.jsonl"
    write_records([fma._replace(arch="x86_64", ports=ports, details=details).as_record()], "jsonl", results)
    found = defaultdict(dict)
    for comparison in (
        compare(x86, edited_x86, against=results),
        compare(aarch64, build("AArch64", AARCH64_EDITS)),
    ):
        for each in comparison.changes:
            found[each["cpu"]][each["opcode"] or each["path"], each["mode"]] = each
    return found


def figures(change):
    return change["old_model"], change["new_model"]


def predicted(cpu, model):
    return {
        each["opcode"]: each
        for each in predict(all_opcodes=True, cpu=cpu, model=model)
        if not each["unavailable"]
    }


def test_unedited_x86_is_the_bundled_model(x86):
    assert compare("bundled", x86)[:3] == ("models", [], False)


@pytest.mark.slow
def test_unedited_aarch64_is_the_bundled_model_but_for_what_only_the_code_generator_knows(aarch64):
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert compare("bundled", aarch64)[:3] == ("models", [], False)
    assert [re.search(r"on (\w+)", str(each.message))[1] for each in caught] == [
        "CycloneModel",
        "FalkorModel",
    ]


@pytest.mark.slow
def test_unedited_models_have_no_problems(x86, aarch64):
    assert check_model(x86) == check_model(aarch64) == []


@pytest.mark.slow
def test_a_fault_is_found_at_its_line(edited_x86):
    (problem,) = check_model(edited_x86)
    file, line = problem["location"].split(":")
    assert (problem["kind"], problem["model"]) == ("overlapping-instrw", "AtomModel")
    assert "FCOMPP" in (edited_x86.with_suffix("") / file).read_text().splitlines()[int(line) - 1]


@pytest.mark.parametrize(
    ("cpu", "asm"),
    [
        ("btver2", "cmpxchgq %rbx, (%rdi)"),
        ("btver2", "lock cmpxchgq %rbx, (%rdi)"),
        ("neoverse-v2", "ldr q0, [x1, x2, lsl #4]"),
        ("neoverse-v2", "ldr h0, [x1, x2, lsl #1]"),
        ("neoverse-v2", "ldr d0, [x1, x2, lsl #3]"),
    ],
)
@pytest.mark.slow
def test_the_cpp_that_llvm_mca_runs_gives_its_figures(x86, aarch64, cpu, asm):
    model, triple = (x86, "x86_64") if cpu == "btver2" else (aarch64, "aarch64")
    command = ["llvm-mca-22", f"-mtriple={triple}", f"-mcpu={cpu}", "-instruction-tables"]
    table = subprocess.check_output(command, input=asm, text=True)
    uops, latency = re.search(r"Instructions:\n +(\d+) +(\d+)", table).groups()
    (record,) = predict(asm=asm, cpu=cpu, model=model)
    assert (record["status"], record["uops"], record["latency"]) == ("ok", int(uops), int(latency))


def test_a_write_is_shown_where_it_is_declared(llvm, x86):
    (record,) = show_opcodes("VFMADD231PSZr", "znver4", model=x86)
    lines = (llvm / "lib/Target/X86/X86ScheduleZnver4.td").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "<WriteFMAZ," in text)
    assert f"X86ScheduleZnver4.td:{line}'" in str(record["chain"])


@pytest.mark.parametrize(
    ("cpu", "opcodes", "modes"),
    [
        pytest.param("haswell", CRC32, [LATENCY], id="a latency"),
        pytest.param("broadwell", CRC32, [UOPS], id="a resource list"),
        pytest.param("skylake-avx512", CRC32, [UOPS], id="a resource list among renamed resources"),
        pytest.param("skylake", CRC32, [UOPS], id="a uop count"),
        pytest.param("icelake-server", ["PDEP64rr"], MODES, id="an instregex"),
        pytest.param("znver1", ["XOR64rr"], [LATENCY], id="a zero idiom"),
        pytest.param("znver3", ["LEA64r", "LEA64_32r"], MODES, id="CheckAll for CheckAny"),
        pytest.param("atom", ["FCOMPP"], MODES, id="a fault"),
        pytest.param("sapphirerapids", ["mispredict_penalty"], [""], id="a figure of the core"),
        pytest.param("znver2", [], [], id="renamed x86 resources and classes"),
        pytest.param("neoverse-v1", ARM_CRC32, [LATENCY], id="the writes of a read advance"),
        pytest.param("neoverse-v2", ARM_CRC32, [LATENCY], id="the cycles of a read advance"),
        pytest.param("cortex-a57", ["SDIVWr", "UDIVWr"], MODES, id="an alias"),
        pytest.param("neoverse-n3", [], [], id="renamed resources and forwarded writes"),
        pytest.param("falkor", [], [], id="renamed and moved C++"),
    ],
)
@pytest.mark.slow
def test_just_what_an_edit_changes_is_listed(changes, cpu, opcodes, modes):
    assert any(cpu in load_models(arch).cpus for arch in ARCHES)
    assert set(changes[cpu]) == {(opcode, mode) for opcode in opcodes for mode in modes}


@pytest.mark.slow
def test_models_that_were_not_edited_have_no_changes(changes, x86, aarch64):
    cpus = {**load_models(None, x86).cpus, **load_models(None, aarch64).cpus}
    edited = re.sub(r"AArch64|X86|Schedule|Sched|\.td", "", " ".join(e[0] for e in X86_EDITS + AARCH64_EDITS))
    models = {cpus[cpu].model.removeprefix("Cortex") for cpu in changes if changes[cpu] and cpu != "knm"}
    assert {name.removesuffix("Model") for name in models} <= set(edited.split())


@pytest.mark.slow
def test_a_changed_predicate_is_shown_with_operands_that_it_matters_to(changes):
    lea = changes["znver3"]["LEA64r", LATENCY]
    assert figures(lea) == (2, 1)
    assert lea["detail"].startswith("with LEA64r ")
    assert figures(changes["neoverse-v3"]["LDRHroX", LATENCY]) == (7, 6)
    assert figures(changes["neoverse-v3"]["LDRQroX", LATENCY]) == (6, 7)
    assert {opcode[:4] for opcode, _ in changes["neoverse-v3"]} == {"LDRH", "LDRQ"}


@pytest.mark.slow
def test_a_case_that_cpp_chooses_is_compared_too(changes):
    zero = changes["apple-a7"]["MOVZXi", LATENCY]
    assert (*figures(zero), zero["detail"]) == (0, 2, "with TII->isGPRZero(*MI)")


@pytest.mark.slow
def test_a_read_advance_changes_only_the_latency_of_loads(changes):
    assert {mode for _, mode in changes["silvermont"]} == {LATENCY}
    assert changes["silvermont"]["ADD64rm", LATENCY]["detail"] == "read advance of use 0: 3 -> 2"
    assert ("ADD64rr", LATENCY) not in changes["silvermont"]


@pytest.mark.slow
def test_an_issue_width_changes_only_throughputs(changes):
    assert figures(changes["btver2"]["issue_width", ""]) == (2, 3)
    assert {mode for _, mode in changes["btver2"]} == {"", THROUGHPUT}
    assert ("ADD64rr", THROUGHPUT) not in changes["btver2"]


@pytest.mark.slow
def test_more_units_change_the_throughputs_that_they_limited(changes, x86, edited_x86):
    old, new = predicted("bdver2", x86), predicted("bdver2", edited_x86)
    faster = {(name, THROUGHPUT) for name in old if old[name]["rthroughput"] != new[name]["rthroughput"]}
    assert figures(changes["bdver2"]["units of PdMul", ""]) == (1, 2)
    assert set(changes["bdver2"]) == {("units of PdMul", ""), ("IMUL64rr", THROUGHPUT), *faster}


@pytest.mark.slow
def test_a_cpu_that_moves_gets_the_figures_of_its_new_model(changes, x86, edited_x86):
    old, new = predicted("knm", x86), predicted("knm", edited_x86)
    moved = {name for name in old if old[name]["uops"] and old[name]["latency"] != new[name]["latency"]}
    assert moved and moved <= {opcode for opcode, mode in changes["knm"] if mode == LATENCY}
    assert ("ADD64rr", LATENCY) not in changes["knm"]


@pytest.mark.slow
def test_fewer_cycles_on_a_port_fix_a_measured_set(changes):
    assert changes["znver5"]["VFMADD231PSZr", UOPS]["change"] == "fixes"
    assert figures(changes["znver4"]["VFMADD231PSZr", THROUGHPUT]) == (1, 0.5)
    assert all(
        re.match(r"V(FN?M(ADD|SUB)|DPBF16).*Z", opcode) and mode != LATENCY
        for opcode, mode in changes["znver4"]
    )
