"""An instruction's operation from its scheduling class, by the rules of llvm-mca."""

from collections import defaultdict
from collections.abc import Set
from functools import cache
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.effects import Effects
from pyexegesis.isa import Instruction, Opcode, Register
from pyexegesis.model.arithmetic import read_advance, write_of
from pyexegesis.model.model import Model, Prediction
from pyexegesis.model.operations import Operation, Part, Read, Write
from pyexegesis.model.predicates import holds
from pyexegesis.model.types import RegisterFile, Rule, SchedClass
from pyexegesis.tables import InstructionSet


class _Storage(NamedTuple):
    """How a model holds a register."""

    inside: tuple[str, ...]  # itself and the registers that it contains
    renamed_as: str  # itself, or a wider register
    file: RegisterFile | None
    can_eliminate_moves: bool


def class_operation(model: Model, isa: InstructionSet, instruction: Instruction) -> Operation:
    opcode, operands = instruction
    predicted, storage = model.predict(instruction), _storage(model, isa)
    is_known = isinstance(predicted, Prediction) and min(predicted.latency, predicted.uops) >= 0
    prediction = predicted if isinstance(predicted, Prediction) and is_known else model.assume(opcode)
    effects, clearing, rule = _opcode_facts(model, isa, opcode)
    idioms = rule.zero_idioms + rule.dependency_breakers if rule else ()
    idiom = next((each for each in idioms if holds(each.predicate, instruction) is True), None)
    reads = [
        _read(name, storage[name].inside, prediction.entry, place.number)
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
            cycles, kind = write_of(prediction.entry, place.number)
            writes.append(Write(name, storage[whole].inside, cycles, kind, merged_into))
    # If two name one register, the slower stays.
    writes.sort(key=lambda write: write.cycles)
    is_move = rule and len(reads) == len(writes) and holds(rule.optimizable_move, instruction) is True
    file = None
    if is_move and all(storage[each.name].can_eliminate_moves and not each.merged_into for each in writes):
        files = {storage[each.name].file for each in reads} | {storage[each.name].file for each in writes}
        file = files.pop() if len(files) == 1 else None
    return Operation(
        [Part(reads, writes, prediction.latency)],
        prediction.uops,
        prediction.demands,
        is_modelled=is_known,
        is_zero=bool(rule and idiom in rule.zero_idioms),
        eliminated_by=file,
        starts_in_order=True,
    )


def _read(name: str, places: tuple[str, ...], entry: SchedClass, use: int) -> Read:
    if not entry.advances:
        return Read(name, places)
    kinds = [each.write_id for each in entry.advances if each.write_id and each.use_index == use]
    return Read(name, places, read_advance(entry, use, 0), {k: read_advance(entry, use, k) for k in kinds})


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
