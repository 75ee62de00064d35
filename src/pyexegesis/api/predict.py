"""What a scheduling model says, for any CPU that it lists, without running anything."""

import warnings
from collections.abc import Iterable
from typing import Any

from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ARCHES
from pyexegesis.model.opcodes import ModelOpcodes
from pyexegesis.model.predictions import opcode_records, sequence_records
from pyexegesis.model.processor import resolve_modelled
from pyexegesis.tables.selection import check_one_kind, select_opcodes

MOST_INSTRUCTIONS = 200_000  # of assembly text, each of which becomes a record


def predict(
    *,
    opcodes: str | Iterable[str] = (),
    opcodes_file: StrPath | None = None,
    all_opcodes: bool = False,
    snippet: StrPath | None = None,
    asm: str | None = None,
    cpu: str | Iterable[str] | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    warn: Warn = warnings.warn,
) -> list[dict[str, Any]]:
    """A record for each instruction and CPU, with the CPUs of one instruction together.

    Opcodes get distinct registers. For `snippet` and `asm`, `sequence` holds the steady state of the whole.
    """
    check_one_kind(
        opcodes=opcodes, opcodes_file=opcodes_file, all_opcodes=all_opcodes, snippet=snippet, asm=asm
    )
    cpus = resolve_modelled(cpu, arch, model)
    target = cpus[0].arch
    for each in cpus:
        if each.require_model().is_default:
            warn(f"{each.name} has no scheduling model, so its values are only LLVM's defaults")
    if snippet is None and asm is None:
        known = ModelOpcodes(target, model)
        return opcode_records(cpus, known, select_opcodes(known, opcodes, opcodes_file, all_opcodes).opcodes)
    if cpus[0].models.arch is None and arch is None:
        raise InputError(
            f"{model} is not for {' or '.join(ARCHES)}, so text cannot be assembled; use --opcode"
        )
    from pyexegesis.code.listing import read_listing
    from pyexegesis.code.source import Source

    source = Source.of(snippet, asm)
    lines = read_listing(source, target)
    if len(lines) > MOST_INSTRUCTIONS:
        raise source.error(None, f"more than the limit of {MOST_INSTRUCTIONS:,} instructions; try `stats`")
    return sequence_records(cpus, lines, warn)
