"""Saved results judged again and clustered. Nothing is measured, so any host will do."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from pyexegesis.analysis.clusters import Algorithm, Clustering, find_clusters
from pyexegesis.analysis.judge import judge
from pyexegesis.api.results import read_results
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Measurement
from pyexegesis.errors import InputError, Warn
from pyexegesis.model.processor import Processor, resolve


class Analyzed(NamedTuple):
    measurement: Measurement
    cluster: int | None  # None for noise, and for a record without a settled value
    unstable_cluster: bool = False  # the measurements of this opcode disagree with each other

    def as_record(self) -> dict[str, Any]:
        record = self.measurement.as_record()
        record["sched_class"] = self.measurement.details.get("sched_class")
        record["cluster"] = self.cluster
        record["unstable_cluster"] = self.unstable_cluster
        return record


def analyze(
    paths: Iterable[StrPath],
    *,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    clustering: Algorithm = "dbscan",
    epsilon: float = 0.1,
    min_points: int = 3,
    warn: Warn = warnings.warn,
) -> list[Analyzed]:
    """Every usable record, in the files' order. No cluster spans two CPUs or two modes."""
    options = Clustering(clustering, epsilon, min_points)
    saved = read_results(paths, warn)
    measurements = judge_again(saved, cpu=cpu, arch=arch, model=model, warn=warn)
    groups = defaultdict(list)
    for index, measurement in enumerate(measurements):
        groups[measurement.cpu, measurement.host, measurement.mode].append(index)
    results = [Analyzed(measurement, None) for measurement in measurements]
    number = 0
    for indices in groups.values():
        for cluster in find_clusters([measurements[index] for index in indices], options).clusters:
            for member in cluster.members:
                results[indices[member]] = Analyzed(measurements[indices[member]], number, cluster.unstable)
            number += bool(cluster.members)
    return results


def judge_again(
    measurements: Iterable[Measurement],
    *,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    warn: Warn = warnings.warn,
) -> list[Measurement]:
    """Each record against the model of `cpu`, or else of its own CPU."""
    measurements = list(measurements)
    counts = Counter((measurement.cpu, measurement.arch) for measurement in measurements)
    processors: dict[tuple[str, str], Processor | None] = {}
    refusals = {}
    for saved_cpu, saved_arch in counts:
        try:
            processor = resolve(cpu or saved_cpu, arch or saved_arch, model)
            if processor.arch != saved_arch:
                raise InputError(
                    f"{processor.id} is an {processor.arch} CPU, and these are {saved_arch} results"
                )
            processors[saved_cpu, saved_arch] = processor
        except InputError as error:
            processors[saved_cpu, saved_arch] = None
            refusals[saved_cpu, saved_arch] = error
    if refusals and len(refusals) == len(counts) and (cpu or arch or model):
        raise next(iter(refusals.values()))
    for key, refusal in refusals.items():
        warn(f"no verdicts for {counts[key]} records, unless --cpu names a model: {refusal}")

    judged = []
    for measurement in measurements:
        found = processors[measurement.cpu, measurement.arch]
        if found and found.id != measurement.cpu:
            host = (measurement.host or measurement.cpu) if cpu else measurement.host
            measurement = measurement._replace(cpu=found.id, host=host)
        judged.append(judge(measurement, found))
    if lost := Counter(chain.from_iterable(map(_lost_ports, measurements, judged))):
        warn(
            f"no resource of this model fits {', '.join(lost)}, so {lost.total()} values are no longer judged"
        )
    return judged


def _lost_ports(saved: Measurement, judged: Measurement) -> Iterator[str]:
    before, after = (each.details.get("port_model", {}) for each in (saved, judged))
    # Renaming keeps their order.
    for old, new in zip(saved.ports or (), judged.ports or (), strict=False):
        if after.get(new, 0) is None and before.get(old) is not None:
            yield old
