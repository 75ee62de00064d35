"""The instructions that a branch, an authentication or an exclusive store needs around it to be valid."""

from collections.abc import Sequence

from pyexegesis.arch.aarch64.assembly import WORD, op
from pyexegesis.isa import Instruction


def _padding() -> list[Instruction]:
    """Never run. Branch predictors track only a few taken branches in each 32 bytes."""
    return [op("NOP")] * 7


def spaced(branch: Instruction) -> Sequence[Instruction]:
    return [branch._replace(operands=(1 + len(_padding()),)), *_padding()]


def through_register(branch: Instruction) -> Sequence[Instruction]:
    target, *modifier = branch.operands
    rest = [branch, *_padding()]
    if key := branch.opcode.name.partition("RA")[2][:1]:
        rest.insert(0, op(f"PACI{key}" if modifier else f"PACIZ{key}", target, target, *modifier))
    return [op("ADR", target, WORD * (1 + len(rest))), *rest]


def called(leave: Instruction) -> Sequence[Instruction]:
    """A return is predicted only after a call."""
    key = leave.opcode.name.partition("RETA")[2]
    function = [op(f"PACI{key}SP"), leave] if key else [leave._replace(operands=("LR",))]
    padding = _padding()
    onward = op("B", 1 + len(function) + 2 * len(padding))
    return [op("BL", 2 + len(padding)), onward, *padding, *function, *padding]


def signed(authenticate: Instruction) -> Sequence[Instruction]:
    return [op(authenticate.opcode.name.replace("AUT", "PAC"), *authenticate.operands), authenticate]


def signed_base(load: Instruction) -> Sequence[Instruction]:
    base = load.operands[-2]
    return [op(f"PACDZ{load.opcode.name[4]}", base, base), load, op("XPACD", base, base)]


def reserved(store: Instruction) -> Sequence[Instruction]:
    """Without a reservation the store fails at once, and does none of its work."""
    width = store.opcode.name.partition("X")[2][:2]
    return [op(f"LDX{width}", *store.operands[1:]), store]
