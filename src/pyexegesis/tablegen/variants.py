"""The transitions from a class with variants to the classes inferred from it."""

from collections.abc import Iterable
from typing import NamedTuple

from pyexegesis.tablegen.operands import (
    MAX_NESTING,
    MAX_SEQUENCE,
    Selection,
    Steps,
    WriteTable,
    circular,
    flatten,
)
from pyexegesis.tablegen.problems import Fault
from pyexegesis.tablegen.records import Record
from pyexegesis.tablegen.scope import ModelScope

_MOST_CHOICES = 1000  # on the way to one class; LLVM's models make a handful
MAX_TRANSITIONS = 4096  # far more than any class of LLVM's has, and still quick to expand


class Choice(NamedTuple):
    variant: Record
    case: Record  # its SchedVar
    predicate: Record


class Transition(NamedTuple):
    choices: tuple[Choice, ...]  # all of their predicates must hold
    selection: Selection


class _Partial(NamedTuple):
    """A transition whose operands are being rewritten from left to right."""

    choices: tuple[Choice, ...]
    operands: tuple[Steps, ...]

    def extended(self, steps: Steps) -> "_Partial":
        return self._replace(operands=(*self.operands[:-1], self.operands[-1] + steps))

    def choosing(self, choice: Choice) -> "_Partial":
        selected = [flatten(item) for item in choice.case.records("Selected")]
        *done, last = self.operands
        if choice.variant.flag("Variadic"):
            # Each selected write is an operand of its own, after the steps that came before it.
            added = [last + steps for steps in selected] or [last]
        else:
            added = [sum(selected, last)]
        return _Partial((*self.choices, choice), (*done, *added))


class Expander:
    """Substitutes variants in LLVM's order, which decides the class where several predicates hold."""

    def __init__(self, scope: ModelScope, writes: WriteTable) -> None:
        self._scope = scope
        self._writes = writes
        self._replacements: dict[Record, Record | None] = {}

    def transitions(self, selection: Selection) -> list[Transition]:
        """Empty when the selection has no variant in this model."""
        flat = tuple(tuple(step for write in steps for step in flatten(write)) for steps in selection.writes)
        current = [Transition((), Selection(flat, selection.reads))]
        for _ in range(MAX_NESTING):
            pending = [step for each in current for step in each.selection.steps if self._replacement(step)]
            following = [new for each in current for new in self._substitute(each)] if pending else current
            if following == current:
                return [self._finished(each) for each in current if each.choices]
            choices = max([len(each.choices) for each in following], default=0)
            if len(following) > MAX_TRANSITIONS or len(pending) > MAX_SEQUENCE or choices > _MOST_CHOICES:
                raise _too_many(pending[0])
            current = following
        raise circular(pending[0])

    def _finished(self, transition: Transition) -> Transition:
        writes, reads = transition.selection
        named = tuple(self._writes.named(steps) for steps in writes if steps)
        return Transition(transition.choices, Selection(named, tuple(filter(None, reads))))

    def _substitute(self, transition: Transition) -> list[Transition]:
        """One level of variants, in the writes and then in the reads."""
        partials = self._rewrite([_Partial(transition.choices, ())], transition.selection.writes)
        # An empty operand marks where the reads begin, since variadic writes change their number.
        marked = [each._replace(operands=(*filter(None, each.operands), ())) for each in partials]
        done = []
        for choices, operands in self._rewrite(marked, transition.selection.reads):
            end = operands.index(())
            done.append(Transition(choices, Selection(operands[:end], operands[end + 1 :])))
        return done

    def _rewrite(self, partials: list[_Partial], operands: Iterable[Steps]) -> list[_Partial]:
        for steps in operands:
            partials = [each._replace(operands=(*each.operands, ())) for each in partials]
            for step in steps:
                forks = [self._fork(each, step) for each in partials]
                partials = [fork[0] for fork in forks] + [other for fork in forks for other in fork[1:]]
                if len(partials) > MAX_TRANSITIONS:
                    raise _too_many(step)
        return partials

    def _fork(self, partial: _Partial, step: Record) -> list[_Partial]:
        replacement = self._replacement(step)
        if replacement is None:
            return [partial.extended((step,))]
        if replacement.is_a("WriteSequence"):
            return [partial.extended(flatten(replacement))]
        choices = _choices(replacement)
        offered = {choice.predicate for choice in choices}
        possible = [
            choice for choice in choices if not _ruled_out(choice.predicate, offered, partial.choices)
        ]
        return [partial.choosing(choice) for choice in possible] or [partial.extended((step,))]

    def _replacement(self, step: Record) -> Record | None:
        """The variant, or the aliased sequence, that stands for a step in this model."""
        if step not in self._replacements:
            found = step if step.is_a("SchedVariant") and self._scope.covers(step) else None
            if alias := self._scope.alias(step):
                if found:
                    message = f"{step.label} is a variant and has an alias too; keep one"
                    raise Fault("multiple-aliases", step, message, alias)
                target = alias.record("AliasRW")
                found = target if target.is_a("SchedVariant") or target.is_a("WriteSequence") else None
            self._replacements[step] = found
        return self._replacements[step]


def _choices(variant: Record) -> list[Choice]:
    return [Choice(variant, case, case.record("Predicate")) for case in variant.records("Variants")]


def _ruled_out(predicate: Record, offered: set[Record], made: Iterable[Choice]) -> bool:
    """Two variants that both offer two predicates must choose the same of them."""
    for earlier in made:
        if earlier.predicate is predicate:
            return False
        if earlier.predicate in offered and any(c.predicate is predicate for c in _choices(earlier.variant)):
            return True
    return False


def _too_many(step: Record) -> Fault:
    message = (
        f"{step.label} expands without end, or to more than {MAX_TRANSITIONS} cases; simplify its variants"
    )
    return Fault("circular", step, message)
