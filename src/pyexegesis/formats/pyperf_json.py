"""Measurements as a pyperf benchmark suite, for its `stats`, `hist` and `compare_to`."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from pyexegesis.core.measurement import Measurement, Path
from pyexegesis.errors import MeasurementError, printable
from pyexegesis.host.tuning import system_metadata

_PYPERF_FORMAT = "1.0"


def write_pyperf(measurements: Iterable[Measurement], stream: TextIO) -> None:
    """A benchmark for each record and for each path of several. pyperf holds only values above zero."""

    # pyperf's BenchmarkSuite takes quadratic time to fill, so its documented JSON is written directly.
    benchmarks = []
    seen: Counter[str] = Counter()
    records = list(measurements)
    # A lone snippet keeps one name, so that `compare_to` pairs it with another in a second file.
    names = {record.label for record in records}
    for measurement in records:
        for name, measured in _named_values(measurement, len(names) > 1):
            if measured.value is not None and measured.value > 0:
                seen[name] += 1
                unique = name if seen[name] == 1 else f"{name}#{seen[name]}"
                benchmarks.append(_benchmark(unique, measurement, measured))
    if not benchmarks:
        raise MeasurementError(
            "no value was measured, and a pyperf file cannot be empty; --format table gives the reasons"
        )
    host = system_metadata()
    # pyperf's units are seconds, bytes and "integer", which is its name for a plain number.
    suite = {"version": _PYPERF_FORMAT, "metadata": host | {"unit": "integer"}, "benchmarks": benchmarks}
    stream.write(json.dumps(suite) + "\n")


def _named_values(
    measurement: Measurement, is_one_of_several: bool
) -> Iterator[tuple[str, Measurement | Path]]:
    label = measurement.label if is_one_of_several else measurement.opcode or "snippet"
    name = f"{printable(label).strip()}/{measurement.mode}"  # pyperf strips a name, and refuses two lines
    yield name, measurement
    if measurement.paths and len(measurement.paths) > 1:
        for path in measurement.paths:
            yield f"{name}/{path.source}->{path.destination}" + (f"/{path.case}" if path.case else ""), path


def _benchmark(name: str, measurement: Measurement, measured: Measurement | Path) -> dict[str, Any]:
    metadata = {
        "name": name,
        "tags": [measurement.mode],
        "counts": "uops" if measurement.mode == "uops" else "cycles",
        "target_id": measurement.cpu,
        "source": measurement.source,
        "model_id": measurement.model_id,
        **{f"relative_{key}": value for key, value in (measurement.relative or {}).items()},
        **{f"event_{key}": value for key, value in (measurement.events or {}).items()},
        **{key: getattr(measured, key) for key in ("status", "value", "bound", "model", "verdict")},
    }
    return {
        "metadata": {key: item for key, item in metadata.items() if item is not None},
        "runs": [{"values": [sample for sample in measured.samples if sample > 0] or [measured.value]}],
    }
