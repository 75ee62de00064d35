"""The code whose uops are wanted, and what is known of it before it runs."""

from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.arch.target import FLAGS, GENERAL, MEMORY, Unsupported, Usage
from pyexegesis.code.generate.copies import Cut, has_own_chains
from pyexegesis.code.generate.generator import Built, Generator
from pyexegesis.code.generate.mixes import Mixer, Stream
from pyexegesis.isa import Line, Opcode

_CONTROL_FLOW = frozenset({"branch", "call", "return"})


class Subject(NamedTuple):
    stream: Stream
    opcodes: Sequence[Opcode]  # in a unit, without the helpers
    helpers: Stream | None = None  # those that can run alone, and so be subtracted
    doubled: Stream | None = None  # with twice those helpers
    wrappers: int | None = None  # of the helpers that cannot, how many are sure to run
    stays_in_vectors: bool = False
    fullest: Built | None = None  # where each copy is a chain: as many as there are registers for

    @property
    def branches(self) -> bool:
        return any(opcode.traits & _CONTROL_FLOW for opcode in self.opcodes)


def opcode_subject(generator: Generator, mixer: Mixer, built: Built) -> Subject:
    plan, opcode = built.plan, built.instruction.opcode
    cutting = tuple(step for step in plan.steps if isinstance(step, Line))
    most = generator.copies(plan.usage, Cut.NEEDED) if has_own_chains(plan.usage) else None
    try:
        twice = generator.copies(plan.usage, Cut.NEEDED, plan.copies, 2) if cutting else None
    except Unsupported:
        twice = None
    subject = Subject(
        mixer.stream(built.snippet, plan.copies),
        [opcode],
        mixer.stream(built.snippet._replace(lines=cutting), plan.copies) if cutting else None,
        mixer.stream(generator.build(twice, opcode).snippet, twice.copies) if twice else None,
        stays_in_vectors=stays_in_vectors(plan.usage),
        fullest=generator.build(most, opcode) if most else None,
    )
    wrappers = (len(built.snippet.lines) - len(cutting)) // plan.copies - 1
    if not wrappers or plan.usage.wrapper_is_skipped:
        return subject
    return subject._replace(wrappers=0 if subject.branches else wrappers)


def stays_in_vectors(usage: Usage) -> bool:
    """Whether no result goes to a general register, the flags or memory."""
    return not any(slot.destination and slot.file in (GENERAL, FLAGS, MEMORY) for slot in usage.slots)
