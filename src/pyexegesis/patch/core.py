"""The edits to a model's widths, buffers and lists of idioms."""

from collections import defaultdict
from collections.abc import Sequence, Set

from pyexegesis.analysis.fitting.facts import Idiom, Parameter
from pyexegesis.patch import comments, syntax
from pyexegesis.patch.evidence import MARK, fact_text
from pyexegesis.patch.source import Place, Source
from pyexegesis.tablegen.source.document import NARROW, filled


def edit_parameters(source: Source, parameters: Sequence[Parameter]) -> None:
    texts: defaultdict[tuple[Place, int, int], list[str]] = defaultdict(list)
    for each in parameters:
        if (place := source.at(each.location)) is None:
            continue
        document, statement = place
        start = document.whole(statement).start
        if isinstance(each.field, int):
            value = statement.arguments[each.field]
            if value.kind == "field" and any(other.field == value.text for other in parameters):
                continue
        elif (field := statement.field_named(each.field)) and field.value:
            value, start = field.value, field.start
        else:
            last, line = statement.end - 1, f"let {each.field} = {each.value};"
            if document.text[last] == ";":
                document.replace(last, statement.end, " {\n}")
            document.insert_above(
                last, [f"  {line}" for line in (*syntax.comment(fact_text(each), NARROW - 2), line)]
            )
            continue
        document.replace(value.start, value.end, str(each.value))
        texts[place, start, value.end].append(fact_text(each))
    for (place, start, end), own in texts.items():
        is_inline = place.document.text[place.document.line_start(start) : start].strip()
        comments.restate_size(
            place.document, place.statement.start if is_inline else start, end, " ".join(own)
        )


def edit_idioms(source: Source, idioms: Sequence[Idiom]) -> list[str]:
    """The definitions to add, for lists that the model lacks."""
    lacking = {each.opcode for each in idioms if not each.operands}
    lists = [
        each
        for each in source.places
        if each.statement.base in ("IsZeroIdiomFunction", "IsDepBreakingFunction")
    ]
    lists = [each for each in lists if _take_out(each, lacking)]
    found: defaultdict[str, defaultdict[tuple[int, ...], list[str]]] = defaultdict(lambda: defaultdict(list))
    for each in idioms:
        if each.operands:
            found[each.function][each.operands].append(each.opcode)
    added = []
    for function, by_operands in found.items():
        lines = [f"  // {MARK}: with both sources in one register, they wait for neither."]
        for (first, second), opcodes in by_operands.items():
            lines += [
                "  DepBreakingClass<[",
                f"    {filled(sorted(opcodes), 4)}",
                f"  ], CheckSameRegOperand<{first}, {second}> >,",
            ]
        place = next(
            (each for each in lists if each.statement.base == function and each.statement.arguments[0].items),
            None,
        )
        if place is None:
            added += ["", f"def : {function}<[", *lines, "]>;"]
            continue
        # At the start, where no comma depends on what else is taken out.
        start = place.statement.arguments[0].start + 1
        place.document.replace(start, start, "\n" + "\n".join(lines) + "\n")
    return added


def _take_out(place: Place, opcodes: Set[str]) -> bool:
    """Whether any of the statement is left: TableGen refuses an empty list."""
    document, statement = place
    entries, is_left = statement.arguments[0], False
    for entry in entries.items:
        names = entry.items[0] if entry.items else entry
        kept = [document.source(each) for each in names.items if each.text not in opcodes]
        is_left |= bool(kept) or not names.items
        if names.items and not kept:
            rest = document.text[entry.end : entries.end]
            document.drop_comments(document.comments_above(entry.start))
            document.replace(
                entry.start, entry.end + (rest.index(",") + 1 if rest.lstrip()[0] == "," else 0), ""
            )
        elif len(kept) < len(names.items):
            document.replace(names.start, names.end, f"[{filled(kept, document.column_of(names.start) + 1)}]")
    if entries.items and not is_left:
        document.remove(statement)
    return is_left
