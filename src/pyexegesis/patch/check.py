"""Whether a patched source holds just what was fitted."""

from collections.abc import Callable, Iterator

from pyexegesis.analysis.fitting.definitions import Definitions, Totals, classes_of
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.model.model import Model
from pyexegesis.model.models import ModelSet
from pyexegesis.model.types import ClassTree, Problem, TargetData
from pyexegesis.tablegen.source.document import with_names


def faults_of(fit: Fit, patched: Model, rename: Callable[[str], str]) -> Iterator[str]:
    """Every opcode is looked at, measured or not, in each case of its variants."""
    found = Definitions(patched)
    slower = {opcode: [each.variant[1]] for each in fit.overrides if each.variant for opcode in each.opcodes}
    for opcode, rule in fit.model.rules.items():
        ours, theirs = classes_of(rule.tree), classes_of(patched.rules[opcode].tree)
        cases = [*slower.get(opcode, ()), *[fit.totals(opcode, each) for each in ours]]
        fitted = [_renamed(each, rename) for each in cases]
        imported = [found.totals(found.operands(each)).sorted() for each in theirs]
        # LLVM takes some classes with an unsupported write for valid, as their sum of uops wraps round.
        is_sum = all(
            each.uops == fit.definitions.old_totals(fit.definitions.operands(each)).uops for each in ours
        )
        if fitted != imported and is_sum:
            yield f"{opcode} should have {fitted}, and has {imported}"
    used = {name for values in found.writes.values() for name, _ in values.cycles}
    for name, wanted in fit.resources.items():
        if (own := patched.resources.get(rename(name))) and (own.name in used or own.buffer_size > 0):
            # A unit that nothing uses any more is dropped.
            shape = {*map(rename, wanted.members)} & patched.resources.keys() or wanted.units
            if shape != ({*own.members} or own.units):
                yield f"{own.name} should have {shape} for units"
    if patched.issue_width != fit.core.issue_width:
        yield f"IssueWidth should be {fit.core.issue_width}"


def changes_to_others(before: ModelSet, after: ModelSet, patched: str) -> Iterator[str]:
    """A model may be written in terms of another's values."""
    cpus = {each.model: name for name, each in before.cpus.items() if each.model}
    for name, cpu in cpus.items():
        if name.partition(".")[0] != patched.partition(".")[0] and after.cpus[cpu].model == name:
            old, new = before.model(cpu), after.model(cpu)
            pairs = {
                (id(rule.tree), id(new.rules[opcode].tree)): opcode for opcode, rule in old.rules.items()
            }
            for opcode in pairs.values():
                if _values(old.rules[opcode].tree) != _values(new.rules[opcode].tree):
                    yield f"{opcode} changes on {cpu}"


def _values(tree: ClassTree) -> list[object]:
    return [
        (each.uops, {*each.uses}, [one.cycles for one in each.writes], [one.cycles for one in each.advances])
        for each in classes_of(tree)
    ]


def _renamed(totals: Totals, rename: Callable[[str], str]) -> Totals:
    return totals._replace(cycles=tuple([(rename(name), held) for name, held in totals.cycles])).sorted()


def new_problems(before: tuple[Problem, ...], after: TargetData, rename: Callable[[str], str]) -> list[str]:
    known = {
        (each.kind, name) for each in before for name in (each.subject, with_names(each.subject, rename))
    }
    return [
        f"{each.location}: {each.message}"
        for each in after.problems
        if (each.kind, each.subject) not in known
    ]
