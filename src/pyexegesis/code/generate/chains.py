"""Dependent chains: one for each input and output of an instruction, with every other dependency cut."""

from pyexegesis.arch import layout
from pyexegesis.arch.target import FLAGS, MEMORY, Slot, Unsupported, Usage
from pyexegesis.code.generate.draft import Context, Draft, Placement, Plan, is_carried, is_fixed
from pyexegesis.code.generate.links import Link, Linker, delay_steps
from pyexegesis.core.value import Value

# Copies that take turns at so many addresses make the chain through each an eighth as long.
_ADDRESSES = 8
_BASES = 4  # fewer, to leave registers for the helpers


class Chain(Value, frozen=True, eq=False):
    """A generator makes each once, so they compare and hash by identity."""

    source: Slot
    output: Slot
    plan: Plan
    links: tuple[Link, ...]  # on the chain, for each copy
    ends: tuple[str, str]
    through_memory: bool
    is_false: bool  # it runs through an output that is no input
    kind: tuple[str, bool, str, bool]  # alike for chains between the same sorts of place


def _chain(source: Slot, output: Slot, plan: Plan, links: list[Link]) -> Chain:
    destination = output.destination or ""
    ends = source.source or destination, destination
    through_memory = MEMORY in (source.file, output.file)
    kind = source.file, source.addresses, output.file, source is output
    return Chain(source, output, plan, tuple(links), ends, through_memory, not source.source, kind)


def slot_pairs(usage: Usage) -> list[tuple[Slot, Slot]]:
    """The inputs and outputs between which a chain can be seen."""
    pairs = []
    for source in usage.slots:
        for output in usage.slots:
            if not source.source or not output.destination or usage.only_source not in (None, source.source):
                continue
            if source is not output and (usage.wrapper or output.walks):
                continue
            if (source.source, output.destination) in usage.unrelated:
                continue
            if MEMORY in (source.file, output.file) and not usage.memory_carrier:
                continue
            # A later load need not wait for a store's address: the core guesses it.
            if output.file == MEMORY and source.addresses:
                continue
            pairs.append((source, output))
    return pairs


def write_only_slots(usage: Usage) -> list[Slot]:
    """The outputs whose old values a core may wait for, though LLVM lists no input there."""
    if usage.wrapper or usage.only_source or usage.case == "fast":
        return []
    # A helper that writes one flag writes them all, so it would lead the chain in through one that is read.
    left_out = [MEMORY, *[slot.file for slot in usage.slots if slot.file == FLAGS and slot.source]]
    return [
        slot for slot in usage.slots if slot.destination and not slot.source and slot.file not in left_out
    ]


def broken_chain(context: Context, usage: Usage, output: Slot, delays: int) -> Plan:
    """A chain from an output to itself, with the output set afresh after its delays."""
    slots = [slot for slot in usage.slots if not slot.optional]
    return _linked(Draft(context, usage), slots, output, output, delays, is_broken=True).plan


def chain(
    context: Context, usage: Usage, source: Slot, output: Slot, delays: int = 0, is_tight: bool = False
) -> Chain:
    """`delays` lengthens each link, to tell the instruction's latency from its throughput.

    A tight ring has two registers even where the output is also an input.
    """
    slots = [slot for slot in usage.slots if not slot.optional or slot is source]
    chases_pointer = usage.loads_pointer and source.addresses and not source.optional
    if chases_pointer:
        usage = usage._replace(memory=layout.DATA.to_bytes(8, "little"))
    interchangeable = source.file == output.file and not is_fixed(source) and not is_fixed(output)
    is_ring = chases_pointer or (interchangeable and source is not output and not source.pinned)
    draft = Draft(context, usage)
    return (
        _ring(draft, slots, source, output, delays, is_tight)
        if is_ring
        else _linked(draft, slots, source, output, delays)
    )


def _ring(draft: Draft, slots: list[Slot], source: Slot, output: Slot, delays: int, is_tight: bool) -> Chain:
    """Each copy writes the next one's input, so no helper is on the chain.

    The two operands are never one register, which would be a zero idiom or a move to itself. Where
    the output is also an input, a third register makes that chain a third as long as the measured one.
    """
    # A divider's tied input is set afresh, or the quotients would run to infinity.
    refreshed = is_carried(output) and (output.pinned or draft.usage.case is not None)
    size = 3 if output.source and not (refreshed or is_tight) else 2
    ring = [draft.allocation.take_alike(source.choices, output.choices) for _ in range(size)]
    for as_source, as_output in ring:
        draft.set(output.file, as_output, output.value)
        draft.set(source.file, as_source, source.value)
    placement = draft.place(slot for slot in slots if slot is not source and slot is not output)
    others = [slot for slot in placement if is_carried(slot)]
    links: list[Link] = []
    for position in range(size):
        placement |= {source: ring[position][0], output: ring[(position + 1) % size][1]}
        draft.cut([*others, output] if refreshed else others, placement)
        draft.add_copy(placement)
        links = _delay(draft, output, placement, delays)
    return _chain(source, output, draft.finish(placement), links)


def _linked(
    draft: Draft, slots: list[Slot], source: Slot, output: Slot, delays: int, is_broken: bool = False
) -> Chain:
    first = draft.place(slots)
    others = [slot for slot in slots if slot is not source and is_carried(slot)]
    # After a store that cut the chain through memory, the core would guess the load's value without
    # waiting for its address. So the copies take turns at several addresses instead.
    takes_turns = (
        any(slot.file == MEMORY and slot is not output for slot in others) and draft.usage.displacement
    )
    if takes_turns:
        others = [slot for slot in others if slot.file != MEMORY]
    if source.file == FLAGS:
        # The helper that writes this flag writes them all, and cutting one would cut the chain.
        others = [slot for slot in others if slot.file != FLAGS]
    elif source is not output or source.pinned:
        # Helpers may write flags, which would lead the chain in through a flag that is only read.
        others += [slot for slot in slots if slot.file == FLAGS and slot.source]
    delay_output = output.file not in (FLAGS, MEMORY)
    links: list[Link] = []
    for placement, numbers in _turns(draft, first, source) if takes_turns else [(first, range(1))]:
        draft.add_copy(placement, numbers[0])
        start = len(draft.steps)
        links = _delay(draft, output, placement, delays if delay_output else 0)
        links += Linker(draft, placement).close(output, source)
        links += _delay(draft, source, placement, 0 if delay_output else delays)
        draft.cut([*others, output] if is_broken else others, placement)
        helpers = draft.steps[start:]
        for number in numbers[1:]:
            draft.add_copy(placement, number)
            draft.steps += helpers
    if source.file == FLAGS and output.file != FLAGS:
        # The loop's own counting writes the flags, so an iteration must end where a register holds the chain.
        draft.steps.append(draft.steps.pop(0))
    keeps_flags = source.file == output.file == FLAGS
    return _chain(source, output, draft.finish(placement, keeps_flags), links)


def _turns(draft: Draft, first: Placement, source: Slot) -> list[tuple[Placement, range]]:
    """Registers, and the number of the displacement of each copy that has them."""
    base = next((slot for slot in first if slot.addresses and slot.value == layout.DATA), None)
    if not (source.optional and base and draft.usage.displacement):
        return [(first, range(_ADDRESSES))]
    # A displacement beside an index may cost a cycle, so each copy has a base of its own instead.
    turns = [(first, range(1))]
    for number in range(1, _BASES):
        register = draft.allocation.take(base.choices)
        draft.set(base.file, register, base.value + number * draft.usage.displacement[1])
        turns.append((first | {base: register}, range(1)))
    return turns


def _delay(draft: Draft, slot: Slot, placement: Placement, times: int) -> list[Link]:
    if not times:
        return []
    steps = delay_steps(draft, slot.file, draft.root(slot, placement))
    if not steps:
        raise Unsupported(f"no helper lengthens a chain through {slot.file}")
    draft.add(steps, times)
    return [Link("delay", draft.usage.dialect, slot.file, slot.file)] * times
