"""The values that describe an instruction set, in LLVM's names and operand order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

# Each is what `uname -m` prints, and the name of a folder in arch/.
ArchName = Literal["x86_64", "aarch64"]
ARCHES: tuple[ArchName, ...] = get_args(ArchName)

OperandValue = str | int | None
"""A register's name, an immediate, or None for an absent register."""

Role = Literal["base", "scale", "index", "displacement", "segment", "pointer"]
"""An operand's part in an address. "pointer" is a bare address register, as in a string instruction."""


class Register(NamedTuple):
    name: str
    text: str  # as the assembler spells it
    bits: int
    root: str  # the widest register that contains it: RAX for AH, ZMM3 for XMM3
    units: frozenset[int]  # two registers overlap when they share a unit
    parts: tuple[str, ...] = ()  # the members of a register pair or tuple


class Feature(NamedTuple):
    name: str
    implies: frozenset[str]  # directly or not
    is_tuning: bool  # it guides the compiler, and says nothing of what a CPU can run
    description: str


class Cpu(NamedTuple):
    name: str
    features: frozenset[str]  # what it can run, with all that those features imply
    tuning: frozenset[str]


class Operand(NamedTuple):
    kind: Literal["register", "immediate", "pcrel"]
    register_class: str | None = None
    is_def: bool = False
    tied_to: int | None = None  # on a source: the destination that must be the same register
    early_clobber: bool = False  # on a destination: it may overlap no source
    role: Role | None = None
    values: Sequence[int] = ()  # the immediates that encode, often a range
    type_name: str = ""  # the target's own name for the kind, such as COND_CODE
    overwritten: bool = False  # on a source: it is written too, though LLVM lists no destination for it
    merges: bool = False  # on a destination: its old value is read, though LLVM ties no source to it
    step_bytes: int = 1  # on a displacement: the bytes in a step of 1, or 0 if it counts whole vectors


@dataclass(slots=True, eq=False)  # frozen, it would take five times as long to make
class Opcode:
    """One per name and table, which nothing changes, so opcodes compare and hash by identity."""

    name: str
    mnemonic: str
    operands: tuple[Operand, ...]
    implicit_reads: tuple[str, ...]
    implicit_writes: tuple[str, ...]
    # Any of: pseudo, load, store, branch, conditional, indirect, call, return, move, side_effects,
    # variadic, privileged, locked, prefix, not_64_bit, broadcast, merge_masked, zero_masked,
    # pre_indexed, post_indexed.
    traits: frozenset[str]
    features: tuple[tuple[str, ...], ...] = ()  # required LLVM features, an AND of ORs
    # Single flags, such as CF. A condition-code operand adds its own.
    flags_read: frozenset[str] = frozenset()
    flags_written: frozenset[str] = frozenset()
    memory_bytes: int = 0  # width of the access, 0 when none or unknown
    encoding: str = ""  # where there are several: legacy, vex, evex, xop or 3dnow
    domain: str = ""  # where LLVM says: int, single or double for vector code, else empty
    element_type: str = ""  # of the memory operand, when known: f16, bf16, f32, f64, f80 or int
    # Registers that the instruction uses, though LLVM lists them neither as operands nor as implicit.
    hidden_reads: tuple[str, ...] = ()
    hidden_writes: tuple[str, ...] = ()
    flags_undefined: frozenset[str] = frozenset()  # those of flags_written that get no defined value
    x87_pushes: int = 0  # how much deeper it leaves the x87 stack; negative for pops

    def __repr__(self) -> str:
        return f"<Opcode {self.name}>"


class Instruction(NamedTuple):
    opcode: Opcode
    operands: tuple[OperandValue, ...] = ()  # tied operands are repeated

    def __str__(self) -> str:
        """The spelling in result files, which is also llvm-exegesis's: `ADD64ri8 RAX RAX i_0x-5`."""
        return self.opcode.name + operand_text(self.operands)


def operand_text(operands: Sequence[OperandValue]) -> str:
    """Each with a space before it."""
    words = [
        value if isinstance(value, str) else "%noreg" if value is None else f"i_0x{value:x}"
        for value in operands
    ]
    return " ".join(["", *words])


class Line(NamedTuple):
    """An instruction in a listing: its bytes, and what is known of them."""

    code: bytes
    text: str = ""
    instruction: Instruction | None = None  # None for bytes that are no instruction
    prefixes: tuple[str, ...] = ()  # those that neither the opcode nor its operands account for
    address: int = 0
