"""Saved results judged again, by their own CPUs' models or by another."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from pyexegesis.analysis.judge import judge
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Measurement
from pyexegesis.errors import InputError, Warn
from pyexegesis.model.processor import Processor, resolve


def rejudge(
    measurements: Iterable[Measurement],
    warn: Warn,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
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
