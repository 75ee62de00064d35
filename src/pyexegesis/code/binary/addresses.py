"""Addresses that reach an instruction through a register."""

from collections.abc import Sequence

from pyexegesis.arch.abi import GPRS
from pyexegesis.code.binary.functions import FunctionCode
from pyexegesis.code.binary.image import Image, Referent

# For a register or a stack slot: what it points at, and whether that is only the page of an address.
_Held = dict[int | tuple[int, int], tuple[Referent, bool]]


def follow_addresses(
    code: FunctionCode, blocks: Sequence[range], successors: Sequence[Sequence[int]], image: Image
) -> dict[int, Referent]:
    """The referents of calls through a register, and of instructions that add an offset to a page."""
    found: dict[int, Referent] = {}

    def step(index: int, held: _Held) -> None:
        action, access, copy = code.actions[index], code.actions[index].access, code.actions[index].assignment
        found.pop(index, None)
        if index not in code.referents and held:
            is_transfer = action.flow in ("call", "indirect_jump") and not action.load_bytes
            source = action.reads & ~image.abi.stack_pointer if is_transfer else action.offset_from
            base, is_page = held.get(source, (None, False))
            if is_transfer and base is not None and not is_page:
                found[index] = base
            elif (
                is_page
                and isinstance(base, int)
                and (address := image.abi.address_in(code.lines[index], base))
            ):
                found[index] = image.behind(address)
        results: _Held = {}
        referent = found.get(index, code.referents.get(index))
        if referent is not None and action.flow == "next" and not action.reads & ~action.offset_from:
            results[action.writes & GPRS] = referent, "page" in action.tags
        elif copy and copy.source in held and not (copy.offset or copy.addend) and copy.alignment == 1:
            results[copy.destination] = held[copy.source]
        elif access and access.moved:
            width = max(action.load_bytes, action.store_bytes) // len(access.moved)
            for number, register in enumerate(access.moved):
                slot = access.base, access.offset + number * width
                value = held.get(slot if action.load_bytes else register)
                if action.store_bytes:
                    held.pop(slot, None)
                # Only a spilled page is followed: a callee may change a pointer that lies on the stack.
                if value and value[1]:
                    results[register if action.load_bytes else slot] = value
        for stale in [each for each in held if isinstance(each, int) and each & action.writes]:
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
