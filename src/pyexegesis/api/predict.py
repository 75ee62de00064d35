"""What a scheduling model says, for any CPU that it lists, without running anything."""

import warnings
from collections.abc import Iterable
from functools import cache
from typing import Any

from pyexegesis.code.selection import opcodes_in
from pyexegesis.core.files import StrPath
from pyexegesis.core.scope import Blocks, Params, Scope
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ARCHES
from pyexegesis.model.opcodes import ModelOpcodes
from pyexegesis.model.predictions import opcode_records
from pyexegesis.model.processor import resolve_for_code, resolve_modelled
from pyexegesis.validate.measured import model_file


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

    Opcodes get distinct registers. For `snippet` and `asm`, `sequence` holds the steady state of the
    region `name`. For `code` and `blocks`, there is a record for each loop or block and CPU instead.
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
    model, file = model_file(model, warn), None
    if scope.is_corpus:
        from pyexegesis.code.corpus import chosen_blocks, compiled_source

        file = compiled_source(scope)
    if file is not None:
        if not cpu and file.arch:
            cpu = resolve_for_code(file.name, file.arch, None, arch, model, warn).id
        arch = arch or file.arch
    cpus = resolve_modelled(cpu, arch, model)
    target = cpus[0].arch
    for each in cpus:
        if each.require_model().is_default:
            warn(f"{each.name} has no scheduling model, so its values are only LLVM's defaults")
    if not scope.is_code:
        known = ModelOpcodes(target, model)
        return opcode_records(cpus, known, opcodes_in(scope, known, target, cpus).opcodes)
    if cpus[0].models.arch is None and arch is None:
        raise InputError(
            f"{model} is not for {' or '.join(ARCHES)}, so text cannot be assembled; use --opcode"
        )
    from pyexegesis.analysis.predicted import block_records, file_records, text_records

    warn = cache(warn)  # once for all the loops or blocks
    if scope.blocks is not None:
        return block_records(cpus, chosen_blocks(scope, file, target, warn), warn)
    return file_records(cpus, file, scope.function, warn) if file else text_records(cpus, scope, warn)
