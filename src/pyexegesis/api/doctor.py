"""What this host can measure, and how to get more."""

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.arch.detection import Host
from pyexegesis.core.files import StrPath
from pyexegesis.counters.lookup import Catalogue
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.errors import MeasurementError
from pyexegesis.host.tuning import Check, disturbances
from pyexegesis.measure.hardware import SourceChoice
from pyexegesis.model.processor import Processor, resolve

_REGISTER_ADD = {"x86_64": "ADD64rr", "aarch64": "ADDXrs"}
_ADD_TOLERANCE = 0.1


def doctor(
    *, core: int | None = None, tables: StrPath | None = None, model: StrPath | None = None
) -> list[Check]:
    """Each meter is tried for real, on an addition, which takes one cycle on every core."""
    core = host.topology.default_core() if core is None else core
    found = host.detect(core)
    table = Catalogue(tables, model).for_host(found)
    surroundings = disturbances(core)
    counters, _ = _meter("counters", core, tables, model)
    clock, _ = _meter("clock", core, tables, model)
    trial, chosen = _meter("auto", core, tables, model)
    return [
        _cpu(found, core),
        _model(resolve(model=model, core=core), found),
        _table(table),
        counters,
        clock,
        trial._replace(check="meter", detail=f"--source auto uses {chosen}", remedy=None)
        if chosen
        else trial,
        *surroundings,
    ]


def _cpu(found: Host, core: int) -> Check:
    detail = f"{found.label}: {found.brand} ({found.signature}), {found.arch}, core {core}"
    if found.core_type == "efficiency":
        return Check("cpu", "warning", detail, "choose a performance core with --core")
    return Check("cpu", "ok", detail)


def _model(processor: Processor, found: Host) -> Check:
    model = processor.model
    if model is None or model.is_default:
        detail = f"no scheduling model describes {found.label}, so measurements get no verdict"
        return Check(
            "model", "warning", detail, "name a similar CPU with --cpu, or bring a model with --model"
        )
    return Check("model", "ok", f"{model.name}, from {processor.model_id}")


def _table(table: CpuCounters) -> Check:
    if table.is_default:
        detail = f"no table lists {table.cpu}, so counters fall back on the generic event {table.cycles}"
        return Check("counter table", "warning", detail, "give this CPU's events with --tables")
    uops = "uops" if table.uops else "no uops"
    others = f"{len(table.issue)} issue and {len(table.validation)} validation counters"
    return Check("counter table", "ok", f"{table.table}: cycles, {uops}, {others}")


def _meter(
    source: SourceChoice, core: int, tables: StrPath | None, model: StrPath | None
) -> tuple[Check, str | None]:
    """How the trial went, and which meter made it."""
    opcode = _REGISTER_ADD[host.ARCH]
    try:
        (record,) = measure(
            "latency",
            opcodes=opcode,
            source=source,
            core=core,
            tables=tables,
            model=model,
            warn=lambda _: None,
        )
    except MeasurementError as error:
        cause, _, remedy = str(error).partition("; ")
        return Check(source, "unavailable", cause, remedy or None), None
    if record.status == "ok" and record.value is not None and abs(record.value - 1) <= _ADD_TOLERANCE:
        return Check(source, "ok", f"works: {opcode} takes {record.value:.2f} cycles"), record.source
    detail = record.reason or f"{opcode} reads as {record.value} cycles, where 1 is right"
    return Check(source, "warning", detail, "fix the other warnings, or try another --source"), record.source
