"""Which earlier results each instruction of a sequence waits for, by the rules of llvm-mca."""

from collections import defaultdict
from collections.abc import Set
from functools import cache, lru_cache
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.effects import Effects
from pyexegesis.isa import Instruction, Opcode, Register
from pyexegesis.model.arithmetic import read_advance, write_of
from pyexegesis.model.model import Model, Prediction
from pyexegesis.model.predicates import holds
from pyexegesis.model.types import RegisterFile, Rule, WriteLatency
from pyexegesis.tables import InstructionSet

_MOST_REMEMBERED = 4096  # instructions: compiled code repeats most of its own, and these take a few MB


class Renamed(NamedTuple):
    """An instruction as the renamer hands it on."""

    prediction: Prediction
    # Each has a producer's position, the cycles from its issue to this one's, and the register.
    waits: list[tuple[int, int, str]]
    is_modelled: bool
    is_eliminated: bool = False  # a move that the renamer carries out


class _Storage(NamedTuple):
    """How a model holds a register."""

    inside: tuple[str, ...]  # itself and the registers that it contains
    renamed_as: str  # itself, or a wider register
    file: RegisterFile | None
    can_eliminate_moves: bool


class _Write(NamedTuple):
    register: str
    latency: WriteLatency
    changed: tuple[str, ...]  # all the registers that then hold this result
    merged_into: str  # the wider register whose old value it needs, if any


class _Operation(NamedTuple):
    """What an instruction does, whatever came before it."""

    prediction: Prediction
    is_modelled: bool
    reads: list[tuple[str, int]]  # with the use index
    writes: list[_Write]
    is_zero: bool  # its results are known to be zero
    eliminated_by: RegisterFile | None  # for a move or a swap


class Renamer:
    """Follows the results in the registers, one instruction after another."""

    def __init__(self, model: Model, isa: InstructionSet) -> None:
        self._model, self._isa, self._storage = model, isa, _storage(model, isa)
        # By register: its writer's position, the latency, and whether it is known to be zero.
        self._results: dict[str, tuple[int, WriteLatency, bool]] = {}
        self._position = -1

    def state(self) -> object:
        """Equal at two points of a loop if all that follows them is."""
        return {name: (self._position - at, write, zero) for name, (at, write, zero) in self._results.items()}

    def step(self, instruction: Instruction) -> Renamed:
        self._position += 1
        prediction, is_modelled, reads, writes, is_zero, file = _operation(
            self._model, self._isa, instruction
        )
        results, entry = self._results, prediction.entry
        if file and self._eliminate(reads, writes, file):
            return Renamed(prediction._replace(latency=0, demands={}), [], is_modelled, is_eliminated=True)
        waits = []
        for name, use in reads:
            for position, write, _ in set(filter(None, map(results.get, self._storage[name].inside))):
                advance = read_advance(entry, use, write.write_id) if entry.advances else 0
                waits.append((position, max(write.cycles - advance, 0), name))
        for name, write, changed, merged_into in writes:
            if (old := results.get(merged_into)) and old[0] != self._position:
                # It may start early, but must end after the old value is ready.
                waits.append((old[0], max(old[1].cycles - max(write.cycles - 1, 0), 0), name))
            results.update(dict.fromkeys(changed, (self._position, write, is_zero)))
        return Renamed(prediction, waits, is_modelled)

    def _eliminate(self, reads: list[tuple[str, int]], writes: list[_Write], file: RegisterFile) -> bool:
        """Give the destinations their sources' results, if the register file allows that now."""
        moved = [self._results.get(name) for name, _ in reversed(reads)]
        if file.eliminates_only_zero_moves and not all(result and result[2] for result in moved):
            return False
        for result, write in zip(moved, writes, strict=True):
            for name in write.changed:
                if result:
                    self._results[name] = result
                else:
                    self._results.pop(name, None)
        return True


@lru_cache(_MOST_REMEMBERED)
def _operation(model: Model, isa: InstructionSet, instruction: Instruction) -> _Operation:
    opcode, operands = instruction
    predicted, storage = model.predict(instruction), _storage(model, isa)
    is_known = isinstance(predicted, Prediction) and min(predicted.latency, predicted.uops) >= 0
    prediction = predicted if isinstance(predicted, Prediction) and is_known else model.assume(opcode)
    effects, clearing, rule = _opcode_facts(model, isa, opcode)
    idioms = rule.zero_idioms + rule.dependency_breakers if rule else ()
    idiom = next((each for each in idioms if holds(each.predicate, instruction) is True), None)
    reads = [
        (name, place.number)
        for place in effects.reads
        if place.number is not None and (name := place.register(operands)) in storage
        if not (idiom and (place.number in idiom.uses if idiom.uses else isinstance(place.at, int)))
    ]
    writes = []
    for place in effects.writes:
        name = place.register(operands)
        if place.number is not None and name in storage and not place.is_at_decoding:
            whole = isa.registers[name].root if name in clearing else storage[name].renamed_as
            merged_into = "" if name in clearing or whole == name else whole
            writes.append(
                _Write(name, write_of(prediction.entry, place.number), storage[whole].inside, merged_into)
            )
    # If two name one register, the slower stays.
    writes.sort(key=lambda write: write.latency.cycles)
    is_move = rule and len(reads) == len(writes) and holds(rule.optimizable_move, instruction) is True
    file = None
    if is_move and all(
        storage[each.register].can_eliminate_moves and not each.merged_into for each in writes
    ):
        files = {storage[name].file for name, _ in reads} | {storage[each.register].file for each in writes}
        file = files.pop() if len(files) == 1 else None
    return _Operation(prediction, is_known, reads, writes, bool(rule and idiom in rule.zero_idioms), file)


@cache
def _opcode_facts(model: Model, isa: InstructionSet, opcode: Opcode) -> tuple[Effects, Set[str], Rule | None]:
    """Its effects, the registers whose writes clear the rest, and its rule if that has idioms."""
    effects, rule = load_arch(isa.arch).effects(opcode), model.rule(opcode.name)
    has_idioms = rule and (rule.zero_idioms or rule.dependency_breakers or rule.optimizable_move)
    return effects, _members(isa, effects.clearing_classes), rule if has_idioms else None


@cache
def _members(isa: InstructionSet, classes: tuple[str, ...]) -> frozenset[str]:
    return frozenset(name for each in classes for name in isa.register_classes[each])


@cache
def _storage(model: Model, isa: InstructionSet) -> dict[str, _Storage]:
    """For each register that can be waited for."""
    inside = _nesting(isa)
    # A register that no file names is renamed as the first wider one that a file does name.
    owners: dict[str, tuple[str, RegisterFile | None, bool]] = {}
    for file in model.machine.register_files:
        for cost in file.costs:
            for name in isa.register_classes.get(cost.register_class, ()):
                owners[name] = name, file, cost.allows_move_elimination
                for part in inside[name]:
                    owners.setdefault(part, owners[name])
    return {
        name: _Storage(inside[name], *owners.get(name, (name, None, False)))
        for name in inside.keys() - load_arch(isa.arch).constant_registers
    }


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
