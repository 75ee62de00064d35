"""The seam between the codec and an instruction set.

The codec works on *words*: integers in which every field of an opcode has one fixed place, whatever
its operands are. A framing turns a word into bytes and back.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from pyexegesis.isa import Opcode, OperandValue

Address = tuple[Any, ...]
"""The operands that make up one memory address."""

Window = bytes | bytearray | memoryview


class Unencodable(Exception):
    """Operands that do not fit. The argument says why."""


class Addressing(Protocol):
    """A kind of address whose length varies with its operands, so that no bit map describes it."""

    mask: int  # the bits of a word that it owns

    def bits(self, address: Address) -> int: ...

    def read(self, word: int, window: Window, start: int) -> tuple[Sequence[OperandValue], int, int] | None:
        """The address, the word without the address's own bytes, and their number."""


class Framing:
    """Instructions of one width, which are their own words. Others need a subclass."""

    head_mask = -1  # the bits that come before any address
    prefix_mask = 0  # the bits of prefixes that any instruction may carry
    form_mask = 0  # bits that only ask for a longer form, and so tell no values apart
    short_form = 0  # a bit that some operands require, and that the others leave open

    def __init__(self, max_bytes: int, bucket_mask: int, selector_mask: int) -> None:
        self.max_bytes = max_bytes
        self.bucket_mask = bucket_mask  # the bits under which the stored patterns are filed
        self.selector_mask = selector_mask  # more bits, which seldom belong to operands

    def emit(self, word: int, size: int) -> bytes:
        """The instruction, which has `size` bytes besides its prefixes and its address."""
        return word.to_bytes(size, "little")

    def read(self, window: Window) -> tuple[int, int]:
        """The word that starts `window`, which is not empty, and the length of its prefixes."""
        return int.from_bytes(window, "little"), 0

    def prefix_names(self, bits: int, opcode: Opcode) -> tuple[str, ...]:
        return ()

    def addressing(self, *parameters: Any) -> Addressing:
        raise NotImplementedError("this target's addresses are plain operands")

    def address_text(self, address: Address) -> str:
        raise NotImplementedError("this target's addresses are plain operands")
