"""A whole model fitted to one CPU's checks: its resources, then its writes, and overrides last."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.cycles import WIDEST, CycleFitter
from pyexegesis.analysis.fitting.definitions import (
    Definitions,
    Line,
    Operands,
    Totals,
    Values,
    can_be_replaced,
)
from pyexegesis.analysis.fitting.facts import fit_facts
from pyexegesis.analysis.fitting.groups import Group, grouped, measured_classes
from pyexegesis.analysis.fitting.loads import Shift, followed, shifts_of
from pyexegesis.analysis.fitting.overrides import Override, OverrideFitter
from pyexegesis.analysis.fitting.ports import Layout
from pyexegesis.analysis.fitting.references import dependents_of, fit_references
from pyexegesis.analysis.fitting.usage import numbered, usage_of
from pyexegesis.analysis.fitting.wanted import Case, Ports, Wanted, offset_in, wanted_of
from pyexegesis.analysis.fitting.writes import WORTH_AN_EDIT, WriteFitter, fit_reads
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.measurement import Bound
from pyexegesis.model.model import Prediction
from pyexegesis.model.models import with_origins
from pyexegesis.model.processor import Processor
from pyexegesis.model.types import Resource, SchedClass
from pyexegesis.tables import load_isa


class Freedom:
    """What a fit may change: here all. A patch narrows it to what its source allows."""

    is_new = False  # a copy, so that a value becomes the nearest to the measured one even if it agrees
    most_overrides: int | None = None

    def of_write(self, line: Line, values: Values) -> bool:
        return True

    def of_read(self, name: str, location: str) -> bool:
        return bool(location)

    def of_resource(self, resource: Resource) -> bool:
        return True

    def of_opcode(self, opcode: str, operands: Operands) -> bool:
        """Whether it may be given other operands than these."""
        return True

    def case_of(self, opcode: str) -> Case | None:
        """The variant that it should get."""
        return None

    def own_list(self, opcode: str) -> tuple[str, ...]:
        """The writes and then the reads that it would have without an InstRW, if that is known."""
        return ()


class Fit:
    """`checks` were judged by the processor's model, which should have its origins."""

    def __init__(self, processor: Processor, checks: Sequence[Check], freedom: Freedom) -> None:
        self.models = with_origins(processor.models)
        self.model = self.models.model(processor.name)
        self.isa = load_isa(processor.arch)
        self._freedom = freedom
        self.definitions = Definitions(self.model)
        self.measured = measured_classes(checks, self.model, self.isa)
        self.core = fit_facts(checks, self.model, processor)
        self.layout = self._layout()
        self.cycles = CycleFitter(self.layout, self.core.issue_width)
        self.whole = self  # of which a limited fit is a part
        self.groups: list[Group] = []
        self.voters: list[Group] = []  # for which the writes were fitted
        self.overrides: list[Override] = []
        self.waiting: set[str] = set()  # opcodes that an override would help, if there were room for it
        self.moved: dict[str, Totals] = {}
        self.shifts: dict[Line, Shift] = {}
        self._wanted: dict[tuple[str, int], Wanted] = {}
        paths: defaultdict[str, list[Check]] = defaultdict(list)
        for (opcode, _), (_, own) in self.measured.items():
            paths[opcode] += [each for each in own if each.key.mode == "latency"]
        self._dependents = dependents_of(paths)
        self._references = fit_references(paths, self._present_references())
        self._fit()
        # A reference may not have been free to change.
        if self._references != (reached := self._present_references()):
            changed = {
                name
                for name in self._references.keys() | reached
                if self._references.get(name) != reached.get(name)
            }
            for key, (_, own) in self.measured.items():
                if key[0] in changed or any(
                    each.path and changed.intersection(each.path.reference or ()) for each in own
                ):
                    del self._wanted[key]
            self._references = reached
            self._fit()

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """It holds its model's open file, so a copy of results has causes without it."""
        return type(None), ()

    def totals(self, opcode: str, entry: SchedClass) -> Totals:
        """The fitted values of one of an opcode's classes."""
        return self.moved.get(opcode) or self.definitions.totals(self.definitions.operands(entry)).sorted()

    def compared(self, check: Check) -> tuple[float, float | None, Bound]:
        """A latency's value, its short chain's and its bound, less what the fit gives to its reference."""
        offset = offset_in(check, self._references)
        short = check.path.short_chain if check.path else None
        return (
            check.value - (offset or 0),
            short and short - (offset or 0),
            check.bound if offset is None else "exact",
        )

    @cached_property
    def held(self) -> set[str]:
        """The measured opcodes that could be given no override."""
        return {opcode for group in self.groups if not group.is_movable for opcode in group.opcodes}

    @cached_property
    def unfitted(self) -> set[str]:
        """The opcodes that the fitted values still leave with a finding."""
        totals = {
            each: self.moved.get(each.opcodes[0]) or self.definitions.totals(each.operands)
            for each in self.groups
        }
        return {
            name for each in self.groups if each.cost(totals[each], self.cycles) >= 1 for name in each.opcodes
        }

    @cached_property
    def resources(self) -> dict[str, Resource]:
        lists = [each.cycles for each in self.definitions.writes.values()]
        lists += [each.totals.cycles for each in self.overrides]
        lists += [each.variant[1].cycles for each in self.overrides if each.variant]
        return self.layout.finished({name for each in lists for name, _ in each})

    @cached_property
    def instrws(self) -> Mapping[str, list[str]]:
        """The opcodes that each of the model's own has, by its place."""
        found = defaultdict(list)
        for opcode, rule in self.model.rules.items():
            for origin in getattr(rule.tree, "origins", ()):
                if origin.kind == "InstRW":
                    found[origin.location].append(opcode)
        return found

    def _fit(self) -> None:
        definitions, freedom = self.definitions, self._freedom
        definitions.writes, definitions.reads = dict(definitions.old_writes), dict(definitions.old_reads)

        def group_of(opcode: str, entry: SchedClass, checks: Sequence[Check]) -> Group:
            key, operands = (opcode, id(entry)), definitions.operands(entry)
            if key not in self._wanted:
                ports = usage_of(checks, self.layout)
                self._wanted[key] = wanted_of(self.isa.opcode(opcode), entry, checks, ports, self._references)
            wanted = self._wanted[key]
            is_movable = can_be_replaced(self.model.rules[opcode].tree) and freedom.of_opcode(
                opcode, operands
            )
            default = self.default_of(opcode) if operands.instrw else None
            return Group(operands, wanted, is_movable, default, freedom.case_of(opcode))

        self.groups = grouped(self.measured, self.isa, self._dependents, group_of)
        fit_reads(
            self.groups,
            definitions,
            lambda name: freedom.of_read(name, definitions.read_locations.get(name, "")),
        )
        shifts = shifts_of(self.groups, definitions)
        writes = WriteFitter(definitions, self.cycles, shifts, 0 if freedom.is_new else WORTH_AN_EDIT)
        sizes = {place: len(opcodes) for place, opcodes in self.instrws.items()}
        self.overrides = []
        for _ in range(2):
            voters = self._voters()
            definitions.writes = dict(definitions.old_writes)
            writes.fit(
                voters,
                lambda line: (
                    line not in definitions.fixed and freedom.of_write(line, definitions.old_writes[line])
                ),
            )
            overrides = OverrideFitter(self.groups, definitions, self.cycles)
            self.overrides = overrides.fit(sizes, freedom.most_overrides, freedom.is_new)
        self.voters, self.shifts = voters, followed(shifts, voters, definitions)
        self.waiting = {opcode for group in overrides.waiting() for opcode in group.opcodes}
        self.moved = {opcode: each.totals for each in self.overrides for opcode in each.opcodes}

    def _voters(self) -> list[Group]:
        """An opcode that gets an override has no more say in its class, which may then suit the rest better.

        It keeps a say in the uops and resources if it keeps those, or the class would go to its outliers.
        """
        voters = {group: group for group in self.groups}
        for override in self.overrides:
            for group in override.groups:
                own = self.definitions.totals(group.operands).sorted()
                if override.operands:
                    voters[group] = replace(group, operands=override.operands)
                elif (own.uops, own.cycles) != (override.totals.uops, override.totals.cycles):
                    del voters[group]
                elif own != override.totals:
                    voters[group] = replace(group, wanted=group.wanted._replace(paths=()))
        return list(voters.values())

    def _present_references(self) -> dict[str, int]:
        found = {
            name: self.model.predict(example_instruction(self.isa.opcode(name), self.isa))
            for name in self._dependents
        }
        return {
            name: max(self.totals(name, each.entry).latencies)
            for name, each in found.items()
            if isinstance(each, Prediction) and each.latency >= 0
        }

    def default_of(self, opcode: str) -> Operands | None:
        return self._own_lists.get(self._freedom.own_list(opcode))

    @cached_property
    def _own_lists(self) -> dict[tuple[str, ...], Operands]:
        trees = [rule.tree for rule in self.model.rules.values()]
        return {
            tuple(each.name for each in tree.origins[0].children): self.definitions.operands(tree)
            for tree in {id(tree): tree for tree in trees}.values()
            if isinstance(tree, SchedClass) and can_be_replaced(tree) and tree.origins
            if tree.origins[0].kind == "SchedRW"
        }

    def _layout(self) -> Layout:
        layout = Layout(self.model, self._freedom.of_resource)
        maps: Counter[str] = Counter()
        users: defaultdict[str, Counter[Ports | None]] = defaultdict(Counter)
        rates: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for (opcode, _), (entry, checks) in self.measured.items():
            cycles = self.definitions.totals(self.definitions.operands(entry)).cycles
            for check in checks:
                ports = check.observation.ports
                if check.key.is_port and ports and ports.map and ports.by_set is not None:
                    maps[ports.map] += 1
                    for name, _ in cycles:
                        users[name].update([None, *dict(numbered(ports.by_set))])
                if check.key.mode == "inverse_throughput" and cycles:
                    loads = {name: held / self.model.copies_of(name) for name, held in cycles}
                    for name, held in [each for each in cycles if loads[each[0]] == max(loads.values())]:
                        if held == 1:  # or else fewer cycles would do
                            rates[name][opcode] = check.value
        if maps:
            # Narrow code has the most ports, and wide code keeps their numbers.
            layout.take_map(max(maps, key=lambda text: (text.count(" "), text.count(","))), self.isa, users)
            return layout
        layout.take_own_units()
        for name, own in rates.items():
            self._grow(layout, name, own)
        return layout

    def _grow(self, layout: Layout, name: str, rates: Mapping[str, float]) -> None:
        """If no wider pipe holds it, and most of its opcodes run faster than it allows."""
        rate, size = sorted(rates.values())[len(rates) // 2], self.model.copies_of(name)
        pipes = [each for each in self.model.resources.values() if each.buffer_size <= 0]
        is_widest = not any(self.model.units_of(name) < set(each.members) for each in pipes)
        if is_widest and name in layout.ports and rate < 1 / size and verdict_of(rate, 1 / size) == "differs":
            layout.grow(name, round(1 / max(rate, 1 / WIDEST)), tuple(rates))
