"""The instruction table of a CPU, measured now or from saved results."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from pyexegesis.code.selection import opcodes_in
from pyexegesis.core.defaults import TIMEOUT_SECONDS
from pyexegesis.core.files import StrPath, open_output
from pyexegesis.core.measurement import MODES, Measurement
from pyexegesis.core.processes import collector_paused
from pyexegesis.core.scope import Scope, listed
from pyexegesis.errors import InputError, MeasurementError, Warn
from pyexegesis.formats.writing import Record, write_records
from pyexegesis.report.instructions import flat, instruction_rows

if TYPE_CHECKING:
    from pyexegesis.measure.hardware import SourceChoice


def table(
    sources: StrPath | Iterable[StrPath] = (),
    *,
    opcodes: str | Iterable[str] = (),
    opcodes_file: StrPath | None = None,
    form: str | Iterable[str] = (),
    db: StrPath | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    source: "SourceChoice" = "auto",
    tables: StrPath | None = None,
    core: int | None = None,
    jobs: int | None = None,
    seed: int = 0,
    timeout: float = TIMEOUT_SECONDS,
    warn: Warn = warnings.warn,
    progress: Callable[[Iterable[Measurement], int], Iterable[Measurement]] | None = None,
) -> list[dict[str, Any]]:
    """A record for each form, from result files or runs; with neither them nor `db`, from this machine.

    A whole table is measured on every physical core, unless `core` or `jobs` is given.
    """
    chosen: dict[str, Any] = {"opcodes": opcodes, "opcodes_file": opcodes_file, "form": form}
    scope = Scope.of(**chosen)
    if (sources := listed(sources)) or db:
        return _saved(sources, scope, db=db, cpu=cpu, arch=arch, model=model, warn=warn)
    from pyexegesis.api.measure import measure

    run = measure(
        MODES,
        **{name: getattr(scope, name) for name in chosen},
        all_opcodes=scope.is_empty,
        cpu=cpu,
        arch=arch,
        model=model,
        source=source,
        tables=tables,
        core=core,
        jobs=int(core is not None or not scope.is_empty) if jobs is None else jobs,
        seed=seed,
        timeout=timeout,
        warn=warn,
    )
    with closing(run):
        rows = instruction_rows(progress(run, run.total) if progress else run)
    if not rows:
        reasons = [f": {each.opcode}: {each.reason}" for each in run.unmeasured[:1]]
        raise MeasurementError("nothing could be measured" + "".join(reasons))
    if unsettled := sum(any(" is unstable: " in note for note in row["notes"]) for row in rows):
        warn(f"{unsettled:,} of {len(rows):,} forms lack a value that did not settle; `notes` says why")
    return rows


@collector_paused()
def _saved(sources: Sequence[StrPath], scope: Scope, warn: Warn, **options: Any) -> list[dict[str, Any]]:
    from pyexegesis.api.report import load_results
    from pyexegesis.formats.measurements import measurement_of
    from pyexegesis.tables import load_isa

    results = load_results(sources, warn=warn, **options)
    checked = results.review.checked
    for error in results.review.errors:
        warn(error)
    if checked and not scope.is_empty:
        scope.check()
        arch = checked[0].observation.arch
        wanted = set(opcodes_in(scope, load_isa(arch), arch).opcodes)
        checked = [each for each in checked if each.observation.opcode in wanted]
    if rows := instruction_rows(map(measurement_of, checked)):
        return rows
    raise InputError(f"{results.name} has no measured opcode{' of those asked for' * (not scope.is_empty)}")


def write_csv(rows: Iterable[Record], path: StrPath | None) -> None:
    write_records(map(flat, rows), "csv", path)


def write_html(rows: Sequence[Record], path: StrPath | None) -> None:
    from pyexegesis.report.html.instructions import table_page

    with open_output(path) as stream:
        stream.write(table_page(rows))
