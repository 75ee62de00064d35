"""The comments of a definition whose values change: untrue ones go, and one says what was measured."""

import re
from collections.abc import Collection

from pyexegesis.patch.evidence import MARK
from pyexegesis.patch.syntax import comment
from pyexegesis.tablegen.source.document import NARROW, WIDTH, Document

# Where an old value came from, or what it was.
_ABOUT_VALUES = re.compile(
    rf"FIXME|uops\.info|agner|exegesis|\bSOG\b|\bSWOG\b|copied|instlat|\b{MARK}\b|latenc|throughput"
    r"|\d ?(c|cy|cycles?|[uµ]ops?|micro-?ops?)\b|\bports? ?\d|\bpipe",
    re.IGNORECASE,
)


# In a comment on a size, any number may be that size.
_ABOUT_SIZES = re.compile(
    r"\d|\b(one|two|three|four|five|six|seven|eight|nine|ten|single|dual)\b", re.IGNORECASE
)
_OURS = re.compile(rf"({MARK}|Not measured)\b.*")


def restate(document: Document, start: int, end: int, text: str, old_names: Collection[str] = ()) -> None:
    """For a write. What only describes it, such as "Integer division.", stays."""
    above = document.comments_above(start)
    ours = next((at for at, each in enumerate(above) if _OURS.match(each.text[3:])), len(above))
    is_untrue = _is_untrue(" ".join(each.text for each in above[:ours]), old_names)
    document.drop_comments(above if is_untrue else above[ours:])
    is_beside = document.line_of(start) == document.line_of(end) and document.has_long_lines
    drop_untrue_beside(document, end, old_names, text * is_beside)
    if not is_beside:
        document.insert_above(start, comment(text, WIDTH - document.column_of(start)))


def _is_untrue(words: str, names: Collection[str]) -> bool:
    return bool(_ABOUT_VALUES.search(words)) or any(word in names for word in re.findall(r"\w+", words))


def drop_untrue_beside(document: Document, place: int, names: Collection[str] = (), more: str = "") -> None:
    """One line may end in several comments, as in `// FIXME: a guess // Integer division.`"""
    beside = document.comments_beside(place)
    words = " ".join(each.text.removeprefix("//") for each in beside)
    parts = [part.strip() for part in words.split("//") if part.strip()]
    true = [part for each in parts if (part := _OURS.sub("", each).strip()) and not _is_untrue(part, names)]
    if true != parts or more:
        document.drop_comments(beside)
        said = [part + "." * (bool(more) and not part.endswith(".")) for part in true] + [more] * bool(more)
        end = document.line_end(place)
        document.replace(end, end, f" // {' '.join(said)}" if said else "")


def restate_size(document: Document, start: int, value_end: int, text: str) -> None:
    for comments in (document.comments_above(start), document.comments_beside(value_end)):
        words = " ".join(each.text for each in comments)
        if _ABOUT_SIZES.search(words) or _ABOUT_VALUES.search(words) or "Based on" in words:
            document.drop_comments(comments)
    document.insert_above(start, comment(text, NARROW - document.column_of(start)))
