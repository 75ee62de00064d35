"""Run LLVM's own tests of llvm-exegesis for X86 by their RUN lines, with `compat` in its place.

    scripts/run_exegesis_tests.py $(scripts/fetch_llvm_source.sh) [GLOB...]

It exits 1 if a test fails that docs/compat.md does not list, or if one that it lists passes.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

TESTS = "llvm/test/tools/llvm-exegesis/X86"
PAGE = Path(__file__).resolve().parents[1] / "docs" / "compat.md"
LLVM_VERSION = 22
_COUNTING = "-mode=latency -opcode-name=ADD64rr -validation-counter=instructions-retired"
TOOLS = {
    "llvm-exegesis": f"{shlex.quote(sys.executable)} -m pyexegesis compat",
    **{tool: f"{tool}-{LLVM_VERSION}" for tool in ("FileCheck", "llvm-objdump")},
    "not": "!",
}
# lit's names for what this host has. The clock stands in for a cycle counter, and NOP padding counts uops.
FEATURES = {
    "asserts",
    "x86_64-linux",
    "exegesis-can-execute-x86_64",
    "exegesis-can-measure-latency",
    "exegesis-can-measure-uops",
}


def find_tests(source: Path) -> dict[str, Path]:
    """By file name, which is unique."""
    paths = sorted((source / TESTS).rglob("*"))
    return {path.name: path for path in paths if path.suffix in (".s", ".test", ".asm")}


def listed_differences() -> set[str]:
    section = PAGE.read_text().partition("## LLVM's own tests")[2]
    return set(re.findall(r"`([\w-]+\.(?:s|test|asm))`", section))


def lacking(test: Path) -> set[str]:
    text = test.read_text()
    needs = set(re.findall(r"[\w-]+", " ".join(re.findall(r"REQUIRES:(.*)", text))))
    if "--validation-counter" in text:
        probe = f"{TOOLS['llvm-exegesis']} {_COUNTING}"
        if subprocess.run(probe, shell=True, capture_output=True).returncode:
            needs.add("hardware counters")
    return needs - FEATURES


def commands(test: Path, scratch: Path) -> list[str]:
    lines = "\n".join(re.findall(r"RUN:(.*)", test.read_text())).replace("\\\n", " ").split("\n")
    paths = {"%s": test, "%p": test.parent, "%t": scratch / test.name}
    return [re.sub("%[spt]", lambda found: shlex.quote(str(paths[found[0]])), line) for line in lines]


def failure(test: Path) -> str | None:
    """The first RUN line that fails, and what it printed."""
    functions = [f'{tool}() {{ {command} "$@"; }}' for tool, command in TOOLS.items()]
    with tempfile.TemporaryDirectory() as scratch:
        for command in commands(test, Path(scratch)):
            script = "\n".join(["set -o pipefail", *functions, command])
            done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, cwd=scratch)
            if done.returncode:
                return f"{command}\n{done.stderr.partition('Input file:')[0]}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, help="LLVM's source tree")
    parser.add_argument("globs", nargs="*", default=["*"], help="names of tests")
    parser.add_argument("--verbose", "-v", action="store_true", help="show why listed tests fail too")
    options = parser.parse_args()
    listed, counts = listed_differences(), Counter[str]()
    for name, test in find_tests(options.source).items():
        if not any(fnmatch(name, glob) for glob in options.globs):
            continue
        if needs := lacking(test):
            outcome, detail = "unsupported", f"needs {', '.join(sorted(needs))}"
        elif detail := failure(test):
            outcome = "differs" if name in listed else "FAILS"
        else:
            outcome = "PASSES, THOUGH LISTED" if name in listed else "passes"
        counts[outcome] += 1
        is_shown = detail and (outcome != "differs" or options.verbose)
        print(f"{name}: {outcome}" + (f"\n{detail}" if is_shown else ""), flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return int(any(outcome.isupper() for outcome in counts) or not counts)


if __name__ == "__main__":
    sys.exit(main())
