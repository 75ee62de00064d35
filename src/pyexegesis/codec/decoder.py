"""Bytes to instructions, through the same fields that encode them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pyexegesis import tables
from pyexegesis.arch.framing import Window
from pyexegesis.codec.fields import AddressField
from pyexegesis.codec.store import Store, bucket_key
from pyexegesis.core.memo import Memo
from pyexegesis.isa import ArchName, Instruction, Opcode, OperandValue

_new = tuple.__new__  # as a named tuple's constructor, in a third of the time


class Decoded(NamedTuple):
    instruction: Instruction
    size: int  # in bytes, prefixes included
    prefixes: tuple[str, ...] = ()  # the names of those that neither the opcode nor its operands account for


# These are plain tuples, which Python makes and unpacks several times as fast as named ones.
_Read = tuple[Opcode, tuple[OperandValue, ...], int, tuple[str, ...]]  # the fields of a `Decoded`
_OperandReader = tuple[
    Opcode,
    int,  # its size
    list[tuple[int, Mapping[int, OperandValue]]],  # the mask and values of each operand but the address
    Callable[..., Any] | None,  # reads the address
    slice,  # where the address goes among those operands
    int,  # the prefixes that it has no use for
]
# A mask and its bits without those that follow an address, whose place depends on it; both whole; the opcode.
_Pattern = tuple[int, int, int, int, str]


class InstructionDecoder:
    def __init__(self, arch: ArchName, store: Store) -> None:
        self._arch, self._store, self._framing = arch, store, store.framing
        self._candidates = Memo(self._select)
        self._buckets = Memo(self._bucket)
        self._readers = Memo(self._reader)
        self._layouts = Memo(self._layout)

    def decode(self, data: Window, offset: int = 0) -> Decoded | None:
        """The instruction at `offset` as LLVM's disassembler names it, or None if invalid or cut short."""
        found = self.read(data, offset)
        return found and _new(Decoded, (_new(Instruction, found[:2]), found[2], found[3]))

    def read(self, data: Window, offset: int) -> _Read | None:
        """As `decode`, for a caller that keeps nothing of it."""
        framing = self._framing
        window = data[offset : offset + framing.max_bytes]
        if not window:
            return None
        head, start = framing.read(window)
        for head_mask, head_bits, mask, bits, name in self._candidates[head & framing.selector_mask]:
            if head & head_mask != head_bits:
                continue
            opcode, size, fields, read_address, address_place, spare_prefixes = self._readers[name]
            word, size = head, start + size
            if read_address:
                if (found := read_address(head, window, start)) is None:
                    continue
                address, word, address_size = found
                size += address_size
            if word & mask != bits or size > len(window):
                continue
            operands = []
            try:
                for field_mask, values in fields:
                    operands.append(values[word & field_mask])
            except KeyError:
                continue
            if read_address:
                operands[address_place] = address
            prefixes = framing.prefix_names(word & spare_prefixes, opcode) if word & spare_prefixes else ()
            return opcode, tuple(operands), size, prefixes
        return None

    def _select(self, selector: int) -> list[_Pattern]:
        framing = self._framing
        return [
            each
            for mask, bits, each in self._buckets[selector & framing.bucket_mask]
            if selector & mask == bits
        ]

    def _bucket(self, key: int) -> list[tuple[int, int, _Pattern]]:
        """Its patterns, each after the mask and the bits that a selector must have."""
        head, selects = self._framing.head_mask, self._framing.selector_mask
        return [
            (mask & selects, bits & mask & selects, (mask & head, bits & head, mask, bits, name))
            for name, mask, bits in self._store.patterns.get(bucket_key(key), ())
        ]

    def _reader(self, name: str) -> _OperandReader:
        fixed, number, _, _ = self._store.opcodes[name]
        size, fields, read_address, address_place, spare_prefixes = self._layouts[number]
        opcode = tables.load_isa(self._arch).opcode(name)
        return opcode, size, fields, read_address, address_place, spare_prefixes & ~fixed

    def _layout(self, number: int) -> tuple[Any, ...]:
        """All of an `_OperandReader` that opcodes share."""
        layout = self._store.layouts[number]
        fields, read_address, address_place, used = {}, None, slice(0), 0
        for place, field in layout.fields:
            used |= field.mask
            if isinstance(field, AddressField):
                assert isinstance(place, slice)
                read_address, address_place = field.read, slice(place.start, place.start)
            else:
                assert isinstance(place, int)
                fields[place] = (field.mask, field.values)
        fields |= {source: fields[destination] for source, destination in layout.ties}
        in_order = [fields[place] for place in sorted(fields)]
        return layout.size, in_order, read_address, address_place, self._framing.prefix_mask & ~used
