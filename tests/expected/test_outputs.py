"""Whole outputs that depend on no host, so that a change to one is always made on purpose.

After such a change, run `pytest tests/expected --rewrite-expected` and read `git diff tests/expected`.
"""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from pyexegesis.api.measure import measure

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

# An opcode for each way in which snippets are built, and some that are refused.
X86 = """
    ADD64rr ADD8ri ADC32rr ADD64rm ADD32mr XOR32rr CMP64rr INC64r LEA64r IMUL64rri32 MUL64r DIV32r SHL64rCL
    CMOV64rr SETCCr BSF64rr BT64mr MOV64rr MOV64rm MOV64mr MOV32ri MOVZX32rr8 XCHG64rr CMPXCHG64rm PUSH64r
    POP64r MOVSQ JCC_1 JMP64r CALL64pcrel32 RET64 NOOP LFENCE CPUID PREFETCHT0 LDMXCSR ADDPSrr DIVSDrr
    SQRTPSr CVTSI642SDrr UCOMISDrr PMOVMSKBrr PBLENDVBrr0 VFMADD231PSYr VMASKMOVPSYrm VGATHERDPSYrm
    VZEROUPPER VADDPSZrrk VPADDDZrmbkz VPCMPDZrri VPSCATTERDDZmr KANDWkk KMOVWrk MMX_PADDDrr ADD_FrST0
    LD_F64m FSIN TDPBSSD HLT SYSCALL
"""
AARCH64 = """
    ADDXri ADDXrs ADCSXr SUBSWrs CSELXr CCMPXr MADDXrrr SDIVXr UBFMXri MOVKXi ADRP LDRXui LDRXroX LDRXpost
    LDRQui STRXui STPXpre LDPXi LD2Twov4s CASALX LDADDX STXRX Bcc CBZX BL BR RET DMB AUTIA FADDDrr FDIVSrr
    FCMPDrr FMOVXDr FMLAv4f32 TBLv16i8Two INSvi32gpr SQRDMULHv4i32 ADD_ZPmZ_S SDIV_ZPmZ_S LD1W GLD1D
    WHILELO_PXX_S
    PTEST_PP MOVPRFX_ZZ SVC MRS
"""
SNIPPETS = {
    "sapphirerapids": [
        *sorted((ROOT / "snippets/x86_64").glob("*.s")),
        "mov %rbx,(%rdi,%rax,8); add $32,%rax",
        "mov 8(%rax),%rax; divq (%rsi)",
        "vaddpd zmm0 {k1}, zmm1, [rdi]",
        "fld1; faddp %st,%st(2)",
        "rep movsb # LLVM-EXEGESIS-DEFREG RCX 40",
    ],
    "neoverse-v2": [
        *sorted((ROOT / "snippets/aarch64").glob("*.s")),
        "ldr q0, [x0, x1]; fmla v1.2d, v0.2d, v2.2d; add x1, x1, #16",
        "stp x0, x1, [sp, #-16]!; adcs x2, x2, x3",
    ],
}
PLANTED = "4 --db history.db --cpu planted --model planted.model"
COMMANDS = {
    "dry-run.txt": "measure --dry-run --cpu znver4 --mode all --opcode 'IMUL64rr,DIV8r,HL[T]'",
    "dry-run.yaml": "measure --dry-run --cpu znver4 --mode all --opcode IMUL64rr --format yaml",
    "analyze.txt": "analyze results.jsonl validate.jsonl",
    "analyze-skylake.txt": "analyze results.yaml --cpu skylake --clustering naive",
    "analyze.jsonl": "analyze results.jsonl --format jsonl",
    "analyze-aarch64.txt": "analyze neoverse.csv",
    "report.txt": "report results.jsonl",
    "report-accepted.txt": "report validate.jsonl --accepted accepted.txt",
    "report-known.txt": "report 2 --db history.db",
    "report-new.txt": "report 4 --db history.db",
    "report-aarch64.txt": "report neoverse.csv",
    "report-znver3.jsonl": "report validate.jsonl --cpu znver3 --format jsonl",
    "report.xml": "report validate.jsonl --junit - --output /dev/null",
    "report-new.xml": "report 4 --db history.db --junit - --output /dev/null",
    "report.td": "report validate.jsonl --tablegen",
    "report-planted.td": f"report {PLANTED} --tablegen",
    "report-draft.td": f"report {PLANTED} --tablegen --like planted",
}
TYPED = """\
cpu,opcode,mode,value
neoverse-v2,ADDXrs,latency,1
neoverse-v2,MADDXrrr,latency,5
neoverse-v2,FMLAv4f32,inverse_throughput,0.5
neoverse-v2,LDRXui,uops,1
"""


@pytest.fixture
def expect(request):
    def expect(name, text):
        path = HERE / "outputs" / name
        if request.config.getoption("--rewrite-expected"):
            path.write_text(text)
        assert text.split("\n") == path.read_text().split("\n"), __doc__

    return expect


def planned(records):
    """What will run and what the model says of it, with a line for each part, so that a diff is readable."""
    lines = []
    for record in records:
        lines.append(
            f"{record['opcode'] or 'snippet'} {record['mode']}: {record['status']}, model {record['model']}"
        )
        for key in ("reason", "asm", "initial_values", "notes"):
            lines += [f"  {key}: {json.dumps(record[key])}"] if record[key] else []
        for path in record["paths"] or ():
            facts = " ".join(str(path[key]) for key in ("from", "to", "case", "bound", "model") if path[key])
            lines.append(f"  {facts}: {'; '.join(path['asm'])}")
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize(
    ("cpu", "opcodes"), [("sapphirerapids", X86), ("neoverse-v2", AARCH64)], ids=["x86", "arm"]
)
def test_generated_snippets(cli, expect, cpu, opcodes):
    options = "--dry-run", "--mode=all", "--cpu", cpu, "--opcodes-file=-", "--format=jsonl"
    expect(f"opcodes-{cpu}.txt", planned(cli("measure", *options, input=opcodes).records))


@pytest.mark.parametrize("cpu", SNIPPETS)
def test_users_snippets(expect, cpu):
    records = [
        record.as_record()
        for code in SNIPPETS[cpu]
        for record in measure(
            "latency,uops", cpu=cpu, dry_run=True, **{"asm" if isinstance(code, str) else "snippet": code}
        )
    ]
    expect(f"snippets-{cpu}.txt", planned(records))


@pytest.mark.parametrize("name", COMMANDS)
def test_commands(cli, expect, tmp_path, name):
    folder = shutil.copytree(ROOT / "tests/released/files", tmp_path / "lab")
    (folder / "neoverse.csv").write_text(TYPED)
    done = cli(*shlex.split(COMMANDS[name]), cwd=folder)
    expect(name, done.stdout.replace(str(folder), "."))
