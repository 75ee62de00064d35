"""What every page shares. Users' text enters one as JSON or escaped, never as markup."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

_HERE = Path(__file__).parent
_SHARED_SCRIPTS = ("base.js", "search.js", "tables.js")


class Strings(dict[str, int]):
    """Most text repeats, so a page's data holds indices into one list of strings."""

    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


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
    page = environment.get_template(template).render(
        values,
        # Within a script element only `<` can begin markup, and in JSON it occurs only in strings.
        data=json.dumps(data, separators=(",", ":"), check_circular=False).replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=(_HERE / "page.css").read_text("utf-8"),
    )
    return page.encode(errors="replace").decode()
