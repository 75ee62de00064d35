"""The public record of `machine`: one fact about a core, and what a model says of it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, cast

from pyexegesis.core.measurement import FORMAT_VERSION, Bound, Kind, Measurement, Source, Status, Verdict
from pyexegesis.isa import ArchName

_TRUE_OR_FALSE = frozenset(
    {"zero_idiom", "dependency_breaker", "eliminated_move", "fusion", "memory_renaming", "stack_engine"}
)


class Fact(NamedTuple):
    kind: Kind
    name: str
    value: bool | int | float | None  # None unless `status` is ok
    bound: Bound | None
    model: bool | int | float | None
    verdict: Verdict | None
    uncertainty: float | None
    status: Status
    reason: str | None
    notes: tuple[str, ...]
    related: Mapping[str, float | str]
    asm: tuple[str, ...]
    instructions: tuple[str, ...]  # that the model was asked about
    cpu: str
    arch: ArchName
    source: Source | None
    model_id: str | None

    @classmethod
    def of(cls, record: Measurement) -> Self:
        """From a record whose mode is a kind of fact."""
        kind, name = cast(Kind, record.mode), record.name or record.label
        value = typed(kind, name, record.value if record.status == "ok" else None)
        own = {"kind": kind, "name": name, "value": value, "model": typed(kind, name, record.model)}
        own["related"] = record.details.get("related", {})
        return cls._make(own[key] if key in own else getattr(record, key) for key in cls._fields)

    @property
    def is_noteworthy(self) -> bool:
        """A parameter always is. Anything else is if the core has it, or the model says so."""
        return self.kind == "parameter" or bool(self.value or self.model)

    def as_record(self) -> dict[str, Any]:
        return self._asdict() | {"format_version": FORMAT_VERSION}


def as_result_record(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record of `machine` with the keys that a validation stores it under."""
    related = record.get("related") or {}
    numbers = {key: float(record[key]) for key in ("value", "model") if isinstance(record.get(key), bool)}
    # A set of ports goes under its blocker's name, which lasts however the ports are numbered.
    opcodes = related.get("opcodes") if isinstance(related, Mapping) else None
    subject = str(opcodes).partition(" ")[0] if opcodes else record.get("name")
    return {**record, **numbers, "mode": record["kind"], "opcode": subject, "details": {"related": related}}


def typed(kind: str, name: str, value: float | None) -> bool | int | float | None:
    """A result file has 1 and 0 for true and false, and a decimal point in every count."""
    if value is None:
        return None
    if not _TRUE_OR_FALSE.isdisjoint((kind, name)):
        return bool(value)
    return int(value) if value == int(value) else value
