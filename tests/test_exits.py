"""No failure exits 0 or 1, which are answers, and none shows a traceback."""

import os
import subprocess
import sys

import pytest

FAILING = """
import os, signal, sys, time, click
from pyexegesis.cli import compat, main, measure
def fail(**_):
    {}
measure.doctor_command.callback = compat.command.callback = fail
main()
"""


def run(*arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([sys.executable, *arguments], text=True, timeout=60, **streams)


@pytest.mark.parametrize(
    ("statement", "code", "message"),
    [
        ("{}['key']", 70, "internal error: KeyError: 'key'"),
        ("raise EOFError", 70, "internal error"),
        ("bytes(1 << 62)", 2, "out of memory"),
        ("os.rmdir('/proc/none')", 2, "/proc/none"),
        ("raise click.Abort", 130, "Interrupted"),
        ("os.kill(os.getpid(), signal.SIGTERM); time.sleep(30)", 143, "Interrupted"),
    ],
)
def test_a_failure_has_one_line_and_its_own_exit_code(statement, code, message):
    done = run("-c", FAILING.format(statement), "doctor")
    assert (done.returncode, done.stderr.count("\n")) == (code, 1) and message in done.stderr


def test_compat_exits_1_as_llvm_exegesis_does():
    done = run("-c", FAILING.format("1 / 0"), "compat")
    assert done.returncode == 1 and done.stderr.startswith("llvm-exegesis error: internal error")


@pytest.mark.parametrize("line", ["--help", "history list --help", "mistyped", "target canonical znver3"])
def test_a_full_disk_under_both_streams_exits_2(line):
    with open("/dev/full", "w") as full:
        assert run("-m", "pyexegesis", *line.split(), stdout=full, stderr=full).returncode == 2


def test_help_into_a_closed_pipe_exits_141():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        done = run("-m", "pyexegesis", "--help", stdout=pipe)
    assert (done.returncode, done.stderr) == (141, "")


def test_a_warning_that_cannot_be_written_does_not_end_the_run():
    with open("/dev/full", "w") as full:
        statement = "from pyexegesis.cli.options import warn; warn('lost'); print('done')"
        done = run("-c", FAILING.format(statement), "doctor", stderr=full)
    assert (done.returncode, done.stdout) == (0, "done\n")
