"""TableGen records, from a `.td` file or from the output of `llvm-tblgen --dump-json`."""

import codecs
import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from pyexegesis.core.files import MIB, StrPath, read_bytes
from pyexegesis.errors import InputError
from pyexegesis.tablegen.json_dump import REMEDY, JsonDump
from pyexegesis.tablegen.listing import Listing
from pyexegesis.tablegen.tblgen import list_records

MAX_DUMP_BYTES = 3072 * MIB
_DIGITS = re.compile(r"[0-9]+")
_T = TypeVar("_T")


class Dag(NamedTuple):
    operator: "Record"
    arguments: list[Any]  # records, dags, strings, integers, lists or None
    names: list[str | None]  # the `$name` of each argument


class Record:
    """One `def`. There is one object per name, so records compare and hash by identity.

    An accessor raises InputError, with the record's place, for a field that is absent or of another type.
    """

    __slots__ = ("_classes", "_fields", "_owner", "anonymous", "name", "place")

    def __init__(self, name: str, fields: dict[str, Any], owner: "Records") -> None:
        self.name = name
        self.anonymous = bool(fields.get("!anonymous"))
        # The last location is the outermost `defm`, where a multiclass's arguments are written.
        # Old LLVMs' JSON dumps have none.
        self.place = str(fields["!locs"][-1]) if fields.get("!locs") else ""
        self._classes = frozenset(fields["!superclasses"])
        self._fields = fields
        self._owner = owner

    def __repr__(self) -> str:
        return f"<Record {self.name}>"

    @property
    def inner_place(self) -> str:
        """Of the `def` itself, which a multiclass may hold."""
        return str(self._fields["!locs"][0]) if self.place else ""

    @property
    def label(self) -> str:
        """What to call it in a message: its name, or its class when it has none."""
        return str(self._fields["!superclasses"][-1]) if self.anonymous and self._classes else self.name

    @property
    def mention(self) -> str:
        """For a message about another record."""
        return f"{self.label} at {self.place}" if self.place else self.label

    @property
    def whereabouts(self) -> str:
        """For a message that has already said what the record is."""
        return f"at {self.place}" if self.place else f"({self.name})"

    def place_within(self, owner: "Record") -> str:
        """Equal anonymous values are one record, placed at the first, which may be another owner's."""
        (file, _, line), (owner_file, _, owner_line) = self.place.rpartition(":"), owner.place.rpartition(":")
        inside = file == owner_file and numeric_order(line) >= numeric_order(owner_line)
        return self.place if inside or not self.anonymous else owner.place

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place or self._owner.path}: {self.label}: {message}")

    def is_a(self, class_name: str) -> bool:
        return class_name in self._classes

    def has(self, field: str) -> bool:
        """Whether the field exists and is set (not `?`)."""
        return self._fields.get(field) is not None

    def value(self, field: str) -> Any:
        """The field with references followed; None when it is absent or unset."""
        return self._follow(self._fields.get(field))

    def integer(self, field: str) -> int:
        return self._checked(field, self._fields.get(field), int)

    def flag(self, field: str) -> bool:
        """False when the bit is unset, or absent because this LLVM is older than the field."""
        return self._fields.get(field) == 1

    def text(self, field: str) -> str:
        return self._checked(field, self._fields.get(field), str)

    def record(self, field: str) -> "Record":
        return self._checked(field, self.value(field), Record)

    def optional_record(self, field: str) -> "Record | None":
        return self.record(field) if self.has(field) else None

    def dag(self, field: str) -> Dag:
        return self._checked(field, self.value(field), Dag)

    def records(self, field: str) -> list["Record"]:
        """Empty when the list is unset or absent."""
        return self._list(field, Record)

    def integers(self, field: str) -> list[int]:
        return self._list(field, int)

    def texts(self, field: str) -> list[str]:
        return self._list(field, str)

    def _list(self, field: str, kind: type[_T]) -> list[_T]:
        items = self.value(field)
        if items is None:
            return []
        return [self._checked(field, item, kind) for item in self._checked(field, items, list)]

    def _checked(self, field: str, value: object, kind: type[_T]) -> _T:
        if isinstance(value, kind):
            return value
        state = "is not set" if value is None else "has an unexpected type"
        raise self.error(f"field {field} {state}; give it a value of type {kind.__name__.lower()}")

    def _follow(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._follow(item) for item in value]
        if not isinstance(value, dict):
            return value
        try:
            if value["kind"] == "def":
                return self._owner[value["def"]]
            if value["kind"] == "dag":
                return Dag(
                    self._owner[value["operator"]["def"]],
                    [self._follow(argument) for argument, _ in value["args"]],
                    [name for _, name in value["args"]],
                )
        except (KeyError, TypeError, ValueError) as error:
            raise self.error(f"damaged value in the dump; {REMEDY}") from error
        return None  # an expression that TableGen could not evaluate


class Records:
    """All records of a target. Each is decoded when first used: most of a dump is selection patterns."""

    def __init__(self, source: JsonDump | Listing, path: StrPath) -> None:
        self.path = os.fspath(path)
        self._source = source
        self._decoded: dict[str, Record] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._source

    def __getitem__(self, name: str) -> Record:
        return self._decoded.get(name) or self._decode(name, ())

    def names(self, class_name: str) -> list[str]:
        """The names of the records derived from a class, in LLVM's order, with nothing decoded."""
        return sorted(self._source.members(class_name), key=numeric_order)

    def of_class(self, class_name: str, keep: tuple[str, ...] = ()) -> list[Record]:
        """`keep` names the only fields that will ever be read: an instruction can have over a hundred."""
        return [self._decoded.get(name) or self._decode(name, keep) for name in self.names(class_name)]

    def _decode(self, name: str, keep: tuple[str, ...]) -> Record:
        try:
            record = self._decoded[name] = Record(name, self._source.fields(name, keep), self)
        except (LookupError, TypeError, ValueError, RecursionError) as error:
            raise InputError(f"{self.path}: record {name} is missing or damaged; {REMEDY}") from error
        return record


def numeric_order(name: str) -> str:
    """A sort key for LLVM's order of records, in which a longer run of digits is the greater."""
    return _DIGITS.sub(lambda digits: f"{len(digits[0]):03}{digits[0]}", name)


def load_records(
    path: StrPath, include_paths: Iterable[StrPath] = (), tblgen: StrPath | None = None
) -> Records:
    """Read a JSON dump, or run llvm-tblgen on TableGen source; the content tells which it is."""
    data = read_bytes(path, MAX_DUMP_BYTES).removeprefix(codecs.BOM_UTF8)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path}:1: UTF-16 text; save the file as UTF-8")
    if re.match(rb"\s*[{\[]", data) or os.fspath(path).lower().endswith(".json"):
        return Records(JsonDump(data, path), path)
    return Records(Listing(list_records(data, path, include_paths, tblgen), path), path)
