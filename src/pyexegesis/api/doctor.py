"""What this host can measure, and how to get more."""

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Measurement
from pyexegesis.host.tuning import Diagnosis
from pyexegesis.measure.hardware import SourceChoice
from pyexegesis.report.diagnosis import diagnose


def doctor(
    *, core: int | None = None, tables: StrPath | None = None, model: StrPath | None = None
) -> list[Diagnosis]:
    """Each meter is tried for real, on an addition, which takes one cycle on every core."""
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

    return diagnose(core, tables, model, measure_latency)
