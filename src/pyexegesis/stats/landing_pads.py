"""Where a call goes when it throws, from the Itanium C++ ABI's call-site tables."""

from typing import NamedTuple

from pyexegesis.stats.image import Image

_OMITTED = 0xFF
_ULEB128, _UDATA4 = 0x01, 0x03


class CallSite(NamedTuple):
    start: int
    end: int
    landing_pad: int


def call_sites(image: Image) -> list[CallSite]:
    """Every range of code that has a landing pad, by address."""
    sites = []
    for section in image.elf.sections:
        offset = 0
        while section.name == ".eh_frame" and (
            size := int.from_bytes(section.data[offset : offset + 4], "little")
        ):
            sites += _of_frame(image, section.address + offset)
            offset += 4 + size
    return sorted(sites)


def _of_frame(image: Image, entry: int) -> list[CallSite]:
    """A frame description holds: length, CIE, code address, code size, augmentation size, augmentation."""
    is_description = image.word(entry + 4, 4, signed=False)
    pointer_bytes = image.word(entry + 16, 1, signed=False)
    if not is_description or pointer_bytes not in (4, 8):
        return []
    function, table = _pointer(image, entry + 8, 4), _pointer(image, entry + 17, pointer_bytes)
    section = image.section_at(table)
    if section is None or not section.name.startswith(".gcc_except_table"):
        return []
    try:
        return _of_table(_Reader(section.data, table - section.address), function)
    except IndexError:
        return []


def _pointer(image: Image, address: int, size: int) -> int:
    if relocation := image.relocations.get(address):
        return image.referent(relocation, address)
    value = image.word(address, size, signed=True) or 0
    # Code that is not position-independent gives the table's own address.
    absolute = image.section_at(value)
    return value if absolute and absolute.name == ".gcc_except_table" else address + value


class _Reader:
    def __init__(self, data: bytes, offset: int) -> None:
        self._data = data
        self.offset = offset

    def byte(self) -> int:
        self.offset += 1
        return self._data[self.offset - 1]

    def number(self, encoding: int = _ULEB128) -> int:
        if encoding == _UDATA4:
            return sum(self.byte() << shift for shift in range(0, 32, 8))
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self.byte()) & 0x7F) << shift
            if byte < 0x80:
                break
        return value


def _of_table(table: _Reader, function: int) -> list[CallSite]:
    if table.byte() != _OMITTED:  # the pads have a base of their own, as with -fbasic-block-sections
        return []
    if table.byte() != _OMITTED:
        table.number()  # where the types are
    encoding = table.byte()
    end = table.number() + table.offset
    sites = []
    while table.offset < end and encoding in (_ULEB128, _UDATA4):
        start, size, pad = (table.number(encoding) for _ in range(3))
        table.number()  # the action
        if pad:
            sites.append(CallSite(function + start, function + start + size, function + pad))
    return sites
