"""The opcodes that their operands alone do not tell us how to run, each with the reason."""

from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.aarch64 import wrappers
from pyexegesis.arch.aarch64.assembly import FULL_SYSTEM
from pyexegesis.arch.patterns import first_match
from pyexegesis.arch.target import Wrapper
from pyexegesis.arch.values import ALL_ONES

_INNER_SHAREABLE = 11
_ALL_ELEMENTS = 31


class Special(NamedTuple):
    reason: str
    refused: bool = False
    general: int | None = None  # the value of its general registers, but for addresses
    immediates: tuple[int, ...] = ()  # the first few
    wrapper: Wrapper | None = None  # with one, it has no latency
    pins_predicate: bool = False
    walks: bool = False  # it moves its base by a fixed step


def _refused(reason: str) -> Special:
    return Special(reason, refused=True)


_TABLE = {
    r"BRK|HLT|UDF|DCPS\d": _refused("always traps"),
    r"SVC": _refused("calls the kernel"),
    r"MR?[RS][RS](pstate\w+)?|SYS[LP]?xt\w*": _refused(
        "its cost, and whether it traps, depend on the system register or operation; name one with --asm"
    ),
    r"APAS|BRB_\w+|TRCIT|TCHANGE\w+|TENTER|TEXIT": _refused("the kernel does not enable it for user code"),
    r"WF[EI]T": _refused("waits for an event or a deadline"),
    r"GCS\w+": _refused("needs a guarded control stack, which this process has not"),
    r"(CPYF?|(MOPS)?SETG?O?)[PME]([RW]?[TN])*": _refused(
        "valid only as one of three instructions that copy or set memory; time all three with --asm"
    ),
    r"MOVPRFX\w+": _refused(
        "a prefix, valid only before the instruction that it changes; time both with --asm"
    ),
    r"LDG|STZ?2?G(i|P\w+)": _refused("works only on tagged memory, which the scratch memory is not"),
    r"(LD|ST)64B\w*": _refused("works only on a device's memory"),
    r"RCW\w+": _refused("updates a translation table, under masks that only the kernel sets"),
    r"(AUTI|RETA)[AB]SPPC\w": _refused("needs a return address that was signed at a known place"),
    r"AUT\w+": Special(
        "each pointer must be signed just before it is authenticated",
        general=layout.DATA,
        wrapper=wrappers.signed,
    ),
    r"LDRA[AB]\w+": Special("its base must be signed just before", wrapper=wrappers.signed_base),
    r"STL?T?X[RP]\wr?": Special("it needs an exclusive load just before", wrapper=wrappers.reserved),
    r"CAS\w+": Special("registers and memory are equal, so the swap always happens", general=0),
    r"(LDAPR|LDIAPP)\wpost|(STLR|STILP)\wpre": Special("its step cannot be zero", walks=True),
    r"[CT]BZ\w": Special("the branch is not taken", general=ALL_ONES),
    r"[CT]BNZ\w": Special("the branch is not taken", general=0),
    r"WRFFR": Special("the predicate must have no gaps", pins_predicate=True),
    r"D[MS]B": Special("the scope that programs use", immediates=(_INNER_SHAREABLE,)),
    r"ISB|CLREX": Special("the one defined option", immediates=(FULL_SYSTEM,)),
    r"HINT": Special("YIELD, since other hints may wait or trap", immediates=(1,)),
    r"R?PRF\w+": Special("a load into the first-level cache", immediates=(0,)),
    r"PTRUES?_\w|(CNT|([SU]Q)?(INC|DEC))[BHWD]_\w+": Special(
        "the pattern that programs use", immediates=(_ALL_ELEMENTS,)
    ),
}
special_case = first_match(_TABLE, Special(""))
