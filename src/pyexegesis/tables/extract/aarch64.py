"""AArch64's flags, required features and operand types."""

from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.extract.availability import Availability
from pyexegesis.tables.extract.description import Description

_FLAGS = frozenset("NZCV")


def add_descriptor_facts(isa: Description) -> None:
    for opcode in list(isa.opcodes.values()):
        isa.update(
            opcode,
            flags_read=_FLAGS if "NZCV" in opcode.implicit_reads else frozenset(),
            flags_written=_FLAGS if "NZCV" in opcode.implicit_writes else frozenset(),
        )


def add_probed_facts(isa: Description, exporter: Exporter) -> None:
    # With the feature `all`, the assembler accepts everything.
    features = sorted(isa.features.keys() - {"all"})
    for name, requirement in (
        Availability(exporter, isa.feature_bits).learn(list(isa.opcodes), features).items()
    ):
        isa.update(isa.opcodes[name], features=requirement)
