"""The model and the instructions that a look-up is about."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError
from pyexegesis.isa import Instruction, Opcode
from pyexegesis.model.model import Model
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.tables import load_isa
from pyexegesis.tables.example import example_instruction

_MOST_CPUS_NAMED = 8


class Modelled(NamedTuple):
    processor: Processor
    model: Model

    def identity(self) -> dict[str, str | None]:
        """The keys with which a record says whose figures it has."""
        models = self.processor.models
        return {
            "sched_model": self.model.name,
            "borrowed_from": models.cpus[self.processor.name].borrows_from,
            "model_id": models.model_id,
        }


def modelled_cpus(cpu: str | Iterable[str] | None, arch: str | None, file: StrPath | None) -> list[Modelled]:
    """The CPUs of one or more lists with commas, each once; the host for none."""
    texts = [cpu] if isinstance(cpu, str) else cpu or ()
    typed: list[str | None] = [word.strip() for text in texts for word in text.split(",")]
    chosen: dict[str, Modelled] = {}
    for text in typed or [None]:
        processor = resolve(text, arch, file)
        if processor.model is None:
            known = sorted(processor.models.cpus)
            choices = ", ".join(known) if len(known) <= _MOST_CPUS_NAMED else "see `model show --list`"
            owner = file or processor.models.model_id
            raise InputError(f"{owner} has no model for {processor.name}; name a CPU with --cpu ({choices})")
        chosen.setdefault(processor.id, Modelled(processor, processor.model))
    if len({each.processor.arch for each in chosen.values()}) > 1:
        raise InputError(
            f"{', '.join(chosen)} are of different targets; ask about each apart, or give --arch"
        )
    return list(chosen.values())


class Catalogue:
    """The opcodes that a set of models knows: a model file's own, or else the bundled ones."""

    def __init__(self, processor: Processor, is_bundled: bool) -> None:
        self._models = processor.models
        self._isa = load_isa(processor.arch)
        self._is_bundled = is_bundled

    @property
    def opcode_names(self) -> Collection[str]:
        return self._isa.opcode_names if self._is_bundled else self._models.opcodes.keys()

    def __contains__(self, name: str) -> bool:
        return name in (self._isa if self._is_bundled else self._models.opcodes)

    def current_name(self, former: str) -> str:
        return self._isa.current_name(former)

    def opcode(self, name: str) -> Opcode:
        """The bundled opcode knows its features and addressing, so it serves unless the operands differ."""
        if self._is_bundled:
            return self._isa.opcode(name)
        own = self._models.opcodes[name]
        bundled = self._isa.opcode(name) if self._models.arch and name in self._isa else own
        return bundled if len(bundled.operands) == len(own.operands) else own

    def example(self, opcode: Opcode) -> Instruction:
        if not self._is_bundled and opcode is self._models.opcodes[opcode.name]:
            return example_instruction(opcode, self._models.register_classes)
        return example_instruction(opcode, self._isa.register_classes, self._isa.registers)
