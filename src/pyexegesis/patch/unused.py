"""Removing the definitions that a patch leaves without a use."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from pyexegesis.patch.source import is_single, names_defined
from pyexegesis.tablegen.source.document import NARROW, Document, filled, with_names
from pyexegesis.tablegen.source.parser import Statement, tokens_of


def without_unused(texts: Mapping[str, str], before: Iterable[str], kept: Collection[str]) -> dict[str, str]:
    """What had no use `before` either is the author's, and stays. So does what is `kept`."""
    old = _uses(before)
    while True:
        uses, documents = _uses(texts.values()), {name: Document(text) for name, text in texts.items()}
        unused = [
            (document, statement)
            for document in documents.values()
            for statement in document.statements
            for name in names_defined(statement)
            if uses[name] == 1 and old[name] != 1 and name not in kept and _only_names(statement)
        ]
        if not unused:
            tidied = {name: _tidied(document, old, uses, kept) for name, document in documents.items()}
            if tidied == texts:
                return tidied
            texts = tidied
            continue
        # One to a paragraph at a time, so that the last to go takes the paragraph's comment with it.
        paragraphs = {(id(each), each.text.rfind("\n\n", 0, own.start)): (each, own) for each, own in unused}
        for document, statement in paragraphs.values():
            document.remove(statement)
        texts = {name: document.edited() for name, document in documents.items()}


def _tidied(document: Document, old: Counter[str], uses: Counter[str], kept: Collection[str]) -> str:
    """Without the names that are untrue now: a Multiplier that most multiplications left, an idle unit."""
    schedulers = [
        each
        for each in document.statements
        if each.base == "ProcResGroup" and each.fields and uses[each.title] == 1
    ]
    groups = [each for each in document.statements if each.base == "ProcResGroup"]
    grouped = {item.text for each in groups for item in each.arguments[0].items}
    for statement in document.statements:
        for name in names_defined(statement) if is_single(statement) else ():
            if name in kept or uses[name] == 1 or uses[name] >= old[name]:
                continue
            value = statement.fields[0].value if statement.kind == "defvar" else None
            if (
                value
                and value.kind == "name"
                and name not in grouped
                and 2 * (uses[name] - 1) < old[name] - 1
            ):
                document.remove(statement)
                return with_names(document.edited(), lambda word: value.text if word == name else word)  # noqa: B023
            lists = [
                each.arguments[0]
                for each in schedulers
                if name in [item.text for item in each.arguments[0].items]
            ]
            if statement.base == "ProcResource" and not statement.fields and len(lists) == uses[name] - 1:
                for members in lists:
                    rest = [each.text for each in members.items if each.text != name]
                    document.replace(
                        members.start,
                        members.end,
                        f"[{filled(rest, document.column_of(members.start) + 1, NARROW)}]",
                    )
                document.remove(statement)
                return document.edited()
    return document.text


def _uses(texts: Iterable[str]) -> Counter[str]:
    return Counter([token.text for text in texts for token in tokens_of(text)])


def _only_names(statement: Statement) -> bool:
    """A group with a buffer acts without being listed."""
    is_pipe = statement.base == "ProcResGroup" and not statement.fields
    kinds = ("SchedWriteRes", "SchedReadAdvance")
    return is_single(statement) and (statement.kind == "defvar" or statement.base in kinds or is_pipe)
