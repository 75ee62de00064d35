"""The places of things in an x86 word.

From the lowest bit: the legacy prefixes, the fields of REX, VEX and EVEX, the body (opcode byte,
ModRM, immediates), and the bytes of an address.
"""

SEGMENT = 0b111  # an index into SEGMENTS
SEGMENTS = (None, "ES", "CS", "SS", "DS", "FS", "GS")
ADDR32 = 1 << 3
DATA16 = 1 << 4
REP = 1 << 5
REPNE = 1 << 6
LOCK = 1 << 7
NOTRACK = 1 << 8
STRING_ORDER = 1 << 9  # LLVM orders the prefixes of string and moffs instructions differently
REX = 1 << 10  # wanted even with no bit set, as for SPL
NO_REX = 1 << 11  # AH, BH, CH and DH exist only without one
REX2 = 1 << 12
NO_REX2 = 1 << 15  # 3DNow! is an opcode map of its own, out of REX2's reach

SPACE = 0b11 << 13  # zero for the legacy encoding
VEX, XOP, EVEX = (number << 13 for number in (1, 2, 3))

# The three bytes that follow an EVEX escape, with no bit inverted. The other prefixes hold subsets.
PAYLOAD_SHIFT = 16
MAP = 0b111 << 16  # XOP's maps 8 to 10 are 0 to 2
B4, R4, B3, X3, R3 = (1 << bit for bit in range(19, 24))
PP = 0b11 << 24
X4 = 1 << 26
VVVV = 0b1111 << 27
W = 1 << 31
V4 = 1 << 35
L0, L1 = 1 << 37, 1 << 38

BODY_SHIFT = 40
PREFIXES = (1 << BODY_SHIFT) - 1
OPCODE = 0xFF << BODY_SHIFT
MODRM_SHIFT = BODY_SHIFT + 8
MOD, REG, RM = (bits << MODRM_SHIFT for bits in (0o300, 0o070, 0o007))
IMMEDIATE_SHIFT = MODRM_SHIFT + 8  # where an immediate starts after ModRM
HEAD = (1 << IMMEDIATE_SHIFT) - 1
MAX_BODY_BYTES = 9

# One byte of length, then the SIB byte and the displacement.
ADDRESS_SHIFT = BODY_SHIFT + 8 * MAX_BODY_BYTES
MAX_ADDRESS_BYTES = 5
