"""Addresses in 64-bit mode: base, scale, index, displacement and segment as ModRM, SIB and prefixes."""

from pyexegesis.arch.framing import Address, Unencodable, Window
from pyexegesis.arch.x86_64.encoding import word as w
from pyexegesis.core.memo import Memo

_FIRST_EIGHT = ("AX", "CX", "DX", "BX", "SP", "BP", "SI", "DI")
GPR64 = (*(f"R{name}" for name in _FIRST_EIGHT), *(f"R{number}" for number in range(8, 32)))
GPR32 = (*(f"E{name}" for name in _FIRST_EIGHT), *(f"R{number}D" for number in range(8, 32)))
_NUMBERS = {name: number for names in (GPR64, GPR32) for number, name in enumerate(names)}
_NARROW = frozenset([*GPR32, "EIP", "EIZ"])
_SCALE_BITS = {1: 0, 2: 1, 4: 2, 8: 3}
_SEGMENT_BITS = {name: number for number, name in enumerate(w.SEGMENTS)}

# RSP's number announces a SIB byte, or in one, no index. RBP's number with mod 0 means no base.
_SIB_FOLLOWS = _NO_INDEX = 4
_NO_BASE = 5
_IMMEDIATE_BYTES = 4
_DISPLACEMENT_BYTES = (0, 1, 4)  # by mod
_from_bytes = int.from_bytes  # looked up once, which halves its cost


class X86Addressing:
    """The addresses of one kind of opcode.

    EVEX counts a one-byte displacement in units of `disp8_scale`. `vector_index` is XMM, YMM or ZMM
    for a gather or scatter, else empty. AMX and VSIB addresses have a SIB byte always.
    """

    mask = w.SEGMENT | w.ADDR32 | w.MOD | w.RM | w.B3 | w.B4 | w.X3 | w.X4

    def __init__(self, disp8_scale: int, always_sib: bool, vector_index: str) -> None:
        self._disp8_scale, self._always_sib, self._vector_index = disp8_scale, always_sib, vector_index
        if vector_index:
            self.mask |= w.V4
            self._index_numbers = {f"{vector_index}{number}": number for number in range(32)}
        else:
            usable = {name: number for name, number in _NUMBERS.items() if number != _NO_INDEX}
            self._index_numbers = usable | {"RIZ": _NO_INDEX, "EIZ": _NO_INDEX}
        self._index_bit4 = w.V4 if vector_index else w.X4
        self._addresses = Memo(self._address)

    def bits(self, address: Address) -> int:
        base, scale, index, displacement, segment = address
        narrow = base in _NARROW or index in _NARROW
        self._check(address, narrow)
        if displacement >= 1 << 31:
            displacement -= 1 << 32
        bits = _SEGMENT_BITS[segment] | (w.ADDR32 if narrow else 0)
        number = _NUMBERS.get(base)
        if number is None:
            mod, low, tail = 0, _NO_BASE, displacement.to_bytes(4, "little", signed=True)
        else:
            low = number & 7
            bits |= (w.B3 if number & 8 else 0) | (w.B4 if number & 16 else 0)
            mod, tail = self._displacement(displacement, optional=low != _NO_BASE)
        if index is not None or base is None or low == _SIB_FOLLOWS or self._always_sib:
            number = self._index_numbers.get(index, _NO_INDEX)
            bits |= (w.X3 if number & 8 else 0) | (self._index_bit4 if number & 16 else 0)
            tail = bytes([_SCALE_BITS[scale] << 6 | (number & 7) << 3 | low]) + tail
            low = _SIB_FOLLOWS
        counted = int.from_bytes(tail, "little") << 8 | len(tail)
        return bits | (mod << 6 | low) << w.MODRM_SHIFT | counted << w.ADDRESS_SHIFT

    def _displacement(self, value: int, optional: bool) -> tuple[int, bytes]:
        if optional and not value:
            return 0, b""
        units, remainder = divmod(value, self._disp8_scale)
        if not remainder and -128 <= units < 128:
            return 1, bytes([units & 0xFF])
        return 2, value.to_bytes(4, "little", signed=True)

    def _check(self, address: Address, narrow: bool) -> None:
        base, scale, index, displacement, segment = address
        if base in ("RIP", "EIP"):
            if index is not None or self._always_sib:
                raise Unencodable(f"{base} cannot be the base of an address with an index or a SIB byte")
        elif base is not None and base not in _NUMBERS:
            raise Unencodable(f"{base} cannot be the base of an address")
        if index not in self._index_numbers and (index is not None or self._vector_index):
            raise Unencodable(f"{index} cannot be the index of this address")
        if base and index and not self._vector_index and (base in _NARROW) != (index in _NARROW):
            raise Unencodable(f"base {base} and index {index} differ in width")
        if scale not in _SCALE_BITS:
            raise Unencodable(f"the scale must be 1, 2, 4 or 8, not {scale}")
        if not isinstance(displacement, int) or not -(1 << 31) <= displacement < 1 << (32 if narrow else 31):
            raise Unencodable(f"the displacement {displacement} is not a signed 32-bit number")
        if segment not in _SEGMENT_BITS:
            raise Unencodable(f"{segment} is not a segment register")

    def read(self, word: int, window: Window, start: int) -> tuple[Address, int, int] | None:
        first = end = start + 2
        if first > len(window) or (mod := window[start + 1] >> 6) == 3:
            return None
        low = window[start + 1] & 7
        if low == _SIB_FOLLOWS and first < len(window):
            low = window[first] & 7
            end += 1
        elif low == _SIB_FOLLOWS or self._vector_index:
            return None
        end += 4 if low == _NO_BASE and not mod else _DISPLACEMENT_BYTES[mod]
        if end > len(window):
            return None
        address = self._addresses[word & self.mask, _from_bytes(window[first:end], "little")]
        immediate = _from_bytes(window[end : end + _IMMEDIATE_BYTES], "little")
        return address, word & w.HEAD | immediate << w.IMMEDIATE_SHIFT, end - first

    def _address(self, encoded: tuple[int, int]) -> Address:
        """From its bits of a word, and the bytes that follow ModRM."""
        word, tail = encoded
        mod, low = word >> w.MODRM_SHIFT + 6, word >> w.MODRM_SHIFT & 7
        names = GPR32 if word & w.ADDR32 else GPR64
        if has_sib := low == _SIB_FOLLOWS:
            tail, sib = divmod(tail, 256)
            low = sib & 7
        base: str | None
        if mod == 0 and low == _NO_BASE:
            base = None if has_sib else "EIP" if word & w.ADDR32 else "RIP"
        else:
            base = names[low | (8 if word & w.B3 else 0) | (16 if word & w.B4 else 0)]
        scale, index = self._read_index(word, sib, base, names) if has_sib else (1, None)
        sign, unit = (1 << 7, self._disp8_scale) if mod == 1 else (1 << 31, 1)
        return base, scale, index, ((tail ^ sign) - sign) * unit, w.SEGMENTS[word & w.SEGMENT]

    def _read_index(
        self, word: int, sib: int, base: str | None, names: tuple[str, ...]
    ) -> tuple[int, str | None]:
        scale = 1 << (sib >> 6)
        number = sib >> 3 & 7 | (8 if word & w.X3 else 0) | (16 if word & self._index_bit4 else 0)
        if self._vector_index:
            return scale, f"{self._vector_index}{number}"
        if number != _NO_INDEX:
            return scale, names[number]
        # LLVM names a zero index where the address could have done without its SIB byte.
        if self._always_sib or (scale == 1 and base in (None, names[4], names[12])):
            return scale, None
        return scale, "EIZ" if word & w.ADDR32 else "RIZ"


def address_text(address: Address) -> str:
    """In AT&T syntax."""
    base, scale, index, displacement, segment = address
    registers = f"%{base}" if base else ""
    if index:
        registers += f",%{index}" if scale == 1 else f",%{index},{scale}"
    text = f"{displacement or ''}({registers})" if registers else str(displacement)
    return (f"%{segment}:{text}" if segment else text).lower()
