"""Each scheduling class of one model as a decision tree with values at its leaves."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, TypeAlias

from pyexegesis.model.predicates import Predicate, all_of
from pyexegesis.model.types import ClassTree, Invalid, Origin, SchedClass, Variant
from pyexegesis.tablegen.classes import InstructionClass
from pyexegesis.tablegen.conditions import Compiler
from pyexegesis.tablegen.operands import MAX_NESTING, Selection, WriteTable, circular, flatten
from pyexegesis.tablegen.origins import Tracer
from pyexegesis.tablegen.problems import Fault
from pyexegesis.tablegen.records import Record
from pyexegesis.tablegen.resources import ResourceTable
from pyexegesis.tablegen.scope import ModelScope
from pyexegesis.tablegen.totals import Summer
from pyexegesis.tablegen.variants import Expander, Transition


class _Mapping(NamedTuple):
    record: Record | None  # an InstRW, an ItinRW, or None for the instruction's own list
    selection: Selection


# What decides a class's values in one model: its InstRW, its itinerary class and its own list.
_Key: TypeAlias = tuple[Record | None, Record, Selection]


class TreeBuilder:
    def __init__(
        self, scope: ModelScope, classes: Sequence[InstructionClass], writes: WriteTable, compiler: Compiler
    ) -> None:
        self._scope = scope
        self._compiler = compiler
        self._transitions = cache(Expander(scope, writes).transitions)
        self._listed = cache(lambda record: Selection.of(record, "OperandReadWrites"))
        self._trees: dict[_Key, Variant | SchedClass | Invalid] = {}
        borrowed = self._borrowed(dict.fromkeys(map(self._key, classes)))
        declared = [
            *scope.owned("WriteRes", "SchedWriteRes"),
            *(b for b in borrowed if b.is_a("SchedWriteRes")),
        ]
        self.has_classes = bool(declared or scope.owned("ItinRW"))
        self.resources = ResourceTable(scope, declared)
        advances = [*scope.owned("ReadAdvance", "SchedReadAdvance"), *borrowed]
        self._total = cache(Summer(scope, self.resources, writes, advances).total)
        self._tracer = Tracer(scope, self.resources)

    def tree(self, group: InstructionClass) -> ClassTree:
        if not self.has_classes:
            return Invalid(group.name, f"{self._scope.name} has no per-operand model")
        key = self._key(group)
        if key not in self._trees:
            try:
                self._trees[key] = self._from_sources(self._sources(key))
            except Fault as fault:
                self._scope.report_fault(fault)
                self._trees[key] = Invalid("", fault.message)
        if self._scope.model in group.contested:
            return Invalid(group.name, f"several InstRWs of {self._scope.name} match it; see `model check`")
        return self._trees[key]._replace(name=group.name)

    def _key(self, group: InstructionClass) -> _Key:
        instrw = group.instrws.get(self._scope.model)
        return instrw, group.itinerary, Selection() if instrw else group.selection

    def _sources(self, key: _Key) -> tuple[_Mapping, ...]:
        """The InstRW or else the instruction's own list, and then the ItinRW if there is one."""
        instrw, itinerary, selection = key
        own = _Mapping(instrw, self._listed(instrw) if instrw else selection)
        itinrw = self._scope.itinrw(itinerary)
        return (own, _Mapping(itinrw, self._listed(itinrw))) if itinrw else (own,)

    def _variant_sources(self, sources: Sequence[_Mapping]) -> list[_Mapping]:
        """LLVM tries an ItinRW's variants first, even where its plain writes would be overridden."""
        candidates = [each for each in reversed(sources) if each.record or each.selection.writes]
        return [each for each in candidates if self._transitions(each.selection)]

    def _from_sources(self, sources: Sequence[_Mapping]) -> Variant | SchedClass | Invalid:
        if varying := self._variant_sources(sources):
            transitions = [each for source in varying for each in self._transitions(source.selection)]
            return Variant(
                "", self._cases(transitions, 0), tuple(self._tracer.mapping(*each) for each in varying)
            )
        record, selection = sources[0]
        if not selection.writes and len(sources) > 1:
            record, by_itinerary = sources[1]
            selection = Selection(by_itinerary.writes, selection.reads + by_itinerary.reads)
        return self._leaf(selection, (self._tracer.mapping(record, selection),))

    def _cases(
        self, transitions: Iterable[Transition], depth: int
    ) -> tuple[tuple[Predicate, ClassTree], ...]:
        guarded, default = [], []
        for transition in transitions:
            condition = all_of(self._compiler.compile(choice.predicate) for choice in transition.choices)
            case = condition, self._inferred(transition, depth)
            # The last unconditional case is the default, wherever it is written.
            if all(_is_default(choice.predicate) for choice in transition.choices):
                default = [case]
            elif condition is not False:
                guarded.append(case)
        return tuple(guarded + default)

    def _inferred(self, transition: Transition, depth: int) -> ClassTree:
        selection = transition.selection
        chosen = tuple(dict.fromkeys(map(self._tracer.choice, transition.choices)))
        if depth > MAX_NESTING:
            raise circular(transition.choices[0].variant)
        if selection.writes and (further := self._transitions(selection)):
            return Variant(selection.name, self._cases(further, depth + 1), chosen)
        return self._leaf(selection, chosen + self._tracer.operands(selection))

    def _leaf(self, selection: Selection, origins: tuple[Origin, ...]) -> SchedClass | Invalid:
        total = self._total(selection)
        return total._replace(origins=origins) if isinstance(total, SchedClass) else total

    def _borrowed(self, keys: Iterable[_Key]) -> list[Record]:
        """What variants and ItinRWs select: it counts as this model's, whichever model declares it."""
        selections: dict[Selection, None] = {}
        for key in keys:
            with suppress(Fault):  # reported when the class's tree is built
                sources = self._sources(key)
                selections |= dict.fromkeys(source.selection for source in sources[1:])
                for source in self._variant_sources(sources):
                    selections |= dict.fromkeys(
                        each.selection for each in self._transitions(source.selection)
                    )
        found: list[Record] = []
        for selection in selections:
            with suppress(Fault):
                found += [plain for step in selection.steps for plain in flatten(step, self._scope.alias)]
        return list(dict.fromkeys(found))


def _is_default(predicate: Record) -> bool:
    return predicate.is_a("MCSchedPredicate") and predicate.record("Pred").is_a("MCTrue")
