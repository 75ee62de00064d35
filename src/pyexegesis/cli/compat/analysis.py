"""`--mode=analysis`."""

from types import SimpleNamespace

import click

from pyexegesis.analysis.clusters import Clustering, find_clusters
from pyexegesis.analysis.rejudge import rejudge
from pyexegesis.arch import linux_triple
from pyexegesis.cli.compat.flags import arch_for, target_id
from pyexegesis.cli.options import warn
from pyexegesis.core.files import declare_output, open_output
from pyexegesis.core.observation import Observation
from pyexegesis.core.ports import renamed
from pyexegesis.errors import InputError
from pyexegesis.formats.reading import EmptyFile, read_file
from pyexegesis.formats.records import Wanted
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.report.exegesis_analysis import write_clusters, write_inconsistencies
from pyexegesis.report.exegesis_listings import Listings
from pyexegesis.tables import load_isa


def analyse(flags: SimpleNamespace) -> None:
    clusters_file, page_file = flags.analysis_clusters_output_file, flags.analysis_inconsistencies_output_file
    if not flags.benchmarks_file:
        raise InputError("--benchmarks-file must be set")
    if not (clusters_file or page_file):
        raise InputError(
            "--mode=analysis needs --analysis-clusters-output-file or --analysis-inconsistencies-output-file"
        )
    for path in filter(None, (clusters_file, page_file)):
        declare_output(path)
    clustering = Clustering(
        flags.analysis_clustering, flags.analysis_clustering_epsilon, flags.analysis_numpoints
    )
    try:
        saved = read_file(flags.benchmarks_file, warn, Wanted(code=True, asm=False, initial_values=False))
    except EmptyFile:
        saved = []
    saved = [each for each in saved if not each.observation.is_fact]
    if not saved:
        click.echo("no benchmarks to analyze", err=True)
        return

    processor, triple = _target([each.observation for each in saved], flags)
    judged = rejudge(saved, warn, processor.id, processor.arch)
    keep = flags.analysis_filter
    results = [
        each for each in judged if keep == "all" or _involves_memory(each.observation) == (keep == "mem-only")
    ]
    if clustering.algorithm == "naive":
        numbers = {name: number for number, name in enumerate(load_isa(processor.arch).opcode_names)}
        results.sort(key=lambda each: numbers.get(each.observation.opcode or "", len(numbers)))
    found = find_clusters(results, clustering)
    click.echo(f"using Triple '{triple}' and CPU '{processor.name}'", err=True)
    listings = Listings(processor.arch)
    if clusters_file:
        _announce("analysis clusters", clusters_file)
        with open_output(clusters_file) as stream:
            write_clusters(results, found, listings, stream)
    if page_file:
        _announce("sched class consistency analysis", page_file)
        said = [each.assessment for each in results]
        if unknown := sorted(
            {
                renamed(name, each.port_names)
                for each in said
                for name, port in each.ports.items()
                if port.model is None
            }
        ):
            warn(f"the model of {processor.name} has no resource {', '.join(unknown)}, so it is not compared")
        with open_output(page_file) as stream:
            write_inconsistencies(
                results,
                found,
                processor,
                listings,
                stream,
                triple=triple,
                epsilon=flags.analysis_inconsistency_epsilon,
                unstable=flags.analysis_display_unstable_clusters,
            )
    click.echo(f"Parsed {len(saved)} benchmark points")


def _target(saved: list[Observation], flags: SimpleNamespace) -> tuple[Processor, str]:
    """The CPU that judges the records, and its triple: the file's, unless the flags override them."""
    path, cpu, triple = flags.benchmarks_file, None, None
    if flags.analysis_override_benchmark_triple_and_cpu:
        cpu, triple = target_id(flags.mcpu, flags.mattr) or "native", flags.mtriple
    cpus, modes = sorted({each.cpu.lower() for each in saved}), sorted({each.mode for each in saved})
    if cpu is None and len(cpus) > 1:
        raise InputError(f"{path} has several CPUs ({', '.join(cpus[:5])}); `pyexegesis analyze` takes that")
    if len(modes) > 1:
        raise InputError(f"{path} has several modes ({', '.join(modes)}); `pyexegesis analyze` takes that")
    processor = resolve(cpu or saved[0].cpu, arch_for(triple) or saved[0].arch)
    return processor, triple or saved[0].triple or linux_triple(processor.arch)


def _involves_memory(seen: Observation) -> bool:
    isa = load_isa(seen.arch)
    names = {text.partition(" ")[0] for text in seen.instructions}
    return any(isa.opcode(name).traits & {"load", "store"} for name in names)


def _announce(what: str, path: str) -> None:
    if path != "-":
        click.echo(f"Printing {what} results to file '{path}'", err=True)
