"""What the code before a loop puts in its registers: constants, tables, and pointers into one array."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from pyexegesis.arch import layout, load_arch
from pyexegesis.arch.arithmetic import Machine, Sum
from pyexegesis.arch.loops import LoopRules
from pyexegesis.code.loops.inner import InnerLoop
from pyexegesis.code.loops.linking import Linker
from pyexegesis.code.loops.registers import roots_of
from pyexegesis.isa import Line
from pyexegesis.tables import load_isa

_CALLER = -1  # the writer of what a function is given
_DEEPEST = 12  # instructions in a chain; a constant takes up to four, and an address a few more
_MOST_WRITERS = 4  # on different ways into a loop, which may all give the same value


class Setup(NamedTuple):
    """An instruction before the loop that makes a vector or a mask from constants."""

    line: Line
    reference: int | None
    general: dict[str, int]  # the general registers that it reads


class Entry:
    def __init__(self, loop: InnerLoop, linker: Linker, rules: LoopRules, vector_bytes: int) -> None:
        self._loop, self._linker, self._rules, self._vector_bytes = loop, linker, rules, vector_bytes
        self._arch = load_arch(loop.image.elf.arch)
        self._registers = load_isa(self._arch.name).registers
        self._general = self._arch.user_code().general
        self._results: dict[tuple[str, int], Sum] = {}
        self._is_constant = cache(self._makes_constant)

    def value(self, root: str, reader: int | None = None, depth: int = 0) -> Sum:
        """Of a general register, at an instruction or else on entering the loop.

        Its atoms name the values that are not followed further back. Equal names are equal values.
        """
        writers = _writers(self._loop, root, reader)
        # The stack pointer is aligned where it is used, and not where the function starts.
        is_followed = root != self._arch.user_code().stack_pointer and _CALLER not in writers
        if is_followed and len(writers) <= _MOST_WRITERS and depth < _DEEPEST:
            values = {self._result(root, writer, depth) for writer in writers}
            if len(values) == 1:
                return values.pop()
        return Sum.of(root if writers == (_CALLER,) else f"{root} from {writers}")

    def setup(self, roots: Iterable[str]) -> tuple[list[Setup], list[str]]:
        """The instructions that give constants to some of these other registers, and which get one."""
        made = {
            root: writers[0]
            for root in roots
            if self._is_constant(writers := _writers(self._loop, root, None))
        }
        needed, waiting = set(), list(made.values())
        while waiting:
            if (index := waiting.pop()) not in needed:
                needed.add(index)
                waiting += [_writers(self._loop, root, index)[0] for root in self._other_inputs(index)]
        # They run in the order of the code. Where that is not the function's own order, some go wrong.
        latest: dict[str, int | None] = {}
        steps = []
        for index in sorted(needed):
            is_right = all(
                latest.get(each) == _writers(self._loop, each, index)[0] for each in self._other_inputs(index)
            )
            reads, writes = self._roots(index)
            latest |= dict.fromkeys(writes, index if is_right else None)
            reference = self._reference(index)
            general = {root: self.value(root, index).constant for root in reads if root in self._general}
            steps.append(
                Setup(
                    self._loop.code.lines[index], None if reference is None else reference.constant, general
                )
            )
        return steps, [root for root, writer in made.items() if latest[root] == writer]

    def _makes_constant(self, writers: tuple[int, ...], depth: int = 0) -> bool:
        code = self._loop.code
        if len(writers) != 1 or (index := writers[0]) == _CALLER or depth > _DEEPEST:
            return False
        line, action, reference = code.lines[index], code.actions[index], self._reference(index)
        if action.flow != "next" or action.store_bytes or (reference and reference.factors):
            return False
        # The instruction will lie elsewhere, from where it may not reach its constant.
        if reference and not self._rules.retarget(line, layout.CODE.start, reference.constant):
            return False
        machine = self._executed(index, 0)
        return (
            not any(
                self.value(root, index).factors for root in self._roots(index)[0] if root in self._general
            )
            and all(
                not each.address.factors and self._linker.constant(each.address.constant, 1)
                for each in machine.accesses
            )
            and all(
                self._is_constant(_writers(self._loop, root, index), depth + 1)
                for root in self._other_inputs(index)
            )
        )

    def _other_inputs(self, index: int) -> list[str]:
        bit_of = self._loop.image.abi.bit_of
        return [root for root in self._roots(index)[0] if root not in self._general and bit_of(root)]

    def _roots(self, index: int) -> tuple[list[str], list[str]]:
        return roots_of(self._loop.code.lines[index], self._arch.name)

    def _reference(self, index: int) -> Sum | None:
        return self._linker.reference(self._loop.image, self._loop.code, index, is_before_loop=True)

    def _result(self, root: str, writer: int, depth: int) -> Sum:
        if (root, writer) not in self._results:
            self._results[root, writer] = opaque = Sum.of(f"{root} from {(writer,)}")
            if self._loop.code.actions[writer].flow == "next":
                value = self._executed(writer, depth).written.get(root, opaque)
                if all(isinstance(atom, str) for atom in value.factors):
                    self._results[root, writer] = value
        return self._results[root, writer]

    def _executed(self, index: int, depth: int) -> Machine:
        def initial(root: str) -> Sum:
            return self.value(root, index, depth + 1) if root in self._general else Sum.of(root)

        machine = Machine(self._registers, initial, self._linker.constant)
        self._rules.execute(self._loop.code.lines[index], machine, self._reference(index), self._vector_bytes)
        return machine


def inputs_behind(loop: InnerLoop, root: str) -> set[str] | None:
    """The general registers, as the code starts, that one has its value from as the loop starts.

    None if nothing before the loop writes it.
    """
    if (writers := _writers(loop, root, None)) == (_CALLER,):
        return None
    arch = loop.image.elf.arch
    inputs, seen, waiting = set(), set(), [(root, writer) for writer in writers]
    while waiting:
        name, writer = waiting.pop()
        if writer == _CALLER:
            inputs.add(name)
        elif writer not in seen:
            seen.add(writer)
            reads = set(roots_of(loop.code.lines[writer], arch)[0]) & {*load_arch(arch).user_code().general}
            waiting += [(each, earlier) for each in reads for earlier in _writers(loop, each, writer)]
    return inputs


def _writers(loop: InnerLoop, root: str, reader: int | None) -> tuple[int, ...]:
    """The instructions whose result may be in the register."""
    bit = loop.image.abi.bit_of(root)
    blocks, predecessors, actions = loop.graph.blocks, loop.graph.predecessors, loop.code.actions
    found = set()
    if reader is None:
        seen = {each for block in loop.blocks for each in predecessors[block]} - set(loop.blocks)
        waiting = [(block, blocks[block].stop) for block in seen]
        found = {_CALLER} if 0 in loop.blocks or not seen else set()
    else:
        seen, waiting = set(), [(loop.block_of(reader), reader)]
    while waiting:
        block, end = waiting.pop()
        earlier = reversed(range(blocks[block].start, end))
        if (writer := next((index for index in earlier if actions[index].writes & bit), None)) is not None:
            found.add(writer)
            continue
        if block == 0 or not predecessors[block]:
            found.add(_CALLER)
        waiting += [(each, blocks[each].stop) for each in predecessors[block] if each not in seen]
        seen.update(predecessors[block])
    return tuple(sorted(found))
