"""One target's TableGen files in LLVM's source: reading them, their diff, and a patched copy."""

import difflib
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from pyexegesis.arch import load_arch
from pyexegesis.core.files import StrPath, declare_input
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName
from pyexegesis.mca.build import llvm_directory

Texts = Mapping[str, str]
"""By their paths from the `llvm` directory."""


class Tree:
    def __init__(self, source: StrPath, arch: ArchName) -> None:
        self.llvm, self.arch = llvm_directory(source), arch
        self.target = load_arch(arch).llvm_target
        self.folder = f"lib/Target/{self.target}"
        self.top = self.llvm / self.folder / f"{self.target}.td"
        if not self.top.is_file():
            raise InputError(f"{source} lacks {self.folder}/{self.top.name}, and the results are of {arch}")
        # The patch is applied in the directory that the user named.
        self._prefix = "" if self.llvm == Path(source).resolve() else "llvm/"
        self.names = sorted(path.name for path in self.top.parent.glob("*.td"))

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def read(self, name: str) -> str:
        """A file of the target, with newlines whatever its line ends."""
        return self._raw(self.path(name)).replace("\r\n", "\n")

    def _raw(self, path: str) -> str:
        if not (file := self.llvm / path).exists():
            return ""
        declare_input(file)
        try:
            return file.read_bytes().decode(errors="surrogateescape")
        except OSError as error:
            raise InputError(f"cannot read {file}: {error.strerror}") from error

    def diff(self, texts: Texts) -> str:
        """As git writes one, so that `git apply` takes it as well as `patch -p1`."""
        parts = []
        for path, text in sorted(texts.items()):
            old, name = self._raw(path), self._prefix + path
            new = text.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in old else text
            if new != old:
                parts += [f"diff --git a/{name} b/{name}\n", "" if old else "new file mode 100644\n"]
                lines = difflib.unified_diff(
                    _lines(old), _lines(new), f"a/{name}" if old else "/dev/null", f"b/{name}"
                )
                parts += [
                    line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
                    for line in lines
                ]
        return "".join(parts)

    def patched(self, diff: str, paths: Texts, scratch: Path) -> Path:
        """The `llvm` directory of a copy with the diff applied. It has the target, and links to the rest."""
        llvm = scratch / self._prefix
        (llvm / self.folder).mkdir(parents=True)
        for path in {*map(self.path, self.names), *paths}:
            if (self.llvm / path).exists():
                (llvm / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.llvm / path, llvm / path)
        for folder in (Path(), Path("lib/Target"), Path(self.folder)):
            for entry in (self.llvm / folder).iterdir():
                if not os.path.lexists(link := llvm / folder / entry.name):
                    link.symlink_to(entry)
        command = (
            ["patch", "-p1", "--binary", "--batch", "--fuzz=0"] if shutil.which("patch") else ["git", "apply"]
        )
        try:
            done = subprocess.run(
                command, cwd=scratch, input=diff.encode(errors="surrogateescape"), capture_output=True
            )
        except OSError as error:
            raise InputError("checking a patch needs `patch` or `git`; install one") from error
        if done.returncode:
            raise RuntimeError(
                f"the patch does not apply: {(done.stdout + done.stderr).decode(errors='replace')}"
            )
        return llvm


def _lines(text: str) -> list[str]:
    """Only a newline ends one: str.splitlines would also cut at a form feed."""
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + [last] * bool(last)
