"""A model's figures for the processor as a whole."""

from itertools import chain, repeat

from pyexegesis.model.types import Machine, RegisterCost, RegisterFile, RetireUnit
from pyexegesis.tablegen.records import Record
from pyexegesis.tablegen.resources import ResourceTable
from pyexegesis.tablegen.scope import Scope

_DEFAULT = Machine()


def read_machine(scope: Scope, resources: ResourceTable) -> Machine:
    model = scope.model

    def stated(field: str, default: int) -> int:
        return value if (value := model.integer(field)) >= 0 else default

    return Machine(
        name=scope.name,
        issue_width=stated("IssueWidth", _DEFAULT.issue_width),
        uop_buffer_size=stated("MicroOpBufferSize", _DEFAULT.uop_buffer_size),
        loop_buffer_size=stated("LoopMicroOpBufferSize", _DEFAULT.loop_buffer_size),
        load_latency=stated("LoadLatency", _DEFAULT.load_latency),
        high_latency=stated("HighLatency", _DEFAULT.high_latency),
        mispredict_penalty=stated("MispredictPenalty", _DEFAULT.mispredict_penalty),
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


def _register_file(scope: Scope, record: Record) -> RegisterFile:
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


def _retire_unit(scope: Scope) -> RetireUnit | None:
    unit = _only(scope, "RetireControlUnit", "multiple-retire-units")
    if unit is None:
        return None
    return RetireUnit(
        max(unit.integer("ReorderBufferSize"), 0), max(unit.integer("MaxRetirePerCycle"), 0), unit.place
    )


def _queue(scope: Scope, kind: str, resources: ResourceTable) -> str | None:
    queue = _only(scope, kind, "multiple-queues")
    if queue is None:
        return None
    resource = queue.record("QueueDescriptor")
    if resource.name in resources.order:
        return resource.name
    scope.report_fault(resources.foreign(resource, queue))
    return None


def _only(scope: Scope, kind: str, problem: str) -> Record | None:
    found = scope.owned(kind)
    for extra in found[1:]:
        scope.report(problem, extra, f"there is another {kind} {found[0].whereabouts}; keep one")
    return found[0] if found else None
