"""The `assembled_snippet` of llvm-exegesis's records, disassembled and spaced as LLVM's printer does.

A sweep has millions of instructions. Most are set-up code that all records share, or copies of a body.
"""

from collections.abc import Iterable

from pyexegesis.codec import load_codec
from pyexegesis.core.observation import Observation
from pyexegesis.isa import ArchName

_UNDECODABLE = "[error decoding asm snippet]"
_HEAD_BYTES = 6  # enough to tell most instructions apart, and so few that they recur

_Run = tuple[bytes, str, str, "_Run | None"]
"""Whole instructions: their code, their text in lines and in one line, and the run that this one extends."""


class Listings:
    """Runs of instructions are remembered by their first bytes. One that recurs whole grows by the next."""

    def __init__(self, arch: ArchName) -> None:
        self._codec = load_codec(arch)
        self._runs: dict[bytes, _Run] = {}
        self._listed: dict[int, tuple[Observation, list[_Run]]] = {}  # holding it keeps its id unique

    def prepare(self, records: Iterable[Observation]) -> None:
        """In a file's order, since neighbours share their tables and their set-up code."""
        for seen in records:
            self._runs_of(seen)

    def in_lines(self, seen: Observation) -> str:
        return "\n".join([run[1] for run in self._runs_of(seen)])

    def in_one_line(self, seen: Observation) -> str:
        return "; ".join([run[2] for run in self._runs_of(seen)])

    def _runs_of(self, seen: Observation) -> list[_Run]:
        if id(seen) not in self._listed:
            self._listed[id(seen)] = seen, self._disassemble(seen.code or b"")
        return self._listed[id(seen)][1]

    def _disassemble(self, code: bytes) -> list[_Run]:
        known, read, text_of = self._runs, self._codec.read, self._codec.text_of
        runs: list[_Run] = []
        new: dict[bytes, tuple[int, int]] = {}  # by head, the index and the offset of what was decoded
        growing = None  # the head of the last run, if that may grow
        offset, end = 0, len(code)
        while offset < end:
            head = code[offset : offset + _HEAD_BYTES]
            run = longest = known.get(head)
            while run and not code.startswith(run[0], offset):
                run = run[3]
            if run:
                # At the very end, a prefix counts as an instruction.
                if growing and offset + _HEAD_BYTES <= end:
                    last = runs[-1]
                    known[growing] = (last[0] + run[0], f"{last[1]}\n{run[1]}", f"{last[2]}; {run[2]}", last)
                growing = head if run is longest else None
            elif head in new and code.startswith(body := code[new[head][1] : offset], offset):
                index = new[head][0]
                copy = _joined(runs[index:])
                runs[index:] = [copy]
                while code.startswith(body, offset):
                    runs.append(copy)
                    offset += len(body)
                # No other record has this body.
                new, growing = {key: place for key, place in new.items() if place[0] < index}, None
                continue
            elif decoded := read(code, offset):
                opcode, operands, size, prefixes = decoded
                text = text_of(opcode, operands)
                # The mnemonic may follow a word such as {evex}.
                text = text.replace(" ", "\t", 2 if text[0] == "{" else 1)
                if prefixes:
                    text = "\t".join([*prefixes, text])
                run = (code[offset : offset + size], text, text, None)
                new[head], growing = (len(runs), offset), None
            else:
                run = (code, _UNDECODABLE, _UNDECODABLE, None)
            runs.append(run)
            offset += len(run[0])
        for head, (index, _) in new.items():
            known[head] = runs[index]
        return runs


def _joined(runs: list[_Run]) -> _Run:
    codes, lines, line, _ = zip(*runs, strict=True)
    return b"".join(codes), "\n".join(lines), "; ".join(line), None
