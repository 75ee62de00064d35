"""What two models say differently, whatever they call their classes, writes and resources."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import product, zip_longest
from typing import NamedTuple, TypeAlias

from pyexegesis.isa import Instruction
from pyexegesis.model.arithmetic import read_advance, write_of
from pyexegesis.model.cases import cases_of, tests_of
from pyexegesis.model.model import Model, Prediction, def_count
from pyexegesis.model.predicates import Assumed, Opaque, holds
from pyexegesis.model.types import Machine, Rule, SchedClass, WriteLatency

Facts: TypeAlias = dict[str, float]
"""Values by name. A yes is 1, and an opcode's value that is absent is 0."""
_MODES = "latency", "inverse_throughput", "uops"
_NO_CLASS = SchedClass("", 0)
_VALUES = slice(SchedClass._fields.index("uops"), SchedClass._fields.index("origins"))
_MOST_FACTS_NAMED = 4  # so that a difference fits on a line


class Difference(NamedTuple):
    """Of an opcode in one mode; or, with neither, of the value of the whole core that `path` names."""

    opcode: str
    mode: str
    path: str
    old: float | None
    new: float | None
    detail: str = ""  # what else differs, and for which operands if not for the plainest


class _Case(NamedTuple):
    """What each model says of the same instruction, which stands for all of which they say that."""

    opcodes: list[str]
    condition: str
    predictions: tuple[Prediction | None, ...]
    idioms: tuple[Facts, ...]

    @property
    def entries(self) -> list[SchedClass]:
        return [each.entry if each else _NO_CLASS for each in self.predictions]


class Differences:
    """`example` gives an opcode's plainest instruction.

    C++ of unknown meaning is tried both true and false. With `skips_cpp` it is only false, as in compiled
    tables, and `skipped` then has the opcodes that it concerns.
    """

    def __init__(
        self,
        old: Model,
        new: Model,
        example: Callable[[str], Instruction],
        register_classes: Mapping[str, Sequence[str]],
        skips_cpp: bool,
    ) -> None:
        self._models = old, new
        self._example, self._register_classes, self._skips_cpp = example, register_classes, skips_cpp
        self.skipped: set[str] = set()
        self._cases = list(self._all_cases())
        self._new_names = _renamed_units(self._cases, old, new)
        self._groups = {new.units_of(name): name for name in reversed(new.resources)}
        self._writes = _paired_writes(self._cases)

    def __iter__(self) -> Iterator[Difference]:
        before, after = (self._core_facts(side) for side in (0, 1))
        for name in before | after:
            if before.get(name) != after.get(name):
                yield Difference("", "", name, before.get(name), after.get(name))
        found: dict[tuple[str, str], Difference] = {}
        for case in self._cases:
            for mode, old, new in zip(_MODES, self._facts(case, 0), self._facts(case, 1), strict=True):
                names = [name for name in old | new if old.get(name, 0) != new.get(name, 0)]
                if not names and (mode in old) == (mode in new):
                    continue
                others = [name for name in names if name != mode and old and new]
                steps = [f"{name}: {old.get(name, 0):.4g} -> {new.get(name, 0):.4g}" for name in others]
                steps[_MOST_FACTS_NAMED:] = ["..."] * (len(steps) > _MOST_FACTS_NAMED)
                detail = "; ".join(filter(None, [case.condition, *steps]))
                for opcode in case.opcodes:
                    # The plainest case is shown, unless only a later one moves the mode's own value.
                    shown = found.get((opcode, mode))
                    if shown is None or (shown.old == shown.new and mode in names):
                        found[opcode, mode] = Difference(
                            opcode, mode, "", old.get(mode), new.get(mode), detail
                        )
        yield from sorted(found.values(), key=lambda each: (each.opcode, _MODES.index(each.mode)))

    def _all_cases(self) -> Iterator[_Case]:
        old, new = self._models
        alike: dict[tuple[object, object], list[str]] = {}
        for name in dict.fromkeys([*new.rules, *old.rules]):
            alike.setdefault((_content(old.rule(name)), _content(new.rule(name))), []).append(name)
        for names in alike.values():
            tests = tests_of(old.rule(names[0])) | tests_of(new.rule(names[0]))
            codes = sorted({test.code for test in tests if isinstance(test, Opaque)})
            if codes and self._skips_cpp:
                self.skipped.update(names)
            truths = product((False,) if self._skips_cpp else (False, True), repeat=len(codes))
            assumptions = [dict(zip(codes, each, strict=True)) for each in truths]
            for group in [[name] for name in names] if tests else [names]:
                example = self._example(group[0])
                instructions = cases_of(example, tests, self._register_classes) if tests else [example]
                yield from self._distinct_cases(group, instructions, assumptions)

    def _distinct_cases(
        self,
        opcodes: list[str],
        instructions: Sequence[Instruction],
        assumptions: Iterable[Assumed],
    ) -> Iterator[_Case]:
        seen = set()
        for assumed, instruction in product(assumptions, instructions):
            predictions = tuple(_prediction(model, instruction, assumed) for model in self._models)
            idioms = tuple(_idiom_facts(model, instruction, assumed) for model in self._models)
            if (key := (*map(id, predictions), *map(tuple, idioms))) not in seen:
                seen.add(key)
                added = instruction.opcode.traits - instructions[0].opcode.traits
                conditions = [str(instruction)] * (instruction.operands != instructions[0].operands)
                conditions += [trait.replace("_", " ") for trait in sorted(added)]
                conditions += filter(assumed.get, assumed)
                condition = f"with {' and '.join(conditions)}" if conditions else ""
                yield _Case(opcodes, condition, predictions, idioms)

    def _facts(self, case: _Case, side: int) -> tuple[Facts, Facts, Facts]:
        """By mode, what one model says. The mode's own name is that of `predict`'s value."""
        prediction = case.predictions[side]
        if prediction is None:
            return {}, {}, {}
        model, entry = self._models[side], prediction.entry
        latency = {"latency": prediction.latency, **case.idioms[side], **self._advance_facts(case, side)}
        if (results := max(len(each.writes) for each in case.entries)) > 1:
            latency |= {f"latency of def {index}": write_of(entry, index).cycles for index in range(results)}
        throughput = {
            "inverse_throughput": prediction.rthroughput,
            "cycles added by the issue width": max(
                prediction.uops / model.issue_width - prediction.rthroughput, 0
            ),
            "begins a group": entry.begin_group,
            "ends a group": entry.end_group,
            "retires out of order": entry.retire_out_of_order,
        }
        # Of groups with the same units, the one that the class names.
        written = case.predictions[1].resources if case.predictions[1] else ()
        groups = {
            self._models[1].units_of(name): name for name in written if name in self._models[1].resources
        }

        def named(units: frozenset[str]) -> str:
            units = self._in_new_model(units, side)
            return groups.get(units) or self._groups.get(units) or "|".join(sorted(units))

        uops: Facts = {"uops": prediction.uops}
        uops |= {f"cycles on {named(units)}": held for units, held in prediction.demands.items()}
        uops |= {
            f"wait for {named(model.units_of(use.resource))}": use.acquire
            for use in entry.uses
            if use.acquire
        }
        return latency, throughput, uops

    def _advance_facts(self, case: _Case, side: int) -> Facts:
        """A change in forwarding is the reader's, unless the writer has left the others of its write."""
        entry, facts = case.entries[side], Facts()
        for use in sorted({advance.use_index for advance in entry.advances}):
            facts[f"read advance of use {use}"] = after_any = read_advance(entry, use, 0)
            for ids, writer in self._writes.items() if any(each.write_id for each in entry.advances) else ():
                facts[f"advance of use {use} after {writer}"] = (
                    read_advance(entry, use, ids[side]) - after_any
                )
        for index, ids in enumerate(_write_ids(case)):
            if ids not in self._writes:
                usual = next(pair for pair in self._writes if pair[0] == ids[0])
                facts |= self._forwarding(index, (usual[1], ids[1])[side])
        return facts

    def _forwarding(self, index: int, write_id: int) -> Facts:
        """Who can read a write of the new model early."""
        return {
            f"advance of def {index} to {case.opcodes[0]}'s use {advance.use_index}": advance.cycles
            for case in self._cases
            for advance in case.entries[1].advances
            if write_id and advance.write_id == write_id
        }

    def _in_new_model(self, units: frozenset[str], side: int) -> frozenset[str]:
        return units if side else frozenset(self._new_names.get(unit, unit) for unit in units)

    def _core_facts(self, side: int) -> Facts:
        model = self._models[side]
        facts = _machine_facts(model.machine)
        for name, resource in model.resources.items():
            label = self._groups.get(self._in_new_model(model.units_of(name), side), name)
            if not resource.members:
                facts[f"units of {label}"] = resource.units
            if resource.buffer_size >= 0:
                # Groups of the same units may each have a buffer.
                facts[f"buffer of {label}"] = facts.get(f"buffer of {label}", 0) + resource.buffer_size
        for queue, held_by in ("load", model.machine.load_queue), ("store", model.machine.store_queue):
            if held_by:
                facts[f"{queue}_queue"] = model.resources[held_by].buffer_size
        return facts


def _content(rule: Rule | None) -> object:
    """Equal only for rules that say the same. Most classes differ from another only in name and origins."""
    match rule:
        case Rule(SchedClass() as entry, None, (), (), False):
            return entry[_VALUES], entry.declared
        case _:
            return id(rule)


def _prediction(model: Model, instruction: Instruction, cpp: Assumed) -> Prediction | None:
    prediction = None if model.is_default else model.predict(instruction, cpp)
    return prediction if isinstance(prediction, Prediction) else None


def _idiom_facts(model: Model, instruction: Instruction, cpp: Assumed) -> Facts:
    opcode, facts = instruction.opcode, Facts()
    if rule := model.rule(opcode.name):
        for name, idioms in (
            ("dependency breaker", rule.dependency_breakers),
            ("zero idiom", rule.zero_idioms),
        ):
            for idiom in (each for each in idioms if holds(each.predicate, instruction, cpp)):
                uses = idiom.uses or range(len(opcode.operands) - def_count(opcode))
                facts = dict.fromkeys([name, *(f"ignores use {use}" for use in uses)], 1)
        if holds(rule.optimizable_move, instruction, cpp):
            facts["eliminable move"] = 1
    return facts


def _machine_facts(machine: Machine) -> Facts:
    facts: Facts = {name: int(value) for name, value in machine._asdict().items() if isinstance(value, int)}
    if machine.retire_unit:
        facts["reorder_buffer_size"], facts["retired_per_cycle"], _ = machine.retire_unit
    for file in machine.register_files:
        for cost in file.costs:
            values = (file._asdict() | cost._asdict()).items()
            facts |= {f"{key} of {cost.register_class}": int(n) for key, n in values if isinstance(n, int)}
    return facts


def _write_ids(case: _Case) -> list[tuple[int, int]]:
    """For each result, what the two models' read advances call its write."""
    writes = zip_longest(*(entry.writes for entry in case.entries), fillvalue=WriteLatency(0))
    return [(old.write_id, new.write_id) for old, new in writes]


def _paired_writes(cases: Iterable[_Case]) -> dict[tuple[int, int], str]:
    """The old and new IDs of each write, with a name for people. Any edit can renumber writes."""
    counts: Counter[tuple[int, int]] = Counter()
    writers: dict[tuple[int, int], str] = {}
    for case in cases:
        for ids in _write_ids(case):
            counts[ids] += len(case.opcodes)
            writers.setdefault(ids, f"{case.opcodes[0]}'s write {ids[1] or ids[0]}")
    paired: dict[tuple[int, int], str] = {}
    for (old, new), _ in counts.most_common():
        if all(old != ids[0] for ids in paired) or all(new != ids[1] for ids in paired):
            paired[old, new] = writers[old, new]
    return paired


def _renamed_units(cases: Sequence[_Case], old: Model, new: Model) -> dict[str, str]:
    """A unit whose name is gone is the one of a new name that has most nearly the same work."""
    before, after = (
        _work(model, [case.predictions[side] for case in cases]) for side, model in enumerate((old, new))
    )

    def distance(pair: tuple[str, str]) -> tuple[float, float]:
        ours, theirs = before[pair[0]], after[pair[1]]
        return len(ours ^ theirs) / max(len(ours | theirs), 1), -SequenceMatcher(None, *pair).ratio()

    renamed: dict[str, str] = {}
    gone, added = sorted(before.keys() - after.keys()), sorted(after.keys() - before.keys())
    for name, new_name in sorted(product(gone, added), key=distance):
        if name not in renamed and new_name not in renamed.values():
            renamed[name] = new_name
    return renamed


def _work(model: Model, predictions: Sequence[Prediction | None]) -> dict[str, set[object]]:
    """For each unit, all that tells it from the others without a name."""
    work: defaultdict[str, set[object]] = defaultdict(set)
    shapes: Counter[object] = Counter()
    for name, resource in model.resources.items():
        shape = len(resource.members), resource.units, resource.buffer_size
        for unit in model.units_of(name):
            shapes[unit, shape] += 1
            work[unit].add((shape, shapes[unit, shape]))
    for number, prediction in enumerate(predictions):
        if prediction:
            waits = [
                (model.units_of(use.resource), -use.acquire) for use in prediction.entry.uses if use.acquire
            ]
            for units, cycles in (*prediction.demands.items(), *waits):
                for unit in units:
                    work[unit].add((number, len(units), cycles))
    return work
