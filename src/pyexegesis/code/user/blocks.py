"""Straight-line blocks as hex: one a line, or the first column of a CSV, as BHive has them."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyexegesis.code.listing import Disassembler, with_exact_text
from pyexegesis.core.csv_table import without_separator_line
from pyexegesis.core.files import MIB, StrPath, read_text
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ArchName, Line

MAX_BLOCKS = 1_000_000  # three times all of BHive
MAX_BLOCK_BYTES = 64 * 1024
_MAX_FILE_BYTES = 256 * MIB
_ASSEMBLED_TOGETHER = 20_000  # instructions, well within the assembler's limits
_HEAD_BYTES, _HEAD_ROWS = 8192, 20  # room for titles
_FIRST_CELL = re.compile(r"""[ "']*([^,;\t#]*)""")
_NOT_DIGITS = re.compile(r"""(?:\b0|\\)x|[\s"']""")
_HEX = re.compile(r"[0-9a-f]*")
_LEAST_HEX_SHARE = 0.9  # of a first row's characters, for it to be a mistyped block and no title


class Block(NamedTuple):
    name: str  # its hex, in small letters
    code: bytes
    function: str | None = None  # the first that has it, in compiled code
    member: str | None = None  # of an archive


def read_blocks(blocks: StrPath | Sequence[str], warn: Warn) -> list[Block]:
    """Of a file, or of a list of hex."""
    is_file = isinstance(blocks, str | os.PathLike)
    origin = f"{'<stdin>' if blocks == '-' else blocks}:" if is_file else "block "
    rows = _rows(blocks) if isinstance(blocks, str | os.PathLike) else enumerate(map(_digits, blocks), 1)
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
        raise InputError(f"{origin + ' ' if is_file else ''}there is no block; give hex, one block a line")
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
    cells = [_digits(_FIRST_CELL.findall(row.lstrip(" "))[0]) for row in rows]
    return not re.search(r"^\s*[\[{]|\bopcode\b", "".join(rows)) and any(
        each and _HEX.fullmatch(each) for each in cells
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


def _rows(path: StrPath) -> Iterator[tuple[int, str]]:
    """The first cell of each row after the titles."""
    is_title = True
    for number, line in enumerate(without_separator_line(read_text(path, _MAX_FILE_BYTES)).split("\n"), 1):
        if line.partition("#")[0].strip(" \t,;\"'"):
            digits = _digits(_FIRST_CELL.findall(line.lstrip(" "))[0])
            is_title = is_title and len("".join(_HEX.findall(digits))) < _LEAST_HEX_SHARE * len(digits)
            if not is_title:
                yield number, digits


def _digits(text: str) -> str:
    return _NOT_DIGITS.sub("", text.lower())


def _problem(digits: str) -> str | None:
    if re.fullmatch(r"\d+(\.\d+)?e\+\d+", digits):
        return f"a spreadsheet has made the number {digits[:40]} of this block; import the column as text"
    if not _HEX.fullmatch(digits):
        return f"{digits[:40]!r} is not hex; for assembly text, use --snippet"
    if len(digits) % 2:
        return f"{digits[:40]!r} has an odd number of hex digits"
    if len(digits) > 2 * MAX_BLOCK_BYTES:
        return f"the block is over the limit of {MAX_BLOCK_BYTES:,} bytes"
    return None
