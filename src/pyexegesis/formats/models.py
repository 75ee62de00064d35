"""Scheduling models from TableGen or from their files, and their parts as records."""

from collections.abc import Iterable
from typing import Any

from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES
from pyexegesis.model.models import ModelSet, is_model_file, load_models
from pyexegesis.model.types import TargetData


def read_tablegen(source: StrPath, include_dirs: Iterable[StrPath], tblgen: StrPath | None) -> TargetData:
    """The models with their counter tables."""
    from pyexegesis.counters.from_tablegen import counters_of
    from pyexegesis.tablegen.importer import import_records
    from pyexegesis.tablegen.records import load_records

    if is_model_file(source):
        raise InputError(f"{source} is already a model file; give it to other commands as --model")
    records = load_records(source, include_dirs, tblgen)
    return import_records(records)._replace(counters=counters_of(records))


def model_sets(arch: str | None, file: StrPath | None) -> list[ModelSet]:
    """Those of `file`, or the bundled ones of `arch`, or of every architecture."""
    return [load_models(each, file) for each in (ARCHES if arch is None and file is None else [arch])]


def as_json(value: Any) -> Any:
    """Named tuples as JSON objects, at any depth."""
    if hasattr(value, "_asdict"):
        return {key: as_json(field) for key, field in value._asdict().items()}
    return [as_json(item) for item in value] if isinstance(value, list | tuple) else value
