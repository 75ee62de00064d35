"""The data that a user's code is run on."""

import codecs
import random
import re
import warnings
from typing import NamedTuple, Self

from pyexegesis.core.files import MIB, StrPath, read_bytes
from pyexegesis.errors import InputError, Warn

MAX_WORKING_SET_BYTES = 1024 * MIB  # well past any cache
_LEAST_WORKING_SET_BYTES = 64  # a cache line
_MAX_DATA_BYTES = 64 * MIB
_BYTES_A_TIMEOUT = 4 * MIB  # a sample is whole passes, and a list may miss every cache at each line
_UNITS = "kmg"  # each 1024 times the one before
_NUMPY_MAGIC = b"\x93NUMPY"
_HEAD_BYTES = 4096
# Perhaps under a heading, as in a CSV.
_NUMBERS_AS_TEXT = re.compile(rb"(?:[ -~\t]*+\r?\n)??(?=[^\d]*+\d)(?:[-+.,;\s\d]|(?<=\d)[eE])++")


class Inputs(NamedTuple):
    """Where a field is None, whoever sets the code up chooses."""

    data: str | None = None  # `zero`, `random` or a file's name, for the record
    content: bytes | None = None  # to repeat; None for random data
    working_set: int | None = None  # bytes, over all that the code walks through

    @classmethod
    def of(cls, data: StrPath | None, working_set: int | str | None, warn: Warn = warnings.warn) -> Self:
        """From `--data` and `--working-set`."""
        size = None if working_set is None else _size(str(working_set))
        if data is None:
            return cls(working_set=size)
        if isinstance(data, str) and data.lower() in ("zero", "random"):
            return cls(data.lower(), b"\0" if data.lower() == "zero" else None, size)
        if not (content := read_bytes(data, _MAX_DATA_BYTES)):
            raise InputError(f"{data} is empty; --data takes zero, random or a file of the bytes to repeat")
        if content.startswith(_NUMPY_MAGIC):
            raise InputError(f"{data} starts with NumPy's header, and --data takes bare bytes; use `tofile`")
        if _NUMBERS_AS_TEXT.fullmatch(content[:_HEAD_BYTES].removeprefix(codecs.BOM_UTF8)):
            warn(f"{data} has numbers as text; the code gets its characters, and not their values")
        return cls(str(data), content, size)

    @property
    def slowdown(self) -> float:
        """How many times the usual limit on a record's time these inputs may need."""
        return max((self.working_set or 0) / _BYTES_A_TIMEOUT, 1)

    def fill(self, size: int, seed: int = 0, start: int = 0) -> bytes:
        """The chosen data for an array, from its byte `start` on. Other seeds give other random bytes."""
        if self.content is None:
            return b"".join(map(random.Random(seed).randbytes, [*[MIB] * (size // MIB), size % MIB]))
        start %= len(self.content)
        return (self.content * -(-(start + size) // len(self.content)))[start : start + size]


def _size(text: str) -> int:
    found = re.fullmatch(rf"(\d{{1,12}}(?:\.\d+)?) *(?:([{_UNITS}])i?)?b?", text.strip().lower(), re.ASCII)
    size = found and int(float(found[1]) * 1024 ** (1 + _UNITS.index(found[2]) if found[2] else 0))
    if not size or not _LEAST_WORKING_SET_BYTES <= size <= MAX_WORKING_SET_BYTES:
        limits = f"from {_LEAST_WORKING_SET_BYTES} to {MAX_WORKING_SET_BYTES // MIB}M"
        raise InputError(f"--working-set is {text[:40]!r}; give bytes, as in 4096, 32K or 8M, {limits}")
    return size
