"""`pyexegesis model`."""

import sys
from typing import Any

import click

from pyexegesis.api import model as api
from pyexegesis.cli.options import (
    Commands,
    arch_option,
    core_option,
    cpus_option,
    db_option,
    jobs_option,
    measuring_options,
    model_option,
    output_options,
    together,
    warn,
    with_progress,
)
from pyexegesis.formats.writing import FORMATS, write_records
from pyexegesis.model.models import is_model_file
from pyexegesis.report.predictions import chain_text, machine_text, problem_text
from pyexegesis.validate.measured import is_measured

tablegen_options = together(
    click.argument("source", required=False),
    click.option(
        "--include", "-I", "include_dirs", metavar="DIR", multiple=True, help="For TableGen's includes."
    ),
    click.option("--tblgen", metavar="PROGRAM", help="Your llvm-tblgen. [default: the newest on PATH]"),
)


@click.group("model", cls=Commands)
def command() -> None:
    """Import, fit, patch, show or check a scheduling model."""


@command.command("import")
@tablegen_options
@click.option("--llvm-config", metavar="PROGRAM", help="Import from this LLVM build or install, 19 or later.")
@click.option(
    "--target",
    "--arch",
    "--triple",
    metavar="NAME",
    help="An architecture or a triple. [default: the host's]",
)
@click.option("--output", "-o", metavar="FILE", required=True, help="The model file to write.")
@click.option(
    "--format", "output_format", type=click.Choice(FORMATS), default="table", help="Of the summary."
)
def import_command(output_format: str, **options: Any) -> None:
    """Write a file that other commands take as --model.

    SOURCE is a target's top .td file, or the output of `llvm-tblgen --dump-json` for it.

    \b
      pyexegesis model import MyTarget.td -I llvm/include -o mine.model
      pyexegesis model import --llvm-config build/bin/llvm-config -o mine.model
    """
    write_records([api.import_model(**options, warn=warn)], output_format, None)


@command.command("fit")
@click.argument("sources", metavar="[RESULTS]...", nargs=-1)
@click.option("--output", "-o", metavar="FILE", help="The model file to write.")
@db_option
@measuring_options
@click.option(
    "--format", "output_format", type=click.Choice(FORMATS), default="table", help="Of the summary."
)
@click.pass_context
def fit_command(ctx: click.Context, /, output_format: str, **options: Any) -> None:
    """Make a model of a measured core, which other commands take as --model.

    RESULTS are whatever `report` takes. Without them this machine is measured, on every physical core, and
    the model is also kept as `--model measured`.

    \b
      pyexegesis model fit -o mine.model
      pyexegesis model fit results.jsonl -o theirs.model
    """
    from pyexegesis.api.fit import fit

    if ctx.get_parameter_source("jobs") is click.core.ParameterSource.DEFAULT:
        del options["jobs"]
    write_records([fit(**options, warn=warn, progress=with_progress)], output_format, None)


@command.command("patch")
@click.argument("sources", metavar="[RESULTS]...", nargs=-1)
@click.option("--llvm", metavar="SOURCE", required=True, help="LLVM's source tree, which is only read.")
@click.option("--output", "-o", metavar="FILE", required=True, help="The diff to write, for `patch -p1`.")
@click.option("--like", metavar="CPU", help="Make a new model from this CPU's. [default: edit the CPU's own]")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Only the first causes. [default: all]")
@click.option(
    "--cause", "causes", metavar="NAME", multiple=True, help="Only this cause: a glob or FILE:LINE."
)
@click.option(
    "--max-overrides",
    type=click.IntRange(0),
    metavar="N",
    help="InstRWs in all. [default: 200, or a quarter more than it has]",
)
@click.option("--tests", is_flag=True, help="Add the llvm-mca tests that the patch changes or needs.")
@click.option(
    "--model-output", metavar="FILE", help="Also write the patched model, for `compare` and --model."
)
@click.option("--cpu", metavar="ID", help="Whose results to take, if there are several CPUs'.")
@click.option("--name", metavar="CPU", help="The CPU's name in LLVM. [default: that in the results]")
@db_option
@click.option("--tblgen", metavar="PROGRAM", help="Your llvm-tblgen. [default: the newest on PATH]")
@click.option("--llvm-config", metavar="PROGRAM", help="For --tests. [default: the newest on PATH]")
@core_option("Without RESULTS, the core to measure on. [default: a free one]")
@jobs_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice(("table", "json", "jsonl")),
    default="table",
    help="Of the summary.",
)
def patch_command(output_format: str, **options: Any) -> None:
    """Write a patch to LLVM that makes a scheduling model fit the measurements.

    RESULTS are whatever `report` takes. Without them this machine is validated first.

    \b
    pyexegesis model patch latest --llvm llvm-project --like znver4 -o new.patch
    pyexegesis model patch run.jsonl --llvm llvm-project --top 10 -o fixes.patch
    """
    from pyexegesis.api.patch import patch
    from pyexegesis.report.patch import patch_text

    write_records([patch(**options, warn=warn, progress=with_progress)], output_format, None, patch_text)


@command.command("show")
@click.argument("names", metavar="[FILE] [CPU]...", nargs=-1)
@click.option("--opcode", "opcodes", metavar="NAMES", multiple=True, help="Explain these: commas and globs.")
@click.option("--list", "listing", is_flag=True, help="List every CPU with its model.")
@cpus_option
@arch_option
@model_option
@output_options()
def show_command(
    names: tuple[str, ...],
    opcodes: tuple[str, ...],
    listing: bool,
    cpu: tuple[str, ...],
    arch: str | None,
    model: str | None,
    output_format: str,
    output: str | None,
) -> None:
    """Show a CPU's widths, buffers, resources and register files, or how it models an opcode."""
    if model is None and names and (is_measured(names[0]) or is_model_file(names[0])):
        model, names = names[0], names[1:]
    if listing:
        write_records(api.list_cpus(arch, model), output_format, output)
    elif opcodes:
        write_records(api.show_opcodes(opcodes, names + cpu, arch, model), output_format, output, chain_text)
    else:
        write_records(api.show_cpu(names + cpu, arch, model), output_format, output, machine_text)


@command.command("check")
@tablegen_options
@model_option
@click.option("--cpu", metavar="NAME", help="Only this CPU's model. [default: all]")
@arch_option
@output_options()
def check_command(
    source: str | None, model: str | None, output_format: str, output: str | None, **options: Any
) -> None:
    """Report the faults of a model, and exit 1 if it has any.

    SOURCE is a .td file, its --dump-json output or a model file. [default: the bundled models]
    """
    if source is not None and model is not None:
        raise click.UsageError("give SOURCE or --model, not both")
    problems = api.check_model(source or model, **options, warn=warn)
    write_records(problems, output_format, output, problem_text)
    click.echo(f"{len(problems) or 'No'} problem{'s' * (len(problems) != 1)}.", err=True)
    sys.exit(1 if problems else 0)


@command.command("mca")
@click.option("--llvm", metavar="SOURCE", required=True, help="LLVM's source tree, with your edits.")
@click.option("--output", "-o", "directory", metavar="DIR", required=True, help="Where llvm-mca is written.")
@arch_option
@click.option("--llvm-config", metavar="PROGRAM", help="Of the installed LLVM. [default: the newest on PATH]")
@click.option("--update-tests", is_flag=True, help="Rewrite the tree's llvm-mca tests whose output changes.")
@click.option("--cpu", metavar="NAMES", multiple=True, help="Only these CPUs' tests. [default: all]")
@click.option("--like", metavar="CPU", help="Give a new --cpu a copy of this CPU's tests.")
def mca_command(**options: Any) -> None:
    """Give the installed llvm-mca the models of an edited source tree, without building LLVM.

    \b
      pyexegesis model mca --llvm llvm-project -o mca
      mca/llvm-mca -mcpu=znver4 loop.s
    """
    made = api.build_mca(**options, warn=warn)
    click.echo(made["program"])
    if options["update_tests"]:
        click.echo("".join(f"{test}\n" for test in made["tests"]), nl=False, err=True)
        click.echo(f"Tests written: {len(made['tests'])}.", err=True)
    sys.exit(1 if made["tests_left"] else 0)
