"""The declarations that apply to each machine model."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from pyexegesis.tablegen.problems import Fault, Problems
from pyexegesis.tablegen.records import Record, Records

_NEEDING_A_MODEL = (
    *("InstRW", "ItinRW", "WriteRes", "SchedWriteRes", "ReadAdvance"),
    *("RegisterFile", "RetireControlUnit", "LoadQueue", "StoreQueue", "STIPredicate"),
)
_MAY_LACK_A_MODEL = ("SchedAlias", "SchedReadAdvance", "ProcResourceUnits", "ProcResGroup")


class Declarations:
    """A target's scheduling records, sorted by the model that their SchedModel field names."""

    def __init__(self, records: Records, models: Iterable[Record], problems: Problems) -> None:
        self.owned: dict[tuple[str, Record | None], list[Record]] = defaultdict(list)
        used = set(models)
        for kind in (*_NEEDING_A_MODEL, *_MAY_LACK_A_MODEL):
            for record in records.of_class(kind):
                model = record.optional_record("SchedModel")
                self.owned[kind, model].append(record)
                if model is None and kind in _NEEDING_A_MODEL:
                    message = f"this {kind} belongs to no model; put it inside `let SchedModel = ... in`"
                    problems.add(None, "no-model", record, message)
                elif model and model not in used:
                    message = f"no processor uses {model.name}; add a ProcessorModel for it"
                    problems.add(model.name, "unused-model", model, message)
        self.aliases: dict[Record, list[Record]] = defaultdict(list)
        targets = set()
        for alias in records.of_class("SchedAlias"):
            match, target = alias.record("MatchRW"), alias.record("AliasRW")
            model = alias.optional_record("SchedModel")
            report = partial(problems.add, model.name if model else None, "bad-alias", match, at=alias)
            if match.is_a("SchedWrite") == target.is_a("SchedWrite"):
                self.aliases[match].append(alias)
            else:
                report(f"{match.label} and {target.label} must both be writes or both be reads")
            targets.add(target)
            if match in targets:
                report(f"{match.label} is itself the target of an alias; alias the original instead")


class ModelScope:
    """One model's view of the declarations."""

    def __init__(self, name: str, model: Record, declarations: Declarations, problems: Problems) -> None:
        self.name = name
        self.model = model
        self._declarations = declarations
        self.report = partial(problems.add, name)
        self._faults: dict[Record, Fault] = {}
        aliases = [(match, alias) for match, each in declarations.aliases.items() for alias in each]
        self._aliases = self._unique(
            "multiple-aliases", "SchedAlias", [pair for pair in aliases if self.covers(pair[1])]
        )
        self._definitions: dict[Record, Record] = {}
        for kind, key in ("WriteRes", "WriteType"), ("ReadAdvance", "ReadType"):
            pairs = [(each.record(key), each) for each in self.owned(kind)]
            self._definitions |= self._unique(f"duplicate-{kind.lower()}", kind, pairs)
        pairs = [(key, each) for each in self.owned("ItinRW") for key in each.records("MatchedItinClasses")]
        self._itinrws = self._unique("duplicate-itinrw", "ItinRW", pairs)

    def owned(self, *kinds: str) -> list[Record]:
        return [record for kind in kinds for record in self._declarations.owned[kind, self.model]]

    def covers(self, record: Record) -> bool:
        """Whether a record is this model's, or every model's."""
        return record.optional_record("SchedModel") in (None, self.model)

    def report_fault(self, fault: Fault) -> None:
        self.report(fault.kind, fault.subject, fault.message, fault.at)

    def alias(self, operand: Record) -> Record | None:
        """The SchedAlias of a read or write."""
        return self._look_up(self._aliases, operand)

    def itinrw(self, itinerary: Record) -> Record | None:
        return self._look_up(self._itinrws, itinerary)

    def definition_alias(self, operand: Record) -> Record | None:
        """The SchedAlias that supplies the definition. Here LLVM goes by the model of the alias's target."""
        for alias in self._declarations.aliases.get(operand, ()):
            target = alias.record("AliasRW")
            if (_is_definition(target) and self.covers(target)) or alias is self.alias(operand):
                return alias
        return None

    def definition(self, operand: Record) -> Record | None:
        """The WriteRes or ReadAdvance of a read or write, or its like; None for ReadDefault."""
        if _is_definition(operand):
            return operand
        if alias := self.definition_alias(operand):
            operand = alias.record("AliasRW")
        found = operand if _is_definition(operand) else self._look_up(self._definitions, operand)
        if found or operand.name == "ReadDefault":
            return found
        needed = "WriteRes" if operand.is_a("SchedWrite") else "ReadAdvance"
        message = f"{self.name} has no {needed} or SchedAlias for {operand.mention}; add one"
        raise Fault(f"missing-{needed.lower()}", operand, message, self.model)

    def _unique(
        self, problem: str, kind: str, pairs: Iterable[tuple[Record, Record]]
    ) -> dict[Record, Record]:
        """The first record for each key. A second is a fault, raised again wherever the key is used."""
        first: dict[Record, Record] = {}
        for key, record in pairs:
            if first.setdefault(key, record) is not record:
                message = f"{key.label} has another {kind} {first[key].whereabouts}; keep one"
                self._faults[first[key]] = Fault(problem, key, message, record)
                self.report_fault(self._faults[first[key]])
        return first

    def _look_up(self, table: dict[Record, Record], key: Record) -> Record | None:
        found = table.get(key)
        if found in self._faults and self._faults[found].subject is key:
            raise self._faults[found].with_traceback(None)
        return found


def _is_definition(operand: Record) -> bool:
    return operand.is_a("SchedWriteRes") or operand.is_a("SchedReadAdvance")
