"""A file of compiled code, as assembly text or ELF, and the functions in it."""

from pyexegesis.code.binary.flow import FlowFinder, Graph
from pyexegesis.code.binary.functions import FunctionCode, find_functions
from pyexegesis.code.binary.image import Image
from pyexegesis.code.binary.unwinding import call_sites, frame_descriptions
from pyexegesis.code.elf import DAMAGE, MAGIC, read_elf
from pyexegesis.code.source import Source
from pyexegesis.code.text import arch_of, assemble_object
from pyexegesis.core.files import MIB, StrPath, decode_text, read_bytes
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ArchName

MAX_FILE_BYTES = 512 * MIB  # leaves room for debug information
MAX_CODE_BYTES = 16 * MIB  # every instruction is held in memory, decoded
_OTHER_FORMATS = {
    b"BC\xc0\xde": "LLVM bitcode; compile without -flto and -emit-llvm",
    b"; ModuleID": "LLVM IR; compile without -flto and -emit-llvm",
    b"\xcf\xfa\xed\xfe": "a Mach-O file; compile for Linux",
    b"MZ\x90": "a Windows executable; compile for Linux",
    bytes.fromhex("6486"): "a COFF object; compile for Linux",
}


class CompiledFile:
    def __init__(self, path: StrPath) -> None:
        self.name = name = "<stdin>" if path == "-" else str(path)
        data = read_bytes(path, MAX_FILE_BYTES)
        for magic, description in _OTHER_FORMATS.items():
            if data.startswith(magic):
                raise InputError(f"{name}: not assembly text or an ELF file, but {description}")
        self._elf = read_elf(data, name) if data.startswith(MAGIC) else None
        self._text = "" if self._elf else decode_text(data, name)
        self.arch = self._elf.arch if self._elf else arch_of(self._text)  # None if the text does not show it

    def read(self, arch: ArchName, warn: Warn) -> tuple[Image, list[tuple[FunctionCode, Graph]]]:
        """Its image, and each function with its control flow. Text is assembled for `arch`."""
        name = self.name
        elf = self._elf or read_elf(assemble_object(Source(self._text, name).with_includes(), arch), name)
        size = sum(len(section.data) for section in elf.sections if section.is_code)
        if size > MAX_CODE_BYTES:
            limit = f"the limit of {MAX_CODE_BYTES // MIB} MiB"
            raise InputError(f"{name}: {size} bytes of code exceed {limit}; give its objects one at a time")
        image = Image(elf)
        try:
            frames = frame_descriptions(image)
        except DAMAGE:
            warn(f"{name}: its .eh_frame cannot be read, so exception handlers and unnamed code are missed")
            frames = []
        functions = find_functions(image, frames, has_padding=self._elf is not None)
        if size and not functions and elf.is_linked:
            raise InputError(f"{name}: it has no symbols for its functions; give a file that is not stripped")
        if self._elf and not elf.is_linked and not any(symbol.name for symbol in elf.symbols):
            warn(
                f"{name} is stripped, so its functions cannot be told apart; "
                "give the object as it was compiled"
            )
            note = "a whole section and not a function: the object has no symbols, as after `strip`"
            functions = [
                code._replace(spans=[span._replace(notes=(note, *span.notes)) for span in code.spans])
                for code in functions
            ]
        if not functions:
            warn(f"{name} holds no code; -flto leaves none unless -ffat-lto-objects is given too")
        elif elf.is_linked and not any(section.name == ".symtab" for section in elf.sections):
            warn(f"{name} is stripped, so only the functions that it exports are reported")
        graphs = FlowFinder(image, call_sites(image, frames)).graphs(functions)
        return image, list(zip(functions, graphs, strict=True))
