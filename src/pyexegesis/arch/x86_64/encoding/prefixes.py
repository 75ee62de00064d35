"""Prefixes and escapes: from a word's low bits to the shortest bytes that hold them, and back."""

from pyexegesis.arch.framing import Unencodable, Window
from pyexegesis.arch.x86_64.encoding import word as w

_SEGMENT_BYTES = (b"", b"\x26", b"\x2e", b"\x36", b"\x3e", b"\x64", b"\x65")
_FLAG_BYTES = {w.ADDR32: 0x67, w.DATA16: 0x66, w.LOCK: 0xF0, w.NOTRACK: 0x3E, w.REP: 0xF3, w.REPNE: 0xF2}
_USUAL_ORDER = (w.SEGMENT, w.ADDR32, w.DATA16, w.LOCK, w.NOTRACK, w.REP, w.REPNE)
_STRING_ORDER = (w.REP, w.REPNE, w.ADDR32, w.SEGMENT, w.DATA16, w.LOCK)
_STRING_OPCODES = frozenset([*range(0x6C, 0x70), *range(0xA0, 0xA8), *range(0xAA, 0xB0)])
_LEGACY_BITS = w.NOTRACK | 0xFF
_MAP_ESCAPES = (b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a")
_MAP1 = 1 << w.PAYLOAD_SHIFT

_REX2_FIELDS = (w.B3, w.X3, w.R3, w.W, w.B4, w.X4, w.R4, _MAP1)  # from the lowest bit; REX has the first four
_ANY_REX = w.REX | w.B3 | w.X3 | w.R3 | w.W
_ANY_REX2 = w.REX2 | w.B4 | w.X4 | w.R4
_VEX_INVERTED = (w.R3 | w.X3 | w.B3 | w.VVVV) >> w.PAYLOAD_SHIFT
_EVEX_INVERTED = _VEX_INVERTED | (w.R4 | w.X4 | w.V4) >> w.PAYLOAD_SHIFT
_VEX_L = w.X4  # VEX keeps L where EVEX keeps X4
_OUTLIVES_VEX = w.SEGMENT | w.ADDR32 | w.LOCK


def prefix_bytes(bits: int) -> bytes:
    """Everything that comes before the opcode byte."""
    legacy = _legacy_bytes(bits) if bits & _LEGACY_BITS else b""
    space = bits & w.SPACE
    if bits & w.NO_REX and (space or bits & (_ANY_REX | _ANY_REX2)):
        raise Unencodable("AH, BH, CH and DH cannot be used where a REX or EVEX prefix is needed")
    if space == w.EVEX:
        return legacy + b"\x62" + (bits >> w.PAYLOAD_SHIFT ^ _EVEX_INVERTED).to_bytes(3, "little")
    if bits & (_ANY_REX2 | w.V4) and (space or bits & w.NO_REX2 or bits & w.MAP > _MAP1):
        raise Unencodable("this opcode cannot reach registers 16 to 31")
    return legacy + (_vex_bytes(bits) if space else _rex_bytes(bits))


def _legacy_bytes(bits: int) -> bytes:
    return b"".join(
        _SEGMENT_BYTES[bits & flag] if flag == w.SEGMENT else bytes([_FLAG_BYTES[flag]])
        for flag in (_STRING_ORDER if bits & w.STRING_ORDER else _USUAL_ORDER)
        if bits & flag
    )


def _rex_bytes(bits: int) -> bytes:
    payload = sum(1 << place for place, field in enumerate(_REX2_FIELDS) if bits & field)
    if bits & _ANY_REX2:
        return bytes([0xD5, payload])
    escape = _MAP_ESCAPES[(bits & w.MAP) >> w.PAYLOAD_SHIFT]
    return bytes([0x40 | payload & 0xF]) + escape if bits & _ANY_REX else escape


def _vex_bytes(bits: int) -> bytes:
    payload = (bits | _VEX_L if bits & w.L0 else bits) >> w.PAYLOAD_SHIFT ^ _VEX_INVERTED
    first, second = payload & 0xFF, payload >> 8 & 0xFF
    if bits & w.SPACE == w.XOP:
        return bytes([0x8F, first | 8, second])
    if bits & (w.W | w.X3 | w.B3 | w.MAP) == _MAP1:
        return bytes([0xC5, first & 0x80 | second])
    return bytes([0xC4, first, second])


def _rex_fields(payload: int) -> int:
    return sum(field for place, field in enumerate(_REX2_FIELDS) if payload >> place & 1)


def _prefix_effects() -> list[tuple[int, int] | None]:
    """For each byte that is a prefix, the bits that it keeps and those that it sets.

    The last of a group wins, and a REX counts only directly before the opcode.
    """
    effects: list[tuple[int, int] | None] = [None] * 256
    for flag, byte in _FLAG_BYTES.items():
        rivals = w.REP | w.REPNE if flag in (w.REP, w.REPNE) else 0
        effects[byte] = (_LEGACY_BITS & ~rivals, flag | w.NO_REX)
    for number, segment in enumerate(_SEGMENT_BYTES[1:], 1):
        effects[segment[0]] = (_LEGACY_BITS & ~w.SEGMENT, number | w.NO_REX)
    for payload in range(16):
        effects[0x40 | payload] = (_LEGACY_BITS, w.REX | _rex_fields(payload))
    return effects


_EFFECTS = _prefix_effects()
_ESCAPES = frozenset([0x0F, 0x62, 0x8F, 0xC4, 0xC5, 0xD5])
_from_bytes = int.from_bytes  # looked up once, which halves its cost


def read_word(window: Window) -> tuple[int, int]:
    """The word that starts `window`, and the place of its opcode byte.

    A prefix or escape with too little after it is taken as an opcode, which it is outside 64-bit mode.
    """
    bits, at, last = w.NO_REX, 0, len(window) - 1
    byte = window[0]
    if byte == 0x62 and last > 3:  # most opcodes have this prefix and no other
        word = _from_bytes(window[1 : 4 + w.MAX_BODY_BYTES], "little") ^ _EVEX_INVERTED
        return word << w.PAYLOAD_SHIFT | w.EVEX, 4
    while (effect := _EFFECTS[byte]) and at < last:
        bits = bits & effect[0] | effect[1]
        at += 1
        byte = window[at]
    if byte in _ESCAPES:
        bits, at = _read_escape(bits, window, at, last - at)
        byte = window[at]
    if byte in _STRING_OPCODES and not bits & (w.SPACE | w.MAP):
        bits |= w.STRING_ORDER
    return bits | _from_bytes(window[at : at + w.MAX_BODY_BYTES], "little") << w.BODY_SHIFT, at


def _read_escape(bits: int, window: Window, at: int, following: int) -> tuple[int, int]:
    escape = window[at]
    if escape == 0x0F and following:
        if following > 1 and window[at + 1] in (0x38, 0x3A):
            return bits | (2 if window[at + 1] == 0x38 else 3) * _MAP1, at + 2
        return bits | _MAP1 | (w.NO_REX2 if window[at + 1] == 0x0F else 0), at + 1
    if following < 2:
        return bits, at
    first = window[at + 1]
    if escape == 0xD5:
        return bits & _LEGACY_BITS | w.REX | w.REX2 | _rex_fields(first), at + 2
    kept = bits & _OUTLIVES_VEX
    if escape == 0xC5:
        return kept | w.VEX | _vex_fields(first & 0x80 | 0x61, first & 0x7F), at + 2
    if escape == 0xC4 and following > 2 and not first & 0x18:
        return kept | w.VEX | _vex_fields(first, window[at + 2]), at + 3
    if escape == 0x8F and following > 2 and first & 0x18 == 8:
        return kept | w.XOP | _vex_fields(first & ~8, window[at + 2]), at + 3
    if escape == 0x62 and following > 3:
        payload = _from_bytes(window[at + 1 : at + 4], "little") ^ _EVEX_INVERTED
        return kept | w.EVEX | payload << w.PAYLOAD_SHIFT, at + 4
    return bits, at


def _vex_fields(first: int, second: int) -> int:
    bits = ((first | second << 8) ^ _VEX_INVERTED) << w.PAYLOAD_SHIFT
    return bits ^ (_VEX_L | w.L0) if bits & _VEX_L else bits
