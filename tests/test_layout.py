"""What docs/architecture.md says of the source, beyond the imports that lint-imports checks."""

import re
from pathlib import Path

import pytest

from pyexegesis.isa import ARCHES

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "src" / "pyexegesis"
SOURCES = {
    str(path.relative_to(PACKAGE)): path.read_text()
    for path in PACKAGE.rglob("*")
    if path.suffix in (".py", ".cpp", ".h", ".js", ".html")
}


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        # llvm-exegesis has flags with x86 in their names.
        (r"(?i:x86|aarch64|arm64|amd64)|\bArm\b", {"isa.py", "cli/compat/flags.py"}),
        (r"\bos\.fork\(|\bimport (gc|multiprocessing)\b", {"core/processes.py"}),
    ],
    ids=["an instruction set", "forking and the collector"],
)
def test_only_its_own_files_know(pattern, files):
    folders = tuple(f"arch/{arch}/" for arch in ARCHES)
    shared = {name: text for name, text in SOURCES.items() if not name.startswith(folders)}
    assert {name for name, text in shared.items() if re.search(pattern, text)} == files


def test_the_page_lists_every_package():
    table = (ROOT / "docs" / "architecture.md").read_text().partition("## Packages")[2].partition("##")[0]
    listed = {name for row in re.findall(r"^\| (`.*?) \|", table, re.M) for name in re.findall(r"\w+", row)}
    assert listed == {Path(name).parts[0].removesuffix(".py") for name in SOURCES} - {"__init__", "__main__"}
