"""Choosing, with the assembler as judge, the text that gives an opcode's own bytes."""

from collections.abc import Mapping
from itertools import islice

from generators.codec.assembler import Assembler
from generators.codec.encodings import Encoding
from generators.codec.probing import encode, run_probings
from generators.codec.target import LearningTarget, Template
from generators.codec.templates import TemplateLearner
from pyexegesis.isa import Opcode
from pyexegesis.tables.exporter import Exporter


def add_hints(
    target: LearningTarget,
    exporter: Exporter,
    learner: TemplateLearner,
    encodings: Mapping[Opcode, Encoding],
    printed: Mapping[Opcode, Template],
) -> dict[Opcode, Template]:
    """LLVM's own text, except where a hint such as {evex} makes more trials assemble to their bytes."""
    assembler = Assembler(target, exporter)
    trials = {opcode: target.hint_trials(opcode, encoding.fields) for opcode, encoding in encodings.items()}
    codes = dict(zip(trials, run_probings(exporter, map(encode, trials.values())), strict=True))

    def misses(candidates: list[tuple[Opcode, Template]]) -> list[int]:
        lines = [
            learner.render(template, trial) for opcode, template in candidates for trial in trials[opcode]
        ]
        made = iter(assembler.assemble(lines))
        return [
            sum(
                found != code
                for found, code in zip(islice(made, len(codes[opcode])), codes[opcode], strict=True)
            )
            for opcode, _ in candidates
        ]

    best = dict(printed)
    fewest = dict(zip(printed, misses(list(printed.items())), strict=True))
    candidates = [
        (opcode, hinted)
        for opcode, template in printed.items()
        if fewest[opcode]
        for hinted in target.hinted(opcode, template, encodings[opcode].fields)
    ]
    for (opcode, hinted), count in zip(candidates, misses(candidates), strict=True):
        if count < fewest[opcode]:
            best[opcode], fewest[opcode] = hinted, count
    return best
