"""The model's own variants, set against the operands that were timed apart."""

from collections.abc import Sequence

from pyexegesis.analysis.fitting.definitions import Line
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.isa import Instruction
from pyexegesis.model.model import Prediction
from pyexegesis.model.predicates import holds
from pyexegesis.model.types import SchedClass
from pyexegesis.patch import comments
from pyexegesis.patch.source import Place, Source
from pyexegesis.patch.variants import Shape, evidence_of


def edit_conditions(source: Source, fit: Fit, shapes: Sequence[Shape]) -> dict[Line, str]:
    """Operands that cost nothing leave the slow case, and others give it its values.

    The fit gets those values, and their evidence is returned.
    """
    evidence, slow = dict[Line, str](), [each.shaped for each in shapes if each.delay]
    for shape in shapes:
        one, other = fit.model.predict(shape.shaped), fit.model.predict(shape.plain)
        if (
            not isinstance(one, Prediction)
            or not isinstance(other, Prediction)
            or one.latency <= other.latency
        ):
            continue
        if shape.delay:
            evidence |= dict.fromkeys(_refit(source, fit, shape, one.entry, other.entry), evidence_of(shape))
            continue
        words = {
            word for each in one.entry.origins if each.kind == "SchedVar" for word in each.detail.split()
        }
        needed = [each for each in slow if each.opcode == shape.shaped.opcode]
        for place in source.places:
            if place.statement.title in words and [each.text for each in place.statement.arguments] == [
                "CheckAny"
            ]:
                _take_out(source, place, shape.shaped, needed, evidence_of(shape))
    return evidence


def _refit(source: Source, fit: Fit, shape: Shape, slow: SchedClass, plain: SchedClass) -> list[Line]:
    """The slow case's write, if it is one that no opcode's measurements reach."""
    definitions = fit.definitions
    lines, usual = definitions.operands(slow).lines, definitions.totals(definitions.operands(plain))
    is_reached = any(lines[0] in each.operands.lines for each in fit.groups)
    if (
        len(lines) != 1
        or is_reached
        or not shape.turns
        or lines[0].listed_at
        or not source.at(lines[0].location)
    ):
        return []
    definitions.writes[lines[0]] = definitions.writes[lines[0]]._replace(
        latency=max(usual.latencies) + shape.delay,
        cycles=tuple([(name, held * shape.turns) for name, held in usual.cycles]),
    )
    return lines


def _take_out(
    source: Source, place: Place, free: Instruction, needed: Sequence[Instruction], why: str
) -> None:
    document, statement = place
    (listed,), terms = statement.arguments[0].items, source.terms_of(statement.title)
    kept = [
        item
        for item, term in zip(listed.items, terms, strict=False)
        if holds(term, free) is not True or any(holds(term, each) is True for each in needed)
    ]
    if not 0 < len(kept) < len(terms) == len(listed.items):
        return
    outer, indent = (statement.arguments[0], "  ") if len(kept) == 1 else (listed, "    ")
    lines = []
    for item in kept:
        is_first = not document.text[document.line_start(item.start) : item.start].strip()
        above = document.comments_above(item.start) if is_first else []
        lines.append("".join([f"{each.text}\n{indent}" for each in above]) + document.source(item))
    text = f",\n{indent}".join(lines)
    document.replace(outer.start, outer.end, text if len(kept) == 1 else f"[\n{indent}{text}\n  ]")
    comments.restate_size(document, statement.start, statement.end, why)
