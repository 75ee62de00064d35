"""The product as it is shipped."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from pyexegesis import host
from pyexegesis.api.opcodes import find_opcodes
from pyexegesis.api.predict import predict
from pyexegesis.arch import load_arch
from pyexegesis.cli import COMMANDS
from pyexegesis.isa import ARCHES

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    [built] = folder.iterdir()
    return built


def test_the_wheel_is_small_and_has_every_file(wheel):
    sources = [path for path in (ROOT / "src").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert {str(path.relative_to(ROOT / "src")) for path in sources} <= set(zipfile.ZipFile(wheel).namelist())
    assert "pyexegesis/py.typed" in zipfile.ZipFile(wheel).namelist()
    assert wheel.stat().st_size < 15_000_000


@pytest.mark.timing
def test_the_wheel_measures_with_no_checkout_no_llvm_and_no_home(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    opcode = {"x86_64": "ADD64rr", "aarch64": "ADDXrs"}[host.ARCH]
    program = "import pyexegesis.cli as cli, sys; print(cli.__file__, file=sys.stderr); cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "measure", "--mode=latency", "--opcode", opcode, "--format=json"],
        cwd=tmp_path,
        env={"PATH": "/nonexistent", "HOME": "/nonexistent"},
        capture_output=True,
        text=True,
    )
    assert done.stderr.startswith(str(tmp_path))
    assert json.loads(done.stdout)[0]["value"] == pytest.approx(1, abs=0.05)


def test_the_version_names_the_tables_release(cli):
    assert "LLVM 22." in cli("--version").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    assert "Usage:" in cli(command, "--help").stdout


@pytest.mark.parametrize("arch", ARCHES)
def test_the_examples_in_help_texts_are_valid(cli, arch):
    examples = load_arch(arch).examples
    assert predict(opcodes=[examples["opcode"], examples["glob"]], cpu=examples["cpus"])
    assert examples["opcode"] in [each["opcode"] for each in find_opcodes(examples["mnemonic"], arch=arch)]
    if arch == host.ARCH:
        assert predict(asm=examples["asm"], cpu=examples["cpus"])
        assert f"--asm '{examples['asm']}'" in cli("predict", "--help").stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("mea", "measure"),
        ("measure --mode inv", "inverse_throughput"),
        ("predict --cpu znver", "znver3"),
        ("predict --cpu skylake --opcode ADD64rr,IMUL64r", "ADD64rr,IMUL64rr"),
        ("predict --cpu neoverse-v2 --opcode LDRXu", "LDRXui"),
    ],
)
def test_shell_completion(typed, offered):
    request = {
        "_PYEXEGESIS_COMPLETE": "bash_complete",
        "COMP_WORDS": f"pyexegesis {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    command = Path(sys.executable).with_name("pyexegesis")
    assert (
        f"plain,{offered}" in subprocess.check_output([command], env=os.environ | request, text=True).split()
    )
