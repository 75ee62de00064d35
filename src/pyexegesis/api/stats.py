"""Static statistics of compiled code."""

import warnings

from pyexegesis.core.files import MIB, StrPath, decode_text, read_bytes
from pyexegesis.errors import InputError, Warn
from pyexegesis.stats.changes import Record, changes, is_stats_file, read_stats

__all__ = ["compare_stats", "is_stats_file", "stats"]

MAX_FILE_BYTES = 512 * MIB
MAX_CODE_BYTES = 16 * MIB
_OTHER_FORMATS = {
    b"BC\xc0\xde": "LLVM bitcode; compile without -flto and -emit-llvm",
    b"; ModuleID": "LLVM IR; compile without -flto and -emit-llvm",
    b"\xcf\xfa\xed\xfe": "a Mach-O file; compile for Linux",
    b"MZ\x90": "a Windows executable; compile for Linux",
    b"\x64\x86": "a COFF object; compile for Linux",
}


def stats(
    path: StrPath,
    *,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    verbose: bool = False,
    warn: Warn = warnings.warn,
) -> list[Record]:
    """A record for each function in a compiler's assembly output or an ELF file; `-` is standard input."""
    from pyexegesis.code.elf import MAGIC, read_elf
    from pyexegesis.code.source import Source
    from pyexegesis.code.text import arch_of, assemble_object
    from pyexegesis.model.processor import resolve_for_code
    from pyexegesis.stats.program import function_records

    name = "<stdin>" if path == "-" else str(path)
    data = read_bytes(path, MAX_FILE_BYTES)
    for magic, description in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise InputError(f"{name}: not assembly text or an ELF file, but {description}")
    is_elf = data.startswith(MAGIC)
    if is_elf:
        elf = read_elf(data, name)
        processor = resolve_for_code(name, elf.arch, cpu, arch, model, warn)
    else:
        text = decode_text(data, name)
        processor = resolve_for_code(name, arch_of(text), cpu, arch, model, warn)
        elf = read_elf(assemble_object(Source(text, name).with_includes(), processor.arch), name)
    size = sum(len(section.data) for section in elf.sections if section.is_code)
    if size > MAX_CODE_BYTES:
        limit = f"the limit of {MAX_CODE_BYTES // MIB} MiB"
        raise InputError(f"{name}: {size} bytes of code pass {limit}; give its objects one at a time")
    records = function_records(elf, processor, has_padding=is_elf, verbose=verbose)
    if size and not records and elf.is_linked:
        raise InputError(f"{name}: it has no symbols for its functions; give a file that is not stripped")
    if is_elf and not elf.is_linked and not any(symbol.name for symbol in elf.symbols):
        note = "a whole section and not a function: the object has no symbols, as after `strip`"
        records = [record | {"notes": [note, *record["notes"]]} for record in records]
        warn(f"{name} is stripped, so its functions cannot be told apart; give the object as it was compiled")
    if not records:
        warn(f"{name} holds no code; -flto leaves none unless -ffat-lto-objects is given too")
    elif elf.is_linked and not any(section.name == ".symtab" for section in elf.sections):
        warn(f"{name} is stripped, so only the functions that it exports are reported")
    return records


def compare_stats(old: StrPath, new: StrPath, warn: Warn = warnings.warn) -> list[Record]:
    """What changed from one saved output of `stats` to another; empty when nothing did."""
    before, after = read_stats(old), read_stats(new)
    for key in ("cpu", "model_id"):
        if before and after and (first := before[0].get(key)) != (second := after[0].get(key)):
            warn(f"the files differ in {key} ({first} and {second}), which alone can change their cycles")
    if before and after and before[0]["format_version"] != after[0]["format_version"]:
        earlier = old if before[0]["format_version"] < after[0]["format_version"] else new
        warn(
            f"{earlier} is in an earlier format, so hashes are not compared, and spills, loops and parts of "
            "functions can differ for the same code; run `pyexegesis stats` again to replace it"
        )
    return changes(before, after)
