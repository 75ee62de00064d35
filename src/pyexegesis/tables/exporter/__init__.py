"""A small C++ program that dumps LLVM's MC layer and answers probes, and its driver."""

import json
import subprocess
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Self

from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError
from pyexegesis.tables.exporter.build import build_exporter, find_llvm


class Exporter:
    """One target of one LLVM. `sources` and `archives` are as for `build_exporter`."""

    def __init__(
        self, triple: str, sources: Sequence[StrPath], llvm_config: StrPath, archives: Sequence[str] = ()
    ) -> None:
        self.triple = triple
        self.llvm = find_llvm(llvm_config)
        self._process = subprocess.Popen(
            [build_exporter(self.llvm, sources, archives), triple],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout

    def ask(self, requests: Iterable[str]) -> list[str]:
        """One answer for each request. An answer that starts with `!` says why there is none."""
        lines = list(requests)
        # A second thread writes, or both pipes would fill and neither side could go on.
        writer = threading.Thread(target=self._send, args=("\n".join([*lines, "\n"]),), daemon=True)
        writer.start()
        answers = [line[:-1] for line in islice(self._answers, len(lines))]
        writer.join()
        if len(answers) < len(lines):
            raise InputError(
                f"the exporter for {self.triple} in LLVM {self.llvm.version} exited with status"
                f" {self._process.wait()}; was that LLVM built with this target?"
            )
        return answers

    def dump(self, request: str) -> Any:
        """The answer to one request, which must succeed, read as JSON."""
        [answer] = self.ask([request])
        if answer.startswith("!"):
            raise InputError(f"LLVM {self.llvm.version} cannot answer {request!r}: {answer[1:]}")
        return json.loads(answer or "null")

    def _send(self, text: str) -> None:
        with suppress(BrokenPipeError, ValueError):  # the reader reports an exporter that has gone
            self._requests.write(text)
            self._requests.flush()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._answers.close()
        with suppress(BrokenPipeError):
            self._requests.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
