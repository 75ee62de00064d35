"""Snippets for an opcode on one processor. Opcodes of the same shape share their plans."""

from collections.abc import Sequence, Set
from contextlib import suppress
from functools import cache, lru_cache, partial

from pyexegesis.arch import load_arch
from pyexegesis.arch.target import Target, Unsupported, Usage
from pyexegesis.code.generate import chains, copies, links
from pyexegesis.code.generate.chains import Chain
from pyexegesis.code.generate.draft import Context, Operands, Plan
from pyexegesis.code.generate.registers import register_order
from pyexegesis.code.snippet import Snippet
from pyexegesis.codec import load_codec
from pyexegesis.core.value import Value
from pyexegesis.isa import ArchName, Instruction, Line, Opcode
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

_PSEUDO = "a pseudo-instruction, which has no encoding"
_OPCODES_IN_HAND = 64  # a task builds one, or a few blockers beside it


class Built(Value, frozen=True):
    """A plan filled in with an opcode."""

    snippet: Snippet
    plan: Plan
    opcode: Opcode
    helpers: tuple[str, ...]

    @property
    def instruction(self) -> Instruction:
        """The first copy."""
        return Instruction(self.opcode, self.plan.operands)

    @property
    def text(self) -> str:
        """`str(instruction)`, of which the plan has all but the name."""
        return self.opcode.name + self.plan.operand_text


class Chains(Value, frozen=True):
    found: tuple[Chain, ...]
    refusals: tuple[str, ...]  # why the other paths have none
    write_only: tuple[Chain, ...]  # each from an output to itself, to try for a false dependency


def _as_bytes(line: Line) -> Line:
    return line._replace(text=f".byte {', '.join(map(hex, line.code))} /* {line.text} */")


def target_for(processor: Processor) -> Target:
    return _target(processor.arch, processor.name, processor.features)


@cache
def _target(arch: ArchName, cpu: str, features: frozenset[str]) -> Target:
    return load_arch(arch).target(cpu, features, load_codec(arch).encode_all)


class Generator:
    def __init__(self, processor: Processor, seed: int = 0, avoided: Set[str] = frozenset()) -> None:
        """No snippet chooses one of the `avoided` root registers."""
        self.processor = processor
        self.isa = load_isa(processor.arch)
        self.target = target_for(processor)
        self._codec = load_codec(processor.arch)
        self._usages: dict[Usage, Usage] = {}
        self._lines_of = lru_cache(_OPCODES_IN_HAND)(self._codec.lines_of)
        self.line = cache(self._line)
        order = register_order(self.isa.registers, seed).without(avoided)
        self.context = Context(self.target, order, cache(self._helper_line))
        self.chains = cache(self._chains)
        # These two raise Unsupported, which is not cached: a plan is refused early, and rarely.
        self.chain = cache(partial(chains.chain, self.context))
        self.copies = cache(partial(copies.copies, self.context))

    def usages(self, opcode: Opcode) -> Sequence[Usage]:
        if "pseudo" in opcode.traits:
            raise Unsupported(_PSEUDO)
        if "not_64_bit" in opcode.traits:
            raise Unsupported("not valid in 64-bit mode")
        if "privileged" in opcode.traits:
            raise Unsupported("privileged, so user code cannot run it")
        if missing := self.processor.missing(opcode):
            raise Unsupported(missing)
        # Last, so that the encodings of what the processor lacks are never read.
        if not self._codec.can_encode(opcode):
            raise Unsupported(_PSEUDO)
        # One object for all that are equal, so that the caches of plans need not compare them.
        usages = self.target.usages(opcode)
        return [*map(self._usages.setdefault, usages, usages)]

    def build(self, plan: Plan, opcode: Opcode) -> Built:
        usage, helpers = plan.usage, plan.helpers
        if usage.wrapper or usage.has_no_text:
            lines = [each for step in plan.steps for each in self._special_lines(step, usage, opcode)]
            if usage.wrapper:
                names = [each.instruction.opcode.name for each in lines if each.instruction]
                helpers = tuple(name for name in dict.fromkeys(names) if name != opcode.name)
        else:
            line = self._lines_of(opcode)
            lines = [step if isinstance(step, Line) else line(step) for step in plan.steps]
        return Built(self._snippet(plan, lines), plan, opcode, helpers)

    def _special_lines(self, step: Line | Operands, usage: Usage, opcode: Opcode) -> list[Line]:
        if isinstance(step, Line):
            return [step]
        subject = Instruction(opcode, step)
        return (
            [*map(self._line, usage.wrapper(subject))] if usage.wrapper else [_as_bytes(self._line(subject))]
        )

    def timing_loop(self, link: links.Link) -> Snippet:
        return self.of_helpers(links.timing_loop(self.context, link))

    def of_helpers(self, plan: Plan) -> Snippet:
        return self._snippet(plan, [step for step in plan.steps if isinstance(step, Line)])

    def repeat(self, instruction: Instruction) -> Snippet:
        """An instruction that needs no particular values, on its own."""
        return Snippet((self.line(instruction),), {}, self.target.counter)

    def _snippet(self, plan: Plan, lines: list[Line]) -> Snippet:
        counter = self.target.counter
        return Snippet(
            tuple(lines),
            plan.registers,
            counter,
            plan.memory,
            plan.keeps_flags,
            plan.rewound,
            is_straight=True,
        )

    def _line(self, instruction: Instruction) -> Line:
        return Line(self._codec.encode(instruction), self._codec.text(instruction), instruction)

    def _helper_line(self, instruction: Instruction) -> Line:
        if missing := self.processor.missing(instruction.opcode):
            raise Unsupported(f"the helper {instruction.opcode.name} {missing}")
        return self._line(instruction)

    def _chains(self, usage: Usage) -> Chains:
        found, refusals = [], []
        for source, output in chains.slot_pairs(usage):
            try:
                found.append(chains.chain(self.context, usage, source, output))
            except Unsupported as error:
                refusals.append(f"no chain from {source.source} to {output.destination}: {error}")
        write_only = []
        for slot in chains.write_only_slots(usage):
            with suppress(Unsupported):
                write_only.append(chains.chain(self.context, usage, slot, slot))
        return Chains(tuple(found), tuple(dict.fromkeys(refusals)), tuple(write_only))
