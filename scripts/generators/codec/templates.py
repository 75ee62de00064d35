"""Learning an opcode's text from the printer: fixed words, and a slot wherever an operand shows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any, NamedTuple

from generators.codec.operands import Domain, Part, varied, with_values
from generators.codec.probing import LearningError, Probing
from generators.codec.target import LearningTarget, Stored, Template
from pyexegesis.codec.fields import Spelling, make_spelling
from pyexegesis.codec.store import make_place
from pyexegesis.core.memo import Memo
from pyexegesis.isa import Instruction, Opcode

_tokens = re.compile(r"-?\w+|.").findall
_NUMBER = re.compile(r"-?(0x[0-9a-f]+|\d+)")
_PAGE_BYTES = 4096

Spans = dict[tuple[int, int], tuple[str, ...]]
"""For each range of tokens that an operand changes, what each of its values puts there."""


class _Slot(NamedTuple):
    start: int  # in tokens of the plain instruction's text
    stop: int
    part: Part
    spelling: Stored


class TemplateLearner:
    def __init__(self, target: LearningTarget) -> None:
        self._target = target
        self._spellings = Memo[Stored, Spelling](lambda stored: make_spelling(stored, target.framing))
        self._tables: dict[tuple[Domain, tuple[tuple[str, ...], ...]], list[Stored]] = {}

    def render(self, template: Template, instruction: Instruction) -> str:
        operands = instruction.operands
        return template.text % tuple(
            self._spellings[spelling][operands[make_place(place)]] for place, spelling in template.slots
        )

    def learn(self, opcode: Opcode, code: bytes) -> Probing[Template]:
        plain = self._target.instruction(opcode, [_extremes(part)[0] for part in self._target.parts[opcode]])
        [text] = yield from self._target.print([plain])
        tokens = _tokens(text)
        parts = yield from self._independent_parts(plain, tokens)
        slots: list[_Slot] = []
        for part in parts:
            slots += yield from self._slots(plain, tokens, part)
        slots = [self._as_branch_target(slot, opcode, tokens, code) for slot in slots]
        slots.sort(key=lambda slot: slot[:2])
        if any(before.stop > after.start for before, after in pairwise(slots)):
            raise LearningError(f"{plain}: two operands change the same part of {text!r}")
        edges = [0, *(edge for slot in slots for edge in slot[:2]), len(tokens)]
        fixed = ["".join(tokens[start:stop]) for start, stop in zip(edges[::2], edges[1::2], strict=True)]
        return Template(
            "%s".join(words.replace("%", "%%") for words in fixed),
            tuple((slot.part.stored_place, slot.spelling) for slot in slots),
        )

    def _independent_parts(self, plain: Instruction, tokens: list[str]) -> Probing[list[Part]]:
        """Tied operands apart, since either may be printed, and immediates that print as one together."""
        parts: list[Part] = []
        for part in self._target.parts[plain.opcode]:
            if parts and (yield from self._print_as_one(plain, tokens, parts[-1], part)):
                assert isinstance(part.place, int)
                pairs = tuple(product(parts.pop().domain.values, part.domain.values))
                parts.append(
                    Part(slice(part.place - 1, part.place + 1), self._target.domain("immediate", pairs))
                )
            else:
                parts += [Part(copy, part.domain) for copy in part.copies] + [replace(part, copies=())]
        return parts

    def _print_as_one(
        self, plain: Instruction, tokens: list[str], first: Part, second: Part
    ) -> Probing[bool]:
        """Whether changing both gives something other than the two changes side by side."""
        if not first.domain.kind == second.domain.kind == "immediate" or isinstance(first.place, slice):
            return False
        changes = [(part, _extremes(part)[1]) for part in (first, second)]
        trials = [with_values(plain, chosen) for chosen in (changes[:1], changes[1:], changes)]
        *alone, together = yield from self._target.print(trials)
        edits = sorted(edit for text in alone for edit in _spans([tokens, _tokens(text)]).items())
        if any(before[0][1] > after[0][0] for before, after in pairwise(edits)):
            return True
        expected = list(tokens)
        for (start, stop), (_, changed) in reversed(edits):
            expected[start:stop] = [changed]
        return "".join(expected) != together

    def _slots(self, plain: Instruction, tokens: list[str], part: Part) -> Probing[list[_Slot]]:
        domain = part.domain
        if domain.kind == "address":
            sought = _tokens(self._target.framing.address_text(domain.values[0]))
            starts = [start for start in range(len(tokens)) if tokens[start : start + len(sought)] == sought]
            return [_Slot(start, start + len(sought), part, ("address",)) for start in starts]
        spans = yield from self._probe_spans(plain, tokens, part, domain.samples)
        if domain.is_number and len(spans) == 1:
            [(span, texts)] = spans.items()
            if number := _fit_number(domain.samples, texts):
                return [_Slot(*span, part, number)]
        key = (domain, tuple(spans.values()))
        tables = self._tables.get(key)
        if tables is None:
            values = tuple(self._target.accepted(domain.values) if domain.is_number else domain.values)
            sampled, spans = spans, (yield from self._probe_spans(plain, tokens, part, values))
            tables = [("table", values, texts) for texts in spans.values()]
            if list(sampled) == list(spans):
                self._tables[key] = tables
        return [_Slot(*span, part, table) for span, table in zip(spans, tables, strict=True)]

    def _probe_spans(
        self, plain: Instruction, tokens: list[str], part: Part, values: Sequence[Any]
    ) -> Probing[Spans]:
        texts = yield from self._target.print(varied(plain, part, values))
        return {span: shown[1:] for span, shown in _spans([tokens, *map(_tokens, texts)]).items()}

    def _as_branch_target(self, slot: _Slot, opcode: Opcode, tokens: list[str], code: bytes) -> _Slot:
        """A bare number would be an absolute address to the x86 assembler. A page offset stays a number."""
        place = slot.part.place
        if isinstance(place, slice) or opcode.operands[place].kind != "pcrel":
            return slot
        _, _, scale, offset = slot.spelling
        if scale == _PAGE_BYTES:
            return slot
        spelling = ("number", ".%+d", scale, offset + self._target.branch_origin(code))
        return slot._replace(start=slot.start - (tokens[slot.start - 1] == "#"), spelling=spelling)


def _extremes(part: Part) -> tuple[Any, Any]:
    """The value to hold a part at while others vary, and one far from it.

    The first choice of a modifier is avoided: beside SP, AArch64's printer leaves `uxtx` out.
    """
    domain = part.domain
    first, last = domain.samples[0], domain.samples[-1]
    return (last, first) if domain.kind == "immediate" and not domain.is_number else (first, last)


def _spans(texts: list[list[str]]) -> Spans:
    """Where the texts differ: token by token if they have as many tokens, else in one stretch."""
    first = texts[0]
    if all(len(text) == len(first) for text in texts):
        columns = enumerate(zip(*texts, strict=True))
        return {(at, at + 1): column for at, column in columns if column.count(column[0]) < len(column)}
    head = _shared_length(texts)
    tail = _shared_length([text[head:][::-1] for text in texts])
    return {(head, len(first) - tail): tuple("".join(text[head : len(text) - tail]) for text in texts)}


def _shared_length(texts: list[list[str]]) -> int:
    differing = (at for at, column in enumerate(zip(*texts, strict=False)) if len(set(column)) > 1)
    return next(differing, min(map(len, texts)))


def _fit_number(values: Sequence[int], texts: Sequence[str]) -> Stored | None:
    if not all(map(_NUMBER.fullmatch, texts)):
        return None
    shown = [int(text, 0) for text in texts]
    scale = (shown[1] - shown[0]) // values[1]
    if shown != [scale * value + shown[0] for value in values]:
        return None
    return ("number", "%#x" if "x" in texts[-1] else "%d", scale, shown[0])
