"""A region made fit to run in a straight line, with the data that it names."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from pyexegesis.arch import layout, load_arch
from pyexegesis.arch.values import FLOAT_FORMATS, lanes
from pyexegesis.code.listing import Disassembler
from pyexegesis.code.regions import Region
from pyexegesis.code.snippet import Memory, Snippet
from pyexegesis.codec import load_codec
from pyexegesis.isa import ArchName, Line

if TYPE_CHECKING:
    from pyexegesis.arch.loops import LoopRules
    from pyexegesis.code.elf import Relocation

_PAGE_BYTES = 4096  # data keeps its place in a page, and so its alignment
_UNKNOWN_BYTES = 2 * _PAGE_BYTES  # for data whose size the text does not give
_WORD_BYTES = 8
_MOST_NAMED = 5  # symbols in a note
_NO_RETURN = "the last return is left out, so that the code can be repeated"


class Linked(NamedTuple):
    arch: ArchName
    code: bytes  # as it must be at the start of layout.CODE
    targets: Mapping[int, int] = {}  # by an instruction's offset: the address that it names by distance
    data: Sequence[Memory] = ()
    notes: Sequence[str] = ()

    def completed(self, snippet: Snippet) -> Snippet:
        """A snippet that ends with this code, with the data, which every copy then reaches."""
        lines, references, offset = list(snippet.lines), {}, len(self.code)
        for number in reversed(range(len(lines))) if self.targets else ():
            offset -= len(lines[number].code)
            if offset in self.targets:
                line = lines[number] = lines[number]._replace(address=offset)
                references[line] = partial(_placed, self.arch, line, self.targets[offset])
        return snippet._replace(
            lines=tuple(lines), memory=(*self.data, *snippet.memory), references=references
        )


def link(region: Region) -> Linked:
    """Raises InputError for what cannot be repeated back to back, such as a branch out of the region."""
    lines = Disassembler(region.arch).lines(region.code)
    abi = load_arch(region.arch).abi()
    actions = {line: abi.action(line.instruction, line.prefixes) for line in lines if line.instruction}
    relative = [line for line, action in actions.items() if "relative" in action.tags]
    end = len(region.code)
    # Where the code calls, or takes an address in itself, a return is its own business. A distance of zero
    # is one that a linker has yet to fill in.
    owns_returns = any(action.flow == "call" for action in actions.values()) or any(
        line.address + len(line.code) < (abi.address_in(line, None) or 0) <= end
        for line in relative
        if actions[line].flow == "next"
    )
    returns = [] if owns_returns else [line for line, action in actions.items() if action.flow == "return"]
    for line in returns:
        if any(
            each not in actions or "nop" not in actions[each].tags
            for each in lines
            if each.address > line.address
        ):
            raise region.error(
                line.address, "this returns, and more code follows; mark the region to measure"
            )
        end = line.address
    if not end:
        raise region.error(0, "there are no instructions before the return")
    linked = Linked(region.arch, region.code[:end], notes=[_NO_RETURN] * bool(returns))
    if not relative and not region.needs_linking:
        return linked
    return _Linker(region, [line for line in lines if line.address < end]).link(linked)


@cache
def _rules(arch: ArchName) -> "LoopRules":
    return load_arch(arch).loops(load_codec(arch).encode_all)


def _placed(arch: ArchName, line: Line, target: int, address: int) -> bytes:
    if code := _rules(arch).retarget(line, address, target):
        return code
    raise OSError(0, f"`{line.text}` cannot reach its data from {address:#x}")


class _Linker:
    def __init__(self, region: Region, lines: Sequence[Line]) -> None:
        from pyexegesis.code.binary.image import Image

        self._region = region
        self._lines = lines
        self._image = Image(region.elf)
        self._abi = self._image.abi
        self._free = layout.TEXT_DATA.end  # it is filled downwards, as some instructions reach only 1 MiB
        self._places: dict[object, int] = {}  # of sections, of unknown symbols, and of slots in the GOT
        self._contents: dict[int, bytearray] = {}  # by address
        self._unknown: dict[str, None] = {}

    def link(self, linked: Linked) -> Linked:
        region, lines = self._region, self._lines
        if not region.is_marked and sum(each.is_code and bool(each.data) for each in region.elf.sections) > 1:
            raise region.source.error(None, "its code is in several sections; put all of it in .text")
        offsets = [line.address for line in lines]
        relocations = {
            bisect_right(offsets, each.address - region.start) - 1: each
            for each in self._image.relocations_in(region.start, region.start + len(linked.code))
        }
        codes, targets = [line.code for line in lines], {}
        for number, line in enumerate(lines):
            if (target := self._target(line, relocations.get(number), len(linked.code))) is None:
                continue
            code = _rules(region.arch).retarget(line, layout.CODE.start + line.address, target)
            if code is None:
                raise region.error(line.address, "only a linker can give this instruction its address")
            codes[number] = code
            if line.instruction and "relative" in self._abi.action(line.instruction, line.prefixes).tags:
                targets[line.address] = target
        names = ", ".join(list(self._unknown)[:_MOST_NAMED]) + ", ..." * (len(self._unknown) > _MOST_NAMED)
        return linked._replace(
            code=b"".join(codes),
            targets=targets,
            data=[Memory(address, bytes(content)) for address, content in self._contents.items()],
            notes=[
                *linked.notes,
                *[f"not in the text, so it holds ones where it is loaded: {names}"] * bool(names),
            ],
        )

    def _target(self, line: Line, relocation: "Relocation | None", size: int) -> int | None:
        """The address of the data that a line names, if it names any outside the code."""
        action = line.instruction and self._abi.action(line.instruction, line.prefixes)
        if relocation is None:
            distance = self._abi.address_in(line, None) if action and "relative" in action.tags else None
            if action is None or distance is None or "page" in action.tags or 0 <= distance <= size:
                return None
            if action.flow != "next":
                raise self._leaves(
                    line, "code outside the region" if self._region.is_marked else "code that the text lacks"
                )
            address = self._region.start + distance
            if self._region.elf.is_linked or self._image.section_at(address):
                return self._in_file(address, line)
            return self._in_unknown(f"the data at offset {distance:#x}", 0, line)
        symbol = relocation.symbol
        if relocation.type in self._abi.pointer_relocations and len(line.code) <= _WORD_BYTES:
            action = None  # a pointer among the code, whose zeros only look like an instruction
        address = self._image.address_meant(relocation, self._region.start + line.address + len(line.code))
        if action and action.flow in ("call", "branch", "jump") and not action.load_bytes:
            if symbol.section is not None or not symbol.name:
                raise self._leaves(
                    line, "code outside the region" if symbol.section else f"the address {address:#x}"
                )
            raise self._leaves(line, symbol.name)
        if symbol.kind == "thread_local":
            raise self._region.error(line.address, f"{symbol.name} is thread-local; use a plain variable")
        is_slot = relocation.type in self._abi.slot_relocations
        if symbol.section is None:
            # Any other use may be a mistyped register, or a constant that was never set.
            is_data = action and (
                "relative" in action.tags or action.offset_from or self._is_made_up(symbol.name)
            )
            if not is_data:
                problem = f"the symbol {symbol.name!r} is not defined; define it as a label or with .set"
                raise self._region.error(line.address, problem)
            target = self._in_unknown(symbol.name, address, line, is_loaded=not is_slot)
        elif not action or (self._region.elf.sections[symbol.section].is_code and not action.load_bytes):
            problem = "this address is known only to a linker; reach it relative to the program counter"
            raise self._region.error(line.address, problem)
        else:
            target = self._in_section(symbol.section, address, line)
        return self._room(target, target.to_bytes(_WORD_BYTES, "little"), line) if is_slot else target

    def _is_made_up(self, name: str) -> bool:
        """By a compiler, or for a disassembly."""
        return name.startswith(".") or not re.fullmatch(r"[\w.]+", name) or self._region.is_listed

    def _leaves(self, line: Line, goal: str) -> Exception:
        if re.fullmatch(r"0x[\da-f]+", goal):
            problem = f"this branches to the address {goal}, and no line has that; put a label on its target"
        elif " " in goal and "(" not in goal:
            problem = f"this branches to {goal}; delete it, or give that code too"
        else:
            problem = (
                f"the symbol {goal!r} is not defined, so this leads nowhere; delete it, or add the label"
            )
        return self._region.error(line.address, problem)

    def _in_file(self, address: int, line: Line) -> int:
        """A program may be large, so only the pages round the address are brought along."""
        page = address - address % _PAGE_BYTES
        section = self._image.section_at(address)
        content = bytearray(_UNKNOWN_BYTES)
        if section:
            start = max(section.address, page)
            part = self._image.read(start, page + _UNKNOWN_BYTES - start)
            content[start - page : start - page + len(part)] = part
        return self._room(("page", page), content, line) + address - page

    def _in_section(self, number: int, address: int, line: Line) -> int:
        section = self._region.elf.sections[number]
        if ("section", number) not in self._places:
            # A section of zeros has no content, and its last variable may have no size.
            ends = [each.address + each.size for each in self._region.elf.symbols if each.section == number]
            content = section.data or bytes(max([address, *ends]) - section.address + _UNKNOWN_BYTES)
            start = self._room(("section", number), content, line)
            for each in section.relocations:
                if each.type in self._abi.pointer_relocations and not section.is_code:
                    meant = each.symbol.address + each.addend
                    if each.symbol.section is None:
                        pointer = self._in_unknown(each.symbol.name, meant, line, is_loaded=False)
                    elif self._region.elf.sections[each.symbol.section].is_code:
                        continue
                    else:
                        pointer = self._in_section(each.symbol.section, meant, line)
                    at = each.address - section.address
                    self._contents[start][at : at + _WORD_BYTES] = pointer.to_bytes(_WORD_BYTES, "little")
        return self._places["section", number] + address - section.address

    def _in_unknown(self, name: str, offset: int, line: Line, is_loaded: bool = True) -> int:
        self._unknown[name] = None
        page, offset = divmod(offset, _PAGE_BYTES)
        start = self._room((name, page), bytes(_UNKNOWN_BYTES), line)
        if is_loaded and line.instruction and (size := line.instruction.opcode.memory_bytes):
            kind = line.instruction.opcode.element_type
            value = lanes(1.0, kind, 8 * size) if kind in FLOAT_FORMATS else 1
            self._contents[start][offset : offset + size] = value.to_bytes(size, "little")
        return start + offset

    def _room(self, key: object, content: bytes | bytearray, line: Line) -> int:
        if key not in self._places:
            self._free -= len(content) + -len(content) % _PAGE_BYTES
            if self._free < layout.TEXT_DATA.start:
                limit = f"the limit of {layout.TEXT_DATA.size // layout.KIB:,} KiB"
                raise self._region.error(
                    line.address, f"the data exceeds {limit}; keep it in LLVM-EXEGESIS-MEM-DEF memory"
                )
            self._places[key], self._contents[self._free] = self._free, bytearray(content)
        return self._places[key]
