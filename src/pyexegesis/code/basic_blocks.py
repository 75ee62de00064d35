"""The basic blocks of compiled code, as straight-line code that can be repeated."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from pyexegesis.arch import load_arch
from pyexegesis.code.binary.flow import Graph
from pyexegesis.code.binary.functions import FunctionCode
from pyexegesis.code.binary.image import Referent
from pyexegesis.code.binary.names import demangled
from pyexegesis.code.compiled import CompiledFile, Unit
from pyexegesis.code.user.blocks import MAX_BLOCK_BYTES, Block
from pyexegesis.codec import load_codec
from pyexegesis.core.processes import collector_paused
from pyexegesis.errors import InputError, Warn, printable
from pyexegesis.isa import ArchName, Line

_PAGE, _PAGES = 4096, 128  # for the data that an object names, all within any load's reach
_STUBS = (".plt", ".iplt")  # the linker's code, which is the same for every program


class Mover:
    """Puts instructions end to end. One that names data by its distance from itself gets a new distance."""

    def __init__(self, arch: ArchName) -> None:
        self._rules = load_arch(arch).tracing(load_codec(arch).encode_all)

    def target(self, line: Line) -> int | None:
        """What it names where it now lies."""
        reference = self._rules.reference(line, line.address) if line.instruction else None
        return reference.position if reference else None

    def joined(self, lines: Iterable[tuple[Line, int | None]]) -> bytes:
        """Each comes with the address that it is to name, or None to keep its bytes."""
        code = bytearray()
        for line, target in lines:
            code += line.code if target is None else self._rules.relocator(line)(target, len(code))
        return bytes(code)


def file_blocks(file: CompiledFile, arch: ArchName, globs: Sequence[str], warn: Warn) -> list[Block]:
    """Each once, of the functions that the globs choose, or of all."""
    found: dict[bytes, Block] = {}
    with collector_paused():
        for unit in file.read(arch, warn, globs, as_it_runs=True):
            for function, code in _unit_blocks(unit):
                if code not in found and len(code) <= MAX_BLOCK_BYTES:
                    found[code] = Block(code.hex(), code, function, unit.member)
    if not found:
        where = f"{' or '.join(globs)} in {file.name}" if globs else file.name
        raise InputError(printable(f"{where} has no instruction other than branches and NOPs"))
    return list(found.values())


def _unit_blocks(unit: Unit) -> Iterator[tuple[str, bytes]]:
    """An object's references are filled in. As zeros, they would name places that overlap by chance."""
    elf, pages = unit.image.elf, dict[Referent, int]()
    mover = Mover(elf.arch)

    def target(code: FunctionCode, index: int) -> int | None:
        referent = None if elf.is_linked else code.referents.get(index)
        if referent is None or mover.target(code.lines[index]) is None:
            return None
        page, offset = (referent, 0) if isinstance(referent, str) else divmod(referent, _PAGE)
        return _PAGE * (1 + pages.setdefault(page, len(pages)) % _PAGES) + offset

    for code, graph in unit.functions:
        function = demangled(code.spans[0].name)
        for run in () if function.startswith(_STUBS) else _straight_runs(code, graph):
            yield function, mover.joined((code.lines[index], target(code, index)) for index in run)


def _straight_runs(code: FunctionCode, graph: Graph) -> Iterator[Sequence[int]]:
    """Without what branches, calls or is no instruction, since a block must run back to back."""

    def is_plain(index: int) -> bool:
        return code.actions[index].flow == "next" and code.lines[index].instruction is not None

    for block in graph.blocks:
        for is_kept, indexes in groupby(block, is_plain):
            run = list(indexes)
            if is_kept and not all("nop" in code.actions[index].tags for index in run):
                yield run
