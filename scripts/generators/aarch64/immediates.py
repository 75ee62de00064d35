"""The values of AArch64's immediates: those that encode, and disassemble back to themselves."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import contains

from generators.isa.probes import disassemble, examples_of, immediate_indexes, round_trip, with_operand
from pyexegesis.isa import Instruction
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.exporter.description import Description

_SEEDS = range(512)  # tried where zero is no valid immediate
# Values beside each power of two, which show how wide a field is.
_LADDER = [value for bit in range(3, 27) for value in (-(1 << bit), 1 - (1 << bit), (1 << bit) - 1, 1 << bit)]
_RANDOM_WORDS = 400_000  # about fifty for each opcode
# Two operands share one field, so neither can vary alone. Both keep the value 0.
_ONE_FIELD_TWICE = ("LDR_ZA", "STR_ZA")
_MOST_ENUMERATED = 1 << 13  # wider fields are plain numbers; the bit masks of logical operations are not


@dataclass
class _Field:
    """One immediate, varied in an instruction that is known to be valid."""

    instruction: Instruction
    index: int
    decodes_as: str


def add_immediate_values(isa: Description, exporter: Exporter) -> None:
    fields = _fields(isa, exporter)
    rungs = _valid(exporter, fields, [_LADDER] * len(fields))
    spans = [_span(field, found) for field, found in zip(fields, rungs, strict=True)]
    narrow = [span if len(span) <= _MOST_ENUMERATED else () for span in spans]
    for field, span, values in zip(fields, spans, _valid(exporter, fields, narrow), strict=True):
        opcode = isa.opcodes[field.instruction.opcode.name]
        operands = list(opcode.operands)
        operands[field.index] = operands[field.index]._replace(values=tuple(values) or span)
        isa.update(opcode, operands=tuple(operands))
    _check_against_random_words(isa, exporter)


def _check_against_random_words(isa: Description, exporter: Exporter) -> None:
    """Whatever the disassembler makes of any word must be among the values learned."""
    chance = random.Random(0)
    words = [chance.randbytes(4).hex() for _ in range(_RANDOM_WORDS)]
    refuted = set()
    for name, immediates in disassemble(exporter, words):
        if name and name not in _ONE_FIELD_TWICE:
            opcode = isa.opcodes[name]
            sets = [opcode.operands[index].values for index in immediate_indexes(opcode)]
            if not all(map(contains, sets, immediates)):
                refuted.add(name)
    if refuted:
        raise RuntimeError(f"the disassembler gives other immediates for {sorted(refuted)}")


def _fields(isa: Description, exporter: Exporter) -> list[_Field]:
    examples = [example for example in examples_of(isa, "aarch64") if immediate_indexes(example.opcode)]
    answers = round_trip(exporter, [_with_immediates(example, repeat(0)) for example in examples])
    fields = []
    for example, (name, immediates) in zip(examples, answers, strict=True):
        indexes = immediate_indexes(example.opcode)
        if name != example.opcode.name or len(immediates) != len(indexes):
            name, immediates = _search_valid(exporter, example)
        fields += [_Field(_with_immediates(example, immediates), index, name) for index in indexes]
    return fields


def _search_valid(exporter: Exporter, example: Instruction) -> tuple[str, list[int]]:
    """Valid immediates, as the disassembler gives them, for an opcode that zeros do not suit."""
    count = len(immediate_indexes(example.opcode))
    answers = round_trip(exporter, [_with_immediates(example, repeat(seed)) for seed in _SEEDS])
    decoded = [(name, immediates) for name, immediates in answers if name and len(immediates) == count]
    if not decoded:
        raise RuntimeError(f"found no valid immediates for {example.opcode.name}")
    # An opcode for the code generator alone disassembles as the real one.
    return next((answer for answer in decoded if answer[0] == example.opcode.name), decoded[0])


def _with_immediates(instruction: Instruction, values: Iterable[int]) -> Instruction:
    for index, value in zip(immediate_indexes(instruction.opcode), values, strict=False):
        instruction = with_operand(instruction, index, value)
    return instruction


def _span(field: _Field, rungs: list[int]) -> range:
    """A range that holds every valid value: it ends at the first power of two past those seen."""
    known = field.instruction.operands[field.index]
    assert isinstance(known, int)
    seen = [*rungs, known]
    span = range(min(0, *seen), 1 << max(seen).bit_length())
    # Shifts and extensions are sparse codes, such as 0 and 12, that the ladder steps over.
    return span if len(span) > _MOST_ENUMERATED else range(span.start, max(span.stop, 64))


def _valid(exporter: Exporter, fields: list[_Field], candidates: Sequence[Sequence[int]]) -> list[list[int]]:
    requests = []
    for field, values in zip(fields, candidates, strict=True):
        before, _, after = str(with_operand(field.instruction, field.index, "?")).partition("?")
        requests += [f"{before}i_0x{value:x}{after}" for value in values]
    answers = iter(round_trip(exporter, requests))
    valid = []
    for field, values in zip(fields, candidates, strict=True):
        indexes = immediate_indexes(field.instruction.opcode)
        expected, place = [field.instruction.operands[index] for index in indexes], indexes.index(field.index)
        found = []
        for value, (name, immediates) in zip(values, answers, strict=False):
            expected[place] = value
            # A move from lane 0 disassembles as a variant that streaming mode allows.
            if immediates == expected and name in (field.decodes_as, f"{field.decodes_as}_idx0"):
                found.append(value)
        valid.append(found)
    return valid
