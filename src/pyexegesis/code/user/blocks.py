"""Straight-line blocks as hex: one a line, or a CSV's first column, as BHive has them, or its `hex`."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyexegesis.code.listing import Disassembler, with_exact_text
from pyexegesis.core.csv_table import Table, find_table, without_separator_line
from pyexegesis.core.files import MIB, StrPath, read_text
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ArchName, Line

MAX_BLOCKS = 1_000_000  # three times all of BHive
MAX_BLOCK_BYTES = 64 * 1024
_MAX_FILE_BYTES = 256 * MIB
_ASSEMBLED_TOGETHER = 20_000  # instructions, well within the assembler's limits
_HEAD_BYTES, _HEAD_ROWS = 8192, 20  # room for titles
_FIRST_CELL = re.compile(r"""[ "']*([^,;\t|]*)""")
_HEADING = "hex"
# As C and `llvm-mc -show-encoding` list them, and not as cells.
_LISTED_BYTES = re.compile(r"[\[{]?\s*(?:0x[0-9a-f]{2}\s*,\s*)+0x[0-9a-f]{2}[\s,;\]}]*", re.I)
_NOT_DIGITS = re.compile(r"""(?:\b0|\\)x|[\s"']""")
_HEX = re.compile(r"[0-9a-f]*")
_LEAST_HEX_SHARE = 0.9  # of a first row's characters, for it to be a mistyped block and no title
_REMEDY = (
    f"give hex, one block a line, in the first column or in one headed `{_HEADING}`;"
    " assembly or a disassembly must be named *.s"
)


class Block(NamedTuple):
    name: str  # its hex, in small letters
    code: bytes
    function: str | None = None  # the first that has it, in compiled code
    member: str | None = None  # of an archive


def read_blocks(blocks: StrPath | Sequence[str], warn: Warn) -> list[Block]:
    """Of a file, or of a list of hex."""
    is_file = isinstance(blocks, str | os.PathLike)
    origin = f"{'<stdin>' if blocks == '-' else blocks}:" if is_file else "block "
    if isinstance(blocks, str | os.PathLike):
        rows = _rows(read_text(blocks, _MAX_FILE_BYTES))
    else:
        rows = enumerate(map(_digits, blocks), 1)
    found: list[Block] = []
    empty = []
    for number, digits in rows:
        if problem := _problem(digits):
            raise InputError(f"{origin}{number}: {problem}")
        if len(found) == MAX_BLOCKS:
            raise InputError(f"{origin}{number}: more than the limit of {MAX_BLOCKS:,} blocks")
        if digits or not is_file:
            found.append(Block(digits, bytes.fromhex(digits)))
        else:
            empty.append(number)
    if not found:
        raise InputError(
            f"{origin} there is no block; {_REMEDY}" if is_file else "there is no block; give hex"
        )
    if empty:
        warn(f"{origin}{empty[0]}: a row with no bytes is left out ({len(empty):,} in all)")
    return found


def is_block_file(path: StrPath) -> bool:
    """Whether a file's first rows begin with hex, and are no JSON or CSV of results."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
    rows = [row for row in head.splitlines() if row.partition("#")[0].strip()][:_HEAD_ROWS]
    return not re.search(r"^\s*[\[{](?!\s*0x)|\bopcode\b", "".join(rows)) and any(
        digits and _HEX.fullmatch(digits) for _, digits in _rows("\n".join(rows))
    )


def block_lines(blocks: Sequence[Block], arch: ArchName) -> list[tuple[Line, ...]]:
    """With text that assembles to their very bytes. Equal instructions are one object."""
    disassemble = Disassembler(arch).lines
    known: dict[bytes, Line] = {}
    listings = [[known.setdefault(line.code, line) for line in disassemble(block.code)] for block in blocks]
    distinct = list(known.values())
    for first in range(0, len(distinct), _ASSEMBLED_TOGETHER):
        known |= {
            line.code: line for line in with_exact_text(distinct[first : first + _ASSEMBLED_TOGETHER], arch)
        }
    return [tuple([known[line.code] for line in listing]) for listing in listings]


def _rows(text: str) -> Iterator[tuple[int, str]]:
    """The block in each row after the titles."""
    table, header, is_title = None, "", True
    for number, line in enumerate(without_separator_line(text).split("\n"), 1):
        row = line.partition("#")[0].lstrip(" \ufeff")
        if not row.strip(" \t,;\"'") or row == header:
            continue
        digits = _digits(_cell(row, table))
        if is_title and len("".join(_HEX.findall(digits))) < max(_LEAST_HEX_SHARE * len(digits), 1):
            table = find_table(row, {_HEADING})
            if table or digits == _HEADING:
                header, is_title = row, False
            if digits or table:
                continue
        is_title = False
        yield number, digits


def _cell(row: str, table: Table | None) -> str:
    if table and (column := table.keys.index(_HEADING)):
        cells = next(csv.reader([row], delimiter=table.delimiter, skipinitialspace=True))
        return "".join(cells[column : column + 1])
    return re.sub(r"[][{};,]", " ", row) if _LISTED_BYTES.fullmatch(row) else _FIRST_CELL.findall(row)[0]


def _digits(text: str) -> str:
    return _NOT_DIGITS.sub("", text.lower())


def _problem(digits: str) -> str | None:
    if re.fullmatch(r"\d+(\.\d+)?e\+\d+", digits):
        return f"a spreadsheet has made the number {digits[:40]} of this block; import the column as text"
    if not _HEX.fullmatch(digits):
        return f"{digits[:40]!r} is not hex; for assembly text, use --snippet"
    if len(digits) % 2:
        cause = f"; a spreadsheet may have dropped a 0, or another column needs the heading `{_HEADING}`"
        return f"{digits[:40]!r} has an odd number of hex digits{cause * digits.isdecimal()}"
    if len(digits) > 2 * MAX_BLOCK_BYTES:
        return f"the block is over the limit of {MAX_BLOCK_BYTES:,} bytes"
    return None
