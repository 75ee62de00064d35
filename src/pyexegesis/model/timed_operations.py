"""An instruction's operation from what was measured of its opcode."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.abi import MASKS, VECTORS
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.measurement import MODES
from pyexegesis.isa import Instruction, Opcode
from pyexegesis.model.borrowed import borrowed_timing
from pyexegesis.model.fitted import LOCK, LOCKED_UPDATE, MEMORY, FittedModel, units_of_set
from pyexegesis.model.model import Prediction
from pyexegesis.model.operations import PASSED_ON, Operation, Part, Read, Write
from pyexegesis.model.predicates import HasPrefix, holds
from pyexegesis.model.pressure import Demands
from pyexegesis.model.types import Rule
from pyexegesis.tables import InstructionSet

THIRD_INPUTS = "third inputs and store data"  # which share register read ports
_CLEARLY_SLOWER = 1.08  # than its ports allow
_End = int | str  # an operand's index, or a name


class _Paths(NamedTuple):
    results: Sequence[_End]
    sources: Sequence[tuple[_End, float]]
    loaded: float | None
    is_stored: bool


class _Template(NamedTuple):
    """What all the instructions of an opcode share."""

    paths: Sequence[_Paths]
    cost: Operation  # with no parts
    rule: Rule | None  # where some operands make an idiom or a move of it
    kind: int  # of its results, where they reach some units late
    delays: Mapping[int, float]  # after each kind of result
    tests_flags: bool
    may_vary: bool


class TimedOperations:
    def __init__(self, model: FittedModel, isa: InstructionSet) -> None:
        self._model, self._isa, self._arch = model, isa, load_arch(isa.arch)
        self._rules = self._arch.pipeline()
        self._template = cache(self._make_template)
        self._places = cache(self._make_places)
        self._flags = frozenset(self._rules.flag_groups.values())
        pairs = {
            tuple(name.split("<->")): each["value"] for name, each in model.facts.get("bypass", {}).items()
        }
        self._domains = sorted({domain for pair in pairs for domain in pair})
        # Only the way there and back can be timed, so each gets half.
        self._bypasses = {pair: cycles / 2 for key, cycles in pairs.items() for pair in (key, key[::-1])}

    def operation(self, instruction: Instruction) -> Operation:
        opcode, operands = instruction
        if len(operands) < len(opcode.operands):
            opcode, operands = instruction = example_instruction(opcode, self._isa)
        paths, cost, rule, kind, delays, tests_flags, may_vary = self._template(opcode)
        unread: frozenset[_End] = frozenset()
        later: Mapping[_End, float] = {}
        if rule:
            prediction = self._model.predict(instruction)
            if isinstance(prediction, Prediction) and not prediction.demands:
                cost = cost._replace(uops=prediction.uops, demands={}, holds={})
            if any(
                holds(each.predicate, instruction) is True
                for each in rule.zero_idioms + rule.dependency_breakers
            ):
                unread, kind = frozenset(range(len(operands))), 0
            elif holds(rule.optimizable_move, instruction) is True:
                later, kind, delays = dict.fromkeys(range(len(operands)), -math.inf), PASSED_ON, {}
        if tests_flags:
            unread |= self._flags - self._rules.flags_read(instruction)
        if may_vary and (shape := self._rules.shape(instruction)):
            later, cost = self._shaped(shape, opcode, cost)
        parts = []
        for results, sources, loaded, is_stored in paths:
            inputs = [
                (name, max(cycles + later.get(end, 0), 0) if later else cycles)
                for end, cycles in sources
                if end not in unread
                and (name := operands[end] if type(end) is int else end)
                and self._places(name)
            ]
            longest = max([cycles for _, cycles in inputs], default=loaded or 0)
            reads = []
            for name, cycles in inputs:
                advance = longest - cycles
                advances = {other: advance - delay for other, delay in delays.items()} if delays else None
                reads.append(Read(str(name), self._places(name), advance, advances))
            names = [operands[end] if type(end) is int else end for end in results]
            own = kind if reads else max(kind, 0)
            writes = [Write(str(name), self._places(name), longest, own) for name in names if name]
            parts.append(Part(reads, writes, longest, loaded, is_stored))
        return Operation(parts, *cost[1:])

    def _make_places(self, name: str) -> tuple[str, ...]:
        """A partial write is measured with the wait for the rest, so only whole registers are followed."""
        registers = self._isa.registers
        if name not in registers:
            return (name,)
        parts = () if name in self._arch.constant_registers else registers[name].parts or (name,)
        return tuple([registers[part].root for part in parts])

    def _make_template(self, opcode: Opcode) -> _Template:
        model, effects = self._model, self._arch.effects(opcode)
        if (timing := model.timing(opcode.name)) is None:
            timing = borrowed_timing(model, opcode, self._isa)
        address = frozenset(
            at for at, operand in enumerate(opcode.operands) if operand.role in ("base", "index")
        )
        is_modelled = len(timing.borrowed) < len(MODES) or isinstance(
            model.predict(example_instruction(opcode, self._isa)), Prediction
        )
        cost = Operation(
            (),
            timing.uops,
            demands_of(timing.ports),
            timing.holds,
            is_modelled,
            timing=timing,
            loads=effects.loads,
            stores=effects.stores,
            is_vector=is_vector(opcode, self._isa),
            moves_stack=bool(self._rules.stack_step(opcode)),
        )
        if holds(HasPrefix(LOCK), Instruction(opcode)) and (cycles := model.fact(LOCKED_UPDATE)):
            cost = cost._replace(holds={**cost.holds, LOCK: cycles})
        if cycles := self._on_third_inputs(opcode, cost):
            cost = cost._replace(holds={**cost.holds, THIRD_INPUTS: min(cycles, timing.throughput)})
        # A load's way to each unit is in its own latency, and a move's result is made elsewhere.
        is_move = not timing.ports and [list(sources.values()) for _, sources in timing.paths] == [[0]]
        is_load = effects.loads and all(
            len(sources) < 2 or address >= {*map(_end, sources)} - {MEMORY} for _, sources in timing.paths
        )
        domain = "" if is_move or is_load else self._rules.domain(opcode)
        rule = model.rule(opcode.name)
        is_special = rule and (rule.zero_idioms or rule.dependency_breakers or rule.optimizable_move)
        return _Template(
            [_paths(results, sources) for results, sources in timing.paths],
            cost,
            rule if is_special else None,
            self._domains.index(domain) + 1 if domain in self._domains else PASSED_ON * is_move,
            {
                kind: delay
                for kind, other in enumerate(self._domains, 1)
                if (delay := self._bypasses.get((other, domain)))
            },
            any(not self._flags.isdisjoint(sources) for _, sources in timing.paths)
            and opcode.flags_read < effects.flags_read,
            self._rules.may_vary(opcode),
        )

    def _on_third_inputs(self, opcode: Opcode, cost: Operation) -> float:
        """The cycles for which it holds the register read ports that vector stores lend to third inputs."""
        share, ports = self._model.fact("third_input_share"), self._model.ports_of("vector_store")
        if not (share and ports and cost.is_vector):
            return 0
        registers = sum(
            _is_vector_class(each.register_class, self._isa, VECTORS)
            for each in self._rules.unmasked(opcode).operands
            if each.register_class and not (each.is_def or each.role)
        )
        has_third = registers + cost.loads > 2 and not cost.holds
        return cost.demands.get(ports, share * has_third) / len(ports) if registers else 0

    def _shaped(self, shape: str, opcode: Opcode, cost: Operation) -> tuple[Mapping[_End, float], Operation]:
        """The cycles that such operands add to the paths from them, and the cost with them."""
        found, integer = self._model.related(f"{shape}_delay"), self._model.ports_of("integer")
        name, cycles = shape.replace("_", " "), found.get("inverse_throughput", 0)
        if integer and "slots" in found:
            demands = {**cost.demands, integer: round(found["slots"])}
            cost = cost._replace(demands={units: uops for units, uops in demands.items() if uops > 0})
        if cycles > _CLEARLY_SLOWER * max(
            [*self._model.spread(cost.demands).values(), 1 / self._model.issue_width]
        ):
            cost = cost._replace(holds={**cost.holds, name: cycles})
        delay = found.get("value", 0)
        if delay > 0 and integer and not (cost.demands or cost.is_vector):
            cost = cost._replace(demands={integer: 1})  # a move that is executed after all
        if self._flags and opcode.flags_read < self._arch.effects(opcode).flags_read:  # it tests a condition
            return dict.fromkeys(self._flags, delay), cost
        roles = {"base": delay, "index": found.get("index", delay)}
        later: dict[_End, float] = {
            at: roles[each.role] for at, each in enumerate(opcode.operands) if each.role in roles
        }
        return later or dict.fromkeys(range(len(opcode.operands)), delay), cost


def is_vector(opcode: Opcode, isa: InstructionSet) -> bool:
    """Whether it names a register that is no general one."""
    return any(
        _is_vector_class(each.register_class, isa)
        for each in opcode.operands
        if each.register_class and not each.role
    )


@cache
def _is_vector_class(name: str, isa: InstructionSet, files: int = VECTORS | MASKS) -> bool:
    members = isa.register_classes.get(name)
    return bool(members and load_arch(isa.arch).abi().bit_of(members[0]) & files)


def demands_of(ports: Mapping[str, int]) -> Demands:
    return {units_of_set(name): uops for name, uops in ports.items()}


def _paths(results: Sequence[str], sources: Mapping[str, float]) -> _Paths:
    return _Paths(
        [_end(name) for name in results if name != MEMORY],
        [(_end(name), cycles) for name, cycles in sources.items() if name != MEMORY],
        sources.get(MEMORY),
        MEMORY in results,
    )


def _end(name: str) -> _End:
    return int(name[2:]) if name.startswith("op") else name
