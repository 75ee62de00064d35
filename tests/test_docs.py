"""The manual's `console` and `python` blocks run as shown, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pyexegesis import host

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
KERNEL = "long sum(long *a, long n) { long s = 0; while (n--) s += a[n] * n; return s; }\n"
RUNS_X86 = re.compile(r"pyexegesis (measure|table|validate|fleet|compat)(?!.*--dry-run)|gcc |\bmeasure\(")


def commands(page):
    for language, block in re.findall(r"^```(console|python)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            yield [sys.executable, "-c", block]
        else:
            yield from (["bash", "-c", line] for line in re.findall(r"^\$ ((?:.*\\\n)*.*)", block, re.M))


@pytest.fixture
def workplace(tmp_path, page):
    """What the pages take for granted: the checkout's examples, and a user's own code."""
    for folder in ("snippets", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    shown = re.findall(r"^```c\n(.*?)^```", page.read_text(), re.M | re.S)
    (tmp_path / "kernel.c").write_text("".join(shown) or KERNEL)
    return tmp_path


@pytest.mark.timing
@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))], ids=lambda page: page.name)
def test_commands_run(page, workplace):
    if host.ARCH != "x86_64" and any(RUNS_X86.search(command[-1]) for command in commands(page)):
        pytest.skip("the page runs x86-64 code, and this host is not x86-64")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command in commands(page):
        done = subprocess.run(
            command, cwd=workplace, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        if done.returncode == 3 and re.search("which this host .* lacks|noisy", done.stderr):
            continue
        # 1 is an answer, such as "these differ", but only from our own command.
        assert done.returncode in ((0, 1) if command[-1].startswith("pyexegesis") else (0,)), (
            command,
            done.stderr,
        )
        assert not re.search(r'Traceback|(?<!")[Ee]rror:', done.stderr), (command, done.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_scripts_exist(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text)]
    scripts = [ROOT / name for name in re.findall(r"\bscripts/\w+\.(?:py|sh)", text)]
    assert [path for path in links + scripts if not path.exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if str(page.relative_to(ROOT)) not in PAGES[0].read_text()] == []
