"""What a model has besides its classes: the processor as a whole, itineraries and idioms."""

from itertools import chain, islice, repeat
from typing import Any

from pyexegesis.model.types import (
    Idiom,
    Itinerary,
    Machine,
    RegisterCost,
    RegisterFile,
    RetireUnit,
    Rule,
    Stage,
)
from pyexegesis.tablegen.conditions import Compiler
from pyexegesis.tablegen.records import Record
from pyexegesis.tablegen.resources import ResourceTable
from pyexegesis.tablegen.scope import ModelScope

# A negative value asks for the default.
_FIELDS = {
    "issue_width": "IssueWidth",
    "uop_buffer_size": "MicroOpBufferSize",
    "loop_buffer_size": "LoopMicroOpBufferSize",
    "load_latency": "LoadLatency",
    "high_latency": "HighLatency",
    "mispredict_penalty": "MispredictPenalty",
}


def read_machine(scope: ModelScope, resources: ResourceTable) -> Machine:
    model = scope.model
    stated: dict[str, Any] = {
        ours: n for ours, theirs in _FIELDS.items() if (n := model.integer(theirs)) >= 0
    }
    return Machine(
        name=scope.name,
        **stated,
        post_ra_scheduler=model.flag("PostRAScheduler"),
        complete=model.flag("CompleteModel"),
        enable_intervals=model.flag("EnableIntervals"),
        resources=resources.describe(),
        register_files=tuple(_register_file(scope, record) for record in scope.owned("RegisterFile")),
        retire_unit=_retire_unit(scope),
        load_queue=_queue(scope, "LoadQueue", resources),
        store_queue=_queue(scope, "StoreQueue", resources),
        unsupported_features=tuple(feature.name for feature in model.records("UnsupportedFeatures")),
        location=model.place,
    )


def _register_file(scope: ModelScope, record: Record) -> RegisterFile:
    if not record.integer("NumPhysRegs"):
        scope.report("empty-register-file", record, f"{record.label} has no physical registers; give it some")
    costs = chain(record.integers("RegCosts"), repeat(1))
    eliminates = chain(record.integers("AllowMoveElimination"), repeat(0))
    return RegisterFile(
        name=record.name,
        registers=record.integer("NumPhysRegs"),
        costs=tuple(
            RegisterCost(each.name, next(costs), bool(next(eliminates)))
            for each in record.records("RegClasses")
        ),
        moves_eliminated_per_cycle=record.integer("MaxMovesEliminatedPerCycle"),
        eliminates_only_zero_moves=record.flag("AllowZeroMoveEliminationOnly"),
        location=record.place,
    )


def _retire_unit(scope: ModelScope) -> RetireUnit | None:
    unit = _only(scope, "RetireControlUnit", "multiple-retire-units")
    if unit is None:
        return None
    return RetireUnit(
        max(unit.integer("ReorderBufferSize"), 0), max(unit.integer("MaxRetirePerCycle"), 0), unit.place
    )


def _queue(scope: ModelScope, kind: str, resources: ResourceTable) -> str | None:
    queue = _only(scope, kind, "multiple-queues")
    if queue is None:
        return None
    resource = queue.record("QueueDescriptor")
    if resource.name in resources.order:
        return resource.name
    scope.report_fault(resources.foreign(resource, queue))
    return None


def _only(scope: ModelScope, kind: str, problem: str) -> Record | None:
    found = scope.owned(kind)
    for extra in found[1:]:
        scope.report(problem, extra, f"there is another {kind} {found[0].whereabouts}; keep one")
    return found[0] if found else None


def read_itineraries(table: Record) -> dict[Record, Itinerary]:
    """A ProcessorItineraries record's entries, by itinerary class."""
    bypass_bits = {bypass: 1 << position for position, bypass in enumerate(table.records("BP"))}
    return {entry.record("TheClass"): _itinerary(entry, table, bypass_bits) for entry in table.records("IID")}


def _itinerary(entry: Record, table: Record, bypass_bits: dict[Record, int]) -> Itinerary:
    operand_cycles = entry.integers("OperandCycles")
    bypasses = chain((bypass_bits.get(bypass, 0) for bypass in entry.records("Bypasses")), repeat(0))
    return Itinerary(
        uops=entry.integer("NumMicroOps"),
        stages=tuple(map(_stage, entry.records("Stages"))),
        operand_cycles=tuple(operand_cycles),
        bypasses=tuple(islice(bypasses, len(operand_cycles))),
        name=entry.record("TheClass").name,
        location=entry.place_within(table),
    )


def _stage(stage: Record) -> Stage:
    units = tuple(unit.name for unit in stage.records("Units"))
    return Stage(stage.integer("Cycles"), units, stage.integer("TimeInc"), stage.flag("Kind"))


def add_idioms(rules: dict[str, Rule], scope: ModelScope, compiler: Compiler) -> None:
    """An opcode with an idiom gets a rule of its own, apart from the rest of its class."""
    seen: dict[tuple[str, Record], Record] = {}
    for definition in scope.owned("STIPredicate"):
        function = definition.record("Declaration").text("Name")
        for members in definition.records("Classes"):
            for opcode in members.records("Opcodes"):
                if earlier := seen.get((function, opcode)):
                    message = f"{opcode.name} is also listed for {function} {earlier.whereabouts}; keep one"
                    scope.report("duplicate-idiom", opcode, message, definition)
                    continue
                seen[function, opcode] = definition
                if rule := rules.get(opcode.name):
                    predicate = compiler.compile(members.record("Predicate"))
                    uses = tuple(members.integers("OperandIndices"))
                    idioms = (Idiom(predicate, uses, members.place_within(definition)),)
                    rules[opcode.name] = {
                        "isZeroIdiom": rule._replace(zero_idioms=idioms),
                        "isDependencyBreaking": rule._replace(dependency_breakers=idioms),
                        "isOptimizableRegisterMove": rule._replace(optimizable_move=predicate),
                    }.get(function, rule)
