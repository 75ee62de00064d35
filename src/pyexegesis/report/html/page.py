"""What every page shares. Users' text enters one as data or escaped, never as markup."""

import base64
import hashlib
import json
import zlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

_HERE = Path(__file__).parent
_SHARED_SCRIPTS = ("base.js", "search.js", "tables.js")


def columns(rows: Sequence[NamedTuple]) -> dict[str, Any]:
    """A table by its columns, which compress far better than its rows. `unpacked` in base.js undoes it."""
    names = rows[0]._fields if rows else ()
    return dict(zip(names, map(_column, zip(*rows, strict=True)), strict=True))


def _column(cells: Iterable[Hashable]) -> dict[str, Any]:
    """Each value is held once. A cell is its number from 1, or 0 for the first that is not yet used."""
    numbers: dict[Hashable, int] = {}
    codes = []
    for cell in cells:
        codes.append(number := numbers.get(cell, 0))
        if not number:
            numbers[cell] = len(numbers) + 1
    return {"values": list(numbers), "codes": codes}


def page_text(template: str, scripts: Sequence[str], data: Mapping[str, Any], **values: object) -> str:
    """One self-contained page, from a template that extends base.html. Its scripts have `data`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["grouped"] = "{:,}".format
    script = "\n".join((_HERE / name).read_text("utf-8") for name in (*_SHARED_SCRIPTS, *scripts))
    data_text = json.dumps(data, separators=(",", ":"), check_circular=False)
    page = environment.get_template(template).render(
        values,
        data=base64.b64encode(zlib.compress(data_text.encode())).decode(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=(_HERE / "page.css").read_text("utf-8"),
    )
    return page.encode(errors="replace").decode()
