"""Which earlier results each instruction of a sequence waits for, by the rules of llvm-mca."""

from collections import defaultdict
from collections.abc import Sequence, Set
from functools import cache
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.effects import Place
from pyexegesis.isa import Instruction, Opcode, Register
from pyexegesis.model.arithmetic import read_advance, write_of
from pyexegesis.model.model import Model, Prediction
from pyexegesis.model.predicates import holds
from pyexegesis.model.types import RegisterFile, Rule, WriteLatency
from pyexegesis.tables import InstructionSet


class Step(NamedTuple):
    prediction: Prediction
    # Each has a producer's position, the cycles from its issue to this one's, and the register.
    waits: list[tuple[int, int, str]]
    is_modelled: bool
    is_eliminated: bool = False  # a move that the renamer carries out


class _Result(NamedTuple):
    position: int  # of the instruction that wrote it
    write: WriteLatency
    is_zero: bool


class _Shape(NamedTuple):
    """What the opcode and its class settle of a step."""

    prediction: Prediction
    is_modelled: bool
    reads: list[tuple[Place, int]]  # with the use index
    writes: list[tuple[Place, WriteLatency]]  # the slowest last, since that stays if two name one register
    clearing: frozenset[str]  # the registers whose writes zero the rest
    idioms: Rule | None


class _Storage(NamedTuple):
    """How a model holds a register."""

    inside: tuple[str, ...]  # itself and the registers that it contains
    renamed: tuple[str, ...]  # the same, of the register that it is renamed as
    cleared: tuple[str, ...]  # the same, of the widest register that contains it
    merged_into: str  # the wider register that it is renamed as, if any
    file: RegisterFile | None
    can_eliminate_moves: bool


class Renamer:
    """Follows the values in the registers, one instruction after another."""

    def __init__(self, model: Model, isa: InstructionSet) -> None:
        self._model, self._isa = model, isa
        self._storage, self._shapes = _tables(model, isa)
        self._values: dict[str, _Result] = {}
        self._position = -1

    def state(self) -> object:
        """Equal at two points of a loop if all that follows them is."""
        return {name: (self._position - position, *rest) for name, (position, *rest) in self._values.items()}

    def step(self, instruction: Instruction) -> Step:
        self._position += 1
        prediction, is_modelled, sources, results, clearing, rule = self._shape(instruction)
        storage, values, operands = self._storage, self._values, instruction.operands
        reads = [(name, use) for place, use in sources if (name := place.register(operands)) in storage]
        writes = [(name, write) for place, write in results if (name := place.register(operands)) in storage]
        is_zero = False
        if rule is not None:
            idioms = rule.zero_idioms + rule.dependency_breakers
            if idiom := next((each for each in idioms if holds(each.predicate, instruction) is True), None):
                ignored = idiom.uses or [use for place, use in sources if isinstance(place.at, int)]
                reads, is_zero = [read for read in reads if read[1] not in ignored], idiom in rule.zero_idioms
            elif holds(rule.optimizable_move, instruction) is True and self._moves(reads, writes, clearing):
                return Step(prediction._replace(latency=0, demands={}), [], is_modelled, is_eliminated=True)
        waits, entry = [], prediction.entry
        for name, use in reads:
            for position, write, _ in {values[part] for part in storage[name].inside if part in values}:
                advance = read_advance(entry, use, write.write_id) if entry.advances else 0
                waits.append((position, max(write.cycles - advance, 0), name))
        for name, write in writes:
            held = storage[name]
            old = None if name in clearing else values.get(held.merged_into)
            if old and old.position != self._position:
                # It merges with the wider register's old value, so it must end after that is ready.
                waits.append((old.position, max(old.write.cycles - max(write.cycles - 1, 0), 0), name))
            parts = held.cleared if name in clearing else held.renamed
            values |= dict.fromkeys(parts, _Result(self._position, write, is_zero))
        return Step(prediction, waits, is_modelled)

    def _moves(
        self, reads: Sequence[tuple[str, int]], writes: Sequence[tuple[str, object]], clearing: Set[str]
    ) -> bool:
        """Gives the destinations of a move or a swap their sources' values, if the register file can."""
        if len(reads) != len(writes):
            return False
        moved: dict[str, _Result | None] = {}
        for (source, _), (destination, _) in zip(reversed(reads), writes, strict=True):
            origin, held = self._storage[source], self._storage[destination]
            if not (held.file and held.file is origin.file and held.can_eliminate_moves):
                return False
            value = self._values.get(source)
            is_partial = held.merged_into and destination not in clearing
            if is_partial or (held.file.eliminates_only_zero_moves and not (value and value.is_zero)):
                return False
            moved |= dict.fromkeys(held.cleared if destination in clearing else held.renamed, value)
        for part, value in moved.items():
            if value:
                self._values[part] = value
            else:
                self._values.pop(part, None)
        return True

    def _shape(self, instruction: Instruction) -> _Shape:
        model, opcode = self._model, instruction.opcode
        predicted = model.predict(instruction)
        known = predicted if isinstance(predicted, Prediction) else None
        if (shape := self._shapes.get((opcode, id(known)))) is None:
            is_modelled = known is not None and min(known.latency, known.uops) >= 0
            prediction = known if known and is_modelled else model.assume(opcode)
            effects, rule = load_arch(self._isa.arch).effects(opcode), model.rule(opcode.name)
            has_idioms = rule and (rule.zero_idioms or rule.dependency_breakers or rule.optimizable_move)
            writes = [
                (place, write_of(prediction.entry, place.number))
                for place in effects.writes
                if place.number is not None and not place.is_at_decoding
            ]
            shape = self._shapes[opcode, id(known)] = _Shape(
                prediction,
                is_modelled,
                [(place, place.number) for place in effects.reads if place.number is not None],
                sorted(writes, key=lambda each: each[1].cycles),
                _members(self._isa, effects.clearing_classes),
                rule if has_idioms else None,
            )
        return shape


@cache
def _members(isa: InstructionSet, classes: tuple[str, ...]) -> frozenset[str]:
    return frozenset(name for each in classes for name in isa.register_classes[each])


@cache
def _tables(
    model: Model, isa: InstructionSet
) -> tuple[dict[str, _Storage], dict[tuple[Opcode, int], _Shape]]:
    """The storage of each register that can be waited for, and a cache of shapes."""
    inside = _nesting(isa)
    # A register that no file names is renamed as the first wider one that a file does name.
    renamed_as: dict[str, tuple[str, RegisterFile | None, bool]] = {}
    for file in model.machine.register_files:
        for cost in file.costs:
            for name in isa.register_classes.get(cost.register_class, ()):
                renamed_as[name] = name, file, cost.allows_move_elimination
                for part in inside[name]:
                    renamed_as.setdefault(part, renamed_as[name])
    storage: dict[str, _Storage] = {}
    for name in inside.keys() - load_arch(isa.arch).constant_registers:
        whole, owner, can_eliminate = renamed_as.get(name, (name, None, False))
        cleared = inside[isa.registers[name].root]
        storage[name] = _Storage(
            inside[name], inside[whole], cleared, whole if whole != name else "", owner, can_eliminate
        )
    return storage, {}


@cache
def _nesting(isa: InstructionSet) -> dict[str, tuple[str, ...]]:
    """For each register, itself and those that it contains. A tuple only stands for its members."""
    families: defaultdict[str, list[Register]] = defaultdict(list)
    for register in isa.registers.values():
        families[register.root].append(register)
    return {
        name: tuple(
            inner.name
            for outer in map(isa.registers.__getitem__, register.parts or (name,))
            for inner in families[outer.root]
            if inner.units < outer.units or (inner.units == outer.units and inner.bits <= outer.bits)
        )
        for name, register in isa.registers.items()
    }
