"""Saved results judged again and clustered. Nothing is measured, so any host will do."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from pyexegesis.analysis.clusters import Algorithm, Clustering, find_clusters
from pyexegesis.analysis.rejudge import rejudge
from pyexegesis.core.defaults import CLUSTER_EPSILON, CLUSTER_MIN_POINTS
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Measurement
from pyexegesis.core.processes import collector_paused
from pyexegesis.core.scope import listed
from pyexegesis.errors import Warn
from pyexegesis.formats.measurements import measurement_of, result_of
from pyexegesis.formats.reading import read_file
from pyexegesis.formats.records import Wanted
from pyexegesis.validate.measured import model_file


class Analyzed(NamedTuple):
    measurement: Measurement
    cluster: int | None  # None for noise, and for a record without a settled value
    unstable_cluster: bool = False  # the measurements of this opcode disagree with each other

    def as_record(self) -> dict[str, Any]:
        record = self.measurement.as_record()
        record["sched_class"] = self.measurement.sched_class
        record["cluster"] = self.cluster
        record["unstable_cluster"] = self.unstable_cluster
        return record


@collector_paused()
def analyze(
    paths: StrPath | Iterable[StrPath],
    *,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    clustering: Algorithm = "dbscan",
    epsilon: float = CLUSTER_EPSILON,
    min_points: int = CLUSTER_MIN_POINTS,
    add_asm: bool = True,
    warn: Warn = warnings.warn,
) -> list[Analyzed]:
    """Every usable record, in the files' order. No cluster spans two CPUs or two modes.

    llvm-exegesis's records have no `asm`. It is printed from their instructions, unless `add_asm` is off.
    """
    model = model_file(model, warn)
    options = Clustering(clustering, epsilon, min_points)
    saved = [result for path in listed(paths) for result in read_file(path, warn, Wanted(asm=add_asm))]
    results = rejudge(saved, warn, cpu, arch, model)
    groups = defaultdict(list)
    for index, result in enumerate(results):
        groups[result.observation.cpu, result.observation.host, result.observation.mode].append(index)
    clusters: dict[int, tuple[int | None, bool]] = {}
    number = 0
    for indices in groups.values():
        for cluster in find_clusters([results[index] for index in indices], options).clusters:
            clusters |= {indices[member]: (number, cluster.unstable) for member in cluster.members}
            number += bool(cluster.members)
    return [
        Analyzed(measurement_of(each), *clusters.get(index, (None, False)))
        for index, each in enumerate(results)
    ]


@collector_paused()
def judge_again(
    measurements: Iterable[Measurement],
    *,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    warn: Warn = warnings.warn,
) -> list[Measurement]:
    """Each record against the model of `cpu`, or else of its own CPU."""
    model = model_file(model, warn)
    return list(map(measurement_of, rejudge(list(map(result_of, measurements)), warn, cpu, arch, model)))
