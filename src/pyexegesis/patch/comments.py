"""The comments of a definition whose values change: untrue ones go, and one says what was measured."""

import re
from collections.abc import Iterable

from pyexegesis.patch.evidence import MARK
from pyexegesis.patch.syntax import comment
from pyexegesis.tablegen.source.document import WIDTH, Document

# Where an old value came from, or what it was.
_ABOUT_VALUES = re.compile(
    rf"FIXME|uops\.info|agner|exegesis|\bSOG\b|\bSWOG\b|copied|instlat|\b{MARK}\b|latenc|throughput"
    r"|\d ?(c|cy|cycles?|[uµ]ops?|micro-?ops?)\b|\bports? ?\d|\bpipe",
    re.IGNORECASE,
)


def restate(document: Document, start: int, end: int, text: str, old_names: Iterable[str] = ()) -> None:
    """For a write. What only describes it, such as "Integer division.", stays."""
    names = set(old_names)

    def is_untrue(words: str) -> bool:
        return bool(_ABOUT_VALUES.search(words) or names.intersection(re.findall(r"\w+", words)))

    above = document.comments_above(start)
    ours = next(
        (at for at, each in enumerate(above) if each.text.startswith((f"// {MARK}", "// Not measured"))),
        len(above),
    )
    document.drop_comments(above if is_untrue(" ".join(each.text for each in above[:ours])) else above[ours:])
    drop_untrue_beside(document, end, names)
    if text:
        document.insert_above(start, comment(text, WIDTH - document.column_of(start)))


def drop_untrue_beside(document: Document, place: int, names: Iterable[str] = ()) -> None:
    """One line may end in several comments, as in `// FIXME: a guess // Integer division.`"""
    if not (beside := document.comments_beside(place)):
        return
    words = " ".join(each.text.removeprefix("//") for each in beside)
    parts = [part.strip() for part in words.split("//")]
    true = [
        part
        for part in parts
        if not _ABOUT_VALUES.search(part) and set(names).isdisjoint(re.findall(r"\w+", part))
    ]
    if true != parts:
        document.drop_comments(beside)
        document.replace(beside[0].end, beside[0].end, f" // {' '.join(true)}" if true else "")


def replace_all(document: Document, start: int, end: int, text: str) -> None:
    """For a size, whose comments are all about that size."""
    document.drop_comments([*document.comments_above(start), *document.comments_beside(end)])
    if text:
        document.insert_above(start, comment(text, 80 - document.column_of(start)))
