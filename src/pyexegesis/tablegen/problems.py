"""The faults of a target. llvm-tblgen stops at the first; the import notes each and goes on."""

from pyexegesis.model.types import Problem
from pyexegesis.tablegen.records import Record


class Fault(Exception):
    """A fault that leaves one scheduling class without values."""

    def __init__(self, kind: str, subject: Record, message: str, at: Record | None = None) -> None:
        super().__init__(message)
        self.kind, self.subject, self.message, self.at = kind, subject, message, at


class Problems(dict[Problem, None]):
    """Each problem once, in the order in which they were found."""

    def add(
        self, model: str | None, kind: str, subject: Record, message: str, at: Record | None = None
    ) -> None:
        """`at` is the record to edit, when that is not the subject."""
        self[Problem(kind, model, subject.label, message, (at or subject).place)] = None
