"""llvm-exegesis's way of choosing a CPU, measuring and analysing, on top of ours."""

from collections.abc import Callable, Collection, Sequence
from statistics import fmean
from typing import NamedTuple

from pyexegesis.analysis.clusters import Clustering, Clusters, find_clusters
from pyexegesis.api.analyze import judge_again
from pyexegesis.api.results import read_results
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Measurement
from pyexegesis.counters.events import VALIDATION_KINDS
from pyexegesis.errors import InputError, unknown_name
from pyexegesis.formats.exegesis_yaml import arch_of_triple
from pyexegesis.isa import ARCHES, ArchName
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.model.types import Invalid
from pyexegesis.tables import load_isa


def arch_for(triple: str | None) -> ArchName | None:
    if not triple:
        return None
    for arch in ARCHES:
        if arch == arch_of_triple(triple):
            return arch
    raise InputError(f"--mtriple={triple} is not supported: the targets are {' and '.join(ARCHES)}")


def target_id(cpu: str | None, attributes: Sequence[str]) -> str | None:
    """`--mcpu=haswell --mattr=-avx2` as `haswell:avx2-`. None is the host as it is."""
    settings = {}
    for word in ",".join(attributes).split(","):
        if name := word.strip().lstrip("+-"):
            settings[name] = "-" if word.strip().startswith("-") else "+"
    if not settings:
        return cpu or None
    return ":".join([cpu if cpu and cpu != "native" else resolve().name, *map("".join, settings.items())])


def opcode_at(index: int, processor: Processor) -> str:
    isa = load_isa(processor.arch)
    if not 0 <= index < len(isa.opcode_names):
        raise InputError(
            f"--opcode-index={index}: LLVM {isa.llvm_version} numbers its {isa.arch} opcodes "
            f"up to {len(isa.opcode_names) - 1}, and -1 means all"
        )
    return isa.opcode_names[index]


def has_sched_class(opcode: str | None, processor: Processor) -> bool:
    if opcode is None:
        return True
    rule = processor.model.rule(opcode) if processor.model else None
    return rule is not None and not isinstance(rule.tree, Invalid)


def aggregated(measurement: Measurement, aggregation: str) -> Measurement:
    """Our value comes from the lowest samples that agree, which serves both `min` and `min-variance`."""
    if aggregation not in ("max", "mean") or not measurement.samples or measurement.mode == "uops":
        return measurement
    return measurement._replace(value=(max if aggregation == "max" else fmean)(measurement.samples))


def validation_kinds(lists: Sequence[str]) -> list[str]:
    kinds = [kind for kind in ",".join(lists).split(",") if kind]
    for kind in kinds:
        if kind not in VALIDATION_KINDS:
            raise unknown_name("--validation-counter", kind, VALIDATION_KINDS)
    return kinds


def with_validation(measurement: Measurement, kinds: Collection[str]) -> Measurement:
    if measurement.status == "ok" and (missing := sorted(set(kinds) - set(measurement.validation))):
        raise InputError(f"--validation-counter: {measurement.host} has no counter for {', '.join(missing)}")
    return measurement._replace(validation={k: n for k, n in measurement.validation.items() if k in kinds})


def without_values(measurement: Measurement) -> Measurement:
    """What dummy counters give: the code ran, and nothing was counted."""
    if measurement.status not in ("ok", "unstable"):
        return measurement
    return measurement._replace(
        status="ok",
        reason=None,
        source=None,
        value=None,
        uncertainty=None,
        bound=None,
        paths=None,
        ports=None,
    )


class Analysis(NamedTuple):
    parsed: int
    processor: Processor
    triple: str
    measurements: list[Measurement]  # judged, without those that the filter removed
    clusters: Clusters


def analysis_of(
    path: StrPath,
    clustering: Clustering,
    keep: str,
    cpu: str | None,
    triple: str | None,
    warn: Callable[[str], None],
) -> Analysis | None:
    """None for a file without records. `cpu` and `triple` replace the file's."""
    saved = read_results([path], warn, keep_code=True)
    if not saved:
        return None
    cpus, modes = sorted({each.cpu.lower() for each in saved}), sorted({each.mode for each in saved})
    if cpu is None and len(cpus) > 1:
        raise InputError(f"{path} has several CPUs ({', '.join(cpus[:5])}); `pyexegesis analyze` takes that")
    if len(modes) > 1:
        raise InputError(f"{path} has several modes ({', '.join(modes)}); `pyexegesis analyze` takes that")
    processor = resolve(cpu or saved[0].cpu, arch_for(triple) or saved[0].arch)
    judged = judge_again(saved, cpu=processor.id, arch=processor.arch, warn=warn)
    kept = [each for each in judged if keep == "all" or _involves_memory(each) == (keep == "mem-only")]
    if clustering.algorithm == "naive":
        numbers = {name: number for number, name in enumerate(load_isa(processor.arch).opcode_names)}
        kept.sort(key=lambda each: numbers.get(each.opcode or "", len(numbers)))
    triple = triple or saved[0].details.get("triple") or f"{processor.arch}-unknown-linux-gnu"
    return Analysis(len(saved), processor, triple, kept, find_clusters(kept, clustering))


def _involves_memory(measurement: Measurement) -> bool:
    isa = load_isa(measurement.arch)
    names = {text.partition(" ")[0] for text in measurement.instructions}
    return any(isa.opcode(name).traits & {"load", "store"} for name in names)


def object_file(measurement: Measurement) -> bytes:
    """An ELF object whose function `foo` is one pass of the code that ran."""
    from pyexegesis.code.source import Source
    from pyexegesis.code.text import assemble_object

    code = ",".join(map(str, bytes.fromhex(measurement.details["code"])))
    text = f".text\n.globl foo\n.type foo,@function\nfoo:\n.byte {code}\nret\n.size foo,.-foo\n"
    return assemble_object(Source(text), measurement.arch)
