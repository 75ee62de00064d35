"""Where the data that a loop refers to lies in the measuring process, and what it holds."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.arithmetic import Sum
from pyexegesis.code.binary.functions import FunctionCode
from pyexegesis.code.binary.image import Image, Referent

PAGE_BYTES = 4096
SYMBOL = "&"  # starts the name of an input that is the address of a variable
# A file is too large to bring along whole, so each address that is named gets a window on it.
_WINDOW_BYTES, _WINDOWS = 512 * layout.KIB, 32
_BELOW = 64 * layout.KIB  # of a window lies below the address that opened it, for negative indexes
HARNESS = layout.Region(layout.LOOP_DATA.start, layout.MIB)
"""What the code round the loop reads and writes."""
WINDOWS = layout.Region(HARNESS.end, _WINDOWS * _WINDOW_BYTES)
ARRAYS = layout.Region(WINDOWS.end, layout.LOOP_DATA.end - WINDOWS.end)
NOWHERE = WINDOWS.start + _WINDOW_BYTES // 2  # the first window has an object's GOT, and then no content
ONE_ARRAY = 4 * layout.MIB  # addresses that lie further apart are given arrays of their own
_NEAR_BYTES = 64  # an address may lie just outside its array, as in a[i - 1]
_RELOCATED_CONSTANTS = (".got", ".data.rel.ro")  # only the loader writes these


class _Section(NamedTuple):
    address: int
    data: bytes
    is_constant: bool


class FileData(NamedTuple):
    """All of a file that its loops may read. The first two lists are by address."""

    sections: Sequence[_Section]
    pointers: Sequence[tuple[int, Referent]]
    zeros: Sequence[range]  # variables that it gives no value

    def section_at(self, address: int) -> _Section | None:
        section = self.sections[bisect_right(self.sections, address, key=_first) - 1]
        return section if 0 <= address - section.address < len(section.data) else None


@lru_cache(maxsize=1)
def file_data(image: Image) -> FileData:
    sections = [
        _Section(each.address, each.data, not each.is_writable or each.name.startswith(_RELOCATED_CONSTANTS))
        for each in image.elf.sections
        if each.data and not each.name.startswith(".tdata")
    ]
    pointers = [
        (address, each.addend if each.type in image.abi.addend_relocations else image.referent(each, address))
        for address, each in image.relocations.items()
        if each.type in image.abi.pointer_relocations
    ]
    pointers += [
        (address, image.word(address, 8, signed=False) or 0) for address in image.elf.packed_pointers
    ]
    # A program at a fixed address has no relocations, so its pointers show only by their values.
    for section in image.elf.sections if image.fixed_addresses else ():
        if not section.is_code and section.address % 8 == 0:
            words = enumerate(memoryview(section.data)[: len(section.data) // 8 * 8].cast("Q"))
            pointers += [
                (section.address + 8 * n, word) for n, word in words if word in image.fixed_addresses
            ]
    # Their first address is left out, as it may be the end of the data before them.
    zeros = [range(each.address + 1, each.address + each.zero_bytes) for each in image.elf.sections]
    return FileData(sorted(sections), sorted(pointers, key=_first), [*filter(None, zeros)])


class Linker:
    def __init__(self, file: FileData) -> None:
        self._file = file
        self._starts: list[Referent] = [""]  # of each window: in the file, or the symbol that it stands for
        self._slots: dict[Referent, int | None] = {}  # with the address in each, if the file has that data

    def reference(self, image: Image, code: FunctionCode, index: int, is_before_loop: bool) -> Sum | None:
        """The address that an instruction names.

        That of a variable which the file gives no value is an input, to be chosen as any pointer is.
        """
        line, action, referent = code.lines[index], code.actions[index], code.referents.get(index)
        if referent is None or action.flow != "next":
            return None
        # One page serves several instructions, so in the loop it must stay where they all expect it.
        is_paged = "page" in action.tags or (action.offset_from and not is_before_loop)
        if image.elf.is_linked and action.offset_from and (is_paged or action.load_bytes):
            return None
        if image.elf.is_linked and "relative" in action.tags:
            referent = image.abi.address_in(line, None) or 0  # the slot in the GOT, and not what it holds
        relocations = image.relocations_in(line.address, line.address + len(line.code))
        if any(each.type in image.abi.slot_relocations for each in relocations):
            self._slots.setdefault(referent, self._place(referent) if self._has_data(referent) else None)
            return Sum(WINDOWS.start + 8 * list(self._slots).index(referent))
        if is_paged or self._has_data(referent):
            return Sum(self._place(referent))
        name, offset = _split(referent if isinstance(referent, str) else image.name_of(referent))
        if not name or (abs(offset) > PAGE_BYTES and isinstance(referent, int)):
            name, offset = f"{int(referent):#x}" if isinstance(referent, int) else referent, 0
        return Sum.of(SYMBOL + name) + offset

    def content(self, address: int, size: int, *, only_constant: bool = False) -> bytes | None:
        """What the file has there, with its pointers filled in. None if that is nothing."""
        window, offset = divmod(address - WINDOWS.start, _WINDOW_BYTES)
        if window == 0 and offset < 8 * len(self._slots):
            words = list(self._slots.values())
            if only_constant and words[offset // 8] is None:
                return None
            table = b"".join((word or NOWHERE).to_bytes(8, "little") for word in words)
            return table[offset : offset + size].ljust(size, b"\0")
        if not 0 <= window < len(self._starts) or isinstance(origin := self._starts[window], str):
            return None
        start, file = origin + offset, self._file
        if only_constant and not ((section := file.section_at(start)) and section.is_constant):
            return None
        found, is_empty = bytearray(size), True
        first = max(bisect_right(file.sections, start, key=_first) - 1, 0)
        for base, data, _ in file.sections[first : bisect_left(file.sections, start + size, key=_first)]:
            if part := data[max(start - base, 0) : start + size - base]:
                found[max(base - start, 0) : max(base - start, 0) + len(part)] = part
                is_empty = False
        low, high = (bisect_left(file.pointers, each, key=_first) for each in (start, start + size - 7))
        for place, referent in file.pointers[low:high]:
            if only_constant and not self._has_data(referent):
                return None
            pointer = self._place(referent) if self._has_data(referent) else NOWHERE
            found[place - start : place - start + 8] = pointer.to_bytes(8, "little")
        return None if is_empty else bytes(found)

    def constant(self, address: int, size: int) -> bytes | None:
        return self.content(address, size, only_constant=True)

    def _has_data(self, referent: Referent) -> bool:
        if isinstance(referent, str) or any(referent in each for each in self._file.zeros):
            return False
        return any(self._file.section_at(referent + step) for step in (0, -_NEAR_BYTES, _NEAR_BYTES, -1))

    def _place(self, referent: Referent) -> int:
        """It keeps its offset in its page, and so its alignment."""
        name, offset = _split(referent) if isinstance(referent, str) else (None, referent)
        for window, start in enumerate(self._starts):
            base = WINDOWS.start + window * _WINDOW_BYTES
            if start == name:
                return base + _BELOW + offset
            if name is None and isinstance(start, int) and PAGE_BYTES <= offset - start < _WINDOW_BYTES // 2:
                return base + offset - start
        if len(self._starts) == _WINDOWS:
            return NOWHERE
        self._starts.append(offset - offset % PAGE_BYTES - _BELOW if name is None else name)
        return self._place(referent)


def _first(pair: tuple[int, object] | _Section) -> int:
    return pair[0]


def _split(name: str) -> tuple[str, int]:
    """A symbol and an offset from it."""
    offset = re.search(r"[+-]\d+$", name)
    return (name[: offset.start()], int(offset[0])) if offset else (name, 0)
