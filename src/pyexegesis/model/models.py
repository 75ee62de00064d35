"""The models of one target: the bundled ones, or those of a file from `model import`."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, lru_cache
from typing import Any, TypeVar

from pyexegesis.core.files import StrPath, read_bytes, why_not_text
from pyexegesis.errors import InputError, unknown_name
from pyexegesis.isa import ARCHES, Opcode
from pyexegesis.model.fitted import FITTED, check_version, fitted_model
from pyexegesis.model.model import Model
from pyexegesis.model.serial import ValueReader
from pyexegesis.model.types import CpuEntry, Machine, ModelData, Problem
from pyexegesis.tables.pack import MAGIC, MAX_FILE_BYTES, Pack, Rows, bundled_path

KIND = "model"
FORMAT_VERSION = 1
_DIGEST_BYTES = 32
_ANY_RELEASE = MAGIC.rpartition(b" ")[0]

_Item = TypeVar("_Item")


class _LazyRows(Mapping[str, _Item]):
    """Stored rows, each turned into its value when it is first asked for."""

    def __init__(self, rows: Mapping[str, Any], decode: Callable[[str, Any], _Item]) -> None:
        self._rows = rows
        self._item = cache(lambda name: decode(name, rows[name]))

    def __getitem__(self, name: str) -> _Item:
        return self._item(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


class ModelSet:
    def __init__(self, entries: Pack, digest: str = "") -> None:
        self._entries = entries
        self._reader = ValueReader(entries)
        self._models: dict[str | None, Model] = {}
        header = entries["header"]
        self.target: str = header["target"]
        self.arch: str | None = header["arch"]
        self.model_id: str = f"{header['source']}+{digest}" if digest else header["source"]
        # From an LLVM build, and not from TableGen.
        self.is_compiled = header["source"].startswith("llvm-") and header["source"][5:6].isdecimal()
        self.is_fitted = FITTED in entries
        self.cpus: Mapping[str, CpuEntry] = _LazyRows(
            entries["cpus"], lambda _, row: self._reader.decode(row)
        )
        self.model_names: list[str] = entries["models"]

    def model(self, cpu: str) -> Model:
        if cpu not in self.cpus:
            raise unknown_name(
                "CPU", cpu, self.cpus, f"`pyexegesis model show` lists those of {self.model_id}"
            )
        return self.named(self.cpus[cpu].model)

    def named(self, name: str | None) -> Model:
        """A model by its own name; None is LLVM's default model."""
        if name not in self._models:
            data = ModelData(Machine(), {})
            if name is not None:
                number = self.model_names.index(name)
                data = ModelData(
                    self._reader.decode(self._entries[f"machine/{number}"]),
                    _LazyRows(self._groups, lambda _, group: self._reader.item(f"rules/{number}", group)),
                )
            is_fitted = name is not None and self.is_fitted
            self._models[name] = fitted_model(data, self._entries) if is_fitted else Model(data, self.arch)
        return self._models[name]

    @cached_property
    def _groups(self) -> Rows:
        return Rows(self._entries, "groups")

    @cached_property
    def opcodes(self) -> Mapping[str, Opcode]:
        """The operands of a file's own opcodes. Bundled models leave that to the instruction set's tables."""
        return _LazyRows(
            Rows(self._entries, "opcodes"), lambda name, row: Opcode(name, *self._reader.decode(row))
        )

    @cached_property
    def register_classes(self) -> Mapping[str, list[str]]:
        return dict(self._entries["register-classes"])

    @cached_property
    def tuning(self) -> Mapping[str, list[str]]:
        """By CPU. Bundled models leave it to the instruction set's tables, and the first files had none."""
        return dict(self._entries.get("tuning", {}))

    @cached_property
    def opcode_locations(self) -> Mapping[str, str]:
        """Only an import from TableGen has them, and the first files had none."""
        return Rows(self._entries, "opcode-locations") if "opcode-locations" in self._entries else {}

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(self._reader.decode(self._entries["problems"]))

    @property
    def counters(self) -> Any:
        return self._entries["counters"]


def load_models(arch: str | None, file: StrPath | None = None) -> ModelSet:
    """The bundled models of `arch`, or those of `file` whatever their target."""
    if file is None:
        return _load_bundled(arch)
    try:
        status = os.stat(file)
    except OSError as error:
        raise InputError(
            f"cannot read {file}: {error.strerror}; `model import` writes model files"
        ) from error
    return _load_file(os.fspath(file), (status.st_ino, status.st_size, status.st_mtime_ns))


def with_origins(models: ModelSet) -> ModelSet:
    """For the bundled models, the same as imported from LLVM's source. Any others are returned as they are.

    The bundled values are those of LLVM's compiled tables, which have lost the names and the lines.
    """
    is_bundled = models.arch in ARCHES and models is _load_bundled(models.arch)
    return _load_bundled(models.arch, "source") if is_bundled else models


@lru_cache
def _load_bundled(arch: str | None, part: str = "sched") -> ModelSet:
    if arch not in ARCHES:
        raise unknown_name("architecture", str(arch), ARCHES)
    return ModelSet(Pack.open(bundled_path(f"{part}-{arch}"), KIND, FORMAT_VERSION))


@lru_cache(maxsize=8)
def _load_file(path: str, version_on_disk: object) -> ModelSet:
    import hashlib

    data = read_bytes(path, MAX_FILE_BYTES)
    if not data.startswith(_ANY_RELEASE):
        if what := why_not_text(data).partition(", but ")[2]:
            raise InputError(f"{path}: not a model file, but {what}")
        raise InputError(f"{path}: not a model file; `pyexegesis model import` and `model fit` make one")
    if data.startswith(MAGIC.replace(b"\n", b"\r\n")):
        raise InputError(f"{path}: its line ends were converted; copy it as binary, or tell Git that it is")
    entries = Pack(data, KIND, FORMAT_VERSION, path)
    # Entries are read on demand, so without this a damaged one might go unnoticed until mid-sweep.
    digest = hashlib.sha256(data[:-_DIGEST_BYTES]).digest()
    if digest != data[-_DIGEST_BYTES:]:
        raise InputError(f"{path}: the file is damaged or cut short; import or copy it again")
    check_version(entries, path)
    return ModelSet(entries, digest.hex()[:12])


def is_model_file(path: StrPath) -> bool:
    """Whether the file starts as our packs do, of whatever release. A pipe is left unread."""
    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return file.read(len(_ANY_RELEASE)) == _ANY_RELEASE
    except OSError:
        return False
