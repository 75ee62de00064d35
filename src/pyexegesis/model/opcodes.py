"""The opcodes that a look-up is about: the bundled ones, or those of a model file."""

from collections.abc import Collection
from functools import cached_property

from pyexegesis.arch.example import example_among, example_instruction
from pyexegesis.core.files import StrPath
from pyexegesis.isa import ArchName, Instruction, Opcode
from pyexegesis.model.models import load_models
from pyexegesis.tables import InstructionSet, load_isa


class ModelOpcodes:
    def __init__(self, arch: ArchName, file: StrPath | None) -> None:
        self._arch = arch
        models = None if file is None else load_models(arch, file)
        self._file = None if models is None or models.is_fitted else models  # that has the bundled opcodes

    @cached_property
    def _isa(self) -> InstructionSet:
        return load_isa(self._arch)

    @property
    def opcode_names(self) -> Collection[str]:
        return self._file.opcodes.keys() if self._file else self._isa.opcode_names

    def __contains__(self, name: str) -> bool:
        return name in (self._file.opcodes if self._file else self._isa)

    def current_name(self, former: str) -> str:
        return self._isa.current_name(former)

    def opcode(self, name: str) -> Opcode:
        """The bundled opcode knows its features and addressing, so it serves unless the operands differ."""
        if not self._file:
            return self._isa.opcode(name)
        own = self._file.opcodes[name]
        bundled = self._isa.opcode(name) if self._file.arch and name in self._isa else own
        return bundled if len(bundled.operands) == len(own.operands) else own

    def example(self, name: str) -> Instruction:
        opcode = self.opcode(name)
        if self._file and opcode is self._file.opcodes[name]:
            return example_among(opcode, self._isa.arch, self._file.register_classes, {})
        return example_instruction(opcode, self._isa)
