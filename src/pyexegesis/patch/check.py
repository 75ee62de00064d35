"""Whether a patched source holds just what was fitted."""

from collections.abc import Callable, Iterator

from pyexegesis.analysis.fitting.definitions import Definitions, Totals, classes_of
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.model.model import Model
from pyexegesis.model.types import Problem, TargetData
from pyexegesis.tablegen.source.document import with_names


def faults_of(fit: Fit, patched: Model, rename: Callable[[str], str]) -> Iterator[str]:
    """Every opcode is looked at, measured or not, in each case of its variants."""
    found = Definitions(patched)
    for opcode, rule in fit.model.rules.items():
        ours, theirs = classes_of(rule.tree), classes_of(patched.rules[opcode].tree)
        fitted = [_renamed(fit.totals(opcode, each), rename) for each in ours]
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
