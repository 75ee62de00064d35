"""The instructions of a function, each with its action and what it refers to."""

from bisect import bisect_right
from collections.abc import Sequence, Set
from itertools import accumulate, compress
from typing import NamedTuple

from pyexegesis.arch.abi import Action
from pyexegesis.code.binary.image import Image, Referent
from pyexegesis.code.binary.spans import Span, data_in_code
from pyexegesis.code.binary.unwinding import FrameDescription
from pyexegesis.isa import Line

ENDS_PATH = ("jump", "indirect_jump", "return", "trap")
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


def find_functions(
    reader: "FunctionReader", frames: Sequence[FrameDescription], groups: Sequence[Sequence[Span]]
) -> list[FunctionCode]:
    """Each group is a function with its parts."""
    image = reader.image
    named = {symbol.address for symbol in image.elf.symbols if symbol.name and symbol.kind == "function"}
    nameless = [each for each in frames if each.starts_in_frame and each.start not in named]
    functions = []
    cold_starts: set[int] = set()
    for parts in groups:
        code = reader.read(parts)
        if cold := _stripped_cold_parts(code, nameless):
            code = reader.read([*parts, *cold])
            cold_starts.update(span.start for span in cold)
        functions.append(code)
    functions = [code for code in functions if code.lines and code.spans[0].start not in cold_starts]
    if any(span.is_declared for parts in groups for span in parts):
        # NOPs between functions are padding, or room for a patch.
        return [code for code in functions if code.spans[0].is_declared or not code.is_only_nops]
    return functions


def _stripped_cold_parts(code: FunctionCode, nameless: Sequence[FrameDescription]) -> list[Span]:
    """Without its symbol, a jump to one would be taken for a tail call."""
    reached = set()
    for index, goal in code.referents.items() if nameless else ():
        is_jump = code.actions[index].flow in ("branch", "jump")
        if is_jump and isinstance(goal, int) and goal not in code.index_at:
            below = bisect_right(nameless, goal, key=lambda each: each.start)
            if below and goal < nameless[below - 1].end:
                reached.add(nameless[below - 1][:2])
    return [Span(f"{code.spans[0].name}.cold", start, end) for start, end in sorted(reached)]


class FunctionReader:
    def __init__(self, image: Image, has_padding: bool) -> None:
        """`has_padding` says that an assembler put in NOPs to align the code. They are left out."""
        self.image = image
        self._has_padding = has_padding
        self._actions: dict[bytes, Action] = {}  # by an instruction's bytes
        self._data = data_in_code(image)
        self._data_ends = [end for _, end in self._data]

    def read(self, spans: Sequence[Span]) -> FunctionCode:
        code = self._describe(spans)
        padding = _padding(code, self.image) if self._has_padding else set()
        return _without(padding, code) if padding else code

    def entries_among(self, gap: Span, labels: Sequence[int]) -> list[int]:
        """The labels that start a function: called, or with no flow into or across them."""
        if not labels:
            return []
        code = self._describe([gap])
        called = {referent for n, referent in code.referents.items() if code.actions[n].flow == "call"}
        # Counts up where a branch's span begins, and down where it ends.
        steps = [0] * (len(code.lines) + 1)
        for index, referent in code.referents.items():
            target = code.target(index)
            if (
                code.actions[index].flow in ("branch", "jump")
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
            is_isolated = before >= 0 and code.actions[before].flow in ("return", "jump", "trap")
            if label in called or (is_isolated and not crossing[first]):
                entries.append(label)
        return entries

    def _decode(self, span: Span) -> list[Line]:
        lines = []
        start, island = span.start, bisect_right(self._data_ends, span.start)
        while start < span.end:
            data_start, data_end = self._data[island] if island < len(self._data) else (span.end, span.end)
            lines += self.image.lines(start, max(min(data_start, span.end) - start, 0))
            start, island = data_end, island + 1
        return lines

    def _action(self, line: Line) -> Action:
        action = self.image.abi.action(line.instruction, line.prefixes) if line.instruction else _UNKNOWN
        return self._actions.setdefault(line.code, action)

    def _describe(self, spans: Sequence[Span]) -> FunctionCode:
        lines: list[Line] = []
        firsts = []
        referents: dict[int, Referent] = {}
        for span in spans:
            part = self._decode(span)
            firsts.append(len(lines))
            addresses = [line.address for line in part]
            for relocation in self.image.relocations_in(span.start, span.end) if part else ():
                index = max(bisect_right(addresses, relocation.address) - 1, 0)
                end = addresses[index] + len(part[index].code)
                if relocation.address < end:
                    referents[len(lines) + index] = self.image.referent(relocation, end)
            lines += part
        actions = [self._actions.get(line.code) or self._action(line) for line in lines]
        fixed = self.image.fixed_addresses
        for index, (line, each) in enumerate(zip(lines, actions, strict=True)):
            if index in referents or line.instruction is None:
                continue
            address = None
            if "relative" in each.tags:
                address = self.image.abi.address_in(line, None)
            elif fixed:
                numbers = [value for value in line.instruction.operands if isinstance(value, int)]
                address = next(filter(fixed.__contains__, numbers), None)
            if address is not None:
                referents[index] = address if "page" in each.tags else self.image.behind(address)
        return FunctionCode(
            spans, firsts, lines, actions, referents, {line.address: n for n, line in enumerate(lines)}
        )


def _padding(code: FunctionCode, image: Image) -> set[int]:
    """The addresses of NOPs that only align: they cannot be reached, or lead to an aligned branch target."""
    targets = set(code.referents.values())
    padding: set[int] = set()
    run: list[int] = []
    # What lies between declared functions is padding unless it holds more than NOPs.
    is_reachable = code.spans[0].is_declared
    for line, action in zip(code.lines, code.actions, strict=True):
        if (
            run
            and line.address in targets
            and image.listed.get(line.address, line.address) % _LEAST_ALIGNMENT == 0
        ):
            padding.update(run)
        if line.address in targets:
            run, is_reachable = [], True
        if "nop" not in action.tags and (is_reachable or line.code != image.abi.filler):
            run, is_reachable = [], action.flow not in ENDS_PATH
        elif is_reachable:
            run.append(line.address)
        else:
            padding.add(line.address)
    return padding


def _without(padding: Set[int], code: FunctionCode) -> FunctionCode:
    is_kept = [line.address not in padding for line in code.lines]
    place = [0, *accumulate(is_kept)]  # by old index
    lines = list(compress(code.lines, is_kept))
    index_at = {line.address: n for n, line in enumerate(lines)}
    for line in reversed(code.lines):
        if line.address in padding and (following := index_at.get(line.address + len(line.code))):
            index_at[line.address] = following
    referents = {place[index]: each for index, each in code.referents.items() if is_kept[index]}
    firsts = [place[first] for first in code.firsts]
    return FunctionCode(code.spans, firsts, lines, list(compress(code.actions, is_kept)), referents, index_at)
