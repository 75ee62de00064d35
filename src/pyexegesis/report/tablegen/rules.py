"""A fit as InstRWs, which need no source to edit."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from pyexegesis.analysis.fitting.definitions import Totals, has_more_than_values
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.model.predicates import AllOf
from pyexegesis.model.types import Resource, SchedClass, leaves
from pyexegesis.patch import syntax
from pyexegesis.patch.overrides import Lister
from pyexegesis.report.tablegen.predicates import NotPortable, predicate_text
from pyexegesis.tablegen.source.document import with_names

Cases = tuple[tuple[str | None, Totals], ...]
"""Values under MCInstPredicates, of which the first that holds decides. None always holds."""
_LOST = "The original has variants, forwarding or flags that are not written here. Carry them over by hand."


def cases_of(fit: Fit, opcode: str) -> tuple[Cases, str]:
    """An InstRW replaces every variant, so all are written again. A remark says if any is lost."""
    ends = list(leaves(fit.model.rules[opcode].tree))
    known = [(terms, leaf) for terms, leaf in ends if isinstance(leaf, SchedClass)]
    if not known:
        return (), ""
    is_lost = any(
        has_more_than_values(leaf) or any(each.write_id for each in leaf.advances) for _, leaf in known
    )
    try:
        guarded = [(predicate_text(AllOf(terms)), fit.totals(opcode, leaf)) for terms, leaf in known[:-1]]
    except NotPortable:
        guarded, is_lost = [], True
    return (*guarded, (None, fit.totals(opcode, known[-1][1]))), _LOST * (is_lost or len(known) < len(ends))


class Rules:
    """`renames` has the names under which resources are written."""

    def __init__(self, fit: Fit, prefix: str, renames: Mapping[str, str]) -> None:
        self._names = syntax.Names(fit.model, lambda _: False, prefix)
        self._lister = Lister(self._names, fit.definitions.reads, renames)
        self._renames = renames

    def mapping(self, cases: Cases, opcodes: Collection[str]) -> list[str]:
        """The definitions that are new, and the InstRW. Its reads are the last case's."""
        lists = [self._lister.writes(totals) for _, totals in cases]
        reads = [self._lister.read(cycles) for cycles in cases[-1][1].advances]
        lines = [self._renamed(line) for line in self._lister.take_definitions()]
        if len(cases) == 1:
            return [*lines, *syntax.instrw([*lists[0], *reads], opcodes)]
        name = self._names.free(f"Write{min(opcodes)}")
        conditions = [f"MCSchedPredicate<{text}>" if text else "NoSchedPred" for text, _ in cases]
        variant = syntax.variant(name, list(zip(conditions, lists, strict=True)))
        return [*lines, *variant, *syntax.instrw([name, *reads], opcodes)]

    def resources(self, resources: Iterable[Resource]) -> list[str]:
        """TableGen wants a resource defined before those that name it."""
        given = {each.name: each for each in resources}

        def depth(each: Resource) -> int:
            return 1 + depth(given[each.super_resource]) if each.super_resource in given else 0

        ordered = sorted(given.values(), key=lambda each: (bool(each.members), depth(each)))
        return [self._renamed(line) for each in ordered for line in syntax.resource_definition(each)]

    def _renamed(self, line: str) -> str:
        return with_names(line, lambda name: self._renames.get(name, name))


def in_model(model: str, lines: Sequence[str]) -> list[str]:
    return [f"let SchedModel = {syntax.identifier(model.partition('.')[0])} in {{", "", *lines, "", "}"]
