"""The tables of what each class of instruction costs. x86_64.txt describes their form."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rehearsal.core import Core

_ROW = re.compile(r"^([^#\s].*?)(?: : (.*?))?\s+= (.*)", re.MULTILINE)
_STEP = re.compile(r"(\+?)(?:(\d+)\*)?(\w+)(?::(\d+))?(/\w+)?")
_UNIT = re.compile(r"(\w*)(?:/([a-z])(\d+))?")


class Step(NamedTuple):
    ports: str
    latency: int = 1
    unit: str = ""
    hold: int = 0
    is_aside: bool = False  # no result waits for it


class Cost(NamedTuple):
    steps: tuple[Step, ...]
    words: frozenset[str]
    numbers: Mapping[str, int]
    row: int  # its line in the table, or 0 for an instruction that the table lacks


class _Row(NamedTuple):
    line: int
    mnemonics: re.Pattern[str]
    form: re.Pattern[str]
    cells: Mapping[str, str]


@cache
def _rows(arch: str) -> list[_Row]:
    text = Path(__file__).with_name(f"{arch}.txt").read_text()
    columns, rows = text.partition("\n")[0].split()[1:], []
    for found in _ROW.finditer(text):
        cells = [cell.strip() for cell in found[3].split("|")]
        for at, cell in enumerate(cells):
            cells[at] = cells[at - 1] if cell == '"' else cell
        line = text.count("\n", 0, found.start()) + 1
        mnemonics, form = re.compile("|".join(found[1].split())), re.compile(found[2] or "")
        rows.append(_Row(line, mnemonics, form, dict(zip(columns, cells, strict=False))))
    return rows


@cache
def _rows_of(arch: str, mnemonic: str) -> list[_Row]:
    return [row for row in _rows(arch) if row.mnemonics.fullmatch(mnemonic)]


def step_on(core: Core, name: str, bits: int, latency: int = 1) -> Step:
    """`name` is a named set or `p` and some ports, and may end with a unit that it holds, as in `/d4`."""
    name, unit, hold = _UNIT.fullmatch(name).groups()
    sets = {**core.sets, **core.wide_sets} if bits == 512 else core.sets
    if name in sets:
        ports, own_unit, own_hold = _UNIT.fullmatch(sets[name]).groups()
        unit, hold = unit or own_unit, hold or own_hold
    elif name.startswith("p"):
        ports = name[1:]
    else:
        raise ValueError(f"{core.name} has no set of ports called {name}")
    if bits == 512:
        ports = "".join(port for port in ports if port not in core.closed_when_wide) or ports
    return Step(ports, latency, unit or "", int(hold or 0))


@cache
def cost_of(core: Core, mnemonic: str, form: str, bits: int) -> Cost:
    """From the first row that fits and says something of this core. Failing that, it is one simple uop."""
    for row in _rows_of(core.arch, mnemonic):
        if row.form.search(form) and (cell := row.cells.get(core.name)):
            if cell == "-":
                break
            return _parse(core, cell, bits, row.line)
    return _parse(core, "alu", 0, 0)


def _parse(core: Core, cell: str, bits: int, row: int) -> Cost:
    steps, words, numbers = [], set(), {}
    for token in cell.split():
        if token in ("int", "fp", "move", "free", "fence"):
            words.add(token)
        elif "@" in token:
            name, number = token.split("@")
            numbers[name] = int(number)
        else:
            aside, times, name, latency, unit = _STEP.fullmatch(token).groups()
            step = step_on(core, name + (unit or ""), bits, int(latency or 1))
            steps += [step._replace(is_aside=bool(aside))] * int(times or 1)
    return Cost(tuple(steps), frozenset(words), numbers, row)
