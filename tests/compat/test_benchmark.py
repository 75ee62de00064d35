import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from elftools.elf.elffile import ELFFile

from pyexegesis import host
from pyexegesis.cli.compat import command

HASWELL = ["--mtriple=x86_64-pc-linux-gnu", "--mcpu=haswell"]
PLAN = ["--benchmark-phase=prepare-and-assemble-snippet", *HASWELL]
ADD = {"x86_64": "ADD64rr", "aarch64": "ADDXrs"}[host.ARCH]


def documents(run):
    return list(yaml.safe_load_all(run.stdout))


@pytest.mark.parametrize("version", [14, 19, 22])
def test_every_flag_of_llvm_exegesis_is_known(version):
    text = subprocess.run([f"llvm-exegesis-{version}", "--help"], capture_output=True, text=True).stdout
    theirs = set(re.findall(r"^  (--[\w-]+)", text[text.index("\nllvm-exegesis ") :], re.M))
    assert len(theirs) > 15
    assert theirs <= {name for option in command.params for name in option.opts}


@pytest.mark.parametrize(
    "flags, named",
    [
        ("--bogus", "--bogus"),
        ("--mode=speed", "--mode"),
        ("--mode=latency", "--opcode-name"),
        ("--mode=analysis", "--benchmarks-file"),
        ("--mode=latency --opcode-name=NOSUCH", "NOSUCH"),
        ("--mode=latency --opcode-index=999999", "--opcode-index"),
        ("--mode=latency --opcode-name=X --min-instructions=0", "--min-instructions"),
        ("--mode=latency --opcode-name=X --mtriple=mips-linux", "--mtriple"),
        ("--mode=latency --opcode-name=X --mcpu=x86-64 --mattr=+avx512f", "--mattr"),
        ("--mode=latency --opcode-name=X --validation-counter=naps", "--validation-counter"),
        ("--mode=latency --opcode-name=X -x86-lbr-sample-period 521", "--x86-lbr-sample-period"),
    ],
)
def test_errors_exit_1_and_name_the_flag(cli, flags, named):
    assert named in cli("compat", *flags.split(), expect=1).stderr


def test_the_installed_command_takes_a_response_file(tmp_path):
    (tmp_path / "flags").write_text("-mode latency\r\n-opcode-name 'ADD64rr,HLT' -num-repetitions=500\r\n")
    program = Path(sys.executable).with_name("pyexegesis-compat")
    run = subprocess.run([program, f"@{tmp_path}/flags", *PLAN], capture_output=True, text=True, check=True)
    (document,) = documents(run)
    assert document["key"]["instructions"][0].startswith("ADD64rr ")
    assert (document["cpu_name"], document["num_repetitions"]) == ("haswell", 500)
    assert (document["measurements"], document["error"]) == ([], "actual measurements skipped.")
    assert [line.partition(":")[0] for line in run.stderr.splitlines()] == ["HLT"]


def test_the_upper_sse_registers_can_be_left_out(cli):
    def highest(*flags):
        run = cli("compat", "--mode=inverse_throughput", "--opcode-name=ADDPSrr", *flags, *PLAN)
        return max(map(int, re.findall(r"XMM(\d+)", run.stdout)))

    assert highest("-x86-disable-upper-sse-registers") < 8 <= highest()


def test_an_opcode_may_have_its_former_name(cli):
    (document,) = documents(cli("compat", "--mode=latency", "--opcode-name=PINSRDrr", *PLAN))
    assert document["key"]["instructions"][0].startswith("PINSRDrri ")


def test_opcode_numbers_and_features_are_llvms(cli):
    flags = ["--mode=inverse_throughput", "--opcode-index", "700", *PLAN]
    theirs = subprocess.run(["llvm-exegesis-22", *flags], capture_output=True, text=True, check=True)
    name = documents(theirs)[0]["key"]["instructions"][0].split()[0]
    run = cli("compat", *flags)
    assert name in run.stdout + run.stderr
    run = cli("compat", "--mode=latency", "--opcode-name=VPADDDYrr", "--mattr=-avx2", *PLAN)
    assert "avx2" in run.stderr and not run.stdout


def test_the_object_file_holds_the_code(cli, tmp_path):
    run = cli(
        "compat", "--mode=latency", "--opcode-name=IMUL64rr", f"--dump-object-to-disk={tmp_path}/s.o", *PLAN
    )
    with open(tmp_path / "s.o", "rb") as file:
        elf = ELFFile(file)
        assert elf.get_section_by_name(".symtab").get_symbol_by_name("foo")
        assert (
            elf.get_section_by_name(".text").data().hex().upper()
            == documents(run)[0]["assembled_snippet"] + "C3"
        )


def test_an_opcode_that_is_named_is_taken_whatever_the_cpu_has(cli):
    flags = ["--benchmark-phase=prepare-snippet", "--mtriple=x86_64-linux-gnu", "--mcpu=x86-64"]
    flags += ["--mode=latency", "--opcode-name=VFMADDSS4rr,LEA64r,ADD32rr", "--max-configs-per-opcode=3"]
    found = documents(cli("compat", *flags))
    assert [(each["key"]["instructions"][0].split()[0], each["key"]["config"]) for each in found] == [
        ("VFMADDSS4rr", ""),
        *[("LEA64r", each) for each in ("0(%RAX, %RAX, 1)", "42(%RAX, %RAX, 1)", "0(%RAX, %RAX, 2)")],
        ("ADD32rr", ""),
    ]
    assert {(each["cpu_name"], each["llvm_triple"]) for each in found} == {
        ("x86-64", "x86_64-unknown-linux-gnu")
    }


@pytest.mark.timing
@pytest.mark.parametrize("mode", ["latency", "inverse_throughput", "uops"])
def test_a_measurement_is_read_by_llvm_exegesis(cli, tmp_path, mode):
    path = tmp_path / "r.yaml"
    cpu = {"x86_64": "x86-64", "aarch64": "cortex-a57"}[host.ARCH]
    flags = [f"-mode={mode}", f"-opcode-name={ADD}", f"-mcpu={cpu}", "-repetition-mode=loop"]
    cli("compat", *flags, f"-benchmarks-file={path}")
    value = yaml.safe_load(path.read_text())["measurements"][-1]["value"]
    assert 0.1 < value < 1.1 if mode == "inverse_throughput" else value == pytest.approx(1, abs=0.15)
    flags = ["--mode=analysis", f"--benchmarks-file={path}", "--analysis-clusters-output-file=-"]
    for version in (14, 19, 22) if host.ARCH == "x86_64" else (19, 22):
        run = subprocess.run([f"llvm-exegesis-{version}", *flags], capture_output=True, text=True, check=True)
        assert "Parsed 1 benchmark points" in run.stdout


@pytest.mark.timing
def test_dummy_counters_and_crashes_are_no_errors(cli):
    (document,) = documents(
        cli("compat", "--mode=latency", f"--opcode-name={ADD}", "--use-dummy-perf-counters")
    )
    assert (document["measurements"], document["error"]) == ([], "")
    trap = {"x86_64": "ud2", "aarch64": "udf #0"}[host.ARCH]
    (document,) = documents(cli("compat", "--mode=latency", "--snippets-file=-", input=trap))
    assert document["measurements"] == [] and "illegal" in document["error"].lower()
