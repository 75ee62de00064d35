"""Opcodes in people's own terms: their forms, and the ends of their latency paths as the assembly reads."""

import re
from functools import cache

from pyexegesis.arch import load_arch
from pyexegesis.arch.example import example_instruction
from pyexegesis.arch.notation import Form
from pyexegesis.codec import load_codec
from pyexegesis.isa import ArchName, Instruction
from pyexegesis.tables import load_isa


class Forms:
    def __init__(self, arch: ArchName) -> None:
        self._isa, self._codec = load_isa(arch), load_codec(arch)
        self.notation = load_arch(arch).notation()
        self._example = cache(self._make_example)

    def _make_example(self, opcode: str) -> Instruction | None:
        if opcode not in self._isa or not self._codec.can_encode(self._isa.opcode(opcode)):
            return None
        return example_instruction(self._isa.opcode(opcode), self._isa)

    def example(self, opcode: str) -> str | None:
        """An instruction with another register for each operand. None if it has no encoding."""
        example = self._example(opcode)
        return example and " ".join(self._codec.text(example).split())

    def form(self, opcode: str) -> Form | None:
        example = self._example(opcode)
        return example and self.notation.form(example, self._codec.text(example))

    def end(self, opcode: str, end: str) -> str:
        """An end of a `Path` as the opcode's example has it: `ymm2` for `op2`, `address` for `op1.base`."""
        name, _, part = end.partition(".")
        example = self._example(opcode)
        if part:
            return {"base": "address", "index": "index"}.get(part) or f"flags.{part}"
        if example is None or not re.fullmatch(r"op\d+", name) or int(name[2:]) >= len(example.operands):
            return name if name.startswith("op") else name.lower()
        value = example.operands[int(name[2:])]
        # Of an output and the input that is tied to it, only one is printed.
        places = [place for place, each in enumerate(example.operands) if each == value]
        spelt = [text.strip("%") for text in self._codec.operand_texts(example, places) if text]
        return ",".join(dict.fromkeys(spelt)) or str(value).lower()

    def path(self, opcode: str, source: str, destination: str) -> str:
        return f"{self.end(opcode, source)} -> {self.end(opcode, destination)}"


@cache
def load_forms(arch: ArchName) -> Forms:
    return Forms(arch)
