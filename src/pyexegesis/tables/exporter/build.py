"""Compiling the exporter against an installed LLVM."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from pyexegesis.core.files import StrPath, cache_directory
from pyexegesis.errors import InputError

OLDEST_LLVM = 19  # the oldest release that the sources are tested with
_ERROR_LINES_SHOWN = 10  # the first say why, and the rest follow from them
_SOURCES = Path(__file__).parent


class Llvm(NamedTuple):
    config: str  # the path of its llvm-config
    version: str
    include_dir: Path
    library_dir: Path

    def flags(self, *options: str) -> list[str]:
        return shlex.split(run_tool([self.config, *options], "is it a working llvm-config?"))


def find_llvm(llvm_config: StrPath) -> Llvm:
    """The LLVM that `llvm_config`, a path or a name on PATH, describes."""
    config = shutil.which(llvm_config)
    if config is None:
        raise InputError(
            f"cannot run {llvm_config}: no such program; give the path of an llvm-config"
            " (Debian's is in the package llvm-22)"
        )
    remedy = "is it a working llvm-config?"
    lines = run_tool([config, "--version", "--includedir", "--libdir"], remedy).splitlines()
    if len(lines) != 3 or not lines[0].partition(".")[0].isdecimal():
        raise InputError(f"{config} did not print a version and two directories; {remedy}")
    llvm = Llvm(os.fspath(config), lines[0], Path(lines[1]), Path(lines[2]))
    major = int(llvm.version.partition(".")[0])
    if major < OLDEST_LLVM:
        raise InputError(f"{config} is LLVM {llvm.version}; the exporter needs LLVM {OLDEST_LLVM} or later")
    if not (llvm.include_dir / "llvm/MC/MCInstrInfo.h").exists():
        raise InputError(
            f"{llvm.include_dir} lacks LLVM's headers; install them (Debian's are in llvm-{major}-dev)"
        )
    return llvm


def _compiler() -> list[str]:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not compiler or shutil.which(compiler[0]) is None:
        raise InputError("no C++ compiler to build against LLVM; install g++ or clang, or set CXX")
    return compiler


def compile_command(llvm: Llvm) -> list[str]:
    """A source must define NDEBUG if LIBRARY_ASSERTIONS_OFF is set: llvm-config's flags leave it out."""
    assertions = f"-DLIBRARY_ASSERTIONS_{''.join(llvm.flags('--assertion-mode'))}"
    return [*_compiler(), *llvm.flags("--cxxflags"), assertions, "-w"]


def build_exporter(llvm: Llvm, sources: Sequence[StrPath], archives: Sequence[str] = ()) -> Path:
    """The program with the verbs of `sources`, linked with LLVM's static `archives` too.

    A source with no directory is one of this package's.
    Objects are cached. The link is cached by its libraries' times, so a rebuilt LLVM is linked again.
    """
    command = [*compile_command(llvm), "-O1", "-c"]
    headers = [*sorted(_SOURCES.glob("*.h")), *sorted((llvm.include_dir / "llvm/MC").glob("*.h"))]
    header_digest = _digest(llvm.version, *(header.read_text("utf-8") for header in headers))

    def compile_source(name: StrPath) -> str:
        source = _SOURCES / name
        key = _digest(header_digest, *command, source.read_text("utf-8"))
        return str(_cached(f"{source.stem}-{key}.o", [*command, f"-I{_SOURCES}", str(source)], llvm))

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        objects = list(pool.map(compile_source, ["main.cpp", *sources]))
    link_command = [
        *_compiler(),
        *objects,
        *(str(llvm.library_dir / archive) for archive in archives),
        f"-Wl,--gc-sections,-rpath,{llvm.library_dir}",
        *llvm.flags("--ldflags", "--libs", "--system-libs"),
    ]
    times = sorted(
        str(path.stat().st_mtime_ns) for path in llvm.library_dir.glob("libLLVM*") if path.exists()
    )
    return _cached(f"exporter-{_digest(*link_command, *times)}", link_command, llvm)


def _digest(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:20]


def _cached(name: str, command: list[str], llvm: Llvm) -> Path:
    """The output of `command`, made once. It appears whole or not at all, so builds may race."""
    cache = Path(cache_directory(), "exporter")
    target = cache / name
    try:
        if not target.exists():
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                made = Path(scratch, name)
                run_tool([*command, "-o", str(made)], f"the exporter does not build with LLVM {llvm.version}")
                made.replace(target)
    except OSError as error:
        raise InputError(f"cannot write to {cache}: {error.strerror}; set XDG_CACHE_HOME") from error
    return target


def run_tool(command: list[str], meaning: str, directory: Path | None = None) -> str:
    try:
        done = subprocess.run(
            command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        lines = done.stderr.splitlines()
        shown = [line for line in lines if "error" in line or "undefined" in line] or lines
        raise InputError("\n".join([f"{command[0]} failed; {meaning}", *shown[:_ERROR_LINES_SHOWN]]))
    return done.stdout
