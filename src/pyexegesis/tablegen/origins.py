"""The chain from a class through its reads and writes to resources, with the place of each link."""

from pyexegesis.model.types import Origin
from pyexegesis.tablegen.operands import Selection
from pyexegesis.tablegen.problems import Fault
from pyexegesis.tablegen.records import Record
from pyexegesis.tablegen.resources import ResourceTable
from pyexegesis.tablegen.scope import ModelScope
from pyexegesis.tablegen.variants import Choice

_OPERAND_KINDS = ("SchedWriteVariant", "SchedReadVariant", "WriteSequence", "SchedWrite", "SchedRead")
_DEFINITION_KINDS = ("WriteRes", "SchedWriteRes", "ReadAdvance", "SchedReadAdvance")
_FLAGS = ("BeginGroup", "EndGroup", "SingleIssue", "RetireOOO", "Unsupported")


class Tracer:
    """Classes that share a read or write share its Origin."""

    def __init__(self, scope: ModelScope, resources: ResourceTable) -> None:
        self._scope = scope
        self._resources = resources
        self._traced: dict[Record, Origin] = {}

    def operands(self, selection: Selection) -> tuple[Origin, ...]:
        return tuple(
            self._operand(steps[0])
            if len(steps) == 1
            else Origin(
                "WriteSequence", "", detail="selected together", children=tuple(map(self._operand, steps))
            )
            for steps in (*selection.writes, *selection.reads)
        )

    def mapping(self, source: Record | None, selection: Selection) -> Origin:
        """An InstRW, an ItinRW or, for None, the instruction's own list."""
        if source is None:
            return Origin(
                "SchedRW", "", detail="the instruction's own list", children=self.operands(selection)
            )
        return _origin(source, ("InstRW", "ItinRW"), children=self.operands(selection))

    def choice(self, choice: Choice) -> Origin:
        predicate = choice.predicate
        if predicate.anonymous and predicate.is_a("MCSchedPredicate"):
            predicate = predicate.record("Pred")
        detail = "otherwise" if predicate.name == "NoSchedPred" else f"if {predicate.mention}"
        return Origin("SchedVar", choice.variant.label, choice.case.place_within(choice.variant), detail)

    def _operand(self, operand: Record) -> Origin:
        if operand not in self._traced:
            self._traced[operand] = bare = _origin(operand, _OPERAND_KINDS)  # what a loop of aliases ends in
            try:
                self._traced[operand] = self._trace(operand, bare)
            except Fault as fault:
                self._traced[operand] = bare._replace(detail=fault.message)
        return self._traced[operand]

    def _trace(self, operand: Record, bare: Origin) -> Origin:
        if alias := self._scope.alias(operand) or self._scope.definition_alias(operand):
            link = _origin(alias, ("SchedAlias",), children=(self._operand(alias.record("AliasRW")),))
            return bare._replace(children=(link,))
        if operand.is_a("SchedVariant"):
            return bare._replace(detail="variadic" if operand.flag("Variadic") else "")
        if operand.is_a("WriteSequence"):
            repeat = operand.integer("Repeat")
            steps = tuple(map(self._operand, operand.records("Writes")))
            return bare._replace(detail=f"{repeat} times" if repeat != 1 else "", children=steps)
        definition = self._scope.definition(operand)
        if definition is None:
            return bare
        return (
            self._definition(definition)
            if definition is operand
            else bare._replace(children=(self._definition(definition),))
        )

    def _definition(self, definition: Record) -> Origin:
        flags = [flag for flag in _FLAGS if definition.flag(flag)]
        if definition.is_a("ProcReadAdvance"):
            producers = ", ".join(write.label for write in definition.records("ValidWrites")) or "any write"
            advance = f"advance {definition.integer('Cycles')} from {producers}"
            tunables = definition.integers("CycleTunables")
            return _origin(
                definition,
                _DEFINITION_KINDS,
                ", ".join([advance, *[f"plus {tunables}"] * bool(tunables), *flags]),
            )
        counts = [f"latency {definition.integer('Latency')}", f"uops {definition.integer('NumMicroOps')}"]
        resources = tuple(
            _origin(
                resource,
                ("ProcResGroup", "ProcResource", "ProcResourceUnits"),
                f"cycles {use.acquire} to {use.release}" if use.acquire else f"cycles {use.release}",
            )
            for resource, use in self._resources.declared_uses(definition)
        )
        return _origin(definition, _DEFINITION_KINDS, ", ".join(counts + flags), resources)


def _origin(
    record: Record, kinds: tuple[str, ...], detail: str = "", children: tuple[Origin, ...] = ()
) -> Origin:
    kind = next(filter(record.is_a, kinds), kinds[-1])
    return Origin(kind, "" if record.anonymous else record.name, record.place, detail, children)
