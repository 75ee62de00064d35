"""The instructions of a function, each with its action and what it refers to."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from pyexegesis.arch.abi import Action, Flow
from pyexegesis.code.binary.image import Image, Referent
from pyexegesis.code.binary.spans import Span, data_in_code, find_spans, with_parts
from pyexegesis.code.binary.unwinding import FrameDescription
from pyexegesis.code.listing import disassemble
from pyexegesis.isa import Line

ENDS_PATH = (Flow.JUMP, Flow.INDIRECT_JUMP, Flow.RETURN, Flow.TRAP)
_UNKNOWN = Action()
_LEAST_ALIGNMENT = 8  # bytes; compilers align a branch target to no less


class FunctionCode(NamedTuple):
    """A function and its parts. An instruction is known by its index in `lines`."""

    spans: Sequence[Span]
    firsts: Sequence[int]  # the first instruction of each span
    lines: Sequence[Line]
    actions: Sequence[Action]
    referents: dict[int, Referent]  # of operands that are relative or have a relocation
    index_at: dict[int, int]  # by address; that of padding gives the instruction after it

    @property
    def is_only_nops(self) -> bool:
        return all("nop" in action.tags for action in self.actions)

    def offset(self, index: int) -> int:
        """In bytes, as if the spans lay end to end."""
        number = bisect_right(self.firsts, index) - 1
        before = sum(span.end - span.start for span in self.spans[:number])
        return before + self.lines[index].address - self.spans[number].start

    def target(self, index: int) -> int | None:
        """The instruction that a direct branch goes to, if it stays in the function."""
        referent = self.referents.get(index)
        return self.index_at.get(referent) if isinstance(referent, int) else None


def find_functions(image: Image, frames: Sequence[FrameDescription], has_padding: bool) -> list[FunctionCode]:
    """`has_padding` says that an assembler put in NOPs to align the code. They are left out."""
    reader = _FunctionReader(image, has_padding)
    spans = find_spans(image, frames, reader.entries_among)
    named = {symbol.address for symbol in image.elf.symbols if symbol.name and symbol.kind == "function"}
    nameless = [each for each in frames if each.starts_in_frame and each.start not in named]
    functions = []
    cold_starts: set[int] = set()
    for parts in with_parts(spans):
        code = reader.read(parts)
        if cold := _stripped_cold_parts(code, nameless):
            code = reader.read([*parts, *cold])
            cold_starts.update(span.start for span in cold)
        functions.append(code)
    functions = [code for code in functions if code.lines and code.spans[0].start not in cold_starts]
    if any(span.is_declared for span in spans):
        # NOPs between functions are padding, or room for a patch.
        return [code for code in functions if code.spans[0].is_declared or not code.is_only_nops]
    return functions


def _stripped_cold_parts(code: FunctionCode, nameless: Sequence[FrameDescription]) -> list[Span]:
    """Without its symbol, a jump to one would be taken for a tail call."""
    reached = set()
    for index, goal in code.referents.items() if nameless else ():
        is_jump = code.actions[index].flow in (Flow.BRANCH, Flow.JUMP)
        if is_jump and isinstance(goal, int) and goal not in code.index_at:
            below = bisect_right(nameless, goal, key=lambda each: each.start)
            if below and goal < nameless[below - 1].end:
                reached.add(nameless[below - 1][:2])
    return [Span(f"{code.spans[0].name}.cold", start, end) for start, end in sorted(reached)]


class _FunctionReader:
    def __init__(self, image: Image, has_padding: bool) -> None:
        self._image = image
        self._has_padding = has_padding
        self._action = cache(image.abi.action)
        self._data = data_in_code(image)
        self._data_ends = [end for _, end in self._data]

    def read(self, spans: Sequence[Span]) -> FunctionCode:
        parts = [self._decode(span) for span in spans]
        code = self._describe(spans, parts)
        padding = _padding(code, self._image.abi.filler) if self._has_padding else set()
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
        called = {referent for n, referent in code.referents.items() if code.actions[n].flow is Flow.CALL}
        # Counts up where a branch's span begins, and down where it ends.
        steps = [0] * (len(code.lines) + 1)
        for index, referent in code.referents.items():
            target = code.target(index)
            if (
                code.actions[index].flow in (Flow.BRANCH, Flow.JUMP)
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
            while before > 0 and "nop" in code.actions[before].tags:
                before -= 1
            is_isolated = before >= 0 and code.actions[before].flow in (Flow.RETURN, Flow.JUMP, Flow.TRAP)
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

    def _describe(self, spans: Sequence[Span], parts: Sequence[Sequence[Line]]) -> FunctionCode:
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
        action = self._action
        actions = [
            action(line.instruction, line.prefixes) if line.instruction else _UNKNOWN for line in lines
        ]
        fixed = self._image.fixed_addresses
        for index, (line, each) in enumerate(zip(lines, actions, strict=True)):
            if index in referents or line.instruction is None:
                continue
            address = None
            if "relative" in each.tags:
                address = self._image.abi.address_in(line, None)
            elif fixed:
                numbers = [value for value in line.instruction.operands if isinstance(value, int)]
                address = next(filter(fixed.__contains__, numbers), None)
            if address is not None:
                referents[index] = address if "page" in each.tags else self._image.behind(address)
        return FunctionCode(
            spans, firsts, lines, actions, referents, {line.address: n for n, line in enumerate(lines)}
        )


def _padding(code: FunctionCode, filler: bytes) -> set[int]:
    """The addresses of NOPs that only align: they cannot be reached, or lead to an aligned branch target."""
    targets = set(code.referents.values())
    padding: set[int] = set()
    run: list[int] = []
    # What lies between declared functions is padding unless it holds more than NOPs.
    is_reachable = code.spans[0].is_declared
    for line, action in zip(code.lines, code.actions, strict=True):
        if run and line.address in targets and line.address % _LEAST_ALIGNMENT == 0:
            padding.update(run)
        if line.address in targets:
            run, is_reachable = [], True
        if "nop" not in action.tags and (is_reachable or line.code != filler):
            run, is_reachable = [], action.flow not in ENDS_PATH
        elif is_reachable:
            run.append(line.address)
        else:
            padding.add(line.address)
    return padding
