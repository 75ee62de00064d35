"""The output of `llvm-tblgen --dump-json`, indexed without decoding its records."""

from collections.abc import Collection
from functools import cache
from typing import Any, TypedDict

import msgspec

from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError

_VERSION = 1
REMEDY = "write it again with `llvm-tblgen --dump-json`"


class JsonDump:
    def __init__(self, data: bytes, path: StrPath) -> None:
        try:
            self._raw = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
            version = msgspec.json.decode(self._raw.pop("!tablegen_json_version"), type=int)
            if version != _VERSION:
                raise InputError(
                    f"{path}: TableGen JSON version {version}, where this pyexegesis reads "
                    f"version {_VERSION}; upgrade pyexegesis"
                )
            self._members = msgspec.json.decode(self._raw.pop("!instanceof"), type=dict[str, list[str]])
        except KeyError as error:
            raise InputError(f"{path}: JSON, but not a TableGen dump (no {error}); {REMEDY}") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not a whole TableGen dump ({error}); {REMEDY}") from error

    def __contains__(self, name: str) -> bool:
        return name in self._raw

    def members(self, class_name: str) -> Collection[str]:
        return self._members.get(class_name, ())

    def fields(self, name: str, keep: tuple[str, ...]) -> dict[str, Any]:
        return _decoder(keep).decode(self._raw[name])


@cache
def _decoder(keep: tuple[str, ...]) -> "msgspec.json.Decoder[dict[str, Any]]":
    if not keep:
        return msgspec.json.Decoder(dict[str, Any])
    kept = dict.fromkeys(["!anonymous", "!locs", "!superclasses", *keep], Any)
    return msgspec.json.Decoder(TypedDict("Kept", kept, total=False))  # type: ignore[operator]
