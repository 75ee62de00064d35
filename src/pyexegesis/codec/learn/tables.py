"""The whole of learning: from an LLVM to the codec's data file."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from pyexegesis.codec.codec import Codec
from pyexegesis.codec.learn import verify
from pyexegesis.codec.learn.aarch64 import AArch64Target
from pyexegesis.codec.learn.assembler import Assembler
from pyexegesis.codec.learn.encodings import Encoding, EncodingLearner
from pyexegesis.codec.learn.hints import add_hints
from pyexegesis.codec.learn.patterns import Pattern, learn_patterns, subsets
from pyexegesis.codec.learn.probing import LearningError, run_probings
from pyexegesis.codec.learn.target import LearningTarget, Stored, Template
from pyexegesis.codec.learn.templates import TemplateLearner
from pyexegesis.codec.learn.x86 import X86Target
from pyexegesis.codec.store import KIND, VERSION, bucket_key, row_key
from pyexegesis.core.files import StrPath
from pyexegesis.isa import ArchName, Opcode
from pyexegesis.tables import load_isa
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.exporter.driver import BUNDLED_LLVM_CONFIG
from pyexegesis.tables.pack import Pack, pack, split_rows

EXPORTER_PARTS = ("codec",)
_CHECKS_PER_OPCODE = 2
_MISMATCHES_SHOWN = 20
_SHARED_ROWS_PER_BLOCK = 32


def learning_target(arch: ArchName, exporter: Exporter) -> LearningTarget:
    return (X86Target if arch == "x86_64" else AArch64Target)(load_isa(arch), exporter)


def generate_tables(arch: ArchName, llvm_config: StrPath = BUNDLED_LLVM_CONFIG) -> dict[str, bytes]:
    """The data file by its stem. Raises LearningError unless fresh random probes all match."""
    with Exporter(arch, EXPORTER_PARTS, llvm_config) as exporter:
        target = learning_target(arch, exporter)
        data = pack(KIND, VERSION, learn_entries(target, exporter))
        _check(Codec(arch, Pack(data, KIND, VERSION)), target, exporter)
    return {f"{KIND}-{arch}": data}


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


def _check(codec: Codec, target: LearningTarget, exporter: Exporter) -> None:
    answers = verify.random_answers(target, exporter, _CHECKS_PER_OPCODE, seed=0)
    mismatches = [
        *verify.encoding_mismatches(codec, target, answers),
        *verify.decoding_mismatches(codec, target, answers),
        *verify.text_mismatches(codec, Assembler(target, exporter), answers),
    ]
    if mismatches:
        heading = f"{len(mismatches)} of {len(answers)} random instructions differ from LLVM:"
        raise LearningError("\n".join([heading, *mismatches[:_MISMATCHES_SHOWN]]))


class _Numbering(dict[Stored, int]):
    """Gives each distinct row the next number."""

    def __missing__(self, row: Stored) -> int:
        return self.setdefault(row, len(self))

    def entries(self, name: str, rows_per_block: int) -> dict[str, Any]:
        return split_rows(name, {row_key(number): row for row, number in self.items()}, rows_per_block)


def _opcode_entries(
    encodings: Mapping[Opcode, Encoding], templates: Mapping[Opcode, Template]
) -> dict[str, Any]:
    layouts, slots, fields, spellings = (_Numbering() for _ in range(4))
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
        | layouts.entries("layouts", _SHARED_ROWS_PER_BLOCK)
        | slots.entries("slots", _SHARED_ROWS_PER_BLOCK)
        # One to a block, since a few are very long: AArch64 has 65,536 system registers.
        | fields.entries("fields", 1)
        | spellings.entries("spellings", 1)
    )


def _pattern_entries(target: LearningTarget, patterns: Iterable[list[Pattern]]) -> dict[str, Any]:
    bucket_mask = target.framing.bucket_mask
    buckets = defaultdict(list)
    for _, name, mask, bits in sorted(pattern for group in patterns for pattern in group):
        for free in subsets(bucket_mask & ~mask):
            buckets[bucket_key(bits & bucket_mask | free)].append((name, mask, bits))
    return split_rows("patterns", buckets, _SHARED_ROWS_PER_BLOCK)
