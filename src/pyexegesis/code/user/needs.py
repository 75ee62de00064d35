"""What an iteration of a user's snippet needs of the registers that it reads before it writes them."""

from collections.abc import Collection, Mapping, Sequence, Set
from functools import cache, lru_cache
from typing import NamedTuple

from pyexegesis.arch import Arch
from pyexegesis.arch.user_code import Use, UserCode
from pyexegesis.isa import Instruction, Line, Opcode, OperandValue, Register
from pyexegesis.tables import load_isa

# A value may go round several registers, one an iteration, before it is an address.
_MOST_ROUNDS = 8
_REMEMBERED = 1 << 14  # instructions: compiled code repeats most of its own
_ADDRESSES = (Use.INDEX, Use.POINTER)
_POINTER_BITS = 64  # a wider index is a vector


class Input(NamedTuple):
    register: Register  # the widest part that is read
    use: Use
    reader: Opcode  # the first


class Needs(NamedTuple):
    """By root register."""

    inputs: Mapping[str, Input]
    touched: frozenset[str]
    written: frozenset[str]
    walking: frozenset[str]  # pointers and indexes that each iteration moves on
    walks_in_memory: bool  # it loads a part of an address from a place that it changes
    chases_pointers: bool  # something loaded becomes an address
    divides_by_memory: bool
    reads_flags: bool  # that an earlier iteration left
    loaded: Mapping[tuple[str, "RegisterUses"], Use]  # the loaded parts of addresses, by register and load


def find_needs(lines: Sequence[Line], arch: Arch) -> Needs:
    keys = [(line.instruction, line.prefixes) for line in lines if line.instruction]
    steps = {key: register_uses(*key, arch) for key in set(keys)}
    ordered = [steps[key] for key in keys]
    # A branch may skip a write, so only those before the first one hide an input.
    first_branch = next((n for n, step in enumerate(ordered) if "branch" in step.opcode.traits), len(ordered))
    uses: dict[str, Use] = {}
    loaded: dict[tuple[str, RegisterUses], Use] = {}
    offsets = _offsets(ordered)
    for _ in range(_MOST_ROUNDS):  # each round sees what the next iteration does with each result
        before = dict(uses)
        for position, step in reversed(list(enumerate(ordered))):
            step.propagate(uses, loaded, offsets[position], is_certain=position <= first_branch)
        if uses == before:
            break
    widest: dict[str, Register] = {}
    readers: dict[str, Opcode] = {}
    for step in dict.fromkeys(ordered):
        for register in step.reads:
            widest[register.root] = max(
                widest.get(register.root, register), register, key=lambda each: each.bits
            )
            readers.setdefault(register.root, step.opcode)
    written = frozenset(register.root for step in steps.values() for register in step.writes)
    return Needs(
        {root: Input(widest[root], uses[root], readers[root]) for root in widest if root in uses},
        written.union(widest),
        written,
        frozenset(root for root in written - {root for root, _ in loaded} if uses.get(root) in _ADDRESSES),
        not _changed_places(steps.values()).isdisjoint(step.address for _, step in loaded),
        Use.POINTER in loaded.values(),
        any(step.operation == "divide" and step.effects.loads for step in steps.values()),
        _reads_flags(ordered),
        loaded,
    )


@lru_cache(_REMEMBERED)
def register_uses(instruction: Instruction, prefixes: tuple[str, ...], arch: Arch) -> "RegisterUses":
    return RegisterUses(instruction, prefixes, arch, arch.user_code())


class RegisterUses:
    def __init__(
        self, instruction: Instruction, prefixes: tuple[str, ...], arch: Arch, rules: UserCode
    ) -> None:
        def expand(*names: OperandValue) -> list[Register]:
            return [part for name in names if isinstance(name, str) for part in _parts(name, arch)]

        opcode, operands = instruction
        self.opcode = opcode
        self.effects = arch.effects(opcode, prefixes)
        self.operation = rules.operation(opcode)
        self.reads, self.writes = (expand(*names) for names in self.effects.registers(operands))
        partial = [place.register(operands) for place in self.effects.writes if place.is_partial]
        self._partly_written = {register.root for register in expand(*partial)}
        # A prefetch or a cache flush neither loads nor stores, and still needs a valid address.
        accesses = not opcode.traits.isdisjoint({"load", "store"})
        self._own_uses = {register.root: Use.DATA for register in self.reads}
        self.sources: list[str] = []  # of its result, the one that would be a pointer first
        self._updated = set(rules.stay_pointers)  # pointers that it moves on, and does not load
        roles = {operand.role: value for operand, value in zip(opcode.operands, operands, strict=False)}
        self.address = tuple(value for role, value in roles.items() if role)
        for operand, value in zip(opcode.operands, operands, strict=False):
            for register in [] if operand.is_def else expand(value):
                if operand.role in ("base", "pointer") and accesses:
                    self._own_uses[register.root] = Use.POINTER
                    if operand.role == "pointer" or operand.tied_to is not None:
                        self._updated.add(register.root)
                elif operand.role == "index" and accesses:
                    # With no base and no displacement, the index is the address.
                    is_address = (
                        not roles.get("base") and roles.get("scale") == 1 and not roles["displacement"]
                    )
                    self._own_uses[register.root] = (
                        Use.POINTER if is_address and register.bits <= _POINTER_BITS else Use.INDEX
                    )
                elif operand.role != "segment":
                    self.sources += [register.root] * (register in self.reads)
        self._own_uses |= rules.special_uses(opcode, self._own_uses, self.sources)
        # What its results are computed from, apart from what it loads.
        in_address = (
            {*rules.stay_pointers, *[each.root for each in expand(*self.address)]} if accesses else set()
        )
        self.data_reads = {register.root for register in self.reads} - in_address
        self.data_reads |= {*self.sources, *self._partly_written}

    def propagate(
        self,
        uses: dict[str, Use],
        loaded: dict[tuple[str, "RegisterUses"], Use],
        offsets: Set[str],
        is_certain: bool,
    ) -> None:
        """Turn what later instructions need into what is needed before this one."""
        for register in self.writes:
            root = register.root
            use = uses.get(root, Use.DATA)
            if is_certain and root not in self._partly_written:
                uses.pop(root, None)
            if use is Use.DATA or root in self._updated:
                if root in self._updated and use is Use.POINTER:
                    uses[root] = use
            elif self.effects.loads and root not in self.sources:
                if use in _ADDRESSES:
                    loaded[root, self] = use
            else:
                self._propagate_to_sources(use, uses, offsets)
        for root, use in self._own_uses.items():
            uses[root] = max(uses.get(root, use), use)

    def _propagate_to_sources(self, use: Use, uses: dict[str, Use], offsets: Set[str]) -> None:
        others = Use.INDEX if use in _ADDRESSES else Use.ZERO
        for position, root in enumerate(sorted(self.sources, key=offsets.__contains__)):
            wanted = use if self.operation == "select" or not position else others
            uses[root] = max(uses.get(root, wanted), wanted)


@cache
def _parts(name: str, arch: Arch) -> list[Register]:
    """The members of a tuple, or else the register itself, but none that is constant."""
    known = load_isa(arch.name).registers
    return [known[part] for part in known[name].parts or (name,) if part not in arch.constant_registers]


def _offsets(steps: Sequence[RegisterUses]) -> list[Set[str]]:
    """Before each step, the registers that have been scaled, and so are no pointers."""
    found: list[Set[str]] = [frozenset()]
    for step in steps:
        scaled, results = found[-1], {register.root for register in step.writes}
        is_offset = step.operation == "scale" or (step.sources and scaled >= {*step.sources})
        found.append(scaled | results if is_offset else scaled - results)
    return found


def _changed_places(steps: Collection[RegisterUses]) -> set[tuple[OperandValue, ...]]:
    """The addresses that get a computed value, and not just a copy of one."""
    arithmetic = [step for step in steps if not (step.effects.loads or "move" in step.opcode.traits)]
    computed = {register.root for step in arithmetic for register in step.writes}
    return {
        step.address
        for step in steps
        if step.address and step.effects.stores
        if step.effects.loads or not computed.isdisjoint(step.sources)
    }


def _reads_flags(steps: Sequence[RegisterUses]) -> bool:
    written: set[str] = set()
    for step in steps:
        if not step.effects.flags_read <= written:
            return True
        written |= step.effects.flags_written
    return False
