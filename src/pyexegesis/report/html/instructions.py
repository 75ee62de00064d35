"""The instruction table as one searchable page."""

from collections.abc import Sequence

from pyexegesis.core.measurement import MODES
from pyexegesis.formats.writing import Record
from pyexegesis.report.html.page import Strings, page_text
from pyexegesis.report.instructions import ports_text, value_text


def table_page(rows: Sequence[Record]) -> str:
    """instructions.js names the fields. Every one is text, since even numbers repeat."""
    strings = Strings()

    def indices(*texts: str | None) -> list[int]:
        return [strings[text or ""] for text in texts]

    forms = [
        [
            *indices(
                row["form"],
                row["mnemonic"],
                " ".join([row["opcode"], *sorted({*row["opcodes"]} - {row["opcode"]})]),
            ),
            *indices(row["example"], row["features"], row["cpu"], row["verdict"], ports_text(row)),
            *indices(*[value_text(row[mode], row[f"{mode}_bound"]) for mode in MODES]),
            *indices(*[value_text(row[f"model_{mode}"], None) for mode in MODES]),
            indices(*row["differs"]),
            indices(*row["notes"]),
            indices(*map(_path, row["paths"])),
        ]
        for row in rows
    ]
    models = {row["cpu"]: row["model_id"] for row in rows}
    data = {"strings": list(strings), "forms": forms}
    return page_text("instructions.html", ["instructions.js"], data, models=models, count=len(rows))


def _path(path: Record) -> str:
    measured = value_text(path["value"], path["bound"]) or "unstable"
    return "\t".join(
        [path["path"], measured, value_text(path["model"], None), path["verdict"] or "", path["note"]]
    )
