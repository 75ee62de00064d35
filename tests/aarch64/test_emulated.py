"""The short form of scripts/emulate_arm64.py. Its first run fetches an arm64 system into the user's cache."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pyexegesis import host

ROOT = Path(__file__).resolve().parents[2]
# Read now, since the tests are then given an empty cache of their own.
ENVIRONMENT = dict(os.environ)


def succeeds(*command):
    done = subprocess.run(
        [sys.executable, *command], cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True, timeout=1800
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def emulate(*arguments):
    return succeeds("scripts/emulate_arm64.py", *arguments)


def opcodes_in(output):
    return int(re.search(r"(\d+) opcodes, .* 0 faults", output)[1])


@pytest.mark.slow
def test_every_opcode_runs_and_keeps_its_addresses_and_divisors_valid():
    cpu = "max,pauth-impdef=on,sve-default-vector-length=16"
    assert opcodes_in(emulate("--cpu", cpu, "programs", "--short")) > 5000


@pytest.mark.parametrize("cpu", ["max,pauth-impdef=on,sve-default-vector-length=256", "neoverse-n1"])
def test_so_does_a_sample_on_other_cpus(cpu):
    assert opcodes_in(emulate("--cpu", cpu, "programs", "--short", "--every=23", "--seed=1")) > 100


@pytest.mark.skipif(host.ARCH != "aarch64", reason="needs an AArch64 host to run AArch64 code")
def test_so_does_every_opcode_on_this_host():
    assert opcodes_in(succeeds("scripts/arm64/check_programs.py", "--short")) > 2000


@pytest.mark.slow
def test_the_installed_product_counts_exactly_on_an_emulated_pmu():
    output = emulate("pmu", "--short")
    assert "ok read, cycles" in output and "ok rdpmc, cycles" in output


@pytest.mark.slow
def test_what_needs_an_arm_host_passes_under_emulation():
    options = ("-q", "-p", "no:cacheprovider", "-m", "not timing", "tests/aarch64/test_on_arm.py")
    assert "skipped" not in emulate("python", "-m", "pytest", *options)


@pytest.mark.parametrize(("cpu", "opcode"), [("znver3", "IMUL64rm"), ("neoverse-v2", "LDPXpost")])
def test_look_ups_say_the_same_on_both_kinds_of_host(cpu, opcode):
    asm = {"znver3": "f: imul %rax, %rbx; ret", "neoverse-v2": "f: add x0, x1, x2, lsl #7; ret"}[cpu]
    script = f"""
import io, sys
from pyexegesis.cli import main
sys.stdin = io.TextIOWrapper(io.BytesIO({asm!r}.encode()))
for command in (
    ["predict", "--opcode", {opcode!r}],
    ["predict", "--asm", {asm!r}],
    ["opcodes", {opcode!r}],
    ["model", "show"],
    ["stats", "-"],
    ["measure", "--dry-run", "--mode=all", "--opcode", {opcode!r}],
):
    sys.argv[1:] = [*command, "--cpu", {cpu!r}, "--format=json"]
    try:
        main()
    except SystemExit as end:
        assert not end.code, command
"""
    here = succeeds("-c", script)
    assert here.count(opcode) > 3 and emulate("python", "-c", script) == here


def test_every_program_of_the_machine_command_runs():
    assert " 0 faults" in emulate("python", "scripts/check_machine_programs.py")
