"""The steps that make a target's tables."""

from typing import Any

from pyexegesis.core.files import StrPath
from pyexegesis.isa import ArchName
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.extract import aarch64, x86_descriptors
from pyexegesis.tables.extract.availability import ARCHIVES
from pyexegesis.tables.extract.description import Description, read_description
from pyexegesis.tables.extract.store import to_entries
from pyexegesis.tables.extract.x86_features import add_own_features
from pyexegesis.tables.instruction_set import KIND, VERSION, InstructionSet
from pyexegesis.tables.pack import pack


def export_isa(exporter: Exporter) -> InstructionSet:
    """What any target's descriptors give, without probing. The exporter needs its part `isa`."""
    return InstructionSet(export_entries(exporter))


def export_entries(exporter: Exporter) -> dict[str, Any]:
    isa = _describe(exporter)
    isa.mark_tuning_features()
    return to_entries(isa)


def generate_tables(arch: ArchName, llvm_config: StrPath) -> dict[str, bytes]:
    """The bundled file of a target, by name."""
    with Exporter(arch, ["isa", "codec", "availability"], llvm_config, ARCHIVES) as exporter:
        isa = _describe(exporter)
        if arch == "x86_64":
            from pyexegesis.tables.extract import x86  # only here is iced-x86 needed

            x86.add_probed_facts(isa, exporter)
        else:
            aarch64.add_probed_facts(isa, exporter)
    isa.mark_tuning_features()
    return {f"isa-{arch}": pack(KIND, VERSION, to_entries(isa))}


def _describe(exporter: Exporter) -> Description:
    isa = read_description(exporter)
    if isa.arch.startswith("x86_64"):
        x86_descriptors.add_descriptor_facts(isa)
        add_own_features(isa)
    elif isa.arch.startswith("aarch64"):
        aarch64.add_descriptor_facts(isa)
    return isa
