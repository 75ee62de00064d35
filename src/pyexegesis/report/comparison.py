"""What `compare` found, for people."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

from pyexegesis.analysis.code_error import CodeChange
from pyexegesis.core.changes import PATCH_WORDS
from pyexegesis.core.measurement import BOUND_SIGNS
from pyexegesis.formats.writing import Record, shortened, table
from pyexegesis.report.code_error import change_sections, piece_name, shown_errors
from pyexegesis.report.summary import shortened_table
from pyexegesis.report.wording import TITLES, decimals, value_text

_LONGEST_CODE = 70  # in a row
_WORDS = {
    "results": ["new", "worse", "changed", "fixed", "known", "added", "removed"],
    "models": list(PATCH_WORDS.values()),
}


def comparison_text(
    kind: str, changes: Sequence[Record], most_rows: int, code: Sequence[CodeChange] = ()
) -> str:
    if not changes:
        return "No changes."
    if kind not in _WORDS:
        return shortened_table(changes[: most_rows or None], len(changes))
    many_cpus = kind == "models" or len({change["cpu"] for change in changes}) > 1
    sections = [_by_cpu(changes, _WORDS[kind])] if many_cpus else []
    for each in code:
        sections += change_sections(each, most_rows) if shown_errors([each.new]) else ()
    for fails, name in product((True, False), _WORDS[kind]):
        if own := [change for change in changes if (change["fails"], change["change"]) == (fails, name)]:
            rows = [_row(change, many_cpus) for change in own[: most_rows or None]]
            heading = f"{TITLES[name]} ({len(own):,})" + ", failing the comparison" * fails
            sections.append(f"{heading}:\n{shortened_table(rows, len(own))}")
    return "\n\n".join(sections)


def _by_cpu(changes: Sequence[Record], names: Sequence[str]) -> str:
    counts = Counter((change["cpu"], change["change"]) for change in changes)
    alike: dict[tuple[int, ...], list[str]] = {}
    for cpu in dict.fromkeys(cpu for cpu, _ in counts):
        alike.setdefault(tuple(counts[cpu, name] for name in names), []).append(cpu)
    return table(
        dict(zip(names, tally, strict=True)) | {"on each of": ", ".join(cpus)}
        for tally, cpus in alike.items()
    )


def _row(change: Record, with_cpu: bool) -> dict[str, Any]:
    row = {"cpu": change["cpu"] * with_cpu} | {name: change[name] for name in ("opcode", "mode", "path")}
    row["code"] = piece_name(change["name"], change["function"]) if change["asm"] else ""
    if change["asm"]:
        row |= {"opcode": "", "mode": "uops" * (change["mode"] == "uops")}
    sides = ("",) if "value" in change else ("old_", "new_")
    text = partial(value_text, change["opcode"], change["mode"])
    values = [BOUND_SIGNS[change[f"{side}bound"]] + text(change[f"{side}value"]) for side in sides]
    return row | {
        "measured": _step(values),
        "model": _step([text(change["old_model"]), text(change["new_model"])]),
        "moved": change.get("moved") or "",
        "detail": change.get("detail") or shortened("; ".join(change["asm"] or ()), _LONGEST_CODE),
    }


def _step(values: Sequence[str]) -> str:
    return "" if set(values) == {decimals(None)} else " -> ".join(dict.fromkeys(values))
