"""What `measure`, `predict` and `validate` work on."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError

Blocks = StrPath | Iterable[str | bytes]
"""A file of blocks, or the blocks themselves, as hex or bytes."""
Params = str | Iterable[str] | Mapping[str, Iterable[object]]
"""`NAME=1,2,4`, several of those, or the values by name."""

_OPCODES = {"opcodes": "--opcode", "opcodes_file": "--opcodes-file", "all_opcodes": "--all", "form": "--form"}
_CODE = {"snippet": "--snippet", "asm": "--asm", "code": "--code", "blocks": "--blocks"}
_FILES = ("opcodes_file", "snippet", "code", "blocks")


class Scope(NamedTuple):
    """The fields are the options. Left empty, it means to `validate` every opcode in every mode."""

    modes: Sequence[str] = ()
    opcodes: Sequence[str] = ()
    opcodes_file: StrPath | None = None
    all_opcodes: bool = False
    snippet: StrPath | Sequence[StrPath] | None = None
    asm: str | Sequence[str] | None = None
    form: Sequence[str] = ()
    code: StrPath | None = None
    function: Sequence[str] = ()  # globs
    blocks: StrPath | Sequence[str] | None = None  # a file, or the hex of each
    param: Sequence[str] = ()  # each as `NAME=1,2,4`

    @classmethod
    def of(cls, **options: Any) -> Self:
        """From options as the API takes them: one value or several, in any iterable."""
        if isinstance(params := options.get("param"), Mapping):
            options["param"] = [f"{name}={','.join(map(str, listed(each)))}" for name, each in params.items()]
        for name in options.keys() & {"modes", "opcodes", "form", "function", "param"}:
            options[name] = listed(options[name])
        for name in options.keys() & {"snippet", "asm"}:
            values = listed(options[name])
            options[name] = values[0] if len(values) == 1 else values or None
        if not isinstance(blocks := options.get("blocks"), str | os.PathLike | None):
            options["blocks"] = tuple([e if isinstance(e, str) else bytes(e).hex() for e in listed(blocks)])
        return cls(**options)

    @property
    def is_code(self) -> bool:
        return bool(self._given(_CODE))

    @property
    def is_corpus(self) -> bool:
        """All the loops or blocks of a file, of which some may not run."""
        return self.code is not None or self.blocks is not None

    @property
    def is_empty(self) -> bool:
        return not self._given(_OPCODES | _CODE)

    @property
    def files(self) -> list[StrPath]:
        return [path for name in _FILES for path in self._files(name)]

    @property
    def reads_stdin(self) -> bool:
        """If so, it can be planned only once."""
        return "-" in self.files

    def as_options(self) -> dict[str, Any]:
        """As a history stores it, so that it holds in any directory."""
        options = self._asdict()
        for name in _FILES:
            if paths := list(map(absolute, self._files(name))):
                options[name] = paths if len(paths) > 1 else paths[0]
        return options

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        return cls.of(**{name: options[name] for name in cls._fields if name in options})

    def check(self) -> None:
        """There must be exactly one way of saying what to work on."""
        if len(used := self._given(_OPCODES | _CODE)) != 1:
            problem = f"{' and '.join(used)} cannot be used together" if used else "nothing to work on"
            raise InputError(f"{problem}; give one of {', '.join((_OPCODES | _CODE).values())}")
        if self.function and not self.is_corpus:
            raise InputError("--function chooses among the functions of --code or --blocks; give one")
        if self.param and self.snippet is None and self.asm is None:
            raise InputError("--param fills in the text of --snippet or --asm; give one of those")
        if self.files.count("-") > 1:
            raise InputError("standard input can be read only once; give files")

    def _given(self, options: Mapping[str, str]) -> list[str]:
        """An empty text, or an empty list of blocks, has been given."""
        return [
            option
            for name, option in options.items()
            if (getattr(self, name) is not None if name in _CODE else getattr(self, name))
        ]

    def _files(self, name: str) -> tuple[StrPath, ...]:
        value = getattr(self, name)
        return () if name == "blocks" and not isinstance(value, str | os.PathLike) else listed(value)


def listed(values: object) -> tuple[Any, ...]:
    """One value, several or none."""
    if isinstance(values, Iterable) and not isinstance(values, str | bytes):
        return tuple(values)
    return () if values is None else (values,)


def absolute(path: StrPath | None) -> str | None:
    """A file option as a history stores it, so that it holds in any directory."""
    return None if path is None else "-" if path == "-" else os.path.abspath(path)
