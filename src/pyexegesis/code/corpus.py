"""What --code and --blocks name. A list of hex is read without importing all that a binary needs."""

from typing import TYPE_CHECKING

from pyexegesis.code.signatures import is_program
from pyexegesis.code.user.blocks import Block, read_blocks
from pyexegesis.core.scope import Scope
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ArchName

if TYPE_CHECKING:
    from pyexegesis.code.compiled import CompiledFile


def compiled_source(scope: Scope) -> "CompiledFile | None":
    """The file of --code, or that of --blocks unless it holds hex."""
    if scope.code is None and not any(map(is_program, scope.files)):
        return None
    from pyexegesis.code.compiled import CompiledFile

    return CompiledFile(scope.files[0])


def chosen_blocks(scope: Scope, file: "CompiledFile | None", arch: ArchName, warn: Warn) -> list[Block]:
    """`file` is the scope's `compiled_source`."""
    if file:
        from pyexegesis.code.basic_blocks import file_blocks

        return file_blocks(file, arch, scope.function, warn)
    if scope.function:
        raise InputError("--function chooses among the functions of compiled code, and hex has none")
    return read_blocks(() if scope.blocks is None else scope.blocks, warn)
