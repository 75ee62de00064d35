"""A snippet being built, and the finished plan that serves every opcode of one shape."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.target import FLAGS, GENERAL, MEMORY, Slot, Target, Usage
from pyexegesis.code.generate.registers import Allocation, RegisterOrder
from pyexegesis.code.snippet import Memory
from pyexegesis.core.value import Value
from pyexegesis.isa import Instruction, Line, OperandValue, operand_text

Operands = tuple[OperandValue, ...]
Placement = dict[Slot, str]
"""The register of each slot in one copy of the instruction."""
_CACHED_PLANS = 1024  # opcodes that share one have neighbouring names


class Plan(Value, frozen=True, eq=False):
    """A generator makes each once, so they compare and hash by identity."""

    usage: Usage
    steps: tuple[Line | Operands, ...]  # a helper, or the operands of a copy of the measured opcode
    copies: int
    registers: Mapping[str, int]
    memory: tuple[Memory, ...]
    keeps_flags: bool
    rewound: tuple[str, ...]
    helpers: tuple[str, ...]
    operands: Operands  # of the first copy
    operand_text: str  # as they follow the name in `str(Instruction)`


@lru_cache(maxsize=_CACHED_PLANS)
def initial_values(plan: Plan) -> Mapping[str, str]:
    """As a record has them. Most plans are never a record's own."""
    described = {register: hex(value) for register, value in plan.registers.items()}
    for address, content in plan.memory:
        shown = content[: min(plan.usage.memory_bytes or 8, 64)]
        described[f"[{address:#x}]"] = hex(int.from_bytes(shown, "little"))
    return described


class Context(NamedTuple):
    """What all the drafts for one processor share."""

    target: Target
    order: RegisterOrder
    line: Callable[[Instruction], Line]


def is_fixed(slot: Slot) -> bool:
    return len(slot.choices) <= 1


def is_carried(slot: Slot) -> bool:
    """Whether one execution's result reaches the next through this slot."""
    return bool(slot.destination) and (bool(slot.source) or slot.merges) and not slot.walks


class Draft:
    def __init__(self, context: Context, usage: Usage) -> None:
        self.context = context
        self.usage = usage
        self.helpers = context.target.helpers(usage.dialect)
        self.steps: list[Line | Operands] = []
        self._values = dict(usage.state)
        self._spares: dict[tuple[str, str, int], str] = {}
        fixed = [
            slot.choices[0] for slot in usage.slots if is_fixed(slot) and slot.file not in (FLAGS, MEMORY)
        ]
        self.allocation = Allocation(context.order, [context.target.counter, *fixed])

    def place(self, slots: Iterable[Slot], number: int = 0) -> Placement:
        """A register for each slot, the choosiest first, with its value where that is read."""
        placement = {}
        for slot in sorted(slots, key=lambda slot: len(slot.choices)):
            choices = slot.choices
            if slot.file in (FLAGS, MEMORY):
                placement[slot] = choices[0] if choices else ""
                continue
            register = placement[slot] = self.allocation.take(choices) if len(choices) > 1 else choices[0]
            if slot.source or slot.merges:
                self.set(slot.file, register, slot.value + number * slot.step)
        return placement

    def set(self, file: str, register: str, value: int) -> None:
        for root in self.context.order.roots(register):
            self._values[self.helpers.settable(file, root)] = value

    def root(self, slot: Slot, placement: Placement) -> str:
        """The slot as helpers name it."""
        return (
            placement[slot]
            if slot.file in (FLAGS, MEMORY)
            else self.context.order.roots(placement[slot])[slot.part]
        )

    def spare(self, file: str, purpose: str, value: int = 0) -> str:
        """A register for the helpers: the same one whenever the purpose and first value are."""
        if file == FLAGS:
            return self.helpers.registers(FLAGS)[0]
        if (file, purpose, value) not in self._spares:
            register = self._spares[file, purpose, value] = self.allocation.take(self.helpers.registers(file))
            self.set(file, register, value)
        return self._spares[file, purpose, value]

    def keeper(self, file: str, value: int) -> str:
        """A register that holds `value` throughout."""
        return self.spare(file, "keeper", value)

    def add(self, instructions: Iterable[Instruction], times: int = 1) -> None:
        self.steps += [*map(self.context.line, instructions)] * times

    def add_copy(self, placement: Placement, number: int = 0) -> None:
        """The measured instruction. Each `number` has memory of its own."""
        operands = list(self.usage.operands)
        for slot, register in placement.items():
            for index in slot.operands:
                operands[index] = register
        if self.usage.displacement:
            index, step = self.usage.displacement
            operands[index] = int(operands[index] or 0) + number * step
        self.steps.append(tuple(operands))

    def base(self, placement: Placement) -> str:
        """A register that points at the instruction's memory.

        It is the instruction's own where it has one. With another, a core forwards the store only
        once it has learnt to guess the address, which it does in some runs and not in others.
        """
        for slot in placement:
            if slot.addresses and slot.file == GENERAL and slot.value == layout.DATA:
                return self.root(slot, placement)
        return self.keeper(GENERAL, layout.DATA)

    def store(self, register: str, placement: Placement) -> None:
        usage = self.usage
        assert usage.memory_carrier
        self.add(
            [self.helpers.store(usage.memory_carrier, register, self.base(placement), usage.memory_bytes)]
        )

    def cut(self, slots: Sequence[Slot], placement: Placement) -> None:
        """Give the slots their first values again, with no dependency on what came before."""
        for slot in slots:
            if slot.file == MEMORY:
                if self.usage.memory_carrier:
                    self.store(self.keeper(self.usage.memory_carrier, slot.value), placement)
            elif slot.file != FLAGS:
                for root in self.context.order.roots(placement[slot]):
                    self.add(self.helpers.reset(slot.file, root, self.keeper(slot.file, slot.value)))
        if any(slot.file == FLAGS for slot in slots):
            self.add(self.helpers.reset(FLAGS, "", self.keeper(GENERAL, 0)))

    def helper_opcodes(self) -> list[str]:
        return [
            step.instruction.opcode.name for step in self.steps if type(step) is Line and step.instruction
        ]

    def finish(self, placement: Placement, keeps_flags: bool = False) -> Plan:
        memory = (Memory(layout.DATA, self.usage.memory),) if self.usage.memory else ()
        helpers = self.helper_opcodes()
        first = next((step for step in self.steps if not isinstance(step, Line)), ())
        return Plan(
            self.usage,
            tuple(self.steps),
            len(self.steps) - len(helpers),
            self._values,
            memory,
            keeps_flags,
            tuple([self.root(slot, placement) for slot in placement if slot.walks]),
            tuple(dict.fromkeys(helpers)),
            first,
            operand_text(first),
        )
