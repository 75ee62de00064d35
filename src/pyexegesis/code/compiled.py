"""A file of compiled code, as assembly text, ELF or an archive, and the functions in it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pyexegesis.code import archive
from pyexegesis.code.binary.flow import FlowFinder, Graph
from pyexegesis.code.binary.functions import FunctionCode, FunctionReader, find_functions
from pyexegesis.code.binary.image import Image
from pyexegesis.code.binary.names import Chooser, demangled
from pyexegesis.code.binary.spans import find_spans, with_parts
from pyexegesis.code.binary.unwinding import call_sites, frame_descriptions
from pyexegesis.code.elf import DAMAGE, Elf, read_elf
from pyexegesis.code.markers import may_have_markers, may_write_markers
from pyexegesis.code.regions import Region, distinct_names, marked_regions
from pyexegesis.code.signatures import ELF_MAGIC, OTHER_FORMATS, SOURCE_SUFFIXES
from pyexegesis.code.source import Source, assembly_text
from pyexegesis.code.text import arch_of, assemble_object
from pyexegesis.core.files import MIB, StrPath, read_bytes
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ArchName

MAX_FILE_BYTES = 512 * MIB  # leaves room for debug information
MAX_CODE_BYTES = 16 * MIB  # every instruction is held in memory, decoded


class Unit(NamedTuple):
    """A file, or a member of an archive."""

    member: str | None
    image: Image
    functions: list[tuple[FunctionCode, Graph]]  # each with its control flow


class MarkedCode(NamedTuple):
    region: Region
    function: str | None
    member: str | None


class CompiledFile:
    def __init__(self, path: StrPath) -> None:
        self.name = name = "<stdin>" if path == "-" else str(path)
        data = read_bytes(path, MAX_FILE_BYTES)
        self._text: str | None = None
        self._objects: list[tuple[str | None, bytes]] = [(None, data)]
        if data.startswith((archive.MAGIC, archive.THIN_MAGIC)):
            members = list(archive.members(data, name, partial(read_bytes, limit=MAX_FILE_BYTES)))
            # Rust's libraries also hold their metadata.
            self._objects = [
                (member, content) for member, content in members if content.startswith(ELF_MAGIC)
            ]
            if not self._objects:
                for member, content in members:
                    _refuse_other_formats(content, f"{name}({member})")
                raise InputError(f"{name}: an archive with no ELF object in it")
        elif not data.startswith(ELF_MAGIC):
            _refuse_other_formats(data, name)
            if name.endswith(SOURCE_SUFFIXES):
                raise InputError(f"{name} is source code; compile it, and give the object or the assembly")
            self._text = assembly_text(data, name)
        self._first = self._read_object(*self._objects[0]) if self._text is None else None
        # None if the text does not show it.
        self.arch = self._first.arch if self._first else arch_of(self._text or "")

    def read(
        self, arch: ArchName, warn: Warn, globs: Sequence[str] = (), *, as_it_runs: bool = False
    ) -> Iterator[Unit]:
        """The functions that the globs choose, or all. Text is assembled for `arch`.

        `as_it_runs`, text keeps its alignment, and a stripped program has its unnamed functions.
        """
        chooser, is_empty = Chooser(globs), True
        for member, elf in self._files(arch, as_it_runs):
            name = self.name if member is None else f"{self.name}({member})"
            if elf.arch != arch:
                raise InputError(f"{name} is {elf.arch} code, and not {arch}")
            image = Image(elf)
            functions = self._functions(name, image, chooser, as_it_runs, warn)
            is_empty &= not functions
            yield Unit(member, image, functions)
        chooser.check_all_matched(self.name)
        if is_empty:
            warn(f"{self.name} holds no code; -flto leaves none unless -ffat-lto-objects is given too")

    def marked(self, arch: ArchName, globs: Sequence[str]) -> list[MarkedCode]:
        """The regions between markers, in the functions that the globs choose."""
        if self._text is None:
            has_markers = any(may_have_markers(data, arch) for _, data in self._objects)
        else:
            has_markers = may_write_markers(self._text)
        found = []
        for member, elf in self._files(arch, keeps_alignment=True) if has_markers else ():
            image = Image(elf)
            for region in marked_regions(
                elf, Source("", self.name if member is None else f"{self.name}({member})")
            ):
                symbol = re.sub(r"\+\d+$", "", image.name_of(region.start)) or _label_before(
                    image, region.start
                )
                if Chooser(globs).takes([symbol]):
                    found.append(MarkedCode(region, demangled(symbol) or None, member))
        names = distinct_names([each.region.name for each in found])
        return [
            each._replace(region=replace(each.region, name=name))
            for each, name in zip(found, names, strict=True)
        ]

    def _files(self, arch: ArchName, keeps_alignment: bool) -> Iterator[tuple[str | None, Elf]]:
        if self._first:
            yield self._objects[0][0], self._first
            yield from ((member, self._read_object(member, data)) for member, data in self._objects[1:])
        else:
            source = Source(self._text or "", self.name).with_includes()
            yield None, read_elf(assemble_object(source, arch, keeps_alignment=keeps_alignment), self.name)

    def _read_object(self, member: str | None, data: bytes) -> Elf:
        return read_elf(data, self.name if member is None else f"{self.name}({member})")

    def _functions(
        self, name: str, image: Image, chooser: Chooser, as_it_runs: bool, warn: Warn
    ) -> list[tuple[FunctionCode, Graph]]:
        elf = image.elf
        size = sum(len(section.data) for section in elf.sections if section.is_code)
        _limit_code(name, 0 if chooser.is_choosy else size)
        try:
            frames = frame_descriptions(image)
        except DAMAGE:
            warn(f"{name}: its .eh_frame cannot be read, so exception handlers and unnamed code are missed")
            frames = []
        reader = FunctionReader(image, has_padding=self._text is None or as_it_runs or bool(image.listed))
        groups = with_parts(find_spans(image, frames, reader.entries_among, with_unnamed=as_it_runs))
        if size and not groups and elf.is_linked:
            raise InputError(f"{name}: it has no symbols for its functions; give a file that is not stripped")
        chosen = [parts for parts in groups if chooser.takes((parts[0].name, *parts[0].aliases))]
        _limit_code(name, sum(span.end - span.start for parts in chosen for span in parts))
        functions = find_functions(reader, frames, chosen)
        if functions and self._text is None and not elf.is_linked and not any(s.name for s in elf.symbols):
            warn(
                f"{name} is stripped, so its functions cannot be told apart; "
                "give the object as it was compiled"
            )
            note = "a whole section and not a function: the object has no symbols, as after `strip`"
            functions = [
                code._replace(spans=[span._replace(notes=(note, *span.notes)) for span in code.spans])
                for code in functions
            ]
        is_stripped = elf.is_linked and not any(section.name == ".symtab" for section in elf.sections)
        if functions and is_stripped and not (as_it_runs or chooser.is_choosy):
            warn(f"{name} is stripped, so only the functions that it exports are reported")
        # Their callees show which calls do not return.
        called = {referent for code in functions for referent in code.referents.values()}
        called -= {parts[0].start for parts in chosen}
        callees = find_functions(reader, frames, [parts for parts in groups if parts[0].start in called])
        graphs = FlowFinder(image, call_sites(image, frames)).graphs([*functions, *callees])
        return list(zip(functions, graphs, strict=False))


def _label_before(image: Image, address: int) -> str:
    """For a function that has no size, or no type."""
    labels = [
        each for each in image.elf.symbols if each.kind in ("function", "label") and each.name[:1] not in "$."
    ]
    before = [
        each
        for each in labels
        if image.section_at(each.address) is image.section_at(address) and each.address <= address
    ]
    return max(before, key=lambda each: each.address).name if before else ""


def _refuse_other_formats(data: bytes, name: str) -> None:
    for magic, description in OTHER_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"{name}: not assembly text or an ELF file, but {description}")


def _limit_code(name: str, size: int) -> None:
    if size > MAX_CODE_BYTES:
        limit = f"the limit of {MAX_CODE_BYTES // MIB} MiB"
        raise InputError(f"{name}: {size} bytes of code exceed {limit}; choose some of it with --function")
