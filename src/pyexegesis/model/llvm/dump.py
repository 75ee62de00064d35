"""The models of an LLVM build: the exporter's dump of each as our values, and their names."""

import io
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from pyexegesis.model.types import (
    Invalid,
    Itinerary,
    Machine,
    ReadAdvance,
    RegisterCost,
    RegisterFile,
    Resource,
    ResourceUse,
    RetireUnit,
    SchedClass,
    Stage,
    WriteLatency,
)

_LIBRARIES = {"PPC": "PowerPC"}
_STATIC_IN_LLVM = re.compile(r"_ZN4llvmL\d+(\w+)E")


class ModelDump:
    """LLVM numbers resources from 1, and keeps 0 for "none"."""

    def __init__(self, dumped: dict[str, Any]) -> None:
        self._dumped = dumped
        self._resource_names = [None, *(resource[0] for resource in dumped["resources"])]
        self._entries: dict[int, SchedClass | Invalid] = {}

    def machine(self, name: str) -> Machine:
        names = self._resource_names
        machine = Machine(
            name,
            has_classes=bool(self._dumped["classes"]),
            has_itineraries=bool(self._dumped["itineraries"]),
            resources=tuple(
                Resource(
                    resource, units, tuple(dict.fromkeys(names[n] for n in members)), names[parent], buffer
                )
                for resource, units, members, parent, buffer in self._dumped["resources"]
            ),
            **self._dumped["scalars"],
        )
        extra = self._dumped["extra"]
        if extra is None:
            return machine
        return machine._replace(
            register_files=tuple(
                RegisterFile(file, size, tuple(RegisterCost(*cost) for cost in costs), *moves)
                for file, size, costs, *moves in extra["register_files"]
            ),
            retire_unit=RetireUnit(*extra["retire_unit"]) if any(extra["retire_unit"]) else None,
            load_queue=names[extra["load_queue"]],
            store_queue=names[extra["store_queue"]],
        )

    def class_name(self, number: int) -> str:
        return "".join(self._dumped["names"][number : number + 1]) or f"class{number}"

    def is_variant(self, number: int) -> bool:
        return "variant" in self._dumped["classes"][number : number + 1]

    def entry(self, number: int) -> SchedClass | Invalid:
        if number not in self._entries:
            self._entries[number] = Invalid(self.class_name(number))
            match self._dumped["classes"][number : number + 1]:
                case [[uops, writes, uses, advances, *flags]]:
                    self._entries[number] = SchedClass(
                        self.class_name(number),
                        uops,
                        tuple(WriteLatency(*write) for write in writes),
                        tuple(ResourceUse(self._resource_names[used], *cycles) for used, *cycles in uses),
                        tuple(ReadAdvance(*advance) for advance in advances),
                        *flags,
                    )
        return self._entries[number]

    def itinerary(self, number: int) -> Itinerary | None:
        if number >= len(self._dumped["itineraries"]):
            return None
        uops, stages, operand_cycles, bypasses = self._dumped["itineraries"][number]
        if not (uops or stages or operand_cycles):
            return None
        return Itinerary(
            uops,
            tuple(
                Stage(cycles, tuple(f"unit{bit}" for bit in set_bits(units)), next_cycles, bool(kind))
                for cycles, units, next_cycles, kind in stages
            ),
            tuple(operand_cycles),
            tuple(bypasses),
            self.class_name(number),
        )


def set_bits(mask: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(64) if mask >> bit & 1)


def model_names(library_dir: Path, overview: Mapping[str, Any]) -> dict[int, str]:
    """Names by processor ID; none from a build that has only shared libraries or bitcode.

    The MC layer drops TableGen's names, but they survive as symbols in its static library.
    """
    target: str = overview["target"]
    command: list[str | Path] = [
        "ar",
        "p",
        library_dir / f"libLLVM{_LIBRARIES.get(target, target)}Desc.a",
        f"{target}MCTargetDesc.cpp.o",
    ]
    content = subprocess.run(command, capture_output=True).stdout
    if not content.startswith(b"\x7fELF"):
        return {}
    elf = ELFFile(io.BytesIO(content))
    symbols = elf.get_section_by_name(".symtab")
    assert isinstance(symbols, SymbolTableSection)
    names = {}
    for symbol in symbols.iter_symbols():
        match = _STATIC_IN_LLVM.fullmatch(symbol.name)
        if match and symbol["st_size"] == overview["model_size"] and match[1].endswith("Model"):
            start = symbol["st_value"] + overview["id_offset"]
            field = elf.get_section(symbol["st_shndx"]).data()[start : start + 4]
            names[int.from_bytes(field, "little")] = match[1]
    return names
