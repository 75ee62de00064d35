"""The edits to a model's InstRWs, and to the statements that list writes whose names tell their values."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from pyexegesis.analysis.fitting.definitions import NO_READ, Line, Operands, Totals, Values
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.analysis.fitting.overrides import Override
from pyexegesis.analysis.fitting.wanted import Case
from pyexegesis.patch import comments, syntax
from pyexegesis.patch.evidence import Evidence
from pyexegesis.patch.source import Place, Source, are_alike
from pyexegesis.tablegen.source.document import filled
from pyexegesis.tablegen.source.patterns import patterns_for

_NAMES_OPCODES = re.compile("[A-Z]{4}")  # as Zn4WritePDEP_PEXT does
_RULE = "//===" + "-" * 70 + "===//"


class Lister:
    """The writes and reads that give some values. `definitions` gathers those that the model lacks."""

    def __init__(self, names: syntax.Names, reads: Mapping[str, int], renames: Mapping[str, str]) -> None:
        self._names, self._known_reads, self._renames = names, reads, renames
        self._writes: dict[Values, str] = {}
        self._reads: dict[int, str] = {}
        self.definitions: list[str] = []

    def write(self, values: Values) -> str:
        key = values._replace(cycles=tuple(sorted(values.cycles)))
        if key not in self._writes:
            self._writes[key] = self._names.of_write(values, self._renames)
            self.definitions += syntax.write_definition(self._writes[key], values)
        return self._writes[key]

    def writes(self, totals: Totals) -> list[str]:
        """The first holds the resources, and each other one only a result's latency."""
        first, *others = totals.latencies
        return [
            self.write(Values(first, totals.uops, totals.cycles)),
            *[self.write(Values(each, 0)) for each in others],
        ]

    def read(self, cycles: int, known: Collection[str] = ()) -> str:
        """The first of `known` that has these cycles, or else a new one."""
        if name := next((name for name in (NO_READ, *known) if self._known_reads[name] == cycles), None):
            return name
        if cycles not in self._reads:
            self._reads[cycles] = self._names.of_read(cycles)
            self.definitions += syntax.definition(self._reads[cycles], f"SchedReadAdvance<{cycles}>")
        return self._reads[cycles]

    def take_definitions(self) -> list[str]:
        taken, self.definitions = self.definitions, []
        return taken


class OverrideEditor:
    def __init__(self, source: Source, fit: Fit, evidence: Evidence) -> None:
        self._source, self._fit, self._evidence = source, fit, evidence
        self._names = syntax.Names(fit.model, source.has_name)
        self._lister = Lister(self._names, fit.definitions.reads, fit.layout.renames)
        self.renames: dict[str, str] = {}  # of writes that are no longer for the opcodes that they name
        self._order = source.order

    def edit(self) -> list[str]:
        """The lines to add at the model's end."""
        self._edit_mentions()
        leaving = {opcode for each in self._fit.overrides for opcode in each.opcodes}
        joining = {
            self._source.at(each.operands.instrw): each for each in self._fit.overrides if each.operands
        }
        # Some models list an opcode twice, which TableGen allows only while their classes stay as they are.
        owners = {name: self._source.at(at) for at, opcodes in self._fit.instrws.items() for name in opcodes}
        for place, items in self._source.instrws.items() if leaving else ():
            twice = {name for names in items.values() for name in names if owners.get(name, place) != place}
            self._edit_list(place, leaving | twice if twice else leaving, joining.get(place))
        new = sorted(
            [each for each in self._fit.overrides if not each.operands], key=lambda each: min(each.opcodes)
        )
        lines = [line for each in new for line in ("", *self._new(each))]
        return (
            ["", _RULE, "// Opcodes that were measured to differ from their classes.", _RULE, *lines]
            if new
            else []
        )

    def _edit_mentions(self) -> None:
        definitions = self._fit.definitions
        changed: defaultdict[Place, list[Line]] = defaultdict(list)
        for line, values in definitions.writes.items():
            if not are_alike(definitions.old_writes[line], values) and (
                place := self._source.at(line.listed_at)
            ):
                changed[place].append(line)
        for place in sorted(changed, key=self._order.__getitem__):
            document, statement = place
            for line in changed[place]:
                name = self._existing(definitions.writes[line], place) or self._lister.write(
                    definitions.writes[line]
                )
                # Beside the old one, which is before every statement that lists either.
                home = self._source.at(line.location)
                if home and self._order[home] < self._order[min(changed, key=self._order.__getitem__)]:
                    home.document.insert_below(home.statement, self._lister.take_definitions())
                else:
                    document.insert_above(document.outside(statement).start, self._lister.take_definitions())
                for mention in self._source.mentions(line):
                    document.replace(mention.start, mention.end, name)
            untrue = comments.untrue_after(
                [(definitions.old_writes[each], definitions.writes[each]) for each in changed[place]]
            )
            comments.restate(
                document, statement.start, statement.end, self._evidence.of_writes(changed[place]), untrue
            )

    def _existing(self, values: Values, before: Place | None = None) -> str | None:
        for line, own in self._fit.definitions.old_writes.items():
            if line.listed_at and are_alike(own, values) and line not in self._fit.definitions.fixed:
                home = self._source.at(line.location)
                if home and (before is None or self._order[home] < self._order[before]):
                    return line.name
        return None

    def _edit_list(self, place: Place, leaving: Collection[str], joining: Override | None) -> None:
        (document, statement), items = place, self._source.instrws[place]
        if not joining and not any(opcode in leaving for opcodes in items.values() for opcode in opcodes):
            return
        dag = statement.arguments[1]
        is_regex = dag.items[0].text == "instregex"
        kept, rest = [], set(joining.opcodes if joining else ())
        for item, opcodes in items.items():
            if any(opcode in leaving for opcode in opcodes):
                rest.update(opcode for opcode in opcodes if opcode not in leaving)
            else:
                kept.append(document.source(item))
        kept += [f'"{each}"' for each in patterns_for(rest)] if is_regex else sorted(rest)
        if not kept:
            document.remove(statement)
            return
        first, last = dag.items[1].start, dag.items[-1].end
        if joining and not is_regex and (shorter := syntax.opcode_list(kept))[0] == "instregex":
            document.replace(dag.start, dag.end, f"(instregex\n    {filled(shorter[1], 4)})")
        else:
            document.replace(first, last, filled(kept, document.column_of(first)))
        if joining and joining.operands:
            self._welcome(place, joining, joining.operands)

    def _welcome(self, place: Place, joining: Override, operands: Operands) -> None:
        definitions = self._fit.definitions
        if all(are_alike(definitions.old_writes[line], definitions.writes[line]) for line in operands.lines):
            place.document.insert_above(
                place.statement.start, syntax.comment(self._evidence.of_override(joining))
            )
        for line in operands.lines:
            stem = line.name.removeprefix(syntax.prefix_of(self._fit.model))
            is_untrue = line in definitions.own and not line.listed_at and _NAMES_OPCODES.search(stem)
            if is_untrue and line.name not in self.renames:
                self.renames[line.name] = self._names.of_write(
                    definitions.writes[line], self._fit.layout.renames
                )

    def _new(self, override: Override) -> list[str]:
        totals, definitions = override.totals, self._fit.definitions
        own = [group.default or group.operands for group in override.groups]
        usable = [name for each in own for name in each.reads]
        if override.groups[0].wanted.addresses:
            # Any other read of the target's that waits for a load.
            usable += sorted(name for name, cycles in definitions.reads.items() if cycles > 0)
        usable = [name for name in usable if name.isidentifier() and name not in definitions.particular]
        writes = self._shared_writes(own, totals) or self._writes(totals)
        reads = [self._lister.read(cycles, usable) for cycles in totals.advances]
        if override.variant:
            writes = self._with_variant(writes, totals, *override.variant, override.opcodes[0])
        return [
            *syntax.comment(self._evidence.of_override(override)),
            *self._lister.take_definitions(),
            *syntax.instrw([*writes, *reads], override.opcodes),
        ]

    def _with_variant(
        self, writes: list[str], plain: Totals, case: Case, slower: Totals, opcode: str
    ) -> list[str]:
        """The first write has all the work, so only it becomes a variant."""
        first, *others = writes if len(writes) == 1 else self._lister.writes(plain)
        name = self._names.free(f"Write{opcode}Variant")
        cases = [
            (f"MCSchedPredicate<{case.predicate}>", self._lister.writes(slower)[:1]),
            ("NoSchedPred", [first]),
        ]
        self._lister.definitions += syntax.variant(name, cases)
        return [name, *others]

    def _writes(self, totals: Totals) -> list[str]:
        name = self._existing(Values(totals.latencies[0], totals.uops, totals.cycles))
        return [name] if name and len(totals.latencies) == 1 else self._lister.writes(totals)

    def _shared_writes(self, own: list[Operands], totals: Totals) -> list[str]:
        """The class's own, where the opcodes are of one class and only its reads are wrong for them."""
        first = own[0]
        values = self._fit.definitions.totals(first).sorted()._replace(advances=totals.advances)
        is_named = all(first.names) and not any(line.listed_at for line in first.lines if first.instrw)
        return (
            list(first.names)
            if is_named and values == totals and {each.names for each in own} == {first.names}
            else []
        )
