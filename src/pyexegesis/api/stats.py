"""Static statistics of compiled code."""

import warnings
from collections.abc import Iterable

from pyexegesis.core.files import StrPath
from pyexegesis.core.scope import listed
from pyexegesis.errors import Warn
from pyexegesis.stats.changes import Record, changes, is_stats_file, read_stats
from pyexegesis.validate.measured import model_file

__all__ = ["compare_stats", "is_stats_file", "stats"]


def stats(
    path: StrPath,
    *,
    function: str | Iterable[str] = (),
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    verbose: bool = False,
    warn: Warn = warnings.warn,
) -> list[Record]:
    """A record for each function in assembly text, an ELF file or an archive, or each that globs choose."""
    from pyexegesis.code.compiled import CompiledFile
    from pyexegesis.core.processes import collector_paused
    from pyexegesis.model.processor import resolve_for_code
    from pyexegesis.stats.records import function_records

    model = model_file(model, warn)
    file = CompiledFile(path)
    processor = resolve_for_code(file.name, file.arch, cpu, arch, model, warn)
    with collector_paused():
        return [
            record
            for unit in file.read(processor.arch, warn, listed(function))
            for record in function_records(unit, processor, verbose)
        ]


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
