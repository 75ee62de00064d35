"""Where an indirect jump can go: follow its register back to a table, and read the table."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import product

from pyexegesis.arch.abi import GPRS, Action, each_register
from pyexegesis.code.binary.functions import FunctionCode
from pyexegesis.code.binary.image import Image

Predecessors = Callable[[int], Iterable[int]]

# GCC at -O0 takes seven instructions; more would reach into the computation of the index.
_LONGEST_DISPATCH = 10
_NEARBY = 8  # instructions that a compiler may schedule between two that belong together


class JumpTables:
    def __init__(self, code: FunctionCode, image: Image, predecessors: Predecessors) -> None:
        self._code = code
        self._image = image
        self._predecessors = predecessors
        # By register and instruction. Without it, each jump might search the whole function.
        self._writers: defaultdict[int, dict[int, int | None]] = defaultdict(dict)

    def targets(self, jump: int) -> tuple[int, ...]:
        """Empty when no table leads into this function, as for a tail call through a pointer."""
        steps, addresses = self._trace(jump)
        in_code = [address for address in addresses if address in self._code.index_at]
        entry = self._image.abi.table_entry(
            [each for step in steps if (each := self._code.lines[step].instruction)]
        )
        tables = [address for address in addresses if address not in in_code]
        # Entries are distances from a label or from the table, unless they are wide enough for an address.
        for table, is_absolute in product(tables, (True, False) if entry.size == 8 else (False,)):
            base = 0 if is_absolute else in_code[0] if in_code else table
            end = self._image.next_object(table)
            if self._image.elf.is_linked and (last := self._last_case(steps)) is not None:
                end = min(end, table + (last + 1) * entry.size)
            found = []
            for address in range(table, end, entry.size):
                value = self._image.word(address, entry.size, entry.is_signed)
                target = None if value is None else base + (value << entry.shift)
                if target in self._code.index_at:
                    found.append(self._code.index_at[target])
                elif not self._is_impossible_case(target, entry.size):
                    break
            # The entry itself is there only in a table of functions.
            if any(found):
                return tuple(sorted(set(found)))
        return ()

    def _is_impossible_case(self, target: int | None, entry_bytes: int) -> bool:
        """Such a case has no code of its own, so it points past the function or at another's cold part."""
        section = self._image.section_at(target) if target and entry_bytes == 8 else None
        return bool(section and section.is_code) or any(target == span.end for span in self._code.spans)

    def _trace(self, jump: int) -> tuple[list[int], list[int]]:
        """The instructions that compute where it goes, nearest first, and the addresses that they name."""
        steps: list[int] = []
        addresses = []
        waiting = deque([(jump, False)])
        while waiting and len(steps) < _LONGEST_DISPATCH:
            step, is_past_load = waiting.popleft()
            action = self._code.actions[step]
            if step in steps or action.flow == "call":
                continue
            if (spilled := self._spilled_address(action)) is not None:
                addresses.append(spilled)
                continue
            # A second load fetches the index.
            if action.load_bytes and is_past_load:
                continue
            address = self._address(step)
            steps.append(step)
            if address:
                addresses.append(address)
                continue
            for register in each_register(action.reads & GPRS & ~self._image.abi.stack_pointer):
                if (writer := self._writer(step, register)) is not None:
                    waiting.append((writer, is_past_load or bool(action.load_bytes)))
        return steps, addresses

    def _spilled_address(self, reload: Action) -> int | None:
        if reload.load_bytes != 8 or reload.access is None or reload.access.is_indexed:
            return None
        return self._spilled_addresses.get((reload.access.base, reload.access.offset))

    @cached_property
    def _spilled_addresses(self) -> dict[tuple[int, int], int]:
        """The stack slots that are given a data address just after it is made."""
        slots = {}
        for index, action in enumerate(self._code.actions):
            if action.store_bytes == 8 and (access := action.access) and access.moved:
                nearby = reversed(range(max(index - _NEARBY, 0), index))
                writer = next(
                    (each for each in nearby if self._code.actions[each].writes & access.moved[0]), None
                )
                if writer is None or self._code.actions[writer].load_bytes:
                    continue
                if address := self._address(writer):
                    slots[access.base, access.offset] = address
        return slots

    def _address(self, step: int, is_page: bool = False) -> int | None:
        referent = self._code.referents.get(step)
        if referent is not None:
            return referent if isinstance(referent, int) else None
        # An address may be built from a page and an offset.
        previous, assignment = None, self._code.actions[step].assignment
        if assignment and assignment.source and self._image.elf.is_linked and not is_page:
            writer = self._writer(step, assignment.source)
            previous = None if writer is None else self._address(writer, is_page=True)
        return self._image.abi.address_in(self._code.lines[step], previous)

    def _writer(self, reader: int, register: int) -> int | None:
        """The nearest instruction before `reader`, on any path, that writes the register."""
        known = self._writers[register]
        came_from = {reader: reader}
        waiting = deque([reader])
        while waiting:
            later = waiting.popleft()
            for index in self._predecessors(later):
                writer = index if self._code.actions[index].writes & register else known.get(index)
                if writer is not None:
                    while known.get(later) is None:
                        known[later], later = writer, came_from[later]
                    return writer
                if index not in came_from and index not in known:
                    came_from[index] = later
                    waiting.append(index)
        known.update(dict.fromkeys(came_from))
        return None

    def _last_case(self, steps: Sequence[int]) -> int | None:
        """The bound in the range check before a jump. A linked file has no other sign of a table's end."""
        actions, index = self._code.actions, steps[0]
        for _ in range(_NEARBY):
            index = next(iter(self._predecessors(index)), 0)
            if index and actions[index].flow == "branch":
                compare = self._code.lines[index - 1].instruction
                checks_index = any(actions[index - 1].reads & actions[step].reads & GPRS for step in steps)
                last = self._image.abi.last_case(compare) if compare and checks_index else None
                return last if last and last > 0 else None
        return None
