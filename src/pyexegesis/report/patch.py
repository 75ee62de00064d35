"""The summary of `model patch`."""

from collections.abc import Iterable, Iterator

from pyexegesis.formats.writing import Record

_MOST_NAMED = 4


def patch_text(records: Iterable[Record]) -> str:
    return "\n".join(line for record in records for line in _lines(record))


def _lines(patch: Record) -> Iterator[str]:
    before, after, files = patch["findings_before"], patch["findings_after"], patch["files_changed"]
    if not files:
        yield f"{patch['patch']} is empty: no edit to {patch['file']} would fit the measurements better."
    else:
        yield f"{patch['patch']} changes {files} file{'s' * (files != 1)}."
        yield "It applies, llvm-tblgen takes it, and it imports with the fitted values."
        yield "  {file}: {lines:,} lines, {instrws:,} InstRW, {resources} resources".format_map(patch)
        effect = "{fixed:,} fixed, {broken:,} broken".format_map(patch)
        yield f"  findings on {patch['cpu']}: {before:,} before, {after:,} after; {effect}"
    if patch["code"]:
        errors = f"{patch['code_error_before']:.1%} before, {patch['code_error_after']:.1%} after"
        yield f"  mean error of `predict` on {patch['code']:,} pieces of measured code: {errors}"
    yield from ["", "Findings that are left:"] * bool(patch["left"])
    for left in patch["left"]:
        more = len(left["subjects"]) - _MOST_NAMED
        yield f"{left['findings']:>8,}  {left['reason']}"
        yield f"{'':10}{', '.join(left['subjects'][:_MOST_NAMED])}" + f" and {more:,} more" * (more > 0)
    if patch["tests_by_hand"]:
        yield from ["", "Tests to update by hand:", *(f"  {name}" for name in patch["tests_by_hand"])]
