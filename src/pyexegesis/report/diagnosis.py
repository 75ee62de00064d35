"""What `doctor` says of this host: its checks, and their text."""

import textwrap
from collections.abc import Callable, Iterable, Mapping

from pyexegesis import host
from pyexegesis.arch import load_arch
from pyexegesis.arch.detection import Host
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Measurement
from pyexegesis.core.window import window_width
from pyexegesis.counters.lookup import Catalogue
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.errors import MeasurementError, printable
from pyexegesis.formats.writing import Record
from pyexegesis.host.tuning import Diagnosis, disturbances
from pyexegesis.measure.hardware import Hardware, SourceChoice
from pyexegesis.model.processor import Processor, resolve

MeasureLatency = Callable[[str, SourceChoice], Measurement]
_ADD_TOLERANCE = 0.1  # in cycles; a meter that is further off would give wrong verdicts
_LABEL_COLUMNS, _LINE_COLUMNS = 28, 110


def diagnose(
    core: int, tables: StrPath | None, model: StrPath | None, measure_latency: MeasureLatency
) -> list[Diagnosis]:
    found = host.detect(core)
    catalogue = Catalogue(tables, model)
    table = catalogue.for_host(found)
    surroundings = disturbances(core)
    counters, _ = _meter("counters", measure_latency)
    clock, _ = _meter("clock", measure_latency)
    auto, chosen = _meter("auto", measure_latency)
    if chosen:
        auto = auto._replace(check="meter", detail=f"--source auto uses {chosen}", remedy=None)
    failed = Hardware().known_miscounts(core, catalogue) or {}
    processor = resolve(model=model, core=core)
    return [
        _cpu(found, core),
        _model(processor, found),
        _table(table, failed),
        counters,
        clock,
        auto,
        *surroundings,
    ]


def _cpu(found: Host, core: int) -> Diagnosis:
    detail = f"{found.label}: {found.brand} ({found.signature}), {found.arch}, core {core}"
    if found.is_small_core:
        return Diagnosis("cpu", "warning", detail, "choose a performance core with --core")
    return Diagnosis("cpu", "ok", detail)


def _model(processor: Processor, found: Host) -> Diagnosis:
    model = processor.model
    if model is None or model.is_default:
        detail = f"no scheduling model describes {found.label}, so measurements get no verdict"
        return Diagnosis(
            "model", "warning", detail, "name a similar CPU with --cpu, or bring a model with --model"
        )
    return Diagnosis("model", "ok", f"{model.name}, from {processor.model_id}")


def _table(table: CpuCounters, failed: Mapping[str, str]) -> Diagnosis:
    if failed:
        detail = f"{table.table}: {'; '.join(failed.values())}"
        return Diagnosis("counter table", "warning", detail, "`doctor --self-test` tests every event again")
    if table.is_default:
        detail = f"no table lists {table.cpu}, so counters fall back on the generic event {table.cycles}"
        return Diagnosis("counter table", "warning", detail, "give this CPU's events with --tables")
    uops = "uops" if table.uops else "no uops"
    others = f"{len(table.issue)} issue and {len(table.validation)} validation counters"
    return Diagnosis("counter table", "ok", f"{table.table}: cycles, {uops}, {others}")


def _meter(source: SourceChoice, measure_latency: MeasureLatency) -> tuple[Diagnosis, str | None]:
    """How the trial went, and which meter made it."""
    opcode = load_arch(host.ARCH).register_add
    try:
        record = measure_latency(opcode, source)
    except MeasurementError as error:
        cause, _, remedy = str(error).partition("; ")
        return Diagnosis(source, "unavailable", cause, remedy or None), None
    if record.status == "ok" and record.value is not None and abs(record.value - 1) <= _ADD_TOLERANCE:
        return Diagnosis(source, "ok", f"works: {opcode} takes {record.value:.2f} cycles"), record.source
    detail = record.reason or f"{opcode} reads as {record.value} cycles, where 1 is right"
    return Diagnosis(
        source, "warning", detail, "fix the other warnings, or try another --source"
    ), record.source


def checks_text(checks: Iterable[Record]) -> str:
    lines = []
    for check in checks:
        lines += _wrapped(f"{check['check']:15}{check['status']}", check["detail"])
        if check["remedy"]:
            lines += _wrapped("", f"remedy: {check['remedy']}")
    return "\n".join(lines)


def _wrapped(label: str, text: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        max(window_width() or _LINE_COLUMNS, 2 * _LABEL_COLUMNS),
        initial_indent=label.ljust(_LABEL_COLUMNS),
        subsequent_indent=" " * _LABEL_COLUMNS,
        break_on_hyphens=False,
    )
