"""Addresses that reach an instruction through a register."""

from collections.abc import Sequence

from pyexegesis.stats.code import Code
from pyexegesis.stats.effects import GPRS, Flow, Machine
from pyexegesis.stats.image import Referent
from pyexegesis.stats.linking import Links

# For a register or a stack slot: what it points at, and whether that is only the page of an address.
_Held = dict[int | tuple[int, int], tuple[Referent, bool]]


def follow_addresses(
    code: Code, blocks: Sequence[range], successors: Sequence[Sequence[int]], machine: Machine, links: Links
) -> dict[int, Referent]:
    """The referents of calls through a register, and of the second halves of AArch64's addresses."""
    found: dict[int, Referent] = {}

    def step(index: int, held: _Held) -> None:
        effect, access, copy = code.effects[index], code.effects[index].access, code.effects[index].assignment
        found.pop(index, None)
        if index not in code.referents and held:
            is_transfer = effect.flow in (Flow.CALL, Flow.INDIRECT_JUMP) and not effect.load_bytes
            source = effect.reads & ~machine.stack_pointer if is_transfer else effect.offset_from
            base, is_page = held.get(source, (None, False))
            if is_transfer and base is not None and not is_page:
                found[index] = base
            elif (
                is_page and isinstance(base, int) and (address := machine.address_in(code.lines[index], base))
            ):
                found[index] = links.behind(address)
        results: _Held = {}
        referent = found.get(index, code.referents.get(index))
        if referent is not None and effect.flow is Flow.NEXT and not effect.reads & ~effect.offset_from:
            results[effect.writes & GPRS] = referent, "page" in effect.tags
        elif copy and copy.source in held and not (copy.offset or copy.addend) and copy.alignment == 1:
            results[copy.destination] = held[copy.source]
        elif access and access.moved:
            width = max(effect.load_bytes, effect.store_bytes) // len(access.moved)
            for number, register in enumerate(access.moved):
                slot = access.base, access.offset + number * width
                value = held.get(slot if effect.load_bytes else register)
                if effect.store_bytes:
                    held.pop(slot, None)
                # Only a spilled page is followed: a callee may change a pointer that lies on the stack.
                if value and value[1]:
                    results[register if effect.load_bytes else slot] = value
        for stale in [each for each in held if isinstance(each, int) and each & effect.writes]:
            del held[stale]
        held.update(results)
        held.pop(0, None)

    entering: dict[int, _Held] = {0: {}}
    waiting = {0}
    while waiting:
        waiting.remove(number := min(waiting))
        held = dict(entering[number])
        for index in blocks[number]:
            step(index, held)
        for successor in successors[number]:
            known = entering.get(successor)
            common = held if known is None else dict(known.items() & held.items())
            if common != known:
                entering[successor] = common
                waiting.add(successor)
    return found
