"""The whole of learning: from an LLVM to the codec's data file."""

import importlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from generators.codec import verify
from generators.codec.assembler import Assembler
from generators.codec.encodings import Encoding, EncodingLearner
from generators.codec.hints import add_hints
from generators.codec.patterns import Pattern, learn_patterns, subsets
from generators.codec.probing import LearningError, run_probings
from generators.codec.target import LearningTarget, Template
from generators.codec.templates import TemplateLearner
from generators.isa.store import Numbering
from pyexegesis.codec import Codec
from pyexegesis.codec.store import bucket_key, row_key
from pyexegesis.isa import ArchName, Opcode
from pyexegesis.tables import load_isa
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.pack import split_rows

_CHECKS_PER_OPCODE = 2  # opcodes share their fields, so each field is checked many times
_MISMATCHES_SHOWN = 20
_SHARED_ROWS_PER_BLOCK = 32  # a look-up decodes a whole block, and these rows are long


def learning_target(arch: ArchName, exporter: Exporter) -> LearningTarget:
    target: LearningTarget = importlib.import_module(f"generators.{arch}.codec").Target(
        load_isa(arch), exporter
    )
    return target


def learn_entries(target: LearningTarget, exporter: Exporter) -> dict[str, Any]:
    opcodes = target.opcodes()
    learned = run_probings(exporter, map(EncodingLearner(target).learn, opcodes))
    encodings = {opcode: encoding for opcode, encoding in zip(opcodes, learned, strict=True) if encoding}
    learner = TemplateLearner(target)
    printed = run_probings(
        exporter, (learner.learn(opcode, it.plain_code) for opcode, it in encodings.items())
    )
    templates = add_hints(target, exporter, learner, encodings, dict(zip(encodings, printed, strict=True)))
    patterns = run_probings(exporter, (learn_patterns(target, *item) for item in encodings.items()))
    return _opcode_entries(encodings, templates) | _pattern_entries(target, patterns)


def check(codec: Codec, target: LearningTarget, exporter: Exporter) -> None:
    answers = verify.random_answers(target, exporter, _CHECKS_PER_OPCODE, seed=0)
    mismatches = [
        *verify.encoding_mismatches(codec, target, answers),
        *verify.decoding_mismatches(codec, target, answers),
        *verify.text_mismatches(codec, Assembler(target, exporter), answers),
    ]
    if mismatches:
        heading = f"{len(mismatches)} of {len(answers)} random instructions differ from LLVM:"
        raise LearningError("\n".join([heading, *mismatches[:_MISMATCHES_SHOWN]]))


def _numbered(name: str, rows: Numbering, rows_per_block: int) -> dict[str, Any]:
    return split_rows(name, {row_key(number): row for row, number in rows.items()}, rows_per_block)


def _opcode_entries(
    encodings: Mapping[Opcode, Encoding], templates: Mapping[Opcode, Template]
) -> dict[str, Any]:
    layouts, slots, fields, spellings = (Numbering() for _ in range(4))
    rows = {}
    for opcode, encoding in encodings.items():
        ties = [
            (index, operand.tied_to)
            for index, operand in enumerate(opcode.operands)
            if operand.tied_to is not None
        ]
        placed = [(place, fields[field]) for place, field in encoding.fields.items()]
        layout = layouts[encoding.size, len(opcode.operands), tuple(placed), tuple(ties)]
        text, spelled = templates[opcode]
        slot_list = slots[tuple((place, spellings[spelling]) for place, spelling in spelled)]
        rows[opcode.name] = (encoding.fixed, layout, text, slot_list)
    return (
        split_rows("opcodes", rows)
        | _numbered("layouts", layouts, _SHARED_ROWS_PER_BLOCK)
        | _numbered("slots", slots, _SHARED_ROWS_PER_BLOCK)
        # One to a block, since a few are very long: AArch64 has 65,536 system registers.
        | _numbered("fields", fields, 1)
        | _numbered("spellings", spellings, 1)
    )


def _pattern_entries(target: LearningTarget, patterns: Iterable[list[Pattern]]) -> dict[str, Any]:
    bucket_mask = target.framing.bucket_mask
    buckets = defaultdict(list)
    for _, name, mask, bits in sorted(pattern for group in patterns for pattern in group):
        for free in subsets(bucket_mask & ~mask):
            buckets[bucket_key(bits & bucket_mask | free)].append((name, mask, bits))
    return split_rows("patterns", buckets, _SHARED_ROWS_PER_BLOCK)
