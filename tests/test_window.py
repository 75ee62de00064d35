"""Tables on a terminal."""

import fcntl
import io
import os
import pty
import re
import shlex
import struct
import subprocess
import sys
import termios

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from results.saved import measured
from uops.test_ports import CLOCK, judged

from pyexegesis.cli import main
from pyexegesis.cli.exits import say
from pyexegesis.core.measurement import Measurement
from pyexegesis.core.window import shown_on
from pyexegesis.formats.wrapping import fitted_table, wrapped
from pyexegesis.formats.writing import write_records
from pyexegesis.report.measurements import measurements_table

WIDE = [{"name": "ADD64rr", "value": 1.0, "note": "a long remark " * 20}]


def shown(records, capsys):
    write_records(records, "table", None, measurements_table)
    return capsys.readouterr().out


def as_terminal(stream, monkeypatch, width=80):
    monkeypatch.setattr(stream, "isatty", lambda: True)
    monkeypatch.setattr(stream, "fileno", lambda: 1)
    monkeypatch.setattr(os, "get_terminal_size", lambda _: os.terminal_size((width, 24)))


def in_window(text, width):
    with pytest.MonkeyPatch.context() as patch:
        as_terminal(stream := io.StringIO(), patch, width)
        with shown_on(stream):
            return wrapped(text)


def lacking(opcode, feature):
    return Measurement(opcode, "latency", "skylake", "skylake", "unsupported", f"needs {feature}")


def test_rows_fit_a_terminal_and_stay_whole_in_a_file_or_a_pipe(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("COLUMNS", "80")
    write_records(WIDE, "table", None)
    assert len(capsys.readouterr().out.splitlines()) == 3
    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
    with open(terminal, "w") as stream, open(reader, "rb") as screen, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        write_records(WIDE, "table", tmp_path / "table.txt")
        write_records(WIDE, "table", None)
        os.write(terminal, b"end\n")
        lines = [line.decode().rstrip() for line in iter(screen.readline, b"end\r\n")]
    assert 50 < max(map(len, lines)) <= 60 and " ".join(lines).count("remark") == 20
    assert len((tmp_path / "table.txt").read_text().splitlines()) == 3


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.lists(st.text("xy ", max_size=90), min_size=3, max_size=3), min_size=1, max_size=8),
    st.integers(20, 200),
)
def test_no_line_is_too_long_and_nothing_is_lost(columns, width):
    columns = [[cell.strip() for cell in column] for column in columns]
    text = fitted_table([f"c{at}" for at in range(len(columns))], columns, ["left"] * len(columns), width)
    assert max(map(len, text.splitlines())) <= width
    assert len(re.findall("[xy]", text)) == len(re.findall("[xy]", "".join(map("".join, columns))))


@pytest.mark.parametrize("copies", [1, 100])
def test_a_count_that_agrees_never_hides_the_ports_that_differ(copies, monkeypatch, capsys):
    as_terminal(sys.stdout, monkeypatch)
    text = shown([judged(CLOCK, "VPXORrr")] * copies, capsys)
    assert max(map(len, text.splitlines())) <= 80
    assert len(re.findall(r"1\.00 +\S+ +1\.00 +differs", text)) == copies
    assert " ".join(text.split()).count("ports differ: the class lists 1*ICXPort015") == copies


def test_opcodes_that_the_host_lacks_take_a_few_lines(capsys):
    records = [lacking(f"VPERMIL2_{number}", "xop") for number in range(200)]
    records += [measured("ADD64rr RAX RAX RCX", "latency", 1.0), lacking("BLCI32rr", "tbm")]
    *table, count, first, second = shown(records, capsys).splitlines()
    assert len(table) == 4 and table[-1].startswith("ADD64rr")
    assert count.startswith("201 opcodes are unsupported")
    assert (first, second) == ("  VPERMIL2_0, VPERMIL2_1 and 198 more: needs xop", "  BLCI32rr: needs tbm")
    assert re.search("BLCI32rr .* unsupported: needs tbm", shown(records[-2:], capsys))


@given(st.text("xy '`-:\n", max_size=200), st.integers(20, 60))
def test_a_sentence_keeps_its_words_and_only_one_word_can_overflow(text, width):
    fitted = in_window(text, width)
    assert fitted.split() == text.split()
    assert all(len(line) <= width or len(line.split()) == 1 for line in fitted.splitlines())


@settings(max_examples=30)
@given(st.lists(st.text("x -'\"$;#\n", min_size=1, max_size=60), max_size=4), st.integers(20, 120))
def test_a_shell_reads_a_wrapped_command_as_it_does_the_whole_one(values, width):
    words = ["measure", "--mode", "latency", *(word for value in values for word in ("--asm", value))]
    text = in_window(f"Again: echo 90 | pyexegesis {shlex.join(words)}", width).removeprefix("Again:")
    script = f"pyexegesis() {{ cat; printf '%s\\0' \"$@\"; }}\n{text}"
    assert subprocess.check_output(["sh", "-c", script], text=True) == "90\n" + "\0".join([*words, ""])


def test_a_command_is_broken_between_its_options():
    command = "pyexegesis measure --mode latency --opcode MOV64rm --cpu znver5"
    assert in_window(f"To see it again: {command}", 70) == f"To see it again:\n  {command}"
    assert in_window(f"To see it again: {command}", 50).splitlines()[1:] == [
        "  pyexegesis measure --mode latency \\",
        "    --opcode MOV64rm --cpu znver5",
    ]


def test_an_error_fits_a_terminal_and_keeps_its_advice_on_one_line(monkeypatch, capsys):
    message = "Error: " + "word " * 12 + "`pyexegesis opcodes PATTERN` finds names"
    say(message)
    assert capsys.readouterr().err == message + "\n"
    as_terminal(sys.stderr, monkeypatch)
    say(message)
    assert capsys.readouterr().err.splitlines()[1:] == ["    `pyexegesis opcodes PATTERN` finds names"]


def test_a_note_that_opcodes_share_is_said_once_in_a_window(monkeypatch, capsys):
    records = [measured(name, "latency", 1.0, notes=("a remark",)) for name in ("CDQ", "CQO")]
    assert shown(records, capsys).endswith("CDQ latency: a remark\nCQO latency: a remark\n")
    as_terminal(sys.stdout, monkeypatch)
    assert shown(records, capsys).endswith("\nCDQ, CQO latency: a remark\n")


def test_a_cpu_that_all_rows_have_makes_room_for_their_values():
    columns = [["skylake"] * 2, ["ADD64rr", "SUB64rr"], ["1 -> 2"] * 2]
    lines = fitted_table(["cpu", "opcode", "model"], columns, ["left"] * 3, 20).splitlines()
    assert (lines[0], lines[-1]) == ("cpu: skylake", "SUB64rr  1 -> 2")


def test_every_help_fits_80_columns_and_cuts_no_summary():
    def helps(command, context):
        yield command.get_help(context)
        for name in command.list_commands(context) if isinstance(command, click.Group) else ():
            inner = command.get_command(context, name)
            yield from helps(inner, click.Context(inner, context, name))

    lines = "\n".join(helps(main, click.Context(main, None, "pyexegesis", terminal_width=78))).splitlines()
    assert len(lines) > 500
    assert [line for line in lines if len(line) > 80 or re.search(r"[a-z]\.\.\.$", line)] == []
