"""The installed llvm-mca with the models of an edited tree. A build takes ten seconds, so there is one."""

import re
import shutil
import subprocess

import pytest

from pyexegesis.api.model import build_mca
from pyexegesis.errors import InputError
from pyexegesis.mca.tests import regenerate_tests

TESTS = "llvm/test/tools/llvm-mca/X86"
KEPT = ("Znver4/resources-lzcnt.s", "Znver4/resources-popcnt.s", "Znver4/zero-idioms.s")
NEW_CPU = (
    'def : ProcModel<"newcore", Znver4Model, ProcessorFeatures.ZN4Features, ProcessorFeatures.ZN4Tuning>;\n'
)


@pytest.fixture
def tree(llvm_source, tmp_path):
    tree = tmp_path / "a tree"
    shutil.copytree(llvm_source / "llvm/lib/Target/X86", tree / "llvm/lib/Target/X86")
    (tree / TESTS / "Znver4").mkdir(parents=True)
    for name in KEPT:
        shutil.copy(llvm_source / TESTS / name, tree / TESTS / name)
    for name in ("include", "utils"):
        (tree / "llvm" / name).symlink_to(llvm_source / "llvm" / name)
    return tree


def run(program, cpu, code):
    command = [program, "-mtriple=x86_64", f"-mcpu={cpu}", "-timeline"]
    return subprocess.run(command, input=code, capture_output=True, text=True, check=True).stdout


@pytest.mark.slow
def test_an_edit_and_a_new_cpu_reach_llvm_mca_and_its_tests(tree, tmp_path):
    model, top = (tree / "llvm/lib/Target/X86" / name for name in ("X86ScheduleZnver4.td", "X86.td"))
    model.write_text(re.sub(r"(<WritePOPCNT, \[Zn4ALU0123\], )1", r"\g<1>9", model.read_text()))
    top.write_text(top.read_text() + NEW_CPU)
    made = build_mca(tree, tmp_path / "o: ut", arch="x86_64", update_tests=True, cpu="newcore", like="znver4")
    program = made["program"]

    copies = [f"{TESTS}/{name}".replace("Znver4", "Newcore") for name in KEPT]
    assert [f"llvm/{name}" for name in made["tests"]] == copies
    assert re.search(r"-mcpu=newcore .* 9 +\S+ +popcntq\t%rax", (tree / copies[1]).read_text(), re.S)
    changed = regenerate_tests(tree, "x86_64", tmp_path / "o: ut/llvm-mca", ["znver4"])
    assert ([f"llvm/{name}" for name in changed.texts], changed.by_hand) == ([f"{TESTS}/{KEPT[1]}"], [])

    assert "Total Cycles:      903" in run(program, "znver4", "popcnt %rax, %rax")
    # Idioms, variants, prefixes and condition codes are as they are without it.
    code = "xor %eax, %eax; lea 1(%rax,%rbx,2), %rcx; lock addl $1, (%rdi); cmova %ecx, %eax; mov %eax, %ebx"
    for cpu in ("znver4", "btver2", "skylake"):
        assert run(program, cpu, code) == run("llvm-mca-22", cpu, code)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"llvm": "."}, "no source tree of LLVM"),
        ({"arch": "aarch64"}, "lacks lib/Target/AArch64/AArch64.td"),
        ({"cpu": "znver4"}, "need --update-tests"),
        ({"update_tests": True, "like": "znver4"}, "the one --cpu"),
        ({"update_tests": True, "cpu": "skylake"}, "no test in .* is for skylake"),
    ],
)
def test_bad_options_are_refused_before_building(tree, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        build_mca(**{"llvm": tree, "directory": tmp_path / "out", "arch": "x86_64"} | options)


def test_another_llvm_mca_is_not_replaced(tree, tmp_path):
    (tmp_path / "llvm-mca").write_text("a real one")
    with pytest.raises(InputError, match="another program"):
        build_mca(tree, tmp_path, arch="x86_64")
    assert (tmp_path / "llvm-mca").read_text() == "a real one"
