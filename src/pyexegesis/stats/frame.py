"""The stack frame: how deep it goes, and which of its slots are spills."""

from bisect import bisect_right
from collections.abc import Sequence, Set
from functools import reduce
from operator import or_
from typing import NamedTuple

from pyexegesis.arch.abi import MASKS, Abi, Action, Assignment
from pyexegesis.code.binary.flow import Graph
from pyexegesis.code.binary.functions import FunctionCode
from pyexegesis.stats.liveness import solve

_Value = tuple[int, int]
"""An anchor and an offset from it. Aligning the stack pointer, or moving it by a variable, makes one."""

_ZERO, _ENTRY, _CALLERS_FRAME = -1, -2, -3  # other anchors are the instruction that made them
# A string's pointer to its own buffer lies this far before it, with the length between them.
_INLINE_BUFFER_OFFSET = 16


class Frame(NamedTuple):
    size: int  # in bytes below the stack pointer at entry
    is_dynamic: bool
    saved_registers: int
    # Instructions. One that updates a slot in place is both a spill and a fill.
    spills: Sequence[int]
    fills: Sequence[int]
    mask_spills: Sequence[int]
    mask_fills: Sequence[int]


class _Transfer(NamedTuple):
    instruction: int
    slot: _Value
    size: int
    moved: tuple[int, ...]
    is_push_or_pop: bool

    def bytes_touched(self) -> set[_Value]:
        anchor, offset = self.slot
        return {(anchor, offset + byte) for byte in range(self.size)}

    def placed(self) -> set[tuple[_Value, int]]:
        """Each register that it moves, with its own slot."""
        anchor, offset = self.slot
        step = self.size // max(len(self.moved), 1)
        return {((anchor, offset + n * step), register) for n, register in enumerate(self.moved)}

    def slots(self) -> dict[_Value, int]:
        """With their sizes. A pair of registers has two."""
        return {slot: self.size // len(self.moved) for slot, _ in self.placed()} or {self.slot: self.size}


def find_frame(code: FunctionCode, graph: Graph, abi: Abi, written_before: Sequence[int]) -> Frame:
    """A spill stores to a slot that is loaded again and is no part of an object; a fill loads it."""
    walk = _Walk(code, abi, written_before)
    walk.visit(graph)
    pushed = {place for each in walk.stores for place in each.placed()}
    # A pop into another register only moves the stack pointer, as past a call's arguments.
    loads = [
        each
        for each in walk.loads
        if each.placed().isdisjoint(walk.saves) and (not each.is_push_or_pop or each.placed() <= pushed)
    ]
    fields = (
        walk.not_spilled | _canaries(loads, graph) | _fields_of_objects(loads, walk.stores, walk.taken, graph)
    )
    loads, stores = ([each for each in kind if each.slot not in fields] for kind in (loads, walk.stores))
    spills, fills = _overlapping(stores, loads), _overlapping(loads, stores)
    # With no callee and no pointer to use the other half, a lone store or load still counts.
    if not walk.taken and not any(action.flow == "call" for action in code.actions):
        spills, fills = (
            {*paired, *filter(_is_in_own_slot, kind)} for paired, kind in ((spills, stores), (fills, loads))
        )
    return Frame(
        walk.deepest,
        walk.is_dynamic,
        len({register for _, register in walk.saves if register & abi.callee_saved}),
        [each.instruction for each in spills if not sum(each.moved) & MASKS],
        [each.instruction for each in fills if not sum(each.moved) & MASKS],
        [each.instruction for each in spills if sum(each.moved) & MASKS],
        [each.instruction for each in fills if sum(each.moved) & MASKS],
    )


def _is_argument(slot: _Value) -> bool:
    return slot[0] in (_ENTRY, _CALLERS_FRAME) and slot[1] >= 0


def _is_in_own_slot(transfer: _Transfer) -> bool:
    """Neither an argument nor a push that only aligns the stack."""
    return not (_is_argument(transfer.slot) or transfer.is_push_or_pop)


def _canaries(loads: Sequence[_Transfer], graph: Graph) -> set[_Value]:
    """The stack protector's slot lies above every other that its check loads."""
    checks = [graph.blocks[number] for number in graph.canary_checks]
    loaded = [each for each in loads if any(each.instruction in block for block in checks)]
    return set(sorted(each.slot for each in loaded if _is_in_own_slot(each))[-1:])


def _fields_of_objects(
    loads: Sequence[_Transfer], stores: Sequence[_Transfer], taken: Set[_Value], graph: Graph
) -> Set[_Value]:
    """Code does not say where an object ends, so it is taken to end at the last slot that a pointer uses."""
    if not taken:
        return taken
    starts = sorted(taken)
    sizes = dict(sorted(item for each in (*loads, *stores) for item in each.slots().items()))
    inner = {(anchor, offset + byte) for (anchor, offset), size in sizes.items() for byte in range(1, size)}
    shared = inner | _used_elsewhere(loads, stores, list(sizes), graph)
    owners = {}
    for slot in sizes:
        below = bisect_right(starts, slot)
        if below and starts[below - 1][0] == slot[0] and not _is_argument(slot):
            owners[slot] = starts[below - 1]
    ends = {owner: slot for slot, owner in owners.items() if slot in shared}
    return taken | {slot for slot, owner in owners.items() if slot <= ends.get(owner, owner)}


def _used_elsewhere(
    loads: Sequence[_Transfer], stores: Sequence[_Transfer], slots: Sequence[_Value], graph: Graph
) -> set[_Value]:
    """Slots that are never stored, or have a store that no load can read. No spill slot is like that."""
    bits = {slot: 1 << number for number, slot in enumerate(slots)}
    loaded, stored = ([0] * max(block.stop for block in graph.blocks) for _ in range(2))
    for transfers, touched in ((loads, loaded), (stores, stored)):
        for each in transfers:
            touched[each.instruction] = sum(bits[slot] for slot in each.slots())
    backwards = [block[::-1] for block in graph.blocks]
    needed = solve(backwards, graph.successors, graph.predecessors, loaded, stored)
    unread = reduce(or_, [now & ~later for now, later in zip(stored, needed, strict=True)])
    spill_like = reduce(or_, stored) & ~unread
    return {slot for slot in slots if not bits[slot] & spill_like}


def _overlapping(transfers: Sequence[_Transfer], others: Sequence[_Transfer]) -> set[_Transfer]:
    distinct = {(other.slot, other.size): other for other in others}
    touched = set[_Value]().union(*[other.bytes_touched() for other in distinct.values()])
    return {
        each for each in transfers if each.slot in touched or not touched.isdisjoint(each.bytes_touched())
    }


class _Walk:
    """Follows stack addresses through registers. Compilers give a block one frame, whatever the path."""

    def __init__(self, code: FunctionCode, abi: Abi, written_before: Sequence[int]) -> None:
        self._actions = code.actions
        self._is_compiled = code.spans[0].is_declared
        self._abi = abi
        self._written_before = written_before
        self._anchor_depths = {_ENTRY: 0}
        self.deepest = 0
        self.is_dynamic = False
        self.loads: list[_Transfer] = []
        self.stores: list[_Transfer] = []
        self.saves: set[tuple[_Value, int]] = set()
        self.taken: set[_Value] = set()
        self.not_spilled: set[_Value] = set()

    def visit(self, graph: Graph) -> None:
        stack = self._abi.stack_pointer
        # A fragment may use a frame pointer that it does not set.
        entry = {0: (_ZERO, 0), stack: (_ENTRY, 0), self._abi.frame_pointer: (_CALLERS_FRAME, 0)}
        seen = {0}
        waiting = [(0, entry)]
        while waiting:
            number, values = waiting.pop()
            values, before = dict(values), values[stack]
            for index in graph.blocks[number]:
                self._step(index, self._actions[index], values)
            if number in graph.successors[number] and values[stack] != before:
                self._end_probe_loop(graph.blocks[number], values)
            for successor in reversed(graph.successors[number]):
                if successor not in seen:
                    seen.add(successor)
                    waiting.append((successor, values))

    def _step(self, index: int, action: Action, values: dict[int, _Value]) -> None:
        stack, frame = self._abi.stack_pointer, self._abi.frame_pointer
        if action.access and action.access.base in values:
            self._note_access(index, action, values)
        assignment = action.assignment
        result = (
            self._evaluate(index, assignment, values) if assignment and assignment.source in values else None
        )
        for register in [register for register in values if register & action.writes & ~stack]:
            del values[register]
        if assignment and assignment.destination == stack and result and result[0] in self._anchor_depths:
            self._move_stack(result, values)
        elif action.writes & stack and action.flow == "next":
            self.is_dynamic = True
            self._move_stack(self._new_anchor(index, values[stack], 0), values)
        elif assignment and result:
            is_frame_setup = assignment.destination == frame and (result, frame) in self.saves
            if assignment.source in (stack, frame) and not is_frame_setup:
                self.taken.add(result)
            # Without a frame, its register is a pointer like any other, and may walk.
            if assignment.destination != frame or is_frame_setup or not self.saves:
                values[assignment.destination] = result

    def _evaluate(self, index: int, assignment: Assignment, values: dict[int, _Value]) -> _Value | None:
        anchor, offset = values[assignment.source]
        addend = values.get(assignment.addend)
        if addend is None or addend[0] != _ZERO:
            return None
        result = anchor, offset + assignment.offset + assignment.sign * addend[1]
        if assignment.alignment == 1:
            return result
        return (
            self._new_anchor(index, result, assignment.alignment) if anchor in self._anchor_depths else None
        )

    def _new_anchor(self, index: int, near: _Value, slack: int) -> _Value:
        self._anchor_depths[index] = self._depth(near) + slack
        return index, 0

    def _depth(self, value: _Value) -> int:
        return self._anchor_depths[value[0]] - value[1] if value[0] in self._anchor_depths else 0

    def _move_stack(self, value: _Value, values: dict[int, _Value]) -> None:
        values[self._abi.stack_pointer] = value
        self.deepest = max(self.deepest, self._depth(value))

    def _end_probe_loop(self, block: range, values: dict[int, _Value]) -> None:
        """A large frame is touched a page at a time, until the stack pointer equals another register."""
        stack = self._abi.stack_pointer
        for index in block:
            limit = values.get(self._actions[index].reads & ~stack, (_ZERO, 0))
            if self._actions[index].reads & stack and limit[0] in self._anchor_depths:
                self._move_stack(limit, values)
                return
        self.is_dynamic = True

    def _note_access(self, index: int, action: Action, values: dict[int, _Value]) -> None:
        access = action.access
        assert access is not None
        base = values[access.base]
        if base[0] == _ZERO:
            return
        slot = base[0], base[1] + access.offset
        depth = self._depth(slot)
        # A leaf function may use the red zone below the stack pointer. An index can make any offset valid.
        if depth > self.deepest and not (
            access.is_indexed and depth > self.deepest + self._abi.red_zone_bytes
        ):
            self.deepest = depth
        if access.is_indexed:
            self.taken.add(slot)
        if "converts" in action.tags:
            self.not_spilled.add(slot)
        if access.is_indexed or action.tags & {"flag_spill", "flag_fill", "barrier"}:
            return
        if action.load_bytes > 0:
            self.loads.append(_Transfer(index, slot, action.load_bytes, access.moved, access.is_push_or_pop))
        if action.store_bytes > 0 and not access.is_only_loaded:
            store = _Transfer(index, slot, action.store_bytes, access.moved, access.is_push_or_pop)
            saved = ~self._written_before[index]
            # Compilers push any other register that they have not set only to align the stack.
            if not (access.is_push_or_pop and self._is_compiled):
                saved &= self._abi.callee_saved
            if access.moved and all(register & saved for register in access.moved):
                self.saves |= store.placed()
            else:
                self.stores.append(store)
            for (anchor, offset), register in store.placed():
                if values.get(register) == (anchor, offset + _INLINE_BUFFER_OFFSET):
                    self.not_spilled.update((anchor, offset + n) for n in range(_INLINE_BUFFER_OFFSET))
