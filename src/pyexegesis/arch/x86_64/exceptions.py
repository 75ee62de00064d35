"""The opcodes that their operands alone do not tell us how to run, each with the reason."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.patterns import first_match
from pyexegesis.arch.x86_64.effects import UNCACHED

# Denormals are flushed, and every exception is masked and already flagged, so none causes an assist.
MXCSR = 0x9FFF
_X87_CONTROL = 0x37F
_X87_ENVIRONMENT = struct.pack("<3I", _X87_CONTROL, 0, 0xFFFF).ljust(128, b"\0")
_SAVED_STATE = struct.pack("<H22xI", _X87_CONTROL, MXCSR).ljust(4096, b"\0")
_X87_SSE_AND_AVX = 7
_OTHER_LINE = layout.DATA + 2048


class Special(NamedTuple):
    reason: str
    refused: bool = False
    # Fixed values, by implicit root register, or under "operands" for the explicit ones.
    pins: Mapping[str, int] = {}
    memory: bytes = b""
    immediates: tuple[int, ...] = ()
    unwritten: str = ""  # a register that LLVM lists as written, and is not
    unread: str = ""  # and one that it lists as read
    reads_output: bool = False  # the old value of the first operand is an input
    has_no_text: bool = False
    uncached: bool = False  # goes past the caches to memory
    leaves_core: bool = False  # waits for some other unit outside the core
    varies: bool = False  # has no one cost
    bare: bool = False  # needs no operand values, and has no latency


def _refused(reason: str) -> Special:
    return Special(reason, refused=True)


_TABLE = {
    r"\w+_PREFIX": _refused("a prefix, not an instruction"),
    r"INT3?|INTO|TRAP|UD1\w+|UDB|ICEBP": _refused("always traps"),
    r"SYS(CALL|ENTER)|VMM?CALL|VMFUNC|TDCALL|ENCLU|GETSEC": _refused("calls the kernel or the hypervisor"),
    r"FAR\w+|LRETI?\d+|IRET\d+|LSS\d+rm": _refused("loads the code or stack segment"),
    r"(CALL|JMP)16\w+|CALLpcrel16|(JMP|JCC|XBEGIN)_2|RETI?16": _refused(
        "16-bit branches cut the instruction pointer short on some processors"
    ),
    r"EH_RETURN\d*": _refused("a pseudo-instruction for unwinding"),
    r"JMPABS64i": _refused("jumps to an absolute address, so its copies cannot follow each other"),
    r"S[GIL]DT\d+[rm]|SMSW\d+[rm]|STR(m|\d+r)": _refused("the kernel forbids or emulates it (UMIP)"),
    r"RDPMC": _refused("faults unless the process has a counter open"),
    r"U?MWAIT\w*|TPAUSE": _refused("waits for an event or a deadline"),
    r"MONITOR\d+rrr": _refused("privileged, unless firmware allows it"),
    r"XBEGIN_4|XEND": _refused("valid only as part of a transaction"),
    r"INCSSP\w|WRSS\w|RSTORSSP|SAVEPREVSSP": _refused("needs a shadow stack, which this process has not"),
    r"CLUI|STUI|TESTUI|UIRET|SENDUIPI|U(RD|WR)MSR\w+|ENQCMD\w+|\w?LWP\w+": _refused(
        "the kernel does not enable it for user code"
    ),
    r"XCRYPT\w+|XSHA\d+|XSTORE|MONTMUL": _refused("works on a control block, so it has no one cost"),
    r"CWD|CDQ|CQO": Special("only the high half is written", unwritten="RAX"),
    r"BT[CRS]?\d+mr|LOCK_BT\w+rm": Special("the bit offset moves the address", pins={"operands": 3}),
    r"CPUID|XGETBV|RDPRU|(RD|WR)PKRUr": Special(
        "the registers select what is read", pins={"RAX": 0, "RCX": 0, "RDX": 0}
    ),
    r"CLZERO\w+": Special("RAX is the address of a line", pins={"RAX": layout.DATA}, uncached=True),
    r"MONITORX\w+": Special("RAX is an address", pins={"RAX": layout.DATA, "RCX": 0, "RDX": 0}),
    r"MOVDIR64B32\w*": Special(
        "the register is an address, and the text would need a 32-bit base",
        pins={"operands": _OTHER_LINE},
        has_no_text=True,
        uncached=True,
    ),
    r"BSWAP16r_BAD|MOV[SZ]X(16r[rm](16|32)|32r[rm]32)|VMINMAXS[DHS]r[rm]i": Special(
        "the assembler has no spelling for it", has_no_text=True
    ),
    r"CMPXCHG\d+rr|L(AR|SL)\d+r[rm]": Special("the destination may keep its value", reads_output=True),
    r"UMONITOR\w+": Special("the register is an address", pins={"operands": _OTHER_LINE}),
    r"MOVDIR64B\w+": Special("the register is an address", pins={"operands": _OTHER_LINE}, uncached=True),
    UNCACHED.pattern: Special("a full line goes to memory", uncached=True),
    r"XLAT": Special("RBX is the table's address", pins={"RBX": layout.DATA}),
    r"REP_\w+": Special("a short count, given afresh each time", pins={"RCX": 8}),
    r"LEAVE64": Special(
        "the saved frame pointer must be one again, and RSP is only written",
        unread="RSP",
        pins={"RBP": layout.DATA},
        memory=struct.pack("<Q", layout.DATA),
    ),
    r"ENTER": Special("a small frame, with no nesting", immediates=(8, 0)),
    r"RETI64": Special("the stack must stay level", immediates=(0,)),
    r"WR[FG]SBASE\d*|MOV\d+s[rm]|L[FG]S\d+rm": Special(
        "the null selector and base are always valid", pins={"operands": 0}, memory=bytes(16)
    ),
    r"V?LDMXCSR": Special("reserved bits fault", memory=struct.pack("<I", MXCSR) * 2),
    r"FLDCW16m": Special("unmasked exceptions would trap", memory=struct.pack("<H", _X87_CONTROL) * 4),
    r"FLDENVm|FRSTORm": Special("the image must be valid", memory=_X87_ENVIRONMENT, bare=True),
    r"F?X(RSTOR|SAVE\w*)(64)?": Special(
        "the image must be valid, and the mask fixes its size",
        pins={"RAX": _X87_SSE_AND_AVX, "RDX": 0},
        memory=_SAVED_STATE,
    ),
    r"LDTILECFG\w*": Special("the configuration must be valid", memory=bytes(64)),
    r"FSIN|FCOS|FSINCOS|FPTAN|FPATAN|F2XM1|FYL2X(P1)?|FPREM1?": Special(
        "microcode takes another route for each range of arguments", varies=True
    ),
    r"RD(RAND|SEED)\d+r": Special("all cores share one generator, on its own clock", leaves_core=True),
    r"FBLDm": Special("the digits must be decimal", memory=b"\x11" * 9 + bytes(7)),
    r"F(IN|DE)CSTP|FFREEP?|FNINIT|FSAVEm|FSTENVm|VZERO\w+": Special(
        "works on a whole register file", bare=True
    ),
    r"V(EXTRACT|INSERT|SHUF|PERM2)[FI]\w+": Special(
        "a lane that stays in place needs no shuffle", immediates=(1,)
    ),
    r"V?DPP[SD]\w+": Special("every lane takes part", immediates=(0xFF,)),
}
special_case = first_match(_TABLE, Special(""))
