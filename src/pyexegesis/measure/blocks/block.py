"""A block's instructions, with what can be known of its state before it runs."""

from functools import partial

from pyexegesis.arch import layout, tracing
from pyexegesis.arch.target import Unsupported
from pyexegesis.arch.user_code import Use
from pyexegesis.code.snippet import Snippet
from pyexegesis.code.user.origins import Origin, Origins
from pyexegesis.code.user.state import State
from pyexegesis.isa import Line
from pyexegesis.measure.blocks import arena
from pyexegesis.measure.blocks.tracer import Tracer
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

_LINE = 64
_ADDRESS_BYTES = 4  # a narrower load cannot hold a pointer


class Block:
    def __init__(self, lines: tuple[Line, ...], tracer: Tracer, processor: Processor) -> None:
        steps = list(map(tracer.step, lines))
        self.origins = origins = Origins(steps)
        self.divisions = [n for n, step in enumerate(steps) if step.uses.operation == "divide"]
        self._rules, self._user_rules = tracer.rules, tracer.arch.user_code()
        state = State.of_lines(lines, processor)
        self.needs = needs = state.needs
        self._known = load_isa(processor.arch).registers
        self._low_places: dict[int, int] = {}
        self._slots: dict[object, int] = {}
        self.uses: dict[Origin, Use] = {
            root: each.use for root, each in needs.inputs.items() if root in self._user_rules.general
        }
        self.uses[self._user_rules.stack_pointer] = Use.POINTER
        for number, (access, position) in enumerate(zip(origins.accesses, origins.positions, strict=True)):
            uses = steps[position].uses
            roots = [access.into] if access.into else [register.root for register in uses.writes]
            use = max([needs.loaded.get((root, uses), Use.DATA) for root in roots], default=Use.DATA)
            if access.loads and position in self.divisions:
                self.uses[number] = Use.DIVISOR
            elif access.loads and use is not Use.DATA:
                self.uses[number] = use if access.size >= _ADDRESS_BYTES else Use.INDEX
            if access.stores and access.offset in needs.written:
                text = lines[position].text
                raise Unsupported(f"`{text}` stores at an offset that cannot be checked")
        registers = state.registers | self._control_values(lines)
        self.targets: dict[Line, int] = {}
        lines = self._place_references(lines)
        references = {line: partial(self._rules.relocator(line), to) for line, to in self.targets.items()}
        self.snippet = Snippet(
            lines, registers, state.counter, keeps_flags=needs.reads_flags, references=references
        )
        self.spare = tracer.spare(needs.touched, state.counter) if origins.accesses else None

    def pointer(self, origin: object, variation: int = 0) -> int:
        return arena.pointer(self._slots.setdefault(origin, len(self._slots)), variation)

    def distance_to_low(self, address: int) -> int:
        """From an address to memory that can be had. Near ones move alike, and so keep their overlaps."""
        start = address // layout.MIB * layout.MIB
        place = self._low_places.setdefault(start, len(self._low_places))
        return arena.LOW.start + place * layout.MIB % arena.LOW.size - start

    def root(self, register: str) -> str:
        return self._known[register].root if register in self._known else register

    def first_values(self) -> dict[Origin, int]:
        """An origin that has none holds what the registers and memory do by default."""
        wanted = {Use.POINTER: self.pointer, Use.DIVISOR: lambda _: 1}
        return {origin: wanted[use](origin) for origin, use in self.uses.items() if use in wanted}

    def _control_values(self, lines: tuple[Line, ...]) -> dict[str, int]:
        values: dict[str, int] = {}
        if not self.needs.touched.isdisjoint(self._rules.flushing_denormals):
            values |= self._rules.flushing_denormals
        for line in lines:
            if line.instruction and (name := self._rules.thread_register(line.instruction)):
                values[name] = tracing.THREAD
        return values

    def _place_references(self, lines: tuple[Line, ...]) -> tuple[Line, ...]:
        """Give an address to each thing that the block names, which is then the same in all its copies."""
        placed, references, offset = list(lines), {}, 0
        for position, line in enumerate(lines):
            if reference := self._rules.reference(line, offset):
                placed[position] = line._replace(address=offset)
                references[placed[position]] = reference
            offset += len(line.code)
        free = self.pointer("variables") if references else 0
        shift = end = None
        for line, (position, size, alignment) in sorted(references.items(), key=lambda item: item[1]):
            if not size:
                self.targets[line] = self.pointer((position, alignment)) // alignment * alignment
                continue
            # Where the block lay is unknown, so each variable is aligned. Those that overlap still do.
            if shift is None or end is None or position >= end:
                free += -free % min(1 << (size - 1).bit_length(), _LINE)
                shift, end = free - position, position
            end = max(end, position + size)
            self.targets[line], free = position + shift, end + shift
        return tuple(placed)
