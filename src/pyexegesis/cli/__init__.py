"""The command line. Each command is a module with a `command`, imported only when it is used."""

import importlib
import io
import sys

import click

from pyexegesis.cli.exits import Program
from pyexegesis.core.processes import tune_collector

COMMANDS = {
    "measure": "Measure latency, throughput or uops on this machine.",
    "predict": "Show what a scheduling model says.",
    "opcodes": "Find an opcode by name, mnemonic or assembly text.",
    "validate": "Check a scheduling model against this machine.",
    "analyze": "Judge saved results again, and cluster them.",
    "compare": "Show what changed between two results, runs or models.",
    "report": "Make HTML, JUnit or TableGen from saved results.",
    "history": "List or prune the runs in a database.",
    "stats": "Give static statistics of compiled code.",
    "model": "Import, show or check a scheduling model.",
    "counters": "Look up a CPU's performance counters.",
    "target": "Normalise and compare target IDs.",
    "doctor": "Say what this machine can measure, and how to get more.",
    "fleet": "Validate on many machines at once.",
    "compat": "Take llvm-exegesis's flags, and write its output.",
}


class _Commands(Program, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"pyexegesis.cli.{cmd_name}").command
        if ctx.resilient_parsing:
            from pyexegesis.cli.completion import add_completions

            add_completions(command)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


def _print_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        from pyexegesis.tables import load_isa

        click.echo(f"pyexegesis {version('pyexegesis')}, tables from LLVM {load_isa('x86_64').llvm_version}")
        ctx.exit()


@click.group("pyexegesis", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version", is_flag=True, expose_value=False, callback=_print_version, help="Show the version and exit."
)
@click.pass_context
def main(ctx: click.Context) -> None:
    """Measure what machine instructions cost, and check LLVM's scheduling models against it."""
    prepare_process(keeps_sweep=ctx.invoked_subcommand in ("validate", "compare", "report"))


def prepare_process(keeps_sweep: bool = False) -> None:
    tune_collector(enabled=not keeps_sweep)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
