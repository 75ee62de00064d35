"""The scheduling classes and the machine of a measured model, for the commands that ask any model."""

from collections.abc import Iterable, Mapping
from typing import Any

from pyexegesis.arch import load_arch
from pyexegesis.core.ports import ports_of
from pyexegesis.isa import Opcode
from pyexegesis.model.borrowed import ends_of
from pyexegesis.model.fitted import Facts, Timing, parameter
from pyexegesis.model.predicates import AllOf, ImmediateIn, Predicate, RegisterIn, Same
from pyexegesis.model.pressure import least_cycles, units_of
from pyexegesis.model.types import (
    Idiom,
    Machine,
    ReadAdvance,
    Resource,
    ResourceUse,
    RetireUnit,
    Rule,
    SchedClass,
    Variant,
    WriteLatency,
)
from pyexegesis.tables import InstructionSet

_IDIOMS = ("zero_idiom", "dependency_breaker")
_FEW_PORTS = 1.45  # slots for each port
_NO_PORT_BELOW = 0.97  # of the cycles that its ports would take: an idiom that is quicker uses none


def port_resources(timings: Iterable[Timing]) -> dict[str, Resource]:
    sets = sorted({name for timing in timings for name in timing.ports}, key=lambda name: (len(name), name))
    units = sorted({f"p{port}" for name in sets for port in ports_of(name)})
    groups = [name for name in sets if name not in units]
    return {name: Resource(name) for name in units} | {
        name: Resource(name, len(name) - 1, tuple(f"p{port}" for port in name[1:])) for name in groups
    }


def fitted_machine(base: Machine, name: str, facts: Facts, resources: Iterable[Resource]) -> Machine:
    """It keeps LLVM's resources, for the opcodes that keep LLVM's classes."""

    def whole(fact: str, default: int) -> int:
        return round(parameter(facts, fact, default))

    queues = {queue: Resource(queue, buffer_size=whole(queue, 0)) for queue in ("load_queue", "store_queue")}
    queues = {queue: each for queue, each in queues.items() if each.buffer_size}
    buffer = whole("reorder_buffer", base.uop_buffer_size)
    return base._replace(
        name=name,
        issue_width=whole("dispatch_width", base.issue_width),
        uop_buffer_size=buffer,
        load_latency=whole("load_latency", base.load_latency),
        mispredict_penalty=whole("mispredict_penalty", base.mispredict_penalty),
        has_classes=True,
        resources=(*resources, *queues.values(), *base.resources),
        register_files=(),
        retire_unit=RetireUnit(buffer, whole("retire_width", 0)) if buffer > 1 else None,
        load_queue="load_queue" if "load_queue" in queues else base.load_queue,
        store_queue="store_queue" if "store_queue" in queues else base.store_queue,
        location="",
    )


class ClassWriter:
    def __init__(self, isa: InstructionSet, facts: Facts, resources: Mapping[str, Resource]) -> None:
        self._isa, self._facts, self._resources = isa, facts, resources
        self._rules: dict[object, Rule] = {}

    def rule(self, opcode: Opcode, timing: Timing) -> Rule:
        """Opcodes that are alike share a class, which is named after the first."""
        entry = self._class(opcode, timing)
        for kind in _IDIOMS:
            if (fact := self._facts.get(kind, {}).get(opcode.name)) and fact["value"]:
                return self._with_idiom(entry._replace(name=opcode.name), timing, kind, fact)
        move = self._facts.get("eliminated_move", {}).get(opcode.name)
        if move and move["value"] and timing.ports:  # so it is a move only with particular operands
            predicate = self._like(move)
            return Rule(_free_if(predicate, entry._replace(name=opcode.name)), optimizable_move=predicate)
        key = entry, timing.throughput
        if key not in self._rules:
            self._rules[key] = Rule(entry._replace(name=opcode.name))
        return self._rules[key]

    def _class(self, opcode: Opcode, timing: Timing) -> SchedClass:
        arch = self._isa.arch
        effects = load_arch(arch).effects(opcode)
        latencies = {result: sources for results, sources in timing.paths for result in results}
        paths: dict[int, dict[int | None, float]] = {}
        for write in [each for each in effects.writes if each.number is not None]:
            to_it = paths.setdefault(write.number or 0, {})
            for result in ends_of(write, effects.flags_written, arch):
                for read in effects.reads:
                    for source in ends_of(read, effects.flags_read, arch):
                        if (cycles := latencies.get(result, {}).get(source)) is not None:
                            to_it[read.number] = max(to_it.get(read.number, 0), cycles + timing.slowest)
        least = 1 if timing.ports or timing.holds else 0
        writes = [round(max(paths.get(index, {}).values(), default=least)) for index in range(len(paths))]
        advances = [
            ReadAdvance(use, 0, cycles)
            for use in sorted({use for each in paths.values() for use in each if use is not None})
            if (
                cycles := min(
                    [w - round(p[use]) for w, p in zip(writes, paths.values(), strict=True) if use in p]
                )
            )
            > 0
        ]
        return SchedClass(
            "",
            round(timing.uops),
            tuple(map(WriteLatency, writes or [least])),
            self._uses(timing.ports),
            tuple(advances),
            declared=tuple(timing.ports),
        )

    def _uses(self, ports: Mapping[str, int]) -> tuple[ResourceUse, ...]:
        """As TableGen has them: a group is used by whatever uses a part of it."""
        cycles = {
            name: sum(
                [uops for used, uops in ports.items() if units_of(self._resources[used]) <= units_of(each)]
            )
            for name, each in (self._resources.items() if ports else ())
        }
        return tuple([ResourceUse(name, held) for name, held in cycles.items() if held])

    def _with_idiom(self, entry: SchedClass, timing: Timing, kind: str, fact: Mapping[str, Any]) -> Rule:
        predicate, is_zero = self._like(fact), kind == "zero_idiom"
        cycles, on_ports = fact.get("inverse_throughput"), least_cycles(timing.ports)
        # Where the ports are nearly as many as the slots, the front end can hide that it uses none.
        can_tell = cycles and on_ports * parameter(self._facts, "dispatch_width") >= _FEW_PORTS
        is_free = bool(cycles and cycles < _NO_PORT_BELOW * on_ports) or (is_zero and not can_tell)
        rule, idioms = Rule(_free_if(predicate, entry) if is_free else entry), (Idiom(predicate),)
        return rule._replace(zero_idioms=idioms) if is_zero else rule._replace(dependency_breakers=idioms)

    def _like(self, fact: Mapping[str, Any]) -> Predicate:
        """As in the instruction that was tried: the same constants, and one register in its other sources."""
        opcode, operands = self._isa.parse_instruction(fact["instruction"])
        constants = load_arch(self._isa.arch).constant_registers
        terms: list[Predicate] = []
        sources = []
        for at, (operand, value) in enumerate(zip(opcode.operands, operands, strict=True)):
            if isinstance(value, int):
                terms.append(ImmediateIn(at, ((value, value),)))
            elif value in constants:
                terms.append(RegisterIn(at, frozenset([value])))
            elif not operand.is_def:
                sources.append(at)
        terms += [Same(sources[0], other) for other in sources[1:]]
        return terms[0] if len(terms) == 1 else AllOf(tuple(terms))


def _free_if(predicate: Predicate, entry: SchedClass) -> Variant:
    free = SchedClass(f"{entry.name}_renamed", 1, (WriteLatency(0),))
    return Variant(f"{entry.name}_variant", ((predicate, free), (True, entry)))
