"""The registers and memory that a user's snippet starts with: those declared, and safe ones for the rest."""

import re

from pyexegesis.arch import layout
from pyexegesis.arch.values import float_bits, lanes
from pyexegesis.code.generate.generator import target_for
from pyexegesis.code.snippet import Memory
from pyexegesis.code.source import Source
from pyexegesis.code.user.annotations import Annotations, Value
from pyexegesis.code.user.needs import FLAG_REGISTERS, Input, Needs, Use
from pyexegesis.errors import InputError
from pyexegesis.isa import Register
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

_GENERAL_CLASS = {"x86_64": "GR64", "aarch64": "GPR64sp"}
_STACK_POINTER = {"x86_64": "RSP", "aarch64": "SP"}
# Where llvm-exegesis passes its scratch memory.
_SCRATCH_POINTER = {"x86_64": "RDI", "aarch64": "X0"}
# The odd part keeps two pointers' accesses from sharing their low twelve bits, which fakes a dependency.
_POINTER_SPACING = 3 * layout.MIB // 2 + 256
_FILLED_BYTES = 4096  # on each side of a pointer
_VECTOR = re.compile(r"ZMM\d+|Z\d+")
_MASK = re.compile(r"[KP]\d+")
# What an opcode's name says of its sources. Single precision also suits integer code.
_ELEMENTS = {
    "f64": r"V?CVTT?[PS]D2|(?!V?CVT|V?P)\w*[PS]D(Y|Z\d*)?[rm]|F\w+(f64|_D|Dr+$)",
    "f16": r"VCVTT?[PS]H2|(?!VCVT|VP)V\w*[PS]HZ|F\w+(f16|_H|Hr+$)",
}
# A value for FS or GS is the segment's base.
_CONTROL_BITS = {"MXCSR": 16, "FPCW": 16, "DF": 1, "FPCR": 32, "FS": 47, "GS": 47}


class State:
    def __init__(self, source: Source, annotations: Annotations, needs: Needs, processor: Processor) -> None:
        isa = load_isa(processor.arch)
        self.registers: dict[str, int] = {}
        self.memory: list[Memory] = []
        self.notes: list[str] = []
        self._source = source
        self._needs = needs
        self._processor = processor
        self._target = target_for(processor)
        self._known = isa.registers
        self._general = [name for name in isa.register_classes[_GENERAL_CLASS[isa.arch]] if name != "RIP"]
        self._stack_pointer = _STACK_POINTER[processor.arch]
        self._names: dict[str, str] = {}  # by root: the part that is set
        self._pointers = 0
        for value in annotations.values:
            self._declare(value)
        self.counter = self._counter(annotations)
        # In the user's own memory, a walk from a declared value is the experiment.
        declared = set(self._names) if annotations.mappings else set()
        self._supply({each.register.root for each in annotations.live_in})
        self.rewound = [root for root in needs.inputs if root not in declared and self._can_rewind(root)]
        if named := [root for root in self.rewound if root != self._stack_pointer]:
            self.notes.append(f"the loop sets {', '.join(named)} back, so that the walk stays in the cache")
        self.walks_on = needs.walks_in_memory or any(map(_VECTOR.fullmatch, needs.walking - declared))

    def _can_rewind(self, root: str) -> bool:
        """The loop holds the value as a signed immediate of 32 bits."""
        if root not in self._needs.walking or root not in self._general or root not in self.registers:
            return False
        return (self.registers[root] + (1 << 31)) % (1 << 64) < 1 << 32

    def _declare(self, value: Value) -> None:
        register, number = value.register, value.number
        is_general = register.root in self._general
        bits = _CONTROL_BITS.get(register.name, register.bits)
        if (
            not -(1 << bits - 1 if bits else 0)
            <= number
            < 1 << (64 if is_general else bits or number.bit_length())
        ):
            raise self._source.error(value.line, f"the value does not fit the {bits} bits of {register.name}")
        if number >> bits > 0 and is_general:
            self.notes.append(f"the value for {register.name} is cut to its {bits} bits")
        # As in llvm-exegesis, whose files rely on it: `ff` fills a whole vector.
        written = 4 * value.bare_digits
        is_extended = re.match(r"[XYZ]?MM\d|ST\d", register.name) and 0 < written < bits
        if is_extended and number >> written - 1:
            number -= 1 << written
            self.notes.append(
                f"the value for {register.name} is sign-extended; 0x before it would prevent that"
            )
        name = register.root if is_general else self._widest(register)
        shift = 8 if is_general and re.fullmatch(r"[A-D]H", register.name) else 0
        mask = (1 << (bits or 64)) - 1 << shift
        earlier = self.registers.pop(self._names.get(register.root, name), 0)
        self._set(name, earlier & ~mask | number << shift & mask, value.line)

    def _widest(self, register: Register) -> str:
        """Among the parts of its root that are declared or read."""
        read = self._needs.inputs.get(register.root)
        names = [register.name, self._names.get(register.root), read and read.name]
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
        taken = {*self._needs.touched, *self._names, *(each.register.root for each in annotations.live_in)}
        if annotations.loop_register is None:
            # R16 and above need APX, and the lower ones have fixed uses that an unknown instruction may have.
            spare = [name for name in self._general if re.fullmatch(r"R1[2-5]|X\d+", name)]
            return next((name for name in (self._target.counter, *spare) if name not in taken), None)
        line, register = annotations.loop_register
        if register.root not in self._general or register.root == "SP":
            raise self._source.error(line, f"{register.name} cannot count; name a general register")
        if register.root in self._needs.written or register.root in self._names:
            clash = "the snippet writes it" if register.root in self._needs.written else "DEFREG sets it"
            raise self._source.error(
                line,
                f"{register.root} cannot count the loop, because {clash}; name another, or drop this line",
            )
        return register.root

    def _supply(self, live_in: set[str]) -> None:
        """Give a value to each input that has none."""
        inputs = dict(self._needs.inputs)
        supplied: dict[str, list[str]] = {}
        scratch = _SCRATCH_POINTER[self._processor.arch]
        for root in dict.fromkeys([self._stack_pointer, *live_in & {scratch}, *inputs]):
            if root in self._names or root == self.counter:
                continue
            if root == self._stack_pointer:
                self._point(root, layout.STACK_POINTER)
            elif root == scratch and root in live_in:
                self._point(root, layout.DATA, is_zeroed=True)
            elif (meaning := self._supply_one(root, inputs[root])) and root not in live_in:
                supplied.setdefault(meaning, []).append(self._names[root])
        self._supply_x87(supplied)
        if self._needs.reads_flags:
            flags = next(name for name in FLAG_REGISTERS if name in self._known)
            self.registers.setdefault(flags, 0)
        if any(root.startswith("TMM") for root in self._needs.touched | self._names.keys()):
            self.registers.setdefault("TMMCFG", 0)
        if supplied:
            settings = "; ".join(f"{', '.join(names)} = {meaning}" for meaning, names in supplied.items())
            self.notes.append(f"read but not declared: {settings}")

    def _supply_one(self, root: str, wanted: Input) -> str | None:
        """What it now holds, in words; None for a register that needs no value."""
        bits = self._known[wanted.name].bits
        is_zero = wanted.use in (Use.ZERO, Use.INDEX)
        if root in self._general:
            if wanted.use is Use.POINTER:
                self._pointers += 1
                self._point(root, layout.DATA + self._pointers * _POINTER_SPACING)
                return "a pointer into scratch memory"
            self._set(root, int(not is_zero))
            return str(self.registers[root])
        if _MASK.fullmatch(root):
            self._set(root, (1 << bits) - 1)
            return "all ones"
        if re.fullmatch(r"MM\d", root):
            self._set(root, 0)
            return "0"
        if not _VECTOR.fullmatch(root):
            return None
        kind = next((kind for kind, sign in _ELEMENTS.items() if re.match(sign, wanted.reader.name)), "f32")
        name = wanted.name if bits >= 128 else f"Q{root[1:]}"
        self._set(name, 0 if is_zero else lanes(1.0, kind, max(bits, 128)))
        return "0" if is_zero else f"1.0 in each {kind} lane"

    def _supply_x87(self, supplied: dict[str, list[str]]) -> None:
        """The stack is filled from the bottom, so every place above the deepest needs a value."""
        declared = [int(name[2]) + 1 for name in self.registers if re.fullmatch(r"ST\d", name)]
        for name in (f"ST{place}" for place in range(max([self._needs.x87_depth, *declared]))):
            if name not in self.registers:
                self._set(name, float_bits(1.0, "f80"))
                supplied.setdefault("1.0", []).append(name)

    def _point(self, root: str, address: int, is_zeroed: bool = False) -> None:
        self._set(root, address)
        word = address if self._needs.chases_pointers else int(self._needs.divides_by_memory)
        is_used = root in self._needs.inputs and self._needs.inputs[root].use is Use.POINTER
        if (word or self._needs.walks_in_memory) and is_used and not is_zeroed:
            self.memory.append(
                Memory(address - _FILLED_BYTES, word.to_bytes(8, "little") * (_FILLED_BYTES // 4))
            )
            self.notes.append(
                f"the words round the address in {root} hold {word if word <= 1 else 'that address'}"
            )
