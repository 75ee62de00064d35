"""Saved results judged again, by their own CPUs' models or by another."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.judge import judge
from pyexegesis.core.files import StrPath
from pyexegesis.core.ports import renamed
from pyexegesis.errors import InputError, Warn
from pyexegesis.model.processor import Processor, resolve


def rejudge(
    saved: Sequence[Result],
    warn: Warn,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
) -> list[Result]:
    """Each record against the model of `cpu`, or else of its own CPU."""
    counts = Counter((each.observation.cpu, each.observation.arch) for each in saved)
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
    for seen in (each.observation for each in saved):
        found = processors[seen.cpu, seen.arch]
        if found and found.id != seen.cpu:
            host = (seen.host or seen.cpu) if cpu else seen.host
            seen = seen._replace(cpu=found.id, host=host)
        judged.append(judge(seen, found))
    if lost := Counter(chain.from_iterable(map(_lost_ports, saved, judged))):
        warn(
            f"no resource of this model fits {', '.join(lost)}, so {lost.total()} values are no longer judged"
        )
    return judged


def _lost_ports(saved: Result, judged: Result) -> Iterator[str]:
    before, after = saved.assessment, judged.assessment
    if not saved.observation.are_ports_sets:
        for port in filter(after.ports.__contains__, before.ports):
            if after.ports[port].model is None and before.ports[port].model is not None:
                yield renamed(port, before.port_names)
