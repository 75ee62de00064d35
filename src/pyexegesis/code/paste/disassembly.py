"""A disassembly as assembly: its bytes where it has them, and labels in place of addresses."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.code.assembler import END_OF_EACH, assemble_each
from pyexegesis.code.paste.rows import Row, read_rows
from pyexegesis.code.source import ADDRESS_LABEL, Source, symbol_for
from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.isa import ArchName

_TARGET = (
    r"(?:(?:0x)?(?P<address>[\da-f]+)|#?-?\w+(?= <))? ?"
    r"(?:<(?P<name>.*?)(?P<offset>[-+](?:0x[\da-f]+|\d+))?>)?(?: \(File Offset.*)?"
)
_PAGE_BYTES = 4096  # data that the listing lacks keeps its place in its page, and so its alignment
_PADDED_TO = 8  # bytes: the least to which compilers align a label
_ELSEWHERE = "_elsewhere"  # a symbol that is not defined
_FAR = 4096  # bytes, which no short branch reaches


class _Target(NamedTuple):
    head: str  # the instruction before its target
    address: int | None
    name: str
    offset: int
    is_branch: bool


def from_disassembly(source: Source, arch: ArchName, is_snippet: bool) -> Source:
    rows, kept = read_rows(source, arch)
    writer = _Writer(source, rows, arch, is_snippet)
    statements = {row.line: writer.statement(row) for row in rows}
    if is_snippet:
        writer.refuse_edits()
    seen: Counter[str] = Counter()
    is_reordered = any(row.line > after.line for row, after in pairwise(rows))
    for number, row in enumerate(rows):
        labels = f"{writer.label(row)}:" if row.line in writer.labelled else ""
        if row.function and not row.function.startswith("."):
            seen[row.function] += 1
            name = symbol_for(row.function, copy=seen[row.function] - 1)
            labels = f".type {name},@function;{name}:{labels}"
        statements[row.line] = f".subsection {number};" * is_reordered + labels + statements[row.line]
    lines = range(source.text.count("\n") + 1)
    return source.rewritten("\n".join(statements.get(line, "") + kept.get(line, "") for line in lines))


class _Writer:
    def __init__(self, source: Source, rows: Sequence[Row], arch: ArchName, is_snippet: bool) -> None:
        self._source = source
        self._rows = rows
        self._arch = load_arch(arch)
        self._syntax = syntax = self._arch.syntax()
        self._is_snippet = is_snippet
        self._prelude = syntax.preludes("\n".join([row.text for row in rows[:1000]]))[0]
        pattern = re.compile(rf"(?P<head>(?P<branch>{syntax.branch})|{syntax.takes_address}){_TARGET}")
        self._targets = {
            row.line: _target(found)
            for row in rows
            if (found := pattern.fullmatch(row.text)) and (found["name"] or found["address"])
        }
        self._starts = {row.part: row for row in reversed(rows)}
        if all(row.address is None for row in rows):
            self._work_out_addresses()
        self._placed: defaultdict[int, dict[int, Row]] = defaultdict(dict)  # by space and address
        for row in rows:
            if row.address is not None:
                self._placed[row.space].setdefault(row.address, row)
        self._sorted = {space: sorted(each) for space, each in self._placed.items()}
        self._functions = {row.function: row for row in reversed(rows) if row.function}
        self.labelled = {next(iter(each.values())).line for each in self._placed.values()}
        self._sizes = self._assembled([row for row in rows if row.relocations and not row.code])

    def label(self, row: Row) -> str:
        return f"{ADDRESS_LABEL}{row.address:x}" + (f".{row.space}" if len(self._placed) > 1 else "")

    def statement(self, row: Row) -> str:
        target = self._targets.get(row.line)
        if target and target.is_branch:
            return self._spelled(row, target.head + self._destination(row, target))
        if row.relocations and row.address is not None:
            return self._relocated(row)
        if target:
            return self._spelled(row, target.head + self._data(row, target))
        noted = re.fullmatch(rf"\s*(?P<head>)(?P<branch>){_TARGET}\s*", row.comment)
        if text := self._syntax.with_data_label(row.text, lambda: self._data(row, noted and _target(noted))):
            return self._spelled(row, text)
        return self._syntax.raw(row.code) if row.code else self._spelled(row, row.text)

    def refuse_edits(self) -> None:
        """The bytes are what runs, so a change to the text beside them would be lost."""
        rows = [row for row in self._rows if row.code and row.text and row.line not in self._targets]
        made = self._assembled(rows)
        for row in rows:
            written, shown = (self._meaning(code) for code in (made.get(row.line, b""), row.code))
            if written and shown and not self._syntax.mean_the_same(written, shown):
                problem = f"its bytes are those of `{shown}`; if you have changed the text, delete the bytes"
                raise self._source.error(row.line + 1, problem)

    def _meaning(self, code: bytes) -> str:
        codec = load_codec(self._arch.name)
        decoded = codec.decode(code, 0) if code else None
        try:
            return codec.text(decoded.instruction) if decoded and decoded.size == len(code) else ""
        except EncodingError:
            return ""

    def _spelled(self, row: Row, text: str) -> str:
        return self._syntax.from_disassembler(text, row.size)

    def _assembled(self, rows: Sequence[Row]) -> dict[int, bytes]:
        """By line, for those that the assembler takes as they are."""
        texts = {}
        for row in rows:
            target = self._targets.get(row.line)
            texts[row.line] = self._spelled(row, f"{target.head}{_ELSEWHERE}" if target else row.text)
        made = assemble_each(texts.values(), self._arch.name, self._prelude)
        return {line: made[text] for line, text in texts.items() if text in made}

    def _relocated(self, row: Row) -> str:
        code = row.code or self._sizes.get(row.line, b"")
        # The assembler may choose a shorter field for the zero that stands in for the address.
        if not code or len(code) != (row.size or len(code)):
            return self._spelled(row, row.text)
        directives = [
            f".reloc .+{each.address - row.address},{each.type},{symbol_for(each.symbol)}{each.addend:+};"
            for each in row.relocations
            if each.address is not None and row.address is not None
            if 0 <= each.address - row.address < len(code)
        ]
        return "".join(directives) + self._syntax.raw(code)

    def _destination(self, row: Row, target: _Target) -> str:
        if row.relocations:
            _, _, name, addend = row.relocations[0]
            addend += self._arch.abi().relative_field_bytes
            return symbol_for(name + (f"{addend:+#x}" if addend else ""))
        if re.fullmatch(r"L\d+", target.name) and target.address is None:
            return f".L{row.space}{target.name}"
        address = self._address_of(row, target)
        if address is not None and self._is_unlinked(row, target, address):
            return symbol_for(
                target.name if target.name and not target.offset else "an address not yet linked"
            )
        if address is not None and (label := self._label_at(row, address)):
            return label
        if target.name in self._functions and not target.offset:
            return symbol_for(target.name)
        if not self._is_snippet and not self._placed and (target.offset or not target.name):
            problem = "the lines have no addresses, so this branch cannot be followed; paste them too"
            raise self._source.error(row.line + 1, problem)
        if target.name and not target.offset:
            return symbol_for(target.name.partition("@")[0])
        return symbol_for(f"{target.name}{target.offset:+#x}" if address is None else f"{address:#x}")

    def _address_of(self, row: Row, target: _Target) -> int | None:
        """The name is surer: old versions of llvm-objdump print a distance before it."""
        start = self._starts[row.part]
        if target.name and target.name == start.function and start.address is not None:
            return start.address + target.offset
        return target.address

    def _is_unlinked(self, row: Row, target: _Target, address: int) -> bool:
        """In an object, a branch to another section or file has a distance of zero."""
        first = self._placed[row.space].get(0)
        if address == 0 and first and first.function and target.name not in ("", first.function):
            return True
        field = self._arch.abi().relative_field_bytes
        if row.address is None or (field and (row.size or 0) <= field):
            return False
        is_zero = address == row.address + ((row.size or 0) if field else 0)
        return is_zero and bool(field or row.space)

    def _label_at(self, row: Row, address: int) -> str | None:
        # Sections of a linked file do not overlap, so a branch may go to another.
        spaces = [row.space, *self._sorted] if 0 not in self._placed[row.space] else [row.space]
        for space in spaces:
            if goal := self._placed[space].get(address):
                self.labelled.add(goal.line)
                return self.label(goal)
        addresses = self._sorted.get(row.space)
        if not addresses or row.address is None:
            return None
        # It may skip a prefix, end the text, or be a short branch, which a symbol would make longer.
        near = self._placed[row.space][addresses[max(bisect_right(addresses, address) - 1, 0)]]
        assert near.address is not None
        distance, size = address - near.address, near.size or self._arch.instruction_alignment
        is_past_an_end = distance < 0 or near is self._rows[-1]
        is_short = abs(address - row.address) <= self._syntax.short_branch_bytes
        if 0 < distance < size or (is_past_an_end and (is_short or distance == size)):
            self.labelled.add(near.line)
            return f"{self.label(near)}{distance:+}"
        return None

    def _data(self, row: Row, target: _Target | None) -> str:
        """A name for what an instruction refers to, which the listing seldom holds."""
        if target is None or target.address is None:
            named = (
                f"{target.name}{target.offset:+#x}" if target and target.name else f"of line {row.line + 1}"
            )
            return symbol_for(f"data {named}")
        if self._is_unlinked(row, target, target.address):
            return symbol_for(f"data of line {row.line + 1}")
        offset = target.address % _PAGE_BYTES
        if offset and (goal := self._placed[row.space].get(target.address)):
            self.labelled.add(goal.line)
            return self.label(goal)
        return f"{symbol_for(f'data at {target.address - offset:#x}')}+{offset}"

    def _work_out_addresses(self) -> None:
        """From the sizes of the instructions, where branches give their places in the function."""
        for _, group in groupby(self._rows, lambda row: row.part):
            rows = list(group)
            inner = {
                row.line: target
                for row in rows
                if (target := self._targets.get(row.line)) and target.name == rows[0].function != ""
            }
            if any(target.offset and target.is_branch for target in inner.values()):
                self._place_function(rows, inner)

    def _place_function(self, rows: Sequence[Row], inner: dict[int, _Target]) -> None:
        def spellings(row: Row) -> list[str]:
            """With a near target, and a far one."""
            if target := self._targets.get(row.line):
                return [self._spelled(row, target.head + label) for label in (END_OF_EACH, _ELSEWHERE)]
            return [
                self._spelled(row, self._syntax.with_data_label(row.text, lambda: _ELSEWHERE) or row.text)
            ]

        texts = [spellings(row) for row in rows]
        made = assemble_each([text for each in texts for text in each], self._arch.name, self._prelude)
        start = next((each.address - each.offset for each in inner.values() if each.address is not None), 0)
        address = start
        for number, (row, (near, *far)) in enumerate(zip(rows, texts, strict=True)):
            size = len(row.code or made.get(near, b""))
            if far and not row.code:
                distance = start + inner[row.line].offset - address - size if row.line in inner else _FAR
                reach = self._syntax.short_branch_bytes
                size = size if -reach - 1 <= distance <= reach else len(made.get(far[0], b""))
            elif not row.code and (least := self._syntax.least_padding(row.text)):
                # A long NOP prints alike in several sizes, but the padding ends at a round address.
                rest = [self._syntax.least_padding(each.text) for each in rows[number + 1 : number + 3]]
                after = sum(rest[: [*rest, 0].index(0)])
                size = least + (-(address + least + after) % _PADDED_TO if least > 2 else 0)
            row.address, row.size = address, size
            address += size
        places = {row.address for row in rows} | {address}
        for line, target in inner.items():
            if target.is_branch and start + target.offset < address and start + target.offset not in places:
                problem = (
                    "the lines have no addresses, and their sizes do not lead to this target; paste them too"
                )
                raise self._source.error(line + 1, problem)


def _target(found: re.Match[str]) -> _Target:
    address = int(found["address"], 16) if found["address"] else None
    name, offset = re.sub(r"@@?Base$", "", found["name"] or ""), int(found["offset"] or "0", 0)
    return _Target(found["head"], address, name, offset, bool(found["branch"]))
