"""A loop as a record lists it, with its body or the reason why it cannot run."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis import host
from pyexegesis.arch import load_arch
from pyexegesis.arch.detection import SHORTEST_VECTOR_BYTES
from pyexegesis.arch.target import Unsupported
from pyexegesis.code.binary.names import demangled
from pyexegesis.code.loops.body import Body, body_of
from pyexegesis.code.loops.inner import InnerLoop
from pyexegesis.isa import ArchName, Line
from pyexegesis.model.processor import Processor


class Listed(NamedTuple):
    asm: tuple[str, ...]  # all its blocks
    lines: Sequence[Line]  # of its likeliest path
    body: Body | str
    notes: tuple[str, ...] = ()


def vector_bytes(arch: ArchName) -> int:
    return host.detect().vector_bytes if arch == host.ARCH else SHORTEST_VECTOR_BYTES


def listed(loop: InnerLoop, processor: Processor, declared: Mapping[str, int]) -> Listed:
    """`declared` has a user's values for registers."""
    arch = loop.image.elf.arch
    asm, comment = [], load_arch(arch).syntax().comment
    for index in loop.indexes(sorted(loop.blocks)):
        text, referent = loop.with_text(loop.code.lines[index]).text, loop.code.referents.get(index)
        name = "" if referent is None or loop.code.target(index) is not None else loop.image.name_of(referent)
        asm.append(f"{text} {comment} {demangled(name)}" if name else text)
    try:
        body: Body | str = body_of(loop, processor, vector_bytes(arch), declared)
    except Unsupported as error:
        body = str(error)
    return Listed(tuple(asm), loop.lines(), body, (f"in {loop.member}",) if loop.member else ())
