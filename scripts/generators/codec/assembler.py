"""The bytes that `llvm-mc` makes of each of many lines."""

import io
import re
import subprocess
from collections.abc import Sequence

from elftools.elf.elffile import ELFFile

from generators.codec.probing import LearningError
from generators.codec.target import LearningTarget
from pyexegesis.tables.exporter import Exporter

_ERROR = re.compile(r"^<stdin>:(\d+):\d+: error", re.MULTILINE)
_LINES_PER_ENTRY = 3
_MARK = bytes.fromhex("d6f1a3c5e7b9084e")  # comes before each entry, and is followed by its size


class Assembler:
    def __init__(self, target: LearningTarget, exporter: Exporter) -> None:
        [directory] = exporter.llvm.flags("--bindir")
        self._command = [
            f"{directory}/llvm-mc",
            f"-triple={exporter.triple}",
            "-filetype=obj",
            *target.assembler_options,
        ]
        self._separator = target.separator

    def assemble(self, lines: Sequence[str]) -> list[bytes | None]:
        """None for a line that is rejected."""
        accepted = dict(enumerate(lines))
        while (done := self._run(list(accepted.values()))).returncode:
            errors = done.stderr.decode(errors="replace")
            numbers = list(accepted)
            rejected = {numbers[(int(line) - 1) // _LINES_PER_ENTRY] for line in _ERROR.findall(errors)}
            if not rejected:
                raise LearningError(f"llvm-mc failed: {errors[-2000:]}")
            accepted = {number: line for number, line in accepted.items() if number not in rejected}
        section = ELFFile(io.BytesIO(done.stdout)).get_section_by_name(".text")
        assert section is not None
        entries = section.data().split(_MARK)[1:]
        codes = {number: entry[4 : 4 + entry[0]] for number, entry in zip(accepted, entries, strict=True)}
        return [codes.get(number) for number in range(len(lines))]

    def _run(self, lines: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
        mark = int.from_bytes(_MARK, "little")
        source = "".join(
            f".quad {mark:#x}; .long .Lend{number} - .Lstart{number}\n"
            f".Lstart{number}: {line}\n"
            f".Lend{number}: {self._separator}\n"
            for number, line in enumerate(lines)
        )
        return subprocess.run(self._command, input=source.encode(), capture_output=True)
