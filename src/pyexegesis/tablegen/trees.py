"""Each scheduling class of one model as a decision tree with figures at its leaves."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from pyexegesis.sched.predicates import Predicate
from pyexegesis.sched.types import ClassTree, Invalid, Origin, SchedClass, Variant
from pyexegesis.tablegen.classes import InstructionClass, Signature
from pyexegesis.tablegen.conditions import Compiler, all_of
from pyexegesis.tablegen.figures import Summer
from pyexegesis.tablegen.operands import MAX_NESTING, WriteTable, circular, flatten
from pyexegesis.tablegen.origins import Tracer
from pyexegesis.tablegen.problems import Fault
from pyexegesis.tablegen.records import Record
from pyexegesis.tablegen.resources import ResourceTable
from pyexegesis.tablegen.scope import Scope
from pyexegesis.tablegen.variants import Expander, Selection, Transition


class _Source(NamedTuple):
    record: Record | None  # an InstRW, an ItinRW, or None for the instruction's own list
    selection: Selection


class TreeBuilder:
    def __init__(
        self, scope: Scope, classes: Sequence[InstructionClass], writes: WriteTable, compiler: Compiler
    ) -> None:
        self._scope = scope
        self._compiler = compiler
        self._expander = Expander(scope, writes)
        self._selections = {
            record: Selection.of(Signature.of(record, "OperandReadWrites"))
            for record in scope.owned("InstRW", "ItinRW")
        }
        self._expanded: dict[Selection, list[Transition]] = {}
        self._trees: dict[tuple[_Source, ...], ClassTree] = {}
        self._totals: dict[Selection, SchedClass | Invalid] = {}
        borrowed = self._borrowed(classes)
        declared = [
            *scope.owned("WriteRes", "SchedWriteRes"),
            *(b for b in borrowed if b.is_a("SchedWriteRes")),
        ]
        self.has_classes = bool(declared or scope.owned("ItinRW"))
        self.resources = ResourceTable(scope, declared)
        self._summer = Summer(
            scope, self.resources, writes, [*scope.owned("ReadAdvance", "SchedReadAdvance"), *borrowed]
        )
        self._tracer = Tracer(scope, self.resources)

    def tree(self, group: InstructionClass) -> ClassTree:
        if not self.has_classes:
            return Invalid(group.name, f"{self._scope.name} has no per-operand model")
        try:
            sources = self._sources(group)
            if sources not in self._trees:
                self._trees[sources] = self._from_sources(sources)
        except Fault as fault:
            self._scope.report_fault(fault)
            return Invalid(group.name, fault.message)
        if self._scope.model in group.contested:
            return Invalid(group.name, f"several InstRWs of {self._scope.name} match it; see `model check`")
        return self._trees[sources]._replace(name=group.name)  # type: ignore[call-arg]

    def _sources(self, group: InstructionClass) -> tuple[_Source, ...]:
        """The InstRW or else the instruction's own list, and then the ItinRW if there is one."""
        instrw = group.instrws.get(self._scope.model)
        own = _Source(instrw, self._selections[instrw] if instrw else Selection.of(group.signature))
        itinrw = self._scope.itinrw(group.itinerary)
        return (own, _Source(itinrw, self._selections[itinrw])) if itinrw else (own,)

    def _transitions(self, selection: Selection) -> list[Transition]:
        if selection not in self._expanded:
            self._expanded[selection] = self._expander.transitions(selection)
        return self._expanded[selection]

    def _variant_sources(self, sources: Sequence[_Source]) -> list[_Source]:
        """LLVM tries an ItinRW's variants first, even where its plain writes would be overridden."""
        candidates = [each for each in reversed(sources) if each.record or each.selection.writes]
        return [each for each in candidates if self._transitions(each.selection)]

    def _from_sources(self, sources: Sequence[_Source]) -> ClassTree:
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
        if selection not in self._totals:
            self._totals[selection] = self._summer.total(selection)
        total = self._totals[selection]
        return total._replace(origins=origins) if isinstance(total, SchedClass) else total

    def _borrowed(self, classes: Iterable[InstructionClass]) -> list[Record]:
        """What variants and ItinRWs select: it counts as this model's, whichever model declares it."""
        selections: dict[Selection, None] = {}
        for group in classes:
            with suppress(Fault):  # reported when the class's tree is built
                sources = self._sources(group)
                selections |= dict.fromkeys(source.selection for source in sources[1:])
                for source in self._variant_sources(sources):
                    selections |= dict.fromkeys(
                        each.selection for each in self._transitions(source.selection)
                    )
        found: list[Record] = []
        for selection in selections:
            with suppress(Fault):
                steps = [step for operand in selection.writes + selection.reads for step in operand]
                found += [plain for step in steps for plain in flatten(step, self._scope.alias)]
        return list(dict.fromkeys(found))


def _is_default(predicate: Record) -> bool:
    return predicate.is_a("MCSchedPredicate") and predicate.record("Pred").is_a("MCTrue")
