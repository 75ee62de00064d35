"""x86 words as bytes."""

from typing import Any

from pyexegesis.arch.framing import Address, Addressing, Framing, Unencodable
from pyexegesis.arch.x86_64.encoding import word as w
from pyexegesis.arch.x86_64.encoding.address import X86Addressing, address_text
from pyexegesis.arch.x86_64.encoding.prefixes import prefix_bytes, read_word
from pyexegesis.core.memo import Memo
from pyexegesis.isa import Opcode

_PREFIX_NAMES = {w.LOCK: "lock", w.REP: "rep", w.REPNE: "repne", w.DATA16: "data16", w.ADDR32: "addr32"}
_WITH_ADDRESS = 1 << w.ADDRESS_SHIFT
_ADDRESS_START = w.MAX_BODY_BYTES + 1
_PREFIX_BYTES = Memo(prefix_bytes)


class X86Framing(Framing):
    head_mask = w.HEAD
    prefix_mask = w.SEGMENT | sum(_PREFIX_NAMES)
    form_mask = w.REX | w.REX2
    short_form = w.NO_REX
    read = staticmethod(read_word)

    def __init__(self) -> None:
        bucket = w.SPACE | w.MAP | w.OPCODE
        selector = bucket | w.DATA16 | w.REP | w.REPNE | w.PP | w.W | w.L0 | w.L1 | w.MOD
        super().__init__(max_bytes=15, bucket_mask=bucket, selector_mask=selector)

    def emit(self, word: int, size: int) -> bytes:
        prefixes = _PREFIX_BYTES[word & w.PREFIXES]
        if word < _WITH_ADDRESS:
            return prefixes + (word >> w.BODY_SHIFT).to_bytes(size, "little")
        rest = (word >> w.BODY_SHIFT).to_bytes(_ADDRESS_START + w.MAX_ADDRESS_BYTES, "little")
        address = rest[_ADDRESS_START : _ADDRESS_START + rest[w.MAX_BODY_BYTES]]
        code = prefixes + rest[:2] + address + rest[2:size]
        if len(code) > self.max_bytes:
            raise Unencodable(f"it would take {len(code)} bytes, and the limit is {self.max_bytes}")
        return code

    def prefix_names(self, bits: int, opcode: Opcode) -> tuple[str, ...]:
        names = [name for bit, name in _PREFIX_NAMES.items() if bits & bit]
        if segment := w.SEGMENTS[bits & w.SEGMENT]:
            through_register = opcode.traits & {"call", "branch"} and _names_register(opcode)
            names.append("notrack" if segment == "DS" and through_register else segment.lower())
        return tuple(names)

    def addressing(self, *parameters: Any) -> Addressing:
        return X86Addressing(*parameters)

    def address_text(self, address: Address) -> str:
        return address_text(address)


def _names_register(opcode: Opcode) -> bool:
    return any(operand.kind == "register" for operand in opcode.operands)
