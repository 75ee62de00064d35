"""AArch64 snippets whose counts are known. They need only the base architecture and Neon."""

from pyexegesis.arch import known_code, layout
from pyexegesis.arch.aarch64.assembly import op, part
from pyexegesis.arch.known_code import KnownCode, KnownSet, Step, chain, copies
from pyexegesis.isa import Instruction

# X1 holds 1, X2 points to memory, X3 is an offset from it, and X14 and X15 hold the random generator's
# constants.
_GENERAL = ("X0", *(f"X{number}" for number in range(4, 14)))
_VECTORS = tuple(f"Q{number}" for number in range(16))
_VECTOR_SOURCE = "Q31"
_SIGN_BIT = 63


def known_set() -> KnownSet:
    """No core has an event for one pipeline, so no ports are given."""
    registers = dict.fromkeys((*_GENERAL, "X1"), 1) | {
        "X2": layout.DATA,
        "X3": 0,
        "X17": known_code.PAGE_STEP,
    }
    registers |= {
        "X14": known_code.RANDOM_FACTOR,
        "X15": known_code.RANDOM_ADDEND,
        "X19": known_code.PAGE_MASK,
    }
    registers |= dict.fromkeys((*_VECTORS, _VECTOR_SOURCE), known_code.ONE)
    return KnownSet([*_chains(), *_copies(), *_missing()], registers, {})


def _with_one(name: str, register: str = "X0") -> Instruction:
    return op(name, register, register, "X1", 0)


def _on_vector(name: str, letter: str, register: str = "Q0") -> Instruction:
    return op(name, part(register, letter), part(register, letter), part(_VECTOR_SOURCE, letter))


def _multiply(register: str = "X0") -> Instruction:
    return op("MADDWrrr", part(register, "W"), part(register, "W"), "W1", "WZR")


def _shift(register: str = "X0") -> Instruction:
    return op("UBFMXri", register, register, 3, _SIGN_BIT)


def _chains() -> list[KnownCode]:
    add: Step = ("integer", _with_one("ADDXrs"))
    return [
        chain("chain of additions", 1, add, is_quick=True),
        chain("chain of subtractions", 1, ("integer", _with_one("SUBXrs"))),
        chain("chain of exclusive ors", 1, ("integer", _with_one("EORXrs"))),
        chain("chain of ors", 1, ("integer", _with_one("ORRXrs"))),
        chain("chain of shifts", range(1, 3), ("shift", _shift())),
        chain("four additions in a chain", 4, add, add, add, add),
        chain("chain of multiplications", range(2, 7), ("multiply", _multiply()), is_quick=True),
        chain("chain of multiplications and additions", range(3, 9), ("multiply", _multiply()), add),
        chain(
            "chain of floating-point multiplications",
            range(3, 10),
            ("vector multiply", _on_vector("FMULDrr", "D")),
        ),
        known_code.load_chain(op("LDRXui", "X2", "X2", 0)),
    ]


def _copies() -> list[KnownCode]:
    places = list(enumerate(_GENERAL))
    load, store, add = op("LDRXui", "X0", "X2", 0), op("STRXui", "X1", "X2", 1), _with_one("ADDXrs", "X4")
    return [
        copies("NOPs", "nop", [op("NOP")]),
        copies("additions", "integer", [_with_one("ADDXrs", each) for each in _GENERAL]),
        copies("multiplications", "multiply", map(_multiply, _GENERAL)),
        copies("shifts", "shift", map(_shift, _GENERAL), is_quick=False),
        copies("loads", "load", [op("LDRXui", each, "X2", place) for place, each in places]),
        copies("stores", "store", [op("STRXui", "X1", "X2", place) for place, _ in places]),
        copies("loads of four vectors", "several uops", [op("LD4Fourv4s", "Q0_Q1_Q2_Q3", "X2")]),
        copies("divisions", "divide", [op("UDIVWr", "W0", "W0", "W1")]),
        copies(
            "vector exclusive ors", "vector logic", [_on_vector("EORv8i8", "D", each) for each in _VECTORS]
        ),
        copies(
            "floating-point additions",
            "vector add",
            [_on_vector("FADDDrr", "D", each) for each in _VECTORS],
            False,
        ),
        copies(
            "floating-point multiplications",
            "vector multiply",
            [_on_vector("FMULDrr", "D", each) for each in _VECTORS],
            False,
        ),
        KnownCode(
            "jumps that are not taken",
            (("multiply", _multiply()), ("jump", op("CBZX", "X1", 1))),
            is_quick=True,
        ),
        KnownCode("a load, a store and an addition", (("load", load), ("store", store), ("integer", add))),
        KnownCode(
            "integer and vector work", (("integer", add), ("vector multiply", _on_vector("FMULDrr", "D")))
        ),
    ]


def _missing() -> list[KnownCode]:
    page = ("X2", "X3", 0, 0)
    return known_code.missing_code(
        op("LDRXui", "X2", "X2", 0),
        op("STRXui", "X1", "X2", 8),
        [op("ADDXrs", "X3", "X3", "X17", 0), op("ANDXrs", "X3", "X3", "X19", 0)],
        (op("LDRXroX", "X0", *page), op("STRXroX", "X1", *page)),
        [op("MADDXrrr", "X0", "X0", "X14", "X15"), op("TBZX", "X0", _SIGN_BIT, 2), op("NOP")],
        op("NOP"),
    )
