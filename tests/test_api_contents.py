"""`pyexegesis.api` holds what docs/api.md lists, and the layers below it do the work."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MODULES = sorted((ROOT / "src/pyexegesis/api").glob("[a-z]*.py"))
ROWS = re.findall(r"^\| (`.+?) \| (.+?) \| (.+) \|$", (ROOT / "docs/api.md").read_text(), re.M)


@pytest.mark.parametrize("module", MODULES, ids=lambda path: path.stem)
def test_every_public_function_and_class_is_documented(module):
    [(functions, results)] = [row[1:] for row in ROWS if f"`{module.stem}`" in row[0]]
    for node in ast.parse(module.read_text()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            assert f"`{node.name}`" in (functions if isinstance(node, ast.FunctionDef) else results)
