"""The container of all generated data: named JSON values, each compressed alone and read on demand.

A file is the magic line, the size of the index, the index, then the entries. The index and each
entry are zlib streams of JSON, and zlib's checksums catch a damaged file.
"""

import json
import os
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Any

from pyexegesis.core.files import MIB, StrPath, read_bytes
from pyexegesis.errors import InputError

MAGIC = b"pyexegesis pack 1\n"
DATA_DIR = os.path.join(os.path.dirname(__file__), "data")
# Far beyond any real file. They bound the memory that a damaged one can take.
MAX_FILE_BYTES = 64 * MIB
MAX_ENTRY_BYTES = 64 * MIB
_SIZE_BYTES = 4


def bundled_path(name: str) -> str:
    return os.path.join(DATA_DIR, f"{name}.pack")


def pack(kind: str, version: int, entries: Mapping[str, Any]) -> bytes:
    """The file for `entries`. `version` numbers the layout of this `kind` of entries."""
    blobs = {name: _compress(value) for name, value in entries.items()}
    spans, end = {}, 0
    for name, blob in blobs.items():
        spans[name] = (end, end + len(blob))
        end += len(blob)
    index = _compress({"kind": kind, "version": version, "entries": spans})
    return b"".join([MAGIC, len(index).to_bytes(_SIZE_BYTES, "little"), index, *blobs.values()])


def _compress(value: object) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 9)


def split_file(data: bytes) -> tuple[memoryview, memoryview]:
    """The compressed index, and the entries."""
    start = len(MAGIC) + _SIZE_BYTES
    end = start + int.from_bytes(data[len(MAGIC) : start], "little")
    return memoryview(data)[start:end], memoryview(data)[end:]


class Pack(Mapping[str, Any]):
    """The entries of a file. Each look-up decodes afresh, so keep what you need again."""

    def __init__(self, data: bytes, kind: str, version: int, origin: StrPath = "<memory>") -> None:
        self._origin = origin
        if not data.startswith(MAGIC):
            raise InputError(f"{origin}: not a pyexegesis {kind} file, or one from another release")
        index, self._body = split_file(data)
        match self._decode(index):
            case {"kind": found_kind, "version": found_version, "entries": dict(spans)}:
                self._spans: dict[str, object] = spans
            case _:
                raise self._damaged()
        if (found_kind, found_version) != (kind, version):
            raise InputError(
                f"{origin}: holds {found_kind!r} data of version {found_version!r}, where {kind!r} data of"
                f" version {version} is needed; make the file again with this release"
            )

    @classmethod
    def open(cls, path: StrPath, kind: str, version: int) -> "Pack":
        return cls(read_bytes(path, MAX_FILE_BYTES), kind, version, path)

    def __getitem__(self, name: str) -> Any:
        match self._spans[name]:
            case [int(start), int(end)]:
                return self._decode(self._body[start:end])
        raise self._damaged()

    def __contains__(self, name: object) -> bool:
        return name in self._spans

    def __iter__(self) -> Iterator[str]:
        return iter(self._spans)

    def __len__(self) -> int:
        return len(self._spans)

    def _decode(self, blob: bytes | memoryview) -> Any:
        stream = zlib.decompressobj()
        try:
            text = stream.decompress(blob, MAX_ENTRY_BYTES)
            if stream.eof:
                return json.loads(text)
        except (zlib.error, ValueError, RecursionError) as error:
            raise self._damaged() from error
        raise self._damaged()

    def _damaged(self) -> InputError:
        return InputError(f"{self._origin}: the file is damaged or cut short; make or copy it again")


def split_rows(name: str, rows: Mapping[str, Any], rows_per_block: int = 256) -> dict[str, Any]:
    """Entries that hold a large table in sorted blocks, for `Rows` to read."""
    keys = sorted(rows)
    blocks = [keys[start : start + rows_per_block] for start in range(0, len(keys), rows_per_block)]
    return {name: [block[0] for block in blocks]} | {
        f"{name}/{number}": {key: rows[key] for key in block} for number, block in enumerate(blocks)
    }


class Rows(Mapping[str, Any]):
    """A table from `split_rows`, in order of its keys. A look-up decodes one block, once."""

    def __init__(self, entries: Mapping[str, Any], name: str) -> None:
        self._entries, self._name = entries, name
        self._first_keys: list[str] = entries[name]
        self._blocks: dict[int, dict[str, Any]] = {-1: {}}
        self._latest = self._blocks[-1]

    def _block(self, number: int) -> dict[str, Any]:
        if number not in self._blocks:
            self._blocks[number] = self._entries[f"{self._name}/{number}"]
        return self._blocks[number]

    def __getitem__(self, key: str) -> Any:
        # A sweep asks for neighbours.
        if key not in (block := self._latest):
            block = self._latest = self._block(bisect_right(self._first_keys, key) - 1)
        return block[key]

    def release(self, key: str) -> None:
        """For a row that the caller has made something of, and keeps. It is None from now on."""
        self._block(bisect_right(self._first_keys, key) - 1)[key] = None

    def __iter__(self) -> Iterator[str]:
        for number in range(len(self._first_keys)):
            yield from self._block(number)

    def __len__(self) -> int:
        return sum(len(self._block(number)) for number in range(len(self._first_keys)))
