"""Loops round one instruction: independent copies, and a chain from one of its inputs to an output."""

import re
from itertools import cycle, islice

from pyexegesis.codec import load_codec
from pyexegesis.isa import Instruction
from pyexegesis.tables import load_isa
from second_opinion.bench import BASE, SCRATCH, ZERO, CannotCheck, Loop

ISA, CODEC = load_isa("x86_64"), load_codec("x86_64")
GENERAL = ["RBX", "RSI", "RDI", "RBP", "R8", "R9", "R10", "R11", "RAX", "RCX", "RDX"]
POOLS = {
    "general": GENERAL,
    "vector": [f"ZMM{at}" for at in range(15)],  # the sixteenth keeps its value, to set others from
    "mask": [f"K{at}" for at in range(1, 8)],
    "mmx": [f"MM{at}" for at in range(7)],
    "x87": [f"ST{at}" for at in range(1, 7)],
}
ADDRESS = {"base": "R14", "index": "R13"}
_FILES = {root: file for file, roots in POOLS.items() for root in roots} | {"RSP": "general", "ST0": "x87"}
_FILES |= {f"R{at}": "general" for at in range(12, 16)} | {f"ZMM{at}": "vector" for at in range(15, 32)}
_FILES |= {"K0": "mask", "MM7": "mmx", "ST7": "x87"}
# What these load must be valid.
_SAVES = {"fxrstor": "fxsave", "fxrstor64": "fxsave64", "frstor": "fnsave", "fldenv": "fnstenv"}
_SAVES |= {"fldcw": "fnstcw", "ldmxcsr": "stmxcsr", "vldmxcsr": "vstmxcsr"}
_CONDITIONS = {"CF": "c", "OF": "o", "ZF": "z", "SPAZO": "z", "SF": "s", "PF": "p"}


def root_of(name):
    return ISA.registers[name].root


def file_of(name):
    return _FILES.get(root_of(name))


def spelt(name, bits=None):
    """The register, or the one of so many bits that overlaps it."""
    if bits is None:
        return ISA.registers[name].text
    root = root_of(name)
    parts = [each for each in ISA.registers.values() if each.root == root and each.bits == bits]
    return next(each.text for each in parts if not re.fullmatch(r"%[a-d]h", each.text))


class Form:
    """An instruction whose registers are chosen afresh. Its immediates and its kind of address stay."""

    def __init__(self, text):
        self.given = ISA.parse_instruction(text)
        self.opcode = opcode = self.given.opcode
        self.reads = [each for each in opcode.implicit_reads + opcode.hidden_reads if file_of(each)]
        self.writes = [each for each in opcode.implicit_writes + opcode.hidden_writes if file_of(each)]
        self.is_gather = bool(re.search("gather|scatter", opcode.mnemonic))
        self.is_x87 = opcode.mnemonic.startswith("f")
        self.walks = any(operand.role == "pointer" for operand in opcode.operands)
        self.fixed = {root_of(each) for each in self.reads + self.writes}
        registers = [at for at, each in enumerate(self.given.operands) if isinstance(each, str)]
        self.free = [
            at
            for at in registers
            if opcode.operands[at].tied_to is None
            and file_of(self.given.operands[at])
            and (not opcode.operands[at].role or file_of(self.given.operands[at]) == "vector")
        ]
        self.outputs = [at for at in self.free if opcode.operands[at].is_def or self._is_x87_output(at)]
        self.avoid(set())
        self.vector_bits = max([128, *[ISA.registers[self.given.operands[at]].bits for at in registers]])
        self.is_legacy = opcode.encoding in ("legacy", "") and not self.is_x87

    def avoid(self, roots):
        self.fixed |= roots
        self.inputs = {}
        for at in self.free:
            if at not in self.outputs:
                self.inputs[at] = self._choices(at)[0]

    def _is_x87_output(self, at):
        return self.is_x87 and self.opcode.operands[at].overwritten

    def _choices(self, at):
        taken = self.fixed | {root_of(each) for each in self.inputs.values()}
        members = ISA.register_classes[self.opcode.operands[at].register_class]
        by_root = {root_of(each): each for each in reversed(members) if not re.fullmatch("[A-D]H", each)}
        pool = POOLS[file_of(self.given.operands[at])]
        return [by_root[root] for root in pool if root in by_root and root not in taken]

    def copies(self, count):
        """The operands of each. Their outputs take turns among the registers that no input has."""
        turns = {}
        for at in self.outputs:
            turns.setdefault(file_of(self.given.operands[at]), []).append(at)
        choices = {
            at: cycle(self._choices(at)[places.index(at) :: len(places)])
            for places in turns.values()
            for at in places
        }
        return [
            self._operands(self.inputs | {at: next(each) for at, each in choices.items()}, copy)
            for copy in range(count)
        ]

    @property
    def most_copies(self):
        """That have outputs of their own."""
        return min([len(self._choices(at)) // len(self.outputs) for at in self.outputs], default=8)

    def _operands(self, chosen, copy):
        values = []
        for at, (operand, value) in enumerate(zip(self.opcode.operands, self.given.operands, strict=False)):
            if operand.tied_to is not None:
                value = values[operand.tied_to]
            elif operand.role in ADDRESS and value and at not in chosen:
                value = ADDRESS[operand.role]
            elif operand.role == "displacement" and self.opcode.memory_bytes:
                value = copy * max(self.opcode.memory_bytes, 8)
            values.append(chosen.get(at, value))
        return values

    def text(self, operands):
        line = CODEC.text(Instruction(self.opcode, tuple(operands)))
        # A call to the very next instruction would be a special case.
        gap = "" if "conditional" in self.opcode.traits else ".skip 11, 0xcc\n"
        line = re.sub(r"\.[+-]\d+$", f"1f\n{gap}1:", line)
        return line.replace("\t", " ")

    def setup(self):
        lines = [f"mov $3, {spelt(each)}" for each in GENERAL] + [
            "xor %edx, %edx",
            f"xor {SCRATCH}, {SCRATCH}",
        ]
        if self.walks:
            lines += [f"lea -32768({BASE}), %rsi", f"lea -16384({BASE}), %rdi"]
        move, bits = ("movups", 128) if self.is_legacy else ("vmovups", self.vector_bits)
        lines += [f"{move} -64({BASE}), {spelt(f'ZMM{at}', bits)}" for at in range(16)]
        files = {file_of(self.given.operands[at]) for at in self.free}
        if "mask" in files:
            lines += [f"kxnorq %k0, %k0, %k{at}" for at in range(8)]
        if self.is_gather:
            index = next(at for at in self.inputs if self.opcode.operands[at].role)
            lines.append("vpxor {0}, {0}, {0}".format(spelt(self.inputs[index], 128)))
            lines.append("vpcmpeqd %ymm15, %ymm15, %ymm15")  # a mask in a vector is set from this
        lines += ["fld1"] * 7 * self.is_x87
        if save := _SAVES.get(self.opcode.mnemonic):
            lines += [self.text(each).replace(self.opcode.mnemonic, save) for each in self.copies(8)]
        return (*lines, f"test {BASE}, {BASE}")  # so that `je` is not taken

    def reset(self, name):
        """Gives a register a value that waits for nothing."""
        file = file_of(name)
        if file == "general":
            is_high_half = root_of(name) == "RDX" and "div" in self.opcode.mnemonic
            return [] if root_of(name) == "RSP" else [f"mov ${0 if is_high_half else 3}, {spelt(name, 32)}"]
        if file == "vector":
            return [self.vector_move("ZMM15", name)]
        return {"mask": [f"kmovq %k0, {spelt(name)}"], "mmx": [f"movq %mm7, {spelt(name)}"]}.get(file, [])

    def vector_move(self, source, destination):
        move, bits = ("movaps", 128) if self.is_legacy else ("vmovaps", self.vector_bits)
        return f"{move} {spelt(source, bits)}, {spelt(destination, bits)}"

    def rereads(self, operands):
        """The registers that it reads and writes, so that each copy would wait for the last."""
        tied = [operands[each.tied_to] for each in self.opcode.operands if each.tied_to is not None]
        merged = [operands[at] for at in self.outputs if self._merges(at, operands[at])]
        return [*tied, *merged, *self.shared]

    def _merges(self, at, name):
        return self.opcode.operands[at].merges or (
            file_of(name) == "general" and ISA.registers[name].bits < 32
        )

    @property
    def shared(self):
        if self.walks:
            return []
        written = {root_of(each) for each in self.writes}
        narrow = [each for each in self.writes if ISA.registers[each].bits < 32]
        return [each for each in self.reads if root_of(each) in written] + narrow

    @property
    def rereads_flags(self):
        return "EFLAGS" in self.opcode.implicit_writes and bool(
            "EFLAGS" in self.opcode.implicit_reads or self.opcode.flags_read - {"DF"}
        )

    def after(self):
        """What keeps the x87 stack level."""
        pushes = self.opcode.x87_pushes
        return ["fstp %st(0)"] * pushes + ["fld %st(0)"] * -pushes


def copies(form, cut=0, count=None):
    """`cut` is how many copies lie between two resets of what they share. With 0 there are none."""
    lines, given = [], count
    count = given or (form.most_copies // (cut or 1) or form.most_copies) * (cut or 1)
    if form.walks:
        lines, count = [f"lea -32768({BASE}), %rsi", f"lea -16384({BASE}), %rdi"], given or 64
    # Where a register keeps its place among the copies between two resets, it makes no long chain.
    turns = form.most_copies // cut * cut if 0 < cut <= form.most_copies else count
    for at, operands in enumerate(islice(cycle(form.copies(turns if form.outputs else count)), count)):
        if cut and at % cut == 0:
            names = form.rereads(operands) if cut == 1 and not form.shared else form.shared
            lines += [line for name in names for line in form.reset(name)]
            lines += [f"xor {SCRATCH}d, {SCRATCH}d"] * form.rereads_flags
        if form.is_gather and form.opcode.encoding == "evex":
            lines += form.reset(next(each for each in operands if each in POOLS["mask"]))
        lines += [form.text(operands), *form.after()]
    return Loop(tuple(lines), form.setup(), count)


class End:
    """One end of a path: a register, an address register, a flag or memory."""

    def __init__(self, name, form, operands):
        head, _, part = name.partition(".")
        self.flag, self.register, self.is_address = None, None, part in ADDRESS
        if head == "EFLAGS":
            self.file, self.flag = "flags", _CONDITIONS.get(part, "z")
        elif head == "memory":
            self.file = "memory"
        else:
            self.register = operands[int(head[2:])] if head.startswith("op") else head
            self.file = file_of(self.register)
            self.is_address |= root_of(self.register) == "RSP" or (
                form.walks and self.register[1:] in ("SI", "DI")
            )


def way_back(form, output, source):
    """The lines from an output to an input, the cycles of those within one file, and the crossings."""
    if form.walks:
        return _rewound(form, output, source)
    if output.file == source.file == "x87":
        into, out = [[f"fxch {spelt(end.register)}"] * (end.register != "ST0") for end in (output, source)]
        return [*into, "fmul %st(0), %st(0)", *out], None, 0
    if output.register and source.register and root_of(output.register) == root_of(source.register):
        return [], 0, 0
    vex = "" if form.is_legacy else "v"
    wide = output.register and output.file == "vector" and spelt(output.register, form.vector_bits)
    if source.file == "memory":
        store = {"general": "mov", "vector": f"{vex}movups", "mask": "kmovq", "mmx": "movq"}.get(output.file)
        bits = 8 * form.opcode.memory_bytes
        if output.file == "general" and bits <= 64:
            return [f"mov {spelt(output.register, bits)}, ({BASE})"], 0, 1
        if output.file == "vector":
            return [f"{store} {spelt(output.register, max(bits, 128))}, ({BASE})"], 0, 1
        lines, cycles, crossings = _to_general(form, output)
        if bits <= 64:
            return [*lines, f"mov {spelt('R12', bits)}, ({BASE})"], cycles, crossings + 1
        lines += [f"{vex}movq {SCRATCH}, %xmm14", f"{vex}movups {spelt('ZMM14', bits)}, ({BASE})"]
        return lines, cycles, crossings + 2
    if source.is_address and source.file == output.file == "vector":
        # It gives zero, and no core can know that without waiting.
        return [f"vpcmpgtd {spelt(output.register, 128)}, %xmm15, {spelt(source.register, 128)}"], 1, 0
    if not source.is_address:
        pair, into = (output.file, source.file), source.register and spelt(source.register)
        if pair == ("vector", "vector"):
            return [form.vector_move(output.register, source.register)], 0, 0
        if pair == ("mask", "mask"):
            return [f"kmovw {spelt(output.register)}, {into}"], None, 0
        if pair == ("mmx", "mmx"):
            return [f"pshufw $0, {spelt(output.register)}, {into}"], None, 0
        if pair == ("vector", "mask"):
            # llvm-mca reads no input early if it is made in less than a load's time.
            other = f"1024({BASE})" if form.opcode.memory_bytes else wide
            return [f"vptestmd {other}, {wide}, {into}"], 0, 1
        if pair == ("mask", "vector"):
            return [f"vpmovm2d {spelt(output.register)}, {spelt(source.register, form.vector_bits)}"], 0, 1
    lines, cycles, crossings = _to_general(form, output)
    if source.is_address and source.file == "general":
        address = spelt(source.register, 64)
        return [*lines, f"add {SCRATCH}, {address}", f"sub {SCRATCH}, {address}"], cycles + 2, crossings
    if source.file == "general":
        return [*lines, f"lea 1({SCRATCH}), {spelt(source.register, 32)}"], cycles + 1, crossings
    if source.file == "flags":
        return [*lines, f"cmp {ZERO}, {SCRATCH}"], cycles + 1, crossings
    move = {"vector": f"{vex}movq", "mask": "kmovq", "mmx": "movq"}.get(source.file)
    if not move or source.is_address:
        raise CannotCheck(f"no way back from {output.file} to {source.file}")
    into = spelt(source.register, 128 if source.file == "vector" else None)
    return [*lines, f"{move} {SCRATCH}, {into}"], cycles, crossings + 1


def _rewound(form, output, source):
    """A string instruction's pointers are moved back, and the chain is made longer than its throughput."""
    if not (source.is_address and output.is_address and root_of(source.register) == root_of(output.register)):
        raise CannotCheck("a string instruction is checked only from a pointer to itself")
    size, pointer = (
        {"b": 1, "w": 2, "l": 4, "q": 8}[form.text(form.copies(1)[0]).split()[0][-1]],
        spelt(source.register, 64),
    )
    other = f"lea -8192({BASE}), {'%rsi' if pointer == '%rdi' else '%rdi'}"
    return [other, f"lea -{size}({pointer}), {pointer}", *[f"add {ZERO}, {pointer}"] * 6], 7, 0


def _to_general(form, output):
    if output.file == "general":
        bits = ISA.registers[output.register].bits
        move = {8: "movsbq", 16: "movswq"}.get(bits, "movslq")
        return [f"{move} {spelt(output.register, min(bits, 32))}, {SCRATCH}"], 1, 0
    if output.file == "flags":
        return [f"mov $0, {SCRATCH}d", f"cmov{output.flag} {ZERO}, {SCRATCH}"], 1, 0
    move = {"vector": "movq" if form.is_legacy else "vmovq", "mask": "kmovq", "mmx": "movq"}.get(output.file)
    if not move:
        raise CannotCheck(f"no way back from {output.file}")
    return [f"{move} {spelt(output.register, 128 if output.file == 'vector' else None)}, {SCRATCH}"], 0, 1


def cuts(form, operands, source):
    """What keeps a copy from waiting for the last by any other input."""
    kept = source.register and root_of(source.register)
    lines = [
        line
        for name in dict.fromkeys(form.rereads(operands))
        if root_of(name) != kept
        for line in form.reset(name)
    ]
    return lines + [f"test {ZERO}, {ZERO}"] * (form.rereads_flags and source.file != "flags")


def plain(form, source, output):
    """A load or a move with the same ends, or None if there is none."""
    vex, into = "" if form.is_legacy else "v", output.register
    if source.is_address or source.file == "memory":
        address = f"({BASE},{ZERO})" if source.register == "R13" else f"({BASE})"
        size = form.opcode.memory_bytes
        if output.file == "vector":
            move = {4: "movss", 8: "movsd"}.get(size, "movups")
            return [f"{vex}{move} {address}, {spelt(into, max(8 * size, 128))}"] if size >= 4 else None
        if output.file == "mmx":
            return [f"movq {address}, {spelt(into)}"]
        if output.file == "general" and size <= 8 and form.is_legacy:
            move = {1: "movzbl", 2: "movzwl"}.get(size, "mov")
            return [f"{move} {address}, {spelt(into, 64 if size == 8 else 32)}"]
        loaded = spelt("ZMM14", max(8 * size, 128))
        load = f"{vex}{ {4: 'movss', 8: 'movsd'}.get(size, 'movups') } {address}, {loaded}"
        rest = _plain_move(form, "vector", "ZMM14", output)
        return rest and [load, *rest]
    return _plain_move(form, source.file, source.register, output)


def _plain_move(form, file, register, output):
    vex, into = "" if form.is_legacy else "v", output.register
    if (file, output.file) == ("mask", "vector"):
        kept, into = spelt("ZMM15", form.vector_bits), spelt(into, form.vector_bits)
        other = f"({BASE})" if form.opcode.memory_bytes else kept
        return [f"vpandd {other}, {kept}, {into} {{{spelt(register)}}} {{z}}"]
    if (file, output.file) == ("vector", "mask"):
        return ["vptestmd {0}, {0}, {1}".format(spelt(register, form.vector_bits), spelt(into))]
    other = file if output.file in ("general", "flags") else output.file if file == "general" else None
    move = {"vector": f"{vex}movq", "mask": "kmovq", "mmx": "movq"}.get(other)
    if not move:
        return None
    start = spelt(register, {"vector": 128, "general": 64}.get(file))
    if output.file == "flags":
        return [f"{move} {start}, {SCRATCH}", f"add {ZERO}, {SCRATCH}"]
    return [f"{move} {start}, {spelt(into, {'vector': 128, 'general': 64}.get(output.file))}"]


def mixed(form, blocker, count):
    """Copies of a blocker alone, and with one of the instruction after every `count`, on other registers."""
    own = form.copies(min(form.most_copies, 3))
    used = {root_of(each) for operands in own for each in operands if isinstance(each, str)}
    blocker.avoid(used | form.fixed)
    lines = [blocker.text(operands) for operands in blocker.copies(count * len(own))]
    lines = (
        [re.sub(r"\(%r14", "+1024(%r14", line) for line in lines] if blocker.opcode.memory_bytes else lines
    )
    groups = [lines[at * count : (at + 1) * count] for at in range(len(own))]
    mix = [
        line
        for group, operands in zip(groups, own, strict=True)
        for line in (*group, form.text(operands), *form.after())
    ]
    setup = form.setup() if form.is_x87 or not form.is_legacy else blocker.setup()
    setup = (*blocker.setup(), *setup) if not blocker.is_x87 else setup
    return Loop(tuple(lines), setup, len(own)), Loop(tuple(mix), setup, len(own))
