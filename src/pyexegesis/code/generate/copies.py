"""Independent copies of an instruction, for its throughput."""

from collections.abc import Sequence
from enum import StrEnum
from functools import cache

from pyexegesis.arch.target import MEMORY, Slot, Unsupported, Usage
from pyexegesis.code.generate.draft import Context, Draft, Plan, is_carried, is_fixed
from pyexegesis.isa import Line

# An output that is not read can still be a false dependency, as in POPCNT on Skylake.
_UNCHAINED_COPIES = 12


class Cut(StrEnum):
    """Which of the dependencies between copies are cut by helpers."""

    NEEDED = "those whose values must stay valid"
    SHARED = "also those through flags and implicit registers, which all copies share"
    ALL = "also each copy's own"


@cache
def cut_slots(usage: Usage, cut: Cut) -> Sequence[Slot]:
    carried = [slot for slot in usage.slots if is_carried(slot)]
    if cut is Cut.ALL:
        return carried
    shared = cut is Cut.SHARED
    return [
        slot
        for slot in carried
        if (slot.pinned and not slot.steady) or (shared and is_fixed(slot) and slot.file != MEMORY)
    ]


@cache
def has_own_chains(usage: Usage) -> bool:
    """Whether each copy depends on its own earlier result."""
    return any(is_carried(slot) and (slot.file == MEMORY or not is_fixed(slot)) for slot in usage.slots)


def copies(context: Context, usage: Usage, cut: Cut, most: int | None = None, helper_sets: int = 1) -> Plan:
    """Each copy has outputs and memory of its own. `helper_sets` of 2 shows what the helpers cost."""
    draft = Draft(context, usage)
    slots = [slot for slot in usage.slots if not slot.optional]
    own = [
        slot for slot in slots if (slot.destination or slot.step) and not is_fixed(slot) and not slot.walks
    ]
    cutting = cut_slots(usage, cut)
    first = placement = draft.place(slots)
    wanted = most or (usage.most_copies if has_own_chains(usage) else _UNCHAINED_COPIES)
    # The first copy takes the helpers' registers too, before the rest use up what is free.
    for number in range(min(wanted, usage.most_copies) if own or usage.displacement else 1):
        if number:
            try:
                placement = first | draft.place(own, number)
            except Unsupported:
                break
        for _ in range(helper_sets):
            draft.cut(cutting, placement)
        draft.add_copy(placement, number)
    return draft.finish(first)


def rarely_cut(context: Context, usage: Usage, apart: int) -> Plan:
    """Copies whose shared dependencies are cut only once in so many.

    Those between two cuts are a chain, which the next chains overlap, and the helpers take few slots.
    """
    if cut_slots(usage, Cut.NEEDED):
        raise Unsupported("its values must be restored for every copy")
    plan = copies(context, usage, Cut.SHARED)
    own = [step for step in plan.steps if not isinstance(step, Line)]
    cut = plan.steps[: plan.steps.index(own[0])]
    own *= max(round(apart / len(own)), 1)
    chains = max(round(len(own) / apart), 1)
    length = len(own) // chains  # the same for all, or the longest would set the pace
    steps = [step for at in range(0, chains * length, length) for step in (*cut, *own[at : at + length])]
    return plan._replace(steps=tuple(steps), copies=chains * length)
