"""What `opcodes` says of an opcode: its record, and its row in a table."""

from collections.abc import Iterable
from typing import Any

from pyexegesis.arch.notation import Form
from pyexegesis.formats.writing import Record, table
from pyexegesis.isa import Opcode, Operand
from pyexegesis.model.processor import Processor

_FULL_ADDRESS = "base, scale, index, displacement, segment"


def opcode_record(
    opcode: Opcode, text: str | None, form: Form | None, processor: Processor | None
) -> dict[str, Any]:
    reason = "a pseudo-instruction, which has no encoding" if "pseudo" in opcode.traits else None
    if reason is None and processor is not None:
        reason = processor.missing(opcode)
    return {
        "opcode": opcode.name,
        "mnemonic": opcode.mnemonic or None,
        "form": form and str(form),
        "asm": text and " ".join(text.split()),
        "operands": [_describe(operand) for operand in opcode.operands],
        "implicit_reads": [*opcode.implicit_reads, *opcode.hidden_reads],
        "implicit_writes": [*opcode.implicit_writes, *opcode.hidden_writes],
        "traits": sorted(opcode.traits),
        "features": [list(alternatives) for alternatives in opcode.features],
        "cpu": processor and processor.id,
        "supported": None if processor is None and reason is None else reason is None,
        "reason": reason,
    }


def _describe(operand: Operand) -> str:
    """Such as `out GR64`, `GR64=0` for a source tied to operand 0, `imm` or `base`."""
    if operand.role is not None:
        return operand.role
    if operand.kind != "register":
        return operand.type_name.lower() or ("imm" if operand.kind == "immediate" else "label")
    tie = "" if operand.tied_to is None else f"={operand.tied_to}"
    return f"{'out ' if operand.is_def else ''}{operand.register_class or 'register'}{tie}"


def opcode_table(records: Iterable[Record]) -> str:
    return table(map(_row, records))


def _row(record: Record) -> Record:
    row = {
        "opcode": record["opcode"],
        "form": record["form"],
        "example": record["asm"],
        "operands": ", ".join(record["operands"]).replace(_FULL_ADDRESS, "memory") or None,
        "features": ", ".join("|".join(alternatives) for alternatives in record["features"]) or None,
    }
    if record["cpu"] is not None:
        answer = "pseudo" if "pseudo" in record["traits"] else "yes" if record["supported"] else "no"
        row[f"on {record['cpu']}"] = answer
    return row
