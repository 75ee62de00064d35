"""The models' TableGen names. The MC layer drops them, but they survive as symbols in its static library."""

import io
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

_LIBRARIES = {"PPC": "PowerPC"}
_STATIC_IN_LLVM = re.compile(r"_ZN4llvmL\d+(\w+)E")


def model_names(library_dir: Path, overview: Mapping[str, Any]) -> dict[int, str]:
    """Names by processor ID; none from a build that has only shared libraries or bitcode."""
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
