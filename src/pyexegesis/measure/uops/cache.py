"""Surveys kept in the user's cache directory. One that cannot be read or written is made again."""

import contextlib
import os
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from pyexegesis.core.files import cache_directory
from pyexegesis.measure.uops.survey import Survey

# Raise it whenever the same host would be surveyed differently.
FORMAT_VERSION = 2
_MOST_BYTES = 1 << 20  # a survey has a few thousand, so a larger file is not ours

Key = Mapping[str, str]
"""All that a survey depends on."""


class _Stored(msgspec.Struct):
    format_version: int
    key: dict[str, str]
    boot: str
    checksum: int
    survey: Survey


class SurveyCache(NamedTuple):
    key: Key
    boot: str = ""  # a survey from another is replaced, so that files do not pile up

    @property
    def path(self) -> str:
        return os.path.join(
            cache_directory(), "blockers", f"{_checksum([FORMAT_VERSION, self.key]):08x}.json"
        )

    def load(self) -> Survey | None:
        try:
            with open(self.path, "rb") as file:
                stored = msgspec.json.decode(file.read(_MOST_BYTES), type=_Stored)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError):
            return None
        return stored.survey if stored == self._stored(stored.survey) else None

    def save(self, survey: Survey) -> None:
        """Whole or not at all, so that a reader never sees a part, whoever else is writing."""
        path = self.path
        if not os.path.isabs(path):  # there is no home directory
            return
        draft = f"{path}.{os.urandom(4).hex()}.partial"
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(draft, "xb") as file:
                file.write(msgspec.json.encode(self._stored(survey)))
            os.replace(draft, path)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(draft)

    def _stored(self, survey: Survey) -> _Stored:
        return _Stored(FORMAT_VERSION, dict(self.key), self.boot, _checksum(survey), survey)


def _checksum(value: object) -> int:
    return zlib.crc32(msgspec.json.encode(value))
