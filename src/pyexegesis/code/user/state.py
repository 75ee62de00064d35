"""The registers and memory that a user's snippet starts with: those declared, and safe ones for the rest."""

import mmap
import re
from collections.abc import Sequence
from typing import Self

from pyexegesis.arch import layout, load_arch
from pyexegesis.arch.user_code import Use
from pyexegesis.arch.values import CACHE_LINE_BYTES
from pyexegesis.code.generate.generator import target_for
from pyexegesis.code.snippet import Memory
from pyexegesis.code.source import Source
from pyexegesis.code.user.annotations import Annotations, DeclaredValue
from pyexegesis.code.user.needs import Input, find_needs
from pyexegesis.errors import InputError
from pyexegesis.isa import Line, Register
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

# The odd part keeps two pointers' accesses from sharing their low twelve bits, which fakes a dependency.
_POINTER_SPACING = 3 * layout.MIB // 2 + 256
_FILLED_BYTES = 4096  # on each side of a pointer, which covers the usual displacements
IN_CACHE = "so that the walk stays in the cache"


class State:
    def __init__(
        self,
        source: Source,
        annotations: Annotations,
        lines: Sequence[Line],
        processor: Processor,
        data: str | None = None,
    ) -> None:
        """With `data`, the memory round each pointer is the user's to fill."""
        self._data = data
        self.registers: dict[str, int] = {}
        self.memory: list[Memory] = []
        self.notes: list[str] = []
        self._source = source
        self.needs = needs = find_needs(lines, load_arch(processor.arch))
        self.reads_flags = needs.reads_flags
        self._target = target_for(processor)
        self._known = load_isa(processor.arch).registers
        self._rules = load_arch(processor.arch).user_code()
        self._names: dict[str, str] = {}  # by root: the part that is set
        self._pointers = 0
        for value in annotations.values:
            self._declare(value)
        self.counter = self._counter(annotations)
        # In the user's own memory, a walk from a declared value is the experiment.
        declared = set(self._names) if annotations.mappings else set()
        self._supply(lines, {each.register.root for each in annotations.live_in})
        self.rewound = [root for root in needs.inputs if root not in declared and self._can_rewind(root)]
        self.declared_walks = [root for root in needs.inputs if root in declared and self._can_rewind(root)]
        if named := [root for root in self.rewound if root != self._rules.stack_pointer]:
            self.notes.append(f"the loop sets {', '.join(named)} back, {IN_CACHE}")
        vectors = [root for root in needs.walking - declared if re.fullmatch(self._rules.vectors, root)]
        self.walks_on = needs.walks_in_memory or bool(vectors)

    @classmethod
    def of_lines(cls, lines: Sequence[Line], processor: Processor) -> Self:
        """For code that has no text, and so declares nothing."""
        return cls(Source(""), Annotations(Source(""), processor.arch, mmap.PAGESIZE), lines, processor)

    def _can_rewind(self, root: str) -> bool:
        """Without changing the flags, the loop can set only a signed value of 32 bits."""
        if root not in self.needs.walking or root not in self._rules.general or root not in self.registers:
            return False
        if not self.reads_flags and self.registers[root] < 1 << self._rules.address_bits:
            return True
        return (self.registers[root] + (1 << 31)) % (1 << 64) < 1 << 32

    def _declare(self, value: DeclaredValue) -> None:
        register, number = value.register, value.number
        is_general = register.root in self._rules.general
        bits = self._rules.control_bits.get(register.name, register.bits)
        most_bits = self._known[register.root].bits if is_general else bits or number.bit_length()
        if not -(1 << bits - 1 if bits else 0) <= number < 1 << most_bits:
            raise self._source.error(value.line, f"the value does not fit the {bits} bits of {register.name}")
        if number >> bits > 0 and is_general:
            self.notes.append(f"the value for {register.name} is cut to its {bits} bits")
        # As in llvm-exegesis, whose files rely on it: `ff` fills a whole vector.
        written = 4 * value.bare_digits
        extended = self._rules.sign_extended
        if extended and re.match(extended, register.name) and 0 < written < bits and number >> written - 1:
            number -= 1 << written
            self.notes.append(
                f"the value for {register.name} is sign-extended; 0x before it would prevent that"
            )
        name = register.root if is_general else self._widest(register)
        shift = self._rules.first_bit(register)
        mask = (1 << (bits or 64)) - 1 << shift
        earlier = self.registers.pop(self._names.get(register.root, name), 0)
        self._set(name, earlier & ~mask | number << shift & mask, value.line)

    def _widest(self, register: Register) -> str:
        """Among the parts of its root that are declared or read."""
        read = self.needs.inputs.get(register.root)
        names = [register.name, self._names.get(register.root), read and read.register.name]
        return max(filter(None, names), key=lambda name: self._known[name].bits)

    def _set(self, name: str, number: int, line: int | None = None) -> None:
        if line is not None:
            try:
                self._target.harness.set_register(name, number, lambda _: layout.CONSTANTS.start)
            except InputError as error:
                raise self._source.error(line, str(error)) from None
        self.registers[name] = number
        self._names[self._known[name].root] = name

    def _counter(self, annotations: Annotations) -> str | None:
        """None when the loop must count in memory."""
        taken = {*self.needs.touched, *self._names, *(each.register.root for each in annotations.live_in)}
        if annotations.loop_register is None:
            counters = self._target.counter, *self._rules.spare_counters
            return next((name for name in counters if name not in taken), None)
        line, register = annotations.loop_register
        if register.root not in self._rules.general or register.root in self._rules.cannot_count:
            raise self._source.error(line, f"{register.name} cannot count; name a general register")
        if register.root in self.needs.written or register.root in self._names:
            clash = "the snippet writes it" if register.root in self.needs.written else "DEFREG sets it"
            raise self._source.error(
                line,
                f"{register.root} cannot count the loop, because {clash}; name another, or drop this line",
            )
        return register.root

    def _supply(self, lines: Sequence[Line], live_in: set[str]) -> None:
        """Give a value to each input that has none."""
        inputs = self.needs.inputs
        supplied: dict[str, list[str]] = {}
        rules = self._rules
        for root in dict.fromkeys([rules.stack_pointer, *live_in & {rules.scratch_pointer}, *inputs]):
            if root in self._names or root == self.counter:
                continue
            if root == rules.stack_pointer:
                self._point(root, layout.STACK_POINTER)
            elif root == rules.scratch_pointer and root in live_in:
                self._point(root, layout.DATA, is_zeroed=True)
            elif (meaning := self._supply_one(root, inputs[root])) and root not in live_in:
                supplied.setdefault(meaning, []).append(self._names[root])
        if self.needs.reads_flags:
            self.registers.setdefault(rules.flags, 0)
        roots = self.needs.touched | self._names.keys()
        for name, number, meaning in rules.implied_values(lines, roots, self.registers):
            self.registers[name] = number
            if meaning:
                supplied.setdefault(meaning, []).append(name)
        if supplied:
            settings = "; ".join(f"{', '.join(names)} = {meaning}" for meaning, names in supplied.items())
            self.notes.append(f"read but not declared: {settings}")

    def _supply_one(self, root: str, wanted: Input) -> str | None:
        """What it now holds, in words; None for a register that needs no value."""
        is_zero = wanted.use in (Use.ZERO, Use.INDEX)
        if root not in self._rules.general:
            if value := self._rules.safe_value(wanted.register, wanted.reader, is_zero):
                self._set(value.register, value.number)
            return value.meaning if value else None
        if wanted.use is Use.POINTER:
            self._pointers += 1
            self._point(root, layout.DATA + self._pointers * _POINTER_SPACING)
            return "a pointer into scratch memory"
        self._set(root, CACHE_LINE_BYTES if wanted.use is Use.ROW_STRIDE else int(not is_zero))
        return str(self.registers[root])

    def _point(self, root: str, address: int, is_zeroed: bool = False) -> None:
        self._set(root, address)
        word = address if self.needs.chases_pointers else int(self.needs.divides_by_memory)
        is_used = root in self.needs.inputs and self.needs.inputs[root].use is Use.POINTER
        if self._data and root != self._rules.stack_pointer:
            self.notes += [f"the memory round the address in {root} holds --data {self._data}"] * is_used
        elif (word or self.needs.walks_in_memory) and is_used and not is_zeroed:
            self.memory.append(
                Memory(address - _FILLED_BYTES, word.to_bytes(8, "little") * (_FILLED_BYTES // 4))
            )
            self.notes.append(
                f"the words round the address in {root} hold {word if word <= 1 else 'that address'}"
            )
