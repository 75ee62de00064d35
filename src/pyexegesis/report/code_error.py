"""A model's error on real code, and what a patch does to it, as the sentences and rows of every report."""

from collections.abc import Iterator, Sequence
from typing import Any

from pyexegesis.analysis.code_error import WORST, CodeChange, CodeError, Piece
from pyexegesis.analysis.tolerance import RELATIVE
from pyexegesis.errors import printable
from pyexegesis.formats.writing import shortened_inside, table

_LEAST_SHOWN = 0.0005  # which would print as 0.0
_LEAST_BLAMED = 5  # pieces; with fewer, nothing tells one opcode from another
_MOST_ROWS, _MOST_LINES = 6, 5  # in a summary: opcodes or pieces, and the lines of a whole piece
_ONE_SIDED = 0.8  # of an opcode's error
_LONGEST_NAME = 40

Row = dict[str, Any]
BLAME_TITLE = "Opcodes most to blame, in points of the mean error"
WORST_TITLE = "The worst, one for each opcode to blame"


def shown_errors(errors: Sequence[CodeError]) -> list[CodeError]:
    """One piece has its own finding, unless there is a part of it to show."""
    return [each for each in errors if each.pieces > 1 or any(wrong.reduced for wrong in each.worst)]


def error_sentence(error: CodeError) -> str:
    ranks = "" if error.rank_correlation is None else f" Rank correlation: {error.rank_correlation:.2f}."
    return (
        f"On {_pieces(error)} of measured code, {error.cpu}'s model is off by {error.mean:.1%} on average "
        f"(median {error.median:.1%}), and within {RELATIVE:.0%} for {error.within_tolerance:.0%} of them."
        f"{ranks}{_left_out(error)}"
    )


def blame_rows(error: CodeError, most_rows: int = WORST) -> list[Row]:
    if error.pieces < _LEAST_BLAMED or not error.worst:
        return []
    return [
        {
            "opcode": each.opcode,
            "points": round(100 * each.error, 2),
            "pieces": each.pieces,
            "the model is": _side(each.too_slow / each.error),
        }
        for each in error.opcodes[: most_rows or None]
        if each.error >= _LEAST_SHOWN
    ]


def piece_name(name: str | None, function: str | None) -> str:
    """A block is known by its function and its hex, and a loop's name holds its function."""
    parts = [name or "snippet"] if not function or function in (name or "") else [function, name or ""]
    return " ".join(shortened_inside(each, _LONGEST_NAME) for each in parts)


def piece_figures(piece: Piece) -> str:
    length = f"{len(piece.asm)} instruction" + "s" * (len(piece.asm) != 1)
    return f"{length}, measured {piece.value:.2f}, model {piece.model:.2f} ({piece.error:+.0%})"


def error_sections(error: CodeError, most_rows: int) -> Iterator[str]:
    """With `most_rows` 0, nothing is left out."""
    yield printable(error_sentence(error))
    yield from _detail_sections(error, most_rows)


def change_sections(change: CodeChange, most_rows: int) -> Iterator[str]:
    old, new = change.old, change.new
    figures: dict[str, Sequence[object]] = {
        "mean error": [f"{each.mean:.1%}" for each in (old, new)],
        "median error": [f"{each.median:.1%}" for each in (old, new)],
        f"within {RELATIVE:.0%}": [f"{each.within_tolerance:.1%}" for each in (old, new)],
        "rank correlation": [each.rank_correlation for each in (old, new)],
    }
    title = (
        f"On {_pieces(new)} of measured code on {new.cpu}, {change.nearer:,} come nearer by over "
        f"{100 * RELATIVE:.0f} points, and {change.further:,} go as much further off.{_left_out(new)}"
    )
    rows = [{"": name, "old": values[0], "new": values[1]} for name, values in figures.items()]
    yield f"{printable(title)}\n{table(rows)}"
    for words, opcodes, sign in (("fall", change.opcodes, -1), ("rise", change.opcodes[::-1], 1)):
        shown = [each for each in opcodes if sign * each.change >= _LEAST_SHOWN][: _few(most_rows)]
        if shown and new.pieces >= _LEAST_BLAMED:
            named = ", ".join(f"{each.opcode} {100 * each.change:+.1f}" for each in shown)
            yield printable(f"Opcodes behind a {words} of the mean error, in points: {named}")
    yield from _detail_sections(new, most_rows, " (new)")


def _detail_sections(error: CodeError, most_rows: int, side: str = "") -> Iterator[str]:
    if rows := blame_rows(error, _few(most_rows) or 0):
        yield f"{BLAME_TITLE}{side}:\n{table(rows)}"
    lines = []
    for wrong in error.worst[: _few(most_rows)]:
        whole, part = wrong.whole, wrong.reduced
        alike = f"; {wrong.alike:,} more with {wrong.opcode}" * bool(wrong.alike)
        lines.append(f"{piece_name(whole.name, whole.function)}: {piece_figures(whole)}{alike}")
        lines += [f"  cut down to {piece_figures(part)}:"] if part else []
        asm = (part or whole).asm
        shown = asm[:_MOST_LINES] if most_rows and not part and len(asm) > _MOST_LINES + 1 else asm
        lines += [f"    {text}" for text in shown]
        lines += [f"    ... and {len(asm) - len(shown):,} more"] * (len(shown) < len(asm))
    if lines:
        yield "\n".join([f"{WORST_TITLE}{side}:", *map(printable, lines)])


def _few(most_rows: int) -> int | None:
    """These share a screen with the findings."""
    return min(most_rows, _MOST_ROWS) or None


def _pieces(error: CodeError) -> str:
    return f"{error.pieces:,} piece" + "s" * (error.pieces != 1)


def _left_out(error: CodeError) -> str:
    counts = ", ".join(f"{count:,} {reason}" for reason, count in error.left_out.items())
    return f" Left out: {counts}." if counts else ""


def _side(slow_share: float) -> str:
    if max(slow_share, 1 - slow_share) < _ONE_SIDED:
        return "off both ways"
    return "too slow" if slow_share >= _ONE_SIDED else "too fast"
