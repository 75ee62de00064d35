"""Running llvm-tblgen."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from pyexegesis.core.files import StrPath, declare_input
from pyexegesis.errors import InputError

_SHOWN_LINES = 12  # of llvm-tblgen's errors: the first, with its source line and notes
_SHOWN_COLUMNS = 200  # a source line can be a whole generated file
_INCLUDE = re.compile(rb'include\s*"([^"\n\0]+)"')


def find_tblgen() -> str:
    """The newest llvm-tblgen on PATH: distributions leave the bare name on their oldest LLVM."""
    versions = {
        str(program): int(suffix)
        for directory in os.get_exec_path()
        for program in Path(directory).glob("llvm-tblgen-*")
        if (suffix := program.name.removeprefix("llvm-tblgen-")).isdecimal() and shutil.which(program)
    }
    if bare := shutil.which("llvm-tblgen"):
        stated = re.search(rb"LLVM version (\d+)", _run([bare, "--version"]).stdout)
        versions = {bare: int(stated[1]) if stated else 0, **versions}
    if not versions:
        raise InputError(
            "reading a .td file needs llvm-tblgen, and there is none on PATH; install LLVM, "
            "or give the output of `llvm-tblgen --dump-json` instead"
        )
    return max(versions, key=versions.__getitem__)


def list_records(
    source: bytes, path: StrPath, include_paths: Iterable[StrPath], tblgen: StrPath | None
) -> bytes:
    """The listing of `source`, which is the text of `path` without its byte order mark."""
    program = _program(tblgen)
    directories = [Path(directory) for directory in include_paths]
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"include path {directory} is not a directory")
    directories += _default_includes(Path(path).absolute(), Path(program).resolve())
    includes = [f"-I={directory.absolute()}" for directory in directories]
    _declare_includes(source, directories)
    with tempfile.TemporaryDirectory(prefix="pyexegesis-") as scratch:
        # A copy under the same name keeps the locations right, and serves pipes too.
        copy = Path(scratch, "stdin" if path == "-" else Path(path).name)
        copy.write_bytes(re.sub(rb"\r\n?", b"\n", source))
        # llvm-tblgen looks in its current directory first, where another copy of the target may be.
        empty = tempfile.mkdtemp(dir=scratch)
        done = _run([os.path.abspath(program), "--print-detailed-records", *includes, str(copy)], empty)
    if done.returncode:
        raise InputError(_failure(done, path, program).replace(str(copy), os.fspath(path)))
    return done.stdout


def generate_subtarget(path: Path, tblgen: StrPath | None) -> None:
    """As LLVM's build does, for the faults that only this step finds. The tables are thrown away."""
    program = _program(tblgen)
    includes = [
        f"-I={each.absolute()}" for each in _default_includes(path.absolute(), Path(program).resolve())
    ]
    done = _run(
        [os.path.abspath(program), "-gen-subtarget", *includes, str(path.absolute())], str(path.parent)
    )
    if done.returncode:
        raise InputError(_failure(done, path, program))


def _program(tblgen: StrPath | None) -> str:
    if (program := find_tblgen() if tblgen is None else shutil.which(tblgen)) is None:
        raise InputError(f"{tblgen}: no such program; give the path of llvm-tblgen")
    return os.fspath(program)


def _declare_includes(source: bytes, directories: list[Path]) -> None:
    """llvm-tblgen reads these for us, so no output may replace them."""
    texts, seen = [source], set[str]()
    while texts:
        for name in {os.fsdecode(each) for each in _INCLUDE.findall(texts.pop())} - seen:
            seen.add(name)
            for file in {directory / name for directory in (Path(), *directories)}:
                if os.path.isfile(file) and os.access(file, os.R_OK):
                    declare_input(file)
                    texts.append(file.read_bytes())


def _default_includes(path: Path, program: Path) -> list[Path]:
    """What LLVM's own build gives for a target's file, the current directory, and the program's headers."""

    def headers(*trees: Path) -> list[Path]:
        return [tree / "include" for tree in trees if os.path.isfile(tree / "include/llvm/Target/Target.td")]

    return [path.parent, path.parent.parent, *headers(*path.parents), Path(), *headers(program.parent.parent)]


def _run(command: list[str], directory: str | None = None) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from error


def _failure(done: subprocess.CompletedProcess[bytes], path: StrPath, program: str) -> str:
    lines = [
        line[:_SHOWN_COLUMNS] for line in done.stderr.decode(errors="replace").splitlines()[:_SHOWN_LINES]
    ]
    cause = "\n".join(lines) or f"it ended with status {done.returncode} and no message"
    if "could not find include file" in cause.lower():
        cause += "\nadd the directory that holds it with -I"
    return f"{path}: {Path(program).name} cannot read it:\n{cause}"
