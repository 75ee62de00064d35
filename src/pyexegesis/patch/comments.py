"""The comments of a definition whose values change: untrue ones go, and one says what was measured."""

import re
from collections.abc import Iterable

from pyexegesis.analysis.fitting.definitions import Values
from pyexegesis.patch.evidence import MARK
from pyexegesis.patch.syntax import comment
from pyexegesis.tablegen.source.document import NARROW, WIDTH, Document

_ORIGIN = rf"FIXME|uops\.info|agner|exegesis|\bSW?OG\b|copied|instlat|\b{MARK}\b"
_ABOUT_LATENCY = r"latenc|\d ?(c|cy|cycles?)\b|zero.cycle"
_ABOUT_UOPS = r"\b([uµ]|micro-?|macro.?)ops?\b"
_ABOUT_CYCLES = r"throughput|\bports?\b|\bpipe|\d ?(c|cy|cycles?)\b"
_ABOUT_SIZES = r"\d|\b(one|two|three|four|five|six|seven|eight|nine|ten|single|dual)\b"
_OURS = re.compile(rf"({MARK}|Not measured)\b.*")
Untrue = re.Pattern[str]
ALL = re.compile("")
OF_SIZES = re.compile(f"{_ORIGIN}|{_ABOUT_SIZES}", re.IGNORECASE)


def untrue_after(changes: Iterable[tuple[Values, Values]]) -> Untrue:
    """Words on where the old values came from, or on one that changes."""
    patterns = [_ORIGIN]
    for old, new in changes:
        patterns += [_ABOUT_LATENCY] * (old.latency != new.latency) + [_ABOUT_UOPS] * (old.uops != new.uops)
        patterns += [_ABOUT_CYCLES] * (dict(old.cycles) != dict(new.cycles))
        patterns += [rf"\b{name}\b" for name in dict(old.cycles).keys() - dict(new.cycles).keys()]
    return re.compile("|".join(patterns), re.IGNORECASE)


def restate(document: Document, start: int, end: int, text: str, untrue: Untrue) -> None:
    """For a write. What only describes it, such as "Integer division.", stays."""
    is_beside = document.line_of(start) == document.line_of(end) and document.has_long_lines
    _drop_above(document, start, untrue)
    drop_beside(document, end, untrue, text * is_beside)
    if not is_beside:
        document.insert_above(start, comment(text, WIDTH - document.column_of(start)))


def restate_size(document: Document, start: int, value_end: int, text: str, untrue: Untrue = ALL) -> None:
    _drop_above(document, start, untrue)
    drop_beside(document, value_end, untrue)
    document.insert_above(start, comment(text, NARROW - document.column_of(start)))


def _drop_above(document: Document, place: int, untrue: Untrue) -> None:
    above = document.comments_above(place)
    ours = next((at for at, each in enumerate(above) if _OURS.match(each.text[3:])), len(above))
    document.drop_comments(
        above if untrue.search(" ".join(each.text for each in above[:ours])) else above[ours:]
    )


def drop_beside(document: Document, place: int, untrue: Untrue, more: str = "") -> None:
    """One line may end in several comments, as in `// FIXME: a guess // Integer division.`"""
    beside = document.comments_beside(place)
    words = " ".join(each.text.removeprefix("//") for each in beside)
    parts = [part.strip() for part in words.split("//") if part.strip()]
    true = [part for each in parts if (part := _OURS.sub("", each).strip()) and not untrue.search(part)]
    if true != parts or more:
        document.drop_comments(beside)
        said = [part + "." * (bool(more) and not part.endswith(".")) for part in true] + [more] * bool(more)
        end = document.line_end(place)
        document.replace(end, end, f" // {' '.join(said)}" if said else "")
