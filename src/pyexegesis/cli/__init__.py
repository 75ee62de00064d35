"""The command line. A command's module is imported only when it is used."""

import importlib
import io
import sys

import click

from pyexegesis.cli.exits import EntryPoint
from pyexegesis.core.processes import tune_collector

# Where each is defined, and its line in --help.
COMMANDS = {
    "measure": ("measure.measure_command", "Measure latency, throughput or uops on this machine."),
    "machine": ("machine.machine_command", "Measure this core's widths, buffers, ports and idioms."),
    "table": ("table.table_command", "Write the instruction table of a CPU, as CSV or HTML."),
    "predict": ("lookups.predict_command", "Show what a scheduling model says."),
    "opcodes": ("lookups.opcodes_command", "Find an opcode by name, mnemonic or assembly text."),
    "validate": ("validate.validate_command", "Check a scheduling model against this machine."),
    "analyze": ("results.analyze_command", "Judge saved results again, and cluster them."),
    "compare": ("results.compare_command", "Show what changed between two results, runs or models."),
    "report": ("validate.report_command", "Make HTML, JUnit or TableGen from saved results."),
    "history": ("results.history_command", "List or prune the runs in a database."),
    "stats": ("stats.command", "Give static statistics of compiled code."),
    "model": ("model.command", "Import, fit, show or check a scheduling model."),
    "counters": ("counters.command", "Look up a CPU's performance counters."),
    "target": ("target.command", "Normalise and compare target IDs."),
    "doctor": ("measure.doctor_command", "Say what this machine can measure, and how to get more."),
    "fleet": ("fleet.command", "Validate on many machines at once."),
    "compat": ("compat.command", "Take llvm-exegesis's flags, and write its output."),
}


class _Commands(EntryPoint, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = COMMANDS[cmd_name][0].split(".")
        command: click.Command = getattr(importlib.import_module(f"pyexegesis.cli.{module}"), name)
        if ctx.resilient_parsing:
            from pyexegesis.cli.completion import add_completions

            add_completions(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


def _print_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        from pyexegesis.isa import ARCHES
        from pyexegesis.tables import load_isa

        click.echo(f"pyexegesis {version('pyexegesis')}, tables from LLVM {load_isa(ARCHES[0]).llvm_version}")
        ctx.exit()


@click.group("pyexegesis", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version", is_flag=True, expose_value=False, callback=_print_version, help="Show the version and exit."
)
@click.pass_context
def main(ctx: click.Context) -> None:
    """Measure what machine instructions cost, and check LLVM's scheduling models against it."""
    prepare_process(
        keeps_sweep=ctx.invoked_subcommand in ("validate", "analyze", "compare", "report", "stats")
    )


def prepare_process(keeps_sweep: bool = False) -> None:
    tune_collector(enabled=not keeps_sweep)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
