"""The instructions of a function, each with its effect and what it refers to."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from pyexegesis.code.listing import disassemble
from pyexegesis.isa import Line
from pyexegesis.stats.effects import Effect, Flow, Machine
from pyexegesis.stats.functions import Span, data_in_code
from pyexegesis.stats.image import Image, Referent
from pyexegesis.stats.linking import Links

ENDS_PATH = (Flow.JUMP, Flow.INDIRECT_JUMP, Flow.RETURN, Flow.TRAP)
_UNKNOWN = Effect()
_LEAST_ALIGNMENT = 8


class Code(NamedTuple):
    """A function and its parts. An instruction is known by its index in `lines`."""

    spans: Sequence[Span]
    firsts: Sequence[int]  # the first instruction of each span
    lines: Sequence[Line]
    effects: Sequence[Effect]
    referents: dict[int, Referent]  # of operands that are relative or have a relocation
    index_at: dict[int, int]  # by address; that of padding gives the instruction after it

    @property
    def is_only_nops(self) -> bool:
        return all("nop" in effect.tags for effect in self.effects)

    def offset(self, index: int) -> int:
        """In bytes, as if the spans lay end to end."""
        number = bisect_right(self.firsts, index) - 1
        before = sum(span.end - span.start for span in self.spans[:number])
        return before + self.lines[index].address - self.spans[number].start

    def target(self, index: int) -> int | None:
        """The instruction that a direct branch goes to, if it stays in the function."""
        referent = self.referents.get(index)
        return self.index_at.get(referent) if isinstance(referent, int) else None


class CodeReader:
    def __init__(self, image: Image, machine: Machine, links: Links, has_padding: bool) -> None:
        self._links = links
        self._image = image
        self._machine = machine
        self._has_padding = has_padding
        self._effect = cache(machine.effect)
        self._data = data_in_code(image.elf)
        self._data_ends = [end for _, end in self._data]

    def read(self, spans: Sequence[Span]) -> Code:
        parts = [self._decode(span) for span in spans]
        code = self._describe(spans, parts)
        padding = _padding(code) if self._has_padding else set()
        if not padding:
            return code
        kept = self._describe(
            spans, [[line for line in part if line.address not in padding] for part in parts]
        )
        for line in reversed(code.lines):
            if line.address in padding and (following := kept.index_at.get(line.address + len(line.code))):
                kept.index_at[line.address] = following
        return kept

    def entries_among(self, gap: Span, labels: Sequence[int]) -> list[int]:
        """The labels that start a function: called, or with no flow into or across them."""
        if not labels:
            return []
        code = self._describe([gap], [self._decode(gap)])
        called = {referent for n, referent in code.referents.items() if code.effects[n].flow is Flow.CALL}
        # Counts up where a branch's span begins, and down where it ends.
        steps = [0] * (len(code.lines) + 1)
        for index, referent in code.referents.items():
            target = code.target(index)
            if (
                code.effects[index].flow in (Flow.BRANCH, Flow.JUMP)
                and target is not None
                and referent not in called
            ):
                steps[min(index, target) + 1] += 1
                steps[max(index, target) + 1] -= 1
        crossing = list(accumulate(steps))
        entries = []
        for label in labels:
            first = code.index_at.get(label, 0)
            before = first - 1
            while before > 0 and "nop" in code.effects[before].tags:
                before -= 1
            is_isolated = before >= 0 and code.effects[before].flow in (Flow.RETURN, Flow.JUMP, Flow.TRAP)
            if label in called or (is_isolated and not crossing[first]):
                entries.append(label)
        return entries

    def _decode(self, span: Span) -> list[Line]:
        lines = []
        start, island = span.start, bisect_right(self._data_ends, span.start)
        while start < span.end:
            data_start, data_end = self._data[island] if island < len(self._data) else (span.end, span.end)
            size = max(min(data_start, span.end) - start, 0)
            lines += disassemble(self._image.read(start, size), self._image.elf.arch, start)
            start, island = data_end, island + 1
        return lines

    def _describe(self, spans: Sequence[Span], parts: Sequence[Sequence[Line]]) -> Code:
        lines: list[Line] = []
        firsts = []
        referents: dict[int, Referent] = {}
        for span, part in zip(spans, parts, strict=True):
            firsts.append(len(lines))
            addresses = [line.address for line in part]
            for relocation in self._image.relocations_in(span.start, span.end) if part else ():
                index = max(bisect_right(addresses, relocation.address) - 1, 0)
                end = addresses[index] + len(part[index].code)
                if relocation.address < end:
                    referents[len(lines) + index] = self._image.referent(relocation, end)
            lines += part
        effect = self._effect
        effects = [
            effect(line.instruction, line.prefixes) if line.instruction else _UNKNOWN for line in lines
        ]
        fixed = self._image.fixed_addresses
        for index, (line, each) in enumerate(zip(lines, effects, strict=True)):
            if index in referents or line.instruction is None:
                continue
            address = None
            if "relative" in each.tags:
                address = self._machine.address_in(line, None)
            elif fixed:
                numbers = [value for value in line.instruction.operands if isinstance(value, int)]
                address = next(filter(fixed.__contains__, numbers), None)
            if address is not None:
                referents[index] = address if "page" in each.tags else self._links.behind(address)
        return Code(
            spans, firsts, lines, effects, referents, {line.address: n for n, line in enumerate(lines)}
        )


def _padding(code: Code) -> set[int]:
    """The addresses of NOPs that only align: they cannot be reached, or lead to an aligned branch target."""
    targets = set(code.referents.values())
    padding: set[int] = set()
    run: list[int] = []
    # What lies between declared functions is padding unless it holds more than NOPs.
    is_reachable = code.spans[0].is_declared
    for line, effect in zip(code.lines, code.effects, strict=True):
        if run and line.address in targets and line.address % _LEAST_ALIGNMENT == 0:
            padding.update(run)
        if line.address in targets:
            run, is_reachable = [], True
        if "nop" not in effect.tags and (is_reachable or line.code not in (b"\xcc", b"\0\0\0\0")):
            run, is_reachable = [], effect.flow not in ENDS_PATH
        elif is_reachable:
            run.append(line.address)
        else:
            padding.add(line.address)
    return padding
