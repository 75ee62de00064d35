"""The manual's `console` and `python` blocks run as shown, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from pyexegesis import host
from pyexegesis.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
KERNEL = "long sum(long *a, long n) { long s = 0; while (n--) s += a[n] * n; return s; }\n"
RUNS_X86 = re.compile(r"pyexegesis (measure|table|validate|fleet|compat)(?!.*--dry-run)|gcc |\bmeasure\(")


def name(page):
    return str(page.relative_to(ROOT))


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
@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))], ids=name)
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


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    titles = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_and_scripts_exist(page):
    text = page.read_text()
    links = [
        (page.parent / path if path else page, anchor)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", text)
    ]
    scripts = [ROOT / script for script in re.findall(r"\bscripts/\w+\.(?:py|sh)", text)]
    assert [path for path in [*dict(links), *scripts] if not path.exists()] == []
    assert [f"{path.name}#{anchor}" for path, anchor in links if anchor and anchor not in anchors(path)] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    listed = {index.parent / link for link in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(PAGES[1:]) - listed == {index}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_commands_that_are_too_slow_to_run_have_real_options(page):
    blocks = re.findall(r"^```(?:sh|ini|yaml)\n(.*?)^```", page.read_text(), re.M | re.S)
    for line in re.findall(r"(?<![\w-])pyexegesis ([a-z].*)", "".join(blocks)):
        command, words = main, line.partition(" #")[0].split()
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        options = {option for parameter in command.params for option in parameter.opts}
        assert {word for word in words if re.fullmatch(r"--?[a-zA-Z][\w-]*", word)} <= options, line
