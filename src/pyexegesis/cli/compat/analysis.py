"""`--mode=analysis`."""

from types import SimpleNamespace

import click

from pyexegesis.analysis.clusters import Clustering
from pyexegesis.api.compat import analysis_of, target_id
from pyexegesis.cli.options import warn
from pyexegesis.core.files import declare_output, open_output
from pyexegesis.errors import InputError
from pyexegesis.formats.reading import EmptyFile
from pyexegesis.report.exegesis_analysis import Lister, write_clusters, write_inconsistencies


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
    cpu = triple = None
    if flags.analysis_override_benchmark_triple_and_cpu:
        cpu, triple = target_id(flags.mcpu, flags.mattr) or "native", flags.mtriple
    try:
        analysis = analysis_of(flags.benchmarks_file, clustering, flags.analysis_filter, cpu, triple, warn)
    except EmptyFile:
        analysis = None
    if analysis is None:
        click.echo("no benchmarks to analyze", err=True)
        return

    measurements, found, processor = analysis.measurements, analysis.clusters, analysis.processor
    click.echo(f"using Triple '{analysis.triple}' and CPU '{processor.name}'", err=True)
    listing = Lister(processor.arch).listing
    if clusters_file:
        _announce("analysis clusters", clusters_file)
        with open_output(clusters_file) as stream:
            write_clusters(measurements, found, listing, stream)
    if page_file:
        _announce("sched class consistency analysis", page_file)
        figures = [each.details.get("port_model", {}) for each in measurements]
        if unknown := sorted({port for ports in figures for port, figure in ports.items() if figure is None}):
            warn(f"the model of {processor.name} has no resource {', '.join(unknown)}, so it is not compared")
        with open_output(page_file) as stream:
            write_inconsistencies(
                measurements,
                found,
                processor,
                listing,
                stream,
                triple=analysis.triple,
                epsilon=flags.analysis_inconsistency_epsilon,
                unstable=flags.analysis_display_unstable_clusters,
            )
    click.echo(f"Parsed {analysis.parsed} benchmark points")


def _announce(what: str, path: str) -> None:
    if path != "-":
        click.echo(f"Printing {what} results to file '{path}'", err=True)
