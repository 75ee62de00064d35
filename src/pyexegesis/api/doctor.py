"""What this host can measure, and how to get more."""

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.core.files import StrPath, declare_output, protecting
from pyexegesis.core.measurement import Measurement
from pyexegesis.errors import InputError
from pyexegesis.host.tuning import Diagnosis
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.hardware import SourceChoice
from pyexegesis.measure.session import Settings
from pyexegesis.report.diagnosis import diagnose
from pyexegesis.validate.measured import model_file


def doctor(
    *,
    core: int | None = None,
    tables: StrPath | None = None,
    model: StrPath | None = None,
    self_test: bool = False,
    report: StrPath | None = None,
) -> list[Diagnosis]:
    """Each meter is tried for real, on an addition, which takes one cycle on every core.

    The `self_test` also tries the clock and every counter on snippets whose counts are known, and writes
    its readings to `report`, if that is given.
    """
    core = host.topology.default_core() if core is None else core

    def measure_latency(opcode: str, source: SourceChoice) -> Measurement:
        (record,) = measure(
            "latency",
            opcodes=opcode,
            source=source,
            core=core,
            tables=tables,
            model=model,
            warn=lambda _: None,
        )
        return record

    if not self_test:
        if report is not None:
            raise InputError("--report is the self-test's file; add --self-test")
        return diagnose(core, tables, model, measure_latency)

    from pyexegesis.measure.self_test import run_self_test
    from pyexegesis.report.self_test import self_test_checks, write_report

    model = model_file(model)
    with protecting([tables, model]):
        if report is not None:
            declare_output(report)
        # First, since it decides which counters the meters use.
        with Executor(Settings("clock", tables), model=model, core=core, warn=lambda _: None) as executor:
            test = run_self_test(executor)
        checks = diagnose(core, tables, model, measure_latency)
        if report is not None:
            write_report(test, checks, report)
    return checks + self_test_checks(test)
