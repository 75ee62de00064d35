"""x86-64 snippets whose counts are known. They need only what every such CPU has."""

from pyexegesis.arch import known_code, layout
from pyexegesis.arch.known_code import KnownCode, KnownSet, Ports, Step, Work, chain, copies
from pyexegesis.arch.x86_64.assembly import CONDITION_ON, at, op, part
from pyexegesis.isa import Instruction

# RBX holds 1, RDI points to memory, and RBP and R14 hold the random generator's constants.
_GENERAL = ("RAX", "RCX", "RDX", "RSI", "R8", "R9", "R10", "R11", "R12", "R13")
_VECTORS = tuple(f"XMM{number}" for number in range(12))
_VECTOR_SOURCE = "XMM15"
_PLACES = [at("RDI", 8 * place) for place in range(len(_GENERAL))]

# Intel's large cores, by its Optimization Reference Manual, in the numbers of its event lists. A port is a
# digit of base 36. The columns: NOP, integer, multiply, shift, jump, load, store address and data, and
# floating-point multiply. Lion Cove's vector ports have no numbers.
_PORTS = {
    "core2 penryn nehalem westmere": "015 015 1 05 5 2 3 4 0",
    "sandybridge ivybridge": "- 015 1 05 5 23 23 4 0",
    "haswell broadwell skylake skylake-avx512 cascadelake cooperlake cannonlake": (
        "- 0156 1 06 06 23 237 4 01"
    ),
    "icelake-client icelake-server tigerlake rocketlake": "- 0156 1 06 06 23 78 49 01",
    "alderlake raptorlake meteorlake sapphirerapids emeraldrapids graniterapids graniterapids-d": (
        "- 0156B 1 06 06 23A 78 49 01"
    ),
    "lunarlake arrowlake arrowlake-s pantherlake wildcatlake novalake diamondrapids": (
        "- 012345 135 135 024 KLM PQR AB -"
    ),
}


def known_set(cpu: str) -> KnownSet:
    registers = dict.fromkeys((*_GENERAL, "RBX"), 1) | {"RDX": 0, "RDI": layout.DATA}
    registers |= {"RBP": known_code.RANDOM_FACTOR, "R14": known_code.RANDOM_ADDEND}
    registers |= dict.fromkeys((*_VECTORS, _VECTOR_SOURCE), known_code.ONE)
    return KnownSet([*_chains(), *_copies(), *_missing()], registers, _ports(cpu))


def _with_one(name: str, register: str = "RAX") -> Instruction:
    """Never an immediate: Golden Cove folds chains of those in the renamer."""
    return op(name, register, register, "RBX")


def _on_vector(name: str, register: str = "XMM0") -> Instruction:
    return op(name, register, register, _VECTOR_SOURCE)


def _multiply(register: str = "RAX") -> Instruction:
    return op("IMUL32rr", part(register, 32), part(register, 32), "EBX")


def _chains() -> list[KnownCode]:
    add: Step = ("integer", _with_one("ADD64rr"))
    return [
        chain("chain of additions", 1, add, is_quick=True),
        chain("chain of subtractions", 1, ("integer", _with_one("SUB64rr"))),
        chain("chain of exclusive ors", 1, ("integer", _with_one("XOR64rr"))),
        chain("chain of negations", 1, ("integer", op("NEG64r", "RAX", "RAX"))),
        chain("chain of shifts", 1, ("shift", op("SHL64ri", "RAX", "RAX", 3))),
        chain("four additions in a chain", 4, add, add, add, add),
        chain("chain of multiplications", range(2, 7), ("multiply", _multiply()), is_quick=True),
        chain("chain of multiplications and additions", range(3, 8), ("multiply", _multiply()), add),
        chain(
            "chain of floating-point multiplications", range(3, 8), ("vector multiply", _on_vector("MULSDrr"))
        ),
        known_code.load_chain(op("MOV64rm", "RDI", *at("RDI"))),
    ]


def _copies() -> list[KnownCode]:
    pairs = list(zip(_GENERAL, _PLACES, strict=True))
    load, store = op("MOV64rm", "RAX", *_PLACES[0]), op("MOV64mr", *_PLACES[1], "RBX")
    add = _with_one("ADD64rr", "RCX")
    # NOT writes no flag, so no core fuses it with the jump.
    jump: tuple[Step, ...] = (
        ("integer", op("NOT64r", "RAX", "RAX")),
        ("jump", op("JCC_1", 0, CONDITION_ON["OF"])),
    )
    return [
        copies("NOPs", "nop", [op("NOOP")]),
        copies("additions", "integer", [_with_one("ADD64rr", each) for each in _GENERAL]),
        copies("multiplications", "multiply", map(_multiply, _GENERAL)),
        copies("shifts", "shift", [op("SHL64ri", each, each, 3) for each in _GENERAL]),
        copies("loads", "load", [op("MOV64rm", each, *place) for each, place in pairs]),
        # In these two, one uop sets the pace, so the other need not use all its ports.
        copies("stores", "store", [op("MOV64mr", *place, "RBX") for place in _PLACES])._replace(
            spreads=False
        ),
        copies(
            "additions from memory",
            "load and add",
            [op("ADD64rm", each, each, *place) for each, place in pairs],
        )._replace(spreads=False),
        copies("additions to memory", "update", [op("ADD64mr", *place, "RBX") for place in _PLACES]),
        copies("widening multiplications", "several uops", [op("MUL64r", "RBX")]),
        copies("divisions", "divide", [op("DIV32r", "EBX")]),
        copies("vector ands", "vector logic", [_on_vector("PANDrr", each) for each in _VECTORS]),
        copies("floating-point additions", "vector add", [_on_vector("ADDSDrr", each) for each in _VECTORS]),
        copies(
            "floating-point multiplications",
            "vector multiply",
            [_on_vector("MULSDrr", each) for each in _VECTORS],
        ),
        KnownCode("jumps that are not taken", jump, is_quick=True),
        # The loads leave a store's address little but its own port.
        KnownCode("two loads and a store", (("load", load), ("load", load), ("store", store)), is_quick=True),
        KnownCode("a load, a store and an addition", (("load", load), ("store", store), ("integer", add))),
        KnownCode("integer and vector work", (("integer", add), ("vector multiply", _on_vector("MULSDrr")))),
    ]


def _missing() -> list[KnownCode]:
    page = ("RDI", 1, "RDX", 0, None)
    return known_code.missing_code(
        op("MOV64rm", "RDI", *at("RDI")),
        op("MOV64mr", *at("RDI", 64), "RBX"),
        [
            op("ADD64ri32", "RDX", "RDX", known_code.PAGE_STEP),
            op("AND64ri32", "RDX", "RDX", known_code.PAGE_MASK),
        ],
        (op("MOV64rm", "RAX", *page), op("MOV64mr", *page, "RBX")),
        [
            op("IMUL64rr", "RAX", "RAX", "RBP"),
            op("ADD64rr", "RAX", "RAX", "R14"),
            op("JCC_1", 1, CONDITION_ON["SF"]),
            op("NOOP"),
        ],
        op("NOOPL", *at("RAX", 8)),
    )


def _ports(cpu: str) -> Ports:
    row = next((row for cpus, row in _PORTS.items() if cpu in cpus.split()), None)
    if row is None:
        return {}
    sets = [frozenset(int(port, 36) for port in column.strip("-")) for column in row.split()]
    nop, integer, multiply, shift, jump, load, address, data, vector_multiply = sets
    ports: dict[Work, list[frozenset[int]]] = {
        "nop": [nop],
        "integer": [integer],
        "multiply": [multiply],
        "shift": [shift],
        "jump": [jump],
        "load": [load],
        "store": [address, data],
        "load and add": [load, integer],
        "vector multiply": [vector_multiply],
    }
    return ports
