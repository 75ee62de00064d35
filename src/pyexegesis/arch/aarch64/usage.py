"""From an AArch64 opcode's operands to a valid way of running it."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.aarch64 import values, wrappers
from pyexegesis.arch.aarch64.effects import effects
from pyexegesis.arch.aarch64.exceptions import Special
from pyexegesis.arch.aarch64.helpers import ALL_TRUE, NEON, NZCV, PREDICATE, REGISTERS, SVE
from pyexegesis.arch.effects import implicit_registers
from pyexegesis.arch.target import FLAGS, GENERAL, MEMORY, VECTOR, Slot, Usage
from pyexegesis.arch.values import CACHE_LINE_BYTES, FILLED_BYTES, GENERAL_VALUE, Case, lanes
from pyexegesis.isa import Opcode, Operand, OperandValue
from pyexegesis.tables import load_isa

_FILES = {root: file for file in (GENERAL, VECTOR, PREDICATE) for root in REGISTERS[file]} | {"LR": GENERAL}
_BRANCH = frozenset({"branch", "call", "return"})
_WRITE_BACK = frozenset({"pre_indexed", "post_indexed"})
# Four vector pipes with a latency of up to six cycles.
_MOST_VECTOR_CHAINS = 24


def usages(opcode: Opcode, special: Special) -> list[Usage]:
    if values.is_divider(opcode):
        return [_UsageBuilder(opcode, special, case).usage() for case in ("slow", "fast")]
    usage = _UsageBuilder(opcode, special).usage()
    if not _BRANCH.isdisjoint(opcode.traits):
        return _branch_usages(opcode, usage._replace(no_latency="a branch has no result to wait for"))
    if special.wrapper:
        return [usage._replace(wrapper=special.wrapper, no_latency=special.reason)]
    if any(slot.file == MEMORY and slot.source and slot.destination for slot in usage.slots):
        # A helper's store would hold the next atomic up, so only the paths from memory have one.
        return [usage._replace(memory_carrier=None), usage._replace(only_source="memory")]
    return [usage]


def _branch_usages(opcode: Opcode, usage: Usage) -> list[Usage]:
    if "return" in opcode.traits:
        return [usage._replace(slots=(), wrapper=wrappers.called)]
    if "conditional" in opcode.traits:
        return [usage._replace(operands=(*usage.operands[:-1], 1), state=((NZCV, 0),))]
    if opcode.operands[0].kind == "register":
        return [usage._replace(wrapper=wrappers.through_register)]
    return [usage._replace(wrapper=wrappers.spaced, wrapper_is_skipped=True)]


class _Kind(NamedTuple):
    """A register class."""

    file: str
    choices: tuple[str, ...]  # the members that we use
    parts: int  # the registers in each member
    bytes: int  # of one of those, at the least vector length


@cache
def _kind(register_class: str) -> _Kind:
    isa = load_isa("aarch64")
    members = {name: isa.registers[name].parts or (name,) for name in isa.register_classes[register_class]}
    if register_class == "PPRorPNR":
        members = {name: parts for name, parts in members.items() if not name.startswith("PN")}
    parts = next(iter(members.values()))
    first = isa.registers[parts[0]]
    file = _FILES[first.root]
    usable = [
        name for name in members if all(isa.registers[p].root in REGISTERS[file] for p in members[name])
    ]
    return _Kind(file, tuple(usable), len(parts), first.bits // 8)


class _UsageBuilder:
    def __init__(self, opcode: Opcode, special: Special, case: Case | None = None) -> None:
        self._opcode = opcode
        self._special = special
        self._case = case
        operands = opcode.operands
        self._kinds = {at: _kind(op.register_class) for at, op in enumerate(operands) if op.register_class}
        self._is_sve = any((op.register_class or "").startswith(("Z", "P")) for op in operands)
        self._roles = {op.role: at for at, op in enumerate(operands) if op.role}
        self._tied = {op.tied_to: at for at, op in enumerate(operands) if op.tied_to is not None}
        self._writes_back = not _WRITE_BACK.isdisjoint(opcode.traits)
        # A structure load or store adds its last operand to its base.
        is_stepped = self._writes_back and operands[-1].kind == "register" and not operands[-1].role
        self._stride = len(operands) - 1 if is_stepped else None
        self._effects = effects(opcode)
        self._loads, self._stores = self._effects.loads and "base" in self._roles, self._effects.stores
        self._data = [
            at
            for at in self._kinds
            if not operands[self._tied.get(at, at)].role
            and at != self._stride
            and operands[at].tied_to is None
            and operands[at].register_class not in ("PPR_3b", "PNR_p8to15")
        ]

    def usage(self) -> Usage:
        opcode = self._opcode
        slots = (*self._explicit_slots(), *self._implicit_slots(), *self._memory_slots())
        state = [(ALL_TRUE, values.ALL_LANES)] * self._is_sve
        state += [("FFR", values.ALL_LANES)] * ("FFR" in opcode.implicit_reads)
        usage = Usage(
            slots, self._fixed_operands(), SVE if self._is_sve else NEON, tuple(state), case=self._case
        )
        if "base" in self._roles:
            return self._with_memory(usage)
        if opcode.memory_bytes:
            # All the copies of a load from a literal read the first of them, which is aligned.
            return usage._replace(displacement=(len(opcode.operands) - 1, -1))
        is_vector = bool(slots) and slots[0].file == VECTOR
        return usage._replace(most_copies=_MOST_VECTOR_CHAINS) if is_vector else usage

    def _fixed_operands(self) -> tuple[OperandValue, ...]:
        given = iter(self._special.immediates)
        base = self._roles.get("base", len(self._opcode.operands))

        def fixed(index: int, operand: Operand) -> OperandValue:
            if operand.kind == "register":
                return None
            # What follows a base is an offset, a step or a scale.
            return 0 if index > base else next(given, values.immediate(operand))

        return tuple(fixed(index, operand) for index, operand in enumerate(self._opcode.operands))

    def _explicit_slots(self) -> Iterator[Slot]:
        operands = self._opcode.operands
        for index, kind in self._kinds.items():
            operand = operands[index]
            if operand.tied_to is not None:
                continue
            source = self._tied.get(index) if operand.is_def else index
            places = (index,) if source in (None, index) else (index, source)
            slot = Slot(kind.file, None, f"op{index}" if operand.is_def else None, kind.choices, places)
            if operand.is_def:
                # The last register of a structure is the last to be loaded.
                slot = slot._replace(merges=self._effects.merges(index), part=(kind.parts - 1) * self._loads)
            if source is None:
                yield slot
            elif operands[source].role:
                yield self._address_slot(slot, source)
            else:
                value, pinned = self._value(source)
                yield slot._replace(source=f"op{source}", value=value, pinned=pinned)

    def _address_slot(self, slot: Slot, index: int) -> Slot:
        role = self._opcode.operands[index].role
        slot = slot._replace(source=f"op{index}.{role}", pinned=True, addresses=True)
        if role != "base":
            return slot
        if slot.file == VECTOR:
            return slot._replace(value=values.vector_of_addresses(self._opcode))
        if self._special.walks:
            return slot._replace(value=layout.DATA, walks=True)
        # A step of zero is written back as any other is, and leaves the pointer where it was.
        step = 0 if self._can_displace() else self._step()
        return slot._replace(value=layout.DATA, steady=self._writes_back, step=step)

    def _value(self, index: int) -> tuple[int, bool]:
        """What a source holds, and whether that must not change."""
        opcode, file = self._opcode, self._kinds[index].file
        if index == self._stride:
            return 0, True
        if file == PREDICATE:
            # Lanes that are not active are not loaded, stored or divided.
            pinned = bool(self._case or self._roles or self._special.pins_predicate)
            counts = (opcode.operands[index].register_class or "").startswith("PNR")
            return values.ALL_LANES_COUNTED if counts else values.ALL_LANES, pinned
        if self._case:
            inputs = values.divider_values(opcode, self._case)
            is_last = index == len(opcode.operands) - 1
            return inputs[-1 if is_last else 0], not opcode.mnemonic.startswith("f")
        if file == GENERAL:
            return self._general(), False
        return lanes(1.0, f"f{values.element_bits(opcode)}", values.VECTOR_BITS), False

    def _general(self) -> int:
        return GENERAL_VALUE if self._special.general is None else self._special.general

    def _implicit_slots(self) -> Iterator[Slot]:
        reads, writes = map(implicit_registers, (self._effects.reads, self._effects.writes))
        for name in sorted({*reads, *writes}):
            ends = (name if name in reads else None, name if name in writes else None)
            if name == NZCV:
                yield Slot(FLAGS, *ends, (NZCV,), merges=name in writes and bool(self._opcode.flags_read))
            elif name in _FILES:
                yield Slot(GENERAL, *ends, (name,), value=self._general())

    def _memory_slots(self) -> Iterator[Slot]:
        if self._loads or self._stores:
            ends = ("memory" if self._loads else None, "memory" if self._stores else None)
            yield Slot(MEMORY, *ends, value=self._general())

    def _with_memory(self, usage: Usage) -> Usage:
        opcode = self._opcode
        carrier, size = self._carrier()
        is_plain_load = carrier == GENERAL and not self._stores and len(self._kinds) == 2
        usage = usage._replace(
            memory=self._general().to_bytes(8, "little") * (FILLED_BYTES // 8),
            memory_bytes=size,
            memory_carrier=carrier,
            loads_pointer=is_plain_load and size >= 4,
            unrelated=frozenset(self._unrelated(usage.slots)),
        )
        if not self._can_displace():
            return usage
        index = self._roles["displacement"]
        offset = opcode.operands[index]
        step = max(self._step() // offset.step_bytes, 1) if offset.step_bytes else 1
        most = min(offset.values[-1] // step + 1, usage.most_copies)
        return usage._replace(displacement=(index, step), most_copies=most)

    def _can_displace(self) -> bool:
        is_scalar = self._kinds[self._roles["base"]].file == GENERAL
        return "displacement" in self._roles and is_scalar and not self._writes_back

    def _step(self) -> int:
        """Bytes from one copy's memory to the next one's. 0 where the vector length decides the width."""
        size = self._opcode.memory_bytes
        if self._loads and self._stores:
            return CACHE_LINE_BYTES
        return max(8, 1 << (size - 1).bit_length()) if size else 0

    def _carrier(self) -> tuple[str | None, int]:
        """The file and the width of a plain load or store that meets the first bytes of this access."""
        if not (self._loads or self._stores) or self._special.walks:
            return None, 0
        kind, size = self._kinds[self._data[0]], self._opcode.memory_bytes
        # A load from a narrower store waits until that is in the cache, which says little of the load.
        if self._loads and (not size or size > kind.bytes or size.bit_count() > 1):
            return None, 0
        width = min(1 << max(size.bit_length() - 1, 0), kind.bytes)
        return GENERAL if kind.file == PREDICATE else kind.file, width

    def _unrelated(self, slots: tuple[Slot, ...]) -> Iterator[tuple[str, str]]:
        for source in slots:
            for output in slots:
                if source.source and output.destination and not self._reaches(source, output):
                    yield source.source, output.destination

    def _reaches(self, source: Slot, output: Slot) -> bool:
        is_stride = self._stride in source.operands
        if output.addresses or is_stride:
            return output.addresses and (is_stride or source is output)
        if source.addresses or source.file in (MEMORY, PREDICATE):
            return True
        # What is left is data. An atomic's goes only to memory, and a pair's second register is out of reach.
        return not self._stores or (output.file == MEMORY and source.operands[0] == self._data[0])
