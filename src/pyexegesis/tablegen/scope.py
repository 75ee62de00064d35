"""The declarations that apply to each machine model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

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
        self.records = records
        self._owned: dict[tuple[str, Record | None], list[Record]] = defaultdict(list)
        used = set(models)
        for kind in (*_NEEDING_A_MODEL, *_MAY_LACK_A_MODEL):
            for record in records.of_class(kind):
                model = record.optional_record("SchedModel")
                self._owned[kind, model].append(record)
                if model is None and kind in _NEEDING_A_MODEL:
                    message = f"this {kind} belongs to no model; put it inside `let SchedModel = ... in`"
                    problems.add("no-model", None, record, message)
                elif model and model not in used:
                    message = f"no processor uses {model.name}; add a ProcessorModel for it"
                    problems.add("unused-model", model.name, model, message)
        self.aliases: dict[Record, list[Record]] = defaultdict(list)
        for alias in records.of_class("SchedAlias"):
            if self._is_sound(alias, problems):
                self.aliases[alias.record("MatchRW")].append(alias)
        self._report_chains(records.of_class("SchedAlias"), problems)

    def owned(self, kind: str, model: Record | None) -> list[Record]:
        return self._owned.get((kind, model), [])

    @staticmethod
    def _is_sound(alias: Record, problems: Problems) -> bool:
        match, target = alias.record("MatchRW"), alias.record("AliasRW")
        sound = match.is_a("SchedWrite") == target.is_a("SchedWrite")
        if not sound:
            message = f"{match.label} and {target.label} must both be writes or both be reads"
            problems.add("bad-alias", _model_name(alias), match, message, alias)
        return sound

    @staticmethod
    def _report_chains(aliases: Sequence[Record], problems: Problems) -> None:
        targets = set()
        for alias in aliases:
            targets.add(alias.record("AliasRW"))
            if (match := alias.record("MatchRW")) in targets:
                message = f"{match.label} is itself the target of an alias; alias the original instead"
                problems.add("bad-alias", _model_name(alias), match, message, alias)


def _model_name(record: Record) -> str | None:
    model = record.optional_record("SchedModel")
    return model.name if model else None


class Scope:
    """One model's view of the declarations."""

    def __init__(self, name: str, model: Record, declarations: Declarations, problems: Problems) -> None:
        self.name = name
        self.model = model
        self._declarations = declarations
        self._problems = problems
        self._faults: dict[Record, Fault] = {}
        self._aliases = self._unique(
            "multiple-aliases",
            "SchedAlias",
            [
                (match, alias)
                for match, all in declarations.aliases.items()
                for alias in all
                if self.covers(alias)
            ],
        )
        self._figures = self._unique("duplicate-writeres", "WriteRes", self._keyed("WriteRes", "WriteType"))
        self._figures |= self._unique(
            "duplicate-readadvance", "ReadAdvance", self._keyed("ReadAdvance", "ReadType")
        )
        self._itinrws = self._unique(
            "duplicate-itinrw",
            "ItinRW",
            [
                (key, itinrw)
                for itinrw in self.owned("ItinRW")
                for key in itinrw.records("MatchedItinClasses")
            ],
        )

    def owned(self, *kinds: str) -> list[Record]:
        return [record for kind in kinds for record in self._declarations.owned(kind, self.model)]

    def covers(self, record: Record) -> bool:
        """Whether a record is this model's, or every model's."""
        return record.optional_record("SchedModel") in (None, self.model)

    def report(self, kind: str, subject: Record, message: str, at: Record | None = None) -> None:
        self._problems.add(kind, self.name, subject, message, at)

    def report_fault(self, fault: Fault) -> None:
        self._problems.add_fault(self.name, fault)

    def alias(self, operand: Record) -> Record | None:
        """The SchedAlias of a read or write."""
        return self._look_up(self._aliases, operand)

    def itinrw(self, itinerary: Record) -> Record | None:
        return self._look_up(self._itinrws, itinerary)

    def figures_alias(self, operand: Record) -> Record | None:
        """The SchedAlias that supplies figures. Here LLVM goes by the model of the alias's target."""
        for alias in self._declarations.aliases.get(operand, ()):
            target = alias.record("AliasRW")
            if (_has_figures(target) and self.covers(target)) or alias is self.alias(operand):
                return alias
        return None

    def figures(self, operand: Record) -> Record | None:
        """The WriteRes or ReadAdvance of a read or write, or its like; None for ReadDefault."""
        if _has_figures(operand):
            return operand
        if alias := self.figures_alias(operand):
            operand = alias.record("AliasRW")
        found = operand if _has_figures(operand) else self._look_up(self._figures, operand)
        if found or operand.name == "ReadDefault":
            return found
        needed = "WriteRes" if operand.is_a("SchedWrite") else "ReadAdvance"
        message = f"{self.name} has no {needed} or SchedAlias for {operand.mention}; add one"
        raise Fault(f"missing-{needed.lower()}", operand, message, self.model)

    def _keyed(self, kind: str, key_field: str) -> list[tuple[Record, Record]]:
        return [(record.record(key_field), record) for record in self.owned(kind)]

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


def _has_figures(operand: Record) -> bool:
    return operand.is_a("SchedWriteRes") or operand.is_a("SchedReadAdvance")
