"""The markers of llvm-mca, OSACA and IACA, and `predict` on regions, loops and blocks."""

import subprocess

import check_mca_inputs
import pytest

from pyexegesis.api.predict import predict
from pyexegesis.code.regions import read_regions
from pyexegesis.code.source import Source
from pyexegesis.errors import InputError
from pyexegesis.report.predictions import prediction_table

IACA = "1: movl $111,%ebx\n.byte 100,103,144\nimul %rax,%rax\ndec %ecx\njnz 1b\nmovl $222,%ebx\n"
IACA += ".byte 100,103,144\n"
OSACA = "1: mov x1,#111\n.byte 213,3,32,31\nsubs x0,x0,#1\nb.ne 1b\nmov x1,#222\n.byte 213,3,32,31\n"


def cycles(**options):
    return {each["name"]: each["sequence"]["cycles"] for each in predict(cpu="skylake", **options)}


@pytest.mark.parametrize("tool", ["# LLVM-MCA", "#OSACA", "// llvm-mca"])
def test_only_the_marked_code_counts(tool):
    assert cycles(asm=f"divq %rcx\n{tool}-BEGIN\naddq %rbx, %rax\n{tool}-END\n") == {"region 1": 1}


def test_each_region_and_variant_has_its_own_name_and_steady_state():
    text = "# LLVM-MCA-BEGIN all\nadd %rbx,%rax\n# LLVM-MCA-BEGIN one\nimul %rax,%rax\n# LLVM-MCA-END one\n"
    assert cycles(asm=text) == {"all": 4, "one": 3}
    assert cycles(asm=["imul %rax,%rax", "inc %rax", "inc %rax"]) == {
        "imul %rax,%rax": 3,
        "inc %rax": 1,
        "inc %rax (2)": 1,
    }
    assert prediction_table(predict(asm=text, cpu="skylake")).splitlines()[-1].split()[:3] == [
        "one",
        "1",
        "3.00",
    ]


@pytest.mark.parametrize(
    ("arch", "text", "code"), [("x86_64", IACA, "480fafc0ffc975f8"), ("aarch64", OSACA, "000400f1e1ffff54")]
)
def test_a_loop_passes_by_the_marker_at_its_top(arch, text, code):
    assert [each.code.hex() for each in read_regions(Source(f"nop\n{text}ret"), arch)] == [code]


@pytest.mark.parametrize("form", ["marked.s", "marked.o"])
def test_markers_in_a_file_choose_what_is_predicted(tmp_path, form):
    (tmp_path / "marked.s").write_text(f".type f,@function\nf:\n2: div %rcx\njne 2b\n{IACA}ret\n")
    subprocess.run("x86_64-linux-gnu-as marked.s -o marked.o", shell=True, check=True, cwd=tmp_path)
    (record,) = predict(code=tmp_path / form, cpu="skylake")
    assert (record["name"], record["function"], record["cycles"]) == ("region 1", "f", 3)


def test_an_annotation_in_a_region_is_its_own():
    text = "# LLVM-EXEGESIS-DEFREG RAX 1\n# OSACA-BEGIN\n# LLVM-EXEGESIS-DEFREG RBX 2\nnop\n# OSACA-END\n"
    first, second = read_regions(Source(text + "# OSACA-BEGIN\nnop\n"), "x86_64")
    assert [each.source.text.count("DEFREG") for each in (first, second)] == [2, 1]
    assert (first.lines, second.lines.start) == (range(2, 6), 6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# LLVM-MCA-BEGIN a\nnop\n# LLVM-MCA-BEGIN a\n", "x:3: the region a is open since x:1"),
        ("# LLVM-MCA-BEGIN a\nnop\n# LLVM-MCA-END b\n", "x:3: this ends no region.*name one of a"),
        ("nop\n# LLVM-MCA-BEGIN\n# LLVM-MCA-END\n", "no instructions between its markers"),
        ("movl $111,%ebx\n.byte 100,103,144\nnop", "no end marker"),
    ],
)
def test_markers_that_do_not_pair_up(text, message):
    with pytest.raises(InputError, match=message):
        read_regions(Source(text, "x"), "x86_64")


def test_llvm_mcas_own_tests_of_markers(llvm_source):
    inputs = list(check_mca_inputs.inputs(llvm_source, "llvm-mca-markers-*.s"))
    outcomes = {
        path.stem: check_mca_inputs.outcome(
            check_mca_inputs.theirs(path, arch), check_mca_inputs.ours(path, arch)
        )
        for path, arch in inputs
    }
    del outcomes["llvm-mca-markers-13"]  # its error is in a comment that overrides a latency
    assert set(outcomes.values()) == {"the same", "refused by both"}


def test_loops_and_blocks_have_a_record_each(tmp_path):
    (tmp_path / "k.s").write_text("f:\n.L1: imul %rax,%rax\njne .L1\n.L2: call g\njne .L2\nret\n")
    first, second = predict(code=tmp_path / "k.s", cpu="skylake")
    assert (first["name"], first["function"], first["cycles"]) == ("f#1", "f", 3)
    assert "dependency chain" in first["bottleneck"] and "callee" in second["notes"][0]
    blocks = predict(blocks=["480fafc0", "06"], cpu=["skylake", "znver4"])
    assert [(each["name"], each["cycles"]) for each in blocks] == [("480fafc0", 3)] * 2 + [("06", None)] * 2
    assert "are no instruction" in prediction_table(blocks)


@pytest.mark.parametrize("mark", ["LLVM_MCA_", "llvm-mca-", "OSACA_"])
def test_a_marker_may_be_typed_with_underscores(mark):
    (region,) = read_regions(Source(f"nop\n# {mark}BEGIN hot\nnop\n# {mark}END\nnop\n"), "x86_64")
    assert (region.name, region.lines) == ("hot", range(2, 5))
