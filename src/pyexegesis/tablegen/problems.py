"""The faults of a target. llvm-tblgen stops at the first; the import notes each and goes on."""

from pyexegesis.model.types import Problem
from pyexegesis.tablegen.records import Record, numeric_order


class Fault(Exception):
    """A fault that leaves one scheduling class without figures."""

    def __init__(self, kind: str, subject: Record, message: str, at: Record | None = None) -> None:
        super().__init__(message)
        self.kind, self.subject, self.message, self.at = kind, subject, message, at


class Problems:
    """Each problem once."""

    def __init__(self) -> None:
        self.found: dict[Problem, None] = {}

    def add(
        self, kind: str, model: str | None, subject: Record, message: str, at: Record | None = None
    ) -> None:
        """`at` is the record to edit, when that is not the subject."""
        self.found[Problem(kind, model, subject.label, message, (at or subject).place)] = None

    def by_place(self) -> list[Problem]:
        return sorted(self.found, key=lambda problem: numeric_order(problem.location))

    def add_fault(self, model: str, fault: Fault) -> None:
        self.add(fault.kind, model, fault.subject, fault.message, fault.at)
