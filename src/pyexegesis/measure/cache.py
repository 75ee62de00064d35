"""What was measured of a host, in the user's cache directory. What cannot be read is measured again."""

import contextlib
import os
import zlib
from collections.abc import Mapping
from typing import Generic, TypeVar

import msgspec

from pyexegesis.core.files import cache_directory

_MOST_BYTES = 1 << 20  # ours have a few thousand, so a larger file is another's
_Value = TypeVar("_Value")


class _Stored(msgspec.Struct):
    format_version: int
    key: dict[str, str]
    boot: str
    checksum: int
    value: msgspec.Raw


class HostCache(Generic[_Value]):
    folder: str
    format_version: int  # raise it whenever the same host would be measured differently
    kind: type[_Value]

    def __init__(self, key: Mapping[str, str], boot: str = "") -> None:
        """`key` is all that the value depends on. One from another `boot` is replaced, so none pile up."""
        self.key, self.boot = dict(key), boot

    @property
    def path(self) -> str:
        return os.path.join(
            cache_directory(), self.folder, f"{checksum([self.format_version, self.key]):08x}.json"
        )

    def load(self) -> _Value | None:
        try:
            with open(self.path, "rb") as file:
                stored = msgspec.json.decode(file.read(_MOST_BYTES), type=_Stored)
            value = msgspec.json.decode(stored.value, type=self.kind)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError):
            return None
        return value if stored == self._stored(value) else None

    def save(self, value: _Value) -> None:
        with contextlib.suppress(OSError):
            write_whole(self.path, msgspec.json.encode(self._stored(value)))

    def _stored(self, value: _Value) -> _Stored:
        content = msgspec.Raw(msgspec.json.encode(value))
        return _Stored(self.format_version, self.key, self.boot, checksum(value), content)


def write_whole(path: str, content: bytes) -> None:
    """Or not at all, so that a reader never sees a part, whoever else is writing."""
    if not os.path.isabs(path):  # there is no home directory
        return
    draft = f"{path}.{os.urandom(4).hex()}.partial"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(draft, "xb") as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def checksum(value: object) -> int:
    return zlib.crc32(msgspec.json.encode(value))
