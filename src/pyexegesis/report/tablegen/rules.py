"""An opcode's whole rule, with fitted values in the cases that were measured."""

from collections.abc import Iterable, Mapping

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.classes import ClassValues, Fitter
from pyexegesis.model.predicates import AllOf
from pyexegesis.model.types import ClassTree, Resource, SchedClass, leaves
from pyexegesis.report.tablegen.syntax import Cases, NotPortable, predicate_text

_NOT_PORTABLE = (
    "The original has variants that only its C++ can choose. Keep them, with this as their default."
)


def checks_by_opcode(checks: Iterable[Check], cpu: str) -> dict[str, list[Check]]:
    by_opcode: dict[str, list[Check]] = {}
    for check in checks:
        if check.key.cpu == cpu and check.observation.opcode and not check.observation.is_fact:
            by_opcode.setdefault(check.observation.opcode, []).append(check)
    return by_opcode


def cases_of(tree: ClassTree, fitted: Mapping[int | None, ClassValues], fitter: Fitter) -> Cases:
    """Empty if there are no values at all. An InstRW replaces every variant, so all are written again."""
    ends = list(leaves(tree))
    values = [
        fitted.get(id(leaf)) or fitter.values_of(leaf) if isinstance(leaf, SchedClass) else fitted.get(None)
        for _, leaf in ends
    ]
    known = [(terms, each) for (terms, _), each in zip(ends, values, strict=True) if each]
    try:
        cases = [(predicate_text(AllOf(terms)), each) for terms, each in known[:-1]]
        if known and len(known) < len(ends):
            raise NotPortable
    except NotPortable:
        default = next(iter(fitted.values()), known[-1][1])
        return ((None, default._replace(remarks=(*default.remarks, _NOT_PORTABLE))),)
    return (*cases, *((None, each) for _, each in known[-1:]))


def remarks_of(cases: Cases) -> list[str]:
    return list(dict.fromkeys(remark for _, values in cases for remark in values.remarks))


def new_resources_of(many: Iterable[Cases]) -> list[Resource]:
    return sorted({resource for cases in many for _, values in cases for resource in values.new_resources})
