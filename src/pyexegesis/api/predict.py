"""What a scheduling model says, for any CPU that it lists, without running anything."""

import warnings
from collections.abc import Iterable
from typing import Any

from pyexegesis.code.selection import opcodes_in
from pyexegesis.core.files import StrPath
from pyexegesis.core.scope import Blocks, Params, Scope
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ARCHES
from pyexegesis.model.opcodes import ModelOpcodes
from pyexegesis.model.predictions import opcode_records, sequence_records
from pyexegesis.model.processor import resolve_modelled

MOST_INSTRUCTIONS = 200_000  # of assembly text, each of which becomes a record


def predict(
    *,
    opcodes: str | Iterable[str] = (),
    opcodes_file: StrPath | None = None,
    all_opcodes: bool = False,
    form: str | Iterable[str] = (),
    snippet: StrPath | Iterable[StrPath] | None = None,
    asm: str | Iterable[str] | None = None,
    param: Params = (),
    code: StrPath | None = None,
    function: str | Iterable[str] = (),
    blocks: Blocks | None = None,
    cpu: str | Iterable[str] | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    warn: Warn = warnings.warn,
) -> list[dict[str, Any]]:
    """A record for each instruction and CPU, with the CPUs of one instruction together.

    Opcodes get distinct registers. For `snippet` and `asm`, `sequence` holds the steady state of the whole.
    """
    scope = Scope.of(
        opcodes=opcodes,
        opcodes_file=opcodes_file,
        all_opcodes=all_opcodes,
        form=form,
        snippet=snippet,
        asm=asm,
        param=param,
        code=code,
        function=function,
        blocks=blocks,
    )
    scope.check()
    cpus = resolve_modelled(cpu, arch, model)
    target = cpus[0].arch
    for each in cpus:
        if each.require_model().is_default:
            warn(f"{each.name} has no scheduling model, so its values are only LLVM's defaults")
    if not scope.is_code:
        known = ModelOpcodes(target, model)
        return opcode_records(cpus, known, opcodes_in(scope, known, cpus).opcodes)
    if cpus[0].models.arch is None and arch is None:
        raise InputError(
            f"{model} is not for {' or '.join(ARCHES)}, so text cannot be assembled; use --opcode"
        )
    if scope.code is not None or scope.blocks is not None:
        raise InputError("--code and --blocks are not supported yet")
    from pyexegesis.code.listing import read_listing
    from pyexegesis.code.user.variants import read_variants

    records = []
    for _, source in read_variants(scope):
        lines = read_listing(source, target)
        if len(lines) > MOST_INSTRUCTIONS:
            raise source.error(
                None, f"more than the limit of {MOST_INSTRUCTIONS:,} instructions; try `stats`"
            )
        records += sequence_records(cpus, lines, warn)
    return records
