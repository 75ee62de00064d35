"""LLVM's tests of llvm-mca, written again for edited models by the script that LLVM keeps for it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.core.files import StrPath, output_path
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName
from pyexegesis.mca.build import PROGRAM, installed_llvm, llvm_directory, make_directory, program_of

_UPDATER = "utils/update_mca_test_checks.py"
_CPU = re.compile(r"(?<=-mcpu[= ])[\w.-]+")
_FAILED = re.compile(r"^Error: Failed to update test (.*)$", re.MULTILINE)


class Regenerated(NamedTuple):
    """Paths start at the tree's `llvm` directory."""

    texts: dict[str, str]  # of the tests that change, and the new ones
    by_hand: list[str]  # those that the script cannot write, as when CPUs that shared a prefix now differ


class Tests(NamedTuple):
    tree: Path
    folder: Path  # of the target's tests, in the tree
    old: dict[str, str]
    new: dict[str, str]  # copies for a new CPU


def regenerate_tests(
    source: StrPath,
    arch: ArchName,
    program: Path,
    cpus: Collection[str] = (),
    like: str | None = None,
    llvm_config: StrPath | None = None,
) -> Regenerated:
    """The tests whose output `program` changes. The tree is left as it is."""
    return regenerated(choose_tests(source, arch, cpus, like), program, llvm_config)


def choose_tests(source: StrPath, arch: ArchName, cpus: Collection[str], like: str | None) -> Tests:
    """Those of `cpus`, or all. With `like`, the one CPU also gets a copy of each test of `like` alone."""
    tree = llvm_directory(source)
    folder = Path("test/tools/llvm-mca", load_arch(arch).llvm_target)
    for needed in (_UPDATER, folder):
        if not (tree / needed).exists():
            raise InputError(f"{tree} lacks {needed}, which is needed to write its tests again")
    found = [path for path in sorted((tree / folder).rglob("*")) if path.suffix in (".s", ".test")]
    texts = {str(path.relative_to(tree)): _read(path) for path in found}
    generated = {name: text for name, text in texts.items() if _UPDATER in text.partition("\n")[0]}
    old = {name: text for name, text in generated.items() if not cpus or _cpus_of(text) & set(cpus)}
    new = _copies(generated, like, next(iter(cpus))) if like else {}
    new = {name: text for name, text in new.items() if name not in texts}
    if not old and not new:
        raise InputError(f"no test in {tree / folder} is for {like or ' or '.join(cpus) or 'llvm-mca'}")
    return Tests(tree, folder, old, new)


def regenerated(tests: Tests, program: Path, llvm_config: StrPath | None) -> Regenerated:
    tree, folder, old, new = tests
    written, failed = _updated(tree, folder, old | new, program)
    changed = {name: old[name] for name in old if written[name] != old[name] or name in failed}
    # The script also brings an old test's layout up to date, which is no part of the patch.
    unedited, failing = _updated(tree, folder, changed, program_of(installed_llvm(llvm_config), PROGRAM))
    kept = [*new, *(name for name in changed if written[name] != unedited[name])]
    return Regenerated({name: written[name] for name in kept if name not in failed}, sorted(failed - failing))


def write_tests(source: StrPath, texts: Mapping[str, str]) -> None:
    tree = llvm_directory(source)
    for name, text in texts.items():
        make_directory((tree / name).parent)
        with output_path(tree / name) as written:
            Path(written).write_bytes(text.encode(errors="surrogateescape"))


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape")


def _cpus_of(text: str) -> set[str]:
    return {cpu for line in re.findall(r"RUN:.*", text) for cpu in _CPU.findall(line)}


def _copies(texts: Mapping[str, str], like: str, cpu: str) -> dict[str, str]:
    """LLVM names a test's folder for its CPU, or else its file: Znver4/lea.s, Neoverse/V2-lea.s."""
    old, new = (name.rpartition("-")[2] for name in (like, cpu))
    copies = {}
    for name, text in texts.items():
        path = Path(name)
        if _cpus_of(text) == {like} and len(path.parts) > len(Path("test/tools/llvm-mca/target/file").parts):
            if path.name.lower().startswith(old):
                path = path.with_name(new.capitalize() + path.name[len(old) :])
            else:
                path = path.parent.with_name(cpu.title().replace("-", "")) / path.name
            copies[str(path)] = _CPU.sub(cpu, text)
    return copies


def _updated(
    tree: Path, folder: Path, texts: Mapping[str, str], program: Path
) -> tuple[dict[str, str], set[str]]:
    """The texts after the script has run on copies of them, and the names of those that it failed on."""
    with tempfile.TemporaryDirectory(prefix="pyexegesis-") as scratch:
        for inputs in (tree / folder).rglob("Inputs"):
            shutil.copytree(inputs, scratch / inputs.relative_to(tree))
        for name, text in texts.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(text.encode(errors="surrogateescape"))

        # The script puts the program's name in a shell command, so it is found on PATH.
        Path(scratch, "bin").mkdir()
        Path(scratch, "bin", PROGRAM).symlink_to(program.absolute())
        environment = os.environ | {"PATH": os.pathsep.join([f"{scratch}/bin", *os.get_exec_path()])}

        def update(names: Sequence[str]) -> list[str]:
            command = [sys.executable, "-B", str(tree / _UPDATER), "-w", *names]
            done = subprocess.run(
                command,
                cwd=scratch,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            failed = _FAILED.findall(done.stderr)
            if done.returncode and not failed:
                raise InputError(f"{tree / _UPDATER} failed: {done.stderr.strip().splitlines()[-1:]}")
            return failed

        jobs = min(len(os.sched_getaffinity(0)), len(texts))
        with ThreadPoolExecutor(jobs or 1) as pool:
            failures = list(pool.map(update, [list(texts)[start::jobs] for start in range(jobs)]))
        written = {name: _read(Path(scratch, name)) for name in texts}
    return written, {name for names in failures for name in names}
