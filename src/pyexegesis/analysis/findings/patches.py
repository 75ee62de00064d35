"""What a patch to a model fixes and breaks, by measurements that were saved."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from pyexegesis.analysis.findings.checks import Check
from pyexegesis.isa import Instruction
from pyexegesis.results.measurement import MODES, Mode
from pyexegesis.sched import arithmetic
from pyexegesis.sched.model import Model, Prediction
from pyexegesis.sched.pressure import declared_cycles
from pyexegesis.sched.types import ClassTree, Rule, SchedClass, Variant

Effect = Literal["breaks", "worsens", "fixes", "improves", "neutral", "unmeasured"]
EFFECTS: tuple[Effect, ...] = ("breaks", "worsens", "fixes", "improves", "neutral", "unmeasured")


class Touched(NamedTuple):
    """A figure that the patch changes on one CPU."""

    cpu: str
    opcode: str
    mode: Mode
    path: str
    change: Effect
    value: float | None
    bound: str | None
    old_model: float | None
    new_model: float | None


def touched_modes(old: Model, new: Model) -> dict[str, tuple[Mode, ...]]:
    """For each opcode of which the models say different things, the modes that would show it."""
    before, after = _Outlines(old, new), _Outlines(new, old)
    touched = {}
    for opcode in dict.fromkeys([*new.rules, *old.rules]):
        ours, theirs = before.of(old.rule(opcode)), after.of(new.rule(opcode))
        if ours != theirs:
            touched[opcode] = tuple(mode for mode, a, b in zip(MODES, ours, theirs, strict=True) if a != b)
    return touched


class _Outlines:
    """By mode, the figures of a rule's cases, without the names of classes, which other edits change."""

    def __init__(self, model: Model, other: Model) -> None:
        self._model = model
        # A unit that was only renamed is known by its size alone.
        self._shared_units = frozenset(model.resources) & frozenset(other.resources)
        self._known: dict[int, tuple[Hashable, ...]] = {}

    def of(self, rule: Rule | None) -> tuple[Hashable, ...]:
        if id(rule) not in self._known:
            if rule and rule.itinerary and not self._model.machine.has_classes:
                self._known[id(rule)] = (rule.itinerary[:4],) * len(MODES)
            else:
                self._known[id(rule)] = self._of_tree(rule.tree if rule else None)
        return self._known[id(rule)]

    def _of_tree(self, tree: ClassTree | None) -> tuple[Hashable, ...]:
        if isinstance(tree, SchedClass):
            return self._of_class(tree)
        if not isinstance(tree, Variant) or not tree.cases:
            return (None,) * len(MODES)
        predicates = tuple(predicate for predicate, _ in tree.cases)
        by_mode = zip(*(self._of_tree(case) for _, case in tree.cases), strict=True)
        return tuple(cases[0] if len(set(cases)) == 1 else (predicates, cases) for cases in by_mode)

    def _of_class(self, entry: SchedClass) -> tuple[Hashable, ...]:
        model = self._model
        advances = frozenset(
            (each.use_index, bool(each.write_id), each.cycles) for each in entry.advances if each.cycles
        )
        rate = arithmetic.reciprocal_throughput(entry, model.resources, model.issue_width)
        uses = frozenset(
            (model.units_of(name) & self._shared_units, model.copies_of(name), held)
            for name, held in declared_cycles(entry, model.resources).items()
        )
        return (
            (tuple(write.cycles for write in entry.writes), advances),
            (rate, max(rate, entry.uops / model.issue_width)),
            (entry.uops, uses),
        )


def measured_effects(old: Sequence[Check], new: Sequence[Check]) -> Iterator[Touched]:
    """`old` and `new` are the same measurements, judged by each model."""
    for before, after in zip(old, new, strict=True):
        if before.model != after.model and (effect := _effect(before, after)):
            yield Touched(*after.key, effect, after.value, after.bound, before.model, after.model)


def _effect(old: Check, new: Check) -> Effect | None:
    if new.verdict == "differs":
        return "breaks" if old.verdict != "differs" else "worsens" if new.error > old.error else "improves"
    if new.verdict == "agrees":
        return "fixes" if old.verdict == "differs" else "neutral"
    return "improves" if old.verdict == "differs" and new.model is not None else None


def unmeasured_effects(
    old: Model, new: Model, touched: Mapping[str, Sequence[Mode]], examples: Mapping[str, Instruction]
) -> list[Touched]:
    """With no CPU named. The figures are those of each opcode's example."""

    @cache
    def figures(model: Model, opcode: str) -> dict[Mode, float]:
        prediction = model.predict(examples[opcode]) if opcode in examples and not model.is_default else None
        if not isinstance(prediction, Prediction):
            return {}
        return dict(zip(MODES, (prediction.latency, prediction.rthroughput, prediction.uops), strict=True))

    return [
        Touched(
            "",
            opcode,
            mode,
            "",
            "unmeasured",
            None,
            None,
            figures(old, opcode).get(mode),
            figures(new, opcode).get(mode),
        )
        for opcode, modes in touched.items()
        for mode in modes
    ]
