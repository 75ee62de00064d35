"""What kind of code a file holds, by its first bytes or its name."""

import os

from pyexegesis.code import archive
from pyexegesis.core.files import StrPath

ELF_MAGIC = b"\x7fELF"
OTHER_FORMATS = {
    b"BC\xc0\xde": "LLVM bitcode; compile without -flto and -emit-llvm",
    b"; ModuleID": "LLVM IR; compile without -flto and -emit-llvm",
    b"\xcf\xfa\xed\xfe": "a Mach-O file; compile for Linux",
    b"MZ\x90": "a Windows executable; compile for Linux",
    bytes.fromhex("6486"): "a COFF object; compile for Linux",
}
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".rs", ".f90")
_ASSEMBLY_SUFFIXES = (".s", ".S", ".asm")


def is_program(path: StrPath) -> bool:
    """Whether it is for `CompiledFile` to read or refuse. To look into a pipe would be to use it up."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    starts = (ELF_MAGIC, archive.MAGIC, archive.THIN_MAGIC, *OTHER_FORMATS)
    with open(path, "rb") as file:
        is_binary = file.read(max(map(len, starts))).startswith(starts)
    return is_binary or os.fspath(path).endswith(_ASSEMBLY_SUFFIXES + SOURCE_SUFFIXES)
