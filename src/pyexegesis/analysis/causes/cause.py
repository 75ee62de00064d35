"""A cause: the one definition of a model's source whose edit fixes some findings."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.edit import NO_EDIT, Edit
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.analysis.ranking import impact_of
from pyexegesis.model.definitions import Definition


class Cause(NamedTuple):
    cpu: str
    definition: Definition
    findings: list[Check]  # the weightiest first
    edit: str  # in words
    removes: int  # of its findings, by this edit and no other
    breaks: int  # values that agree now, and would differ
    overrides: list[str]  # opcodes that no value of the definition fits, so that they get their own
    # The share that it removes of all opcodes' error, with each weighted by how often compilers emit it.
    compiled_share: float
    code_gain: float | None  # the fall in the mean relative error of measured code, if there is any
    values: Edit = NO_EDIT  # the edit, as `model patch` writes it
    fit: Fit | None = None  # of the whole model, of which the edit is a part

    @property
    def name(self) -> str:
        """As a finding gives it."""
        _, name, location = self.definition
        return f"{name} ({location})" if location else name

    @property
    def opcodes(self) -> list[str]:
        return list(dict.fromkeys(check.key.subject for check in self.findings if check.observation.opcode))


def causes_by_class(findings: Iterable[Check]) -> list[Cause]:
    """Where the model that judged them is not at hand."""
    members: dict[tuple[str, str], list[Check]] = defaultdict(list)
    for check in findings:
        if check.observation.opcode:
            members[check.key.cpu, check.sched_class].append(check)
    return [
        Cause(cpu, Definition("class", name), weightiest_first(checks), "", 0, 0, [], 0.0, None)
        for (cpu, name), checks in members.items()
    ]


def weightiest_first(findings: Iterable[Check]) -> list[Check]:
    return sorted(findings, key=lambda check: -impact_of(check))
