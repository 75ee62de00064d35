"""What several commands share: options, warnings and the progress bar."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import click

from pyexegesis.cli.exits import say
from pyexegesis.core.defaults import TIMEOUT_SECONDS
from pyexegesis.core.files import declare_history, declare_input, declare_output
from pyexegesis.formats.writing import FORMATS
from pyexegesis.isa import ARCHES

Command = TypeVar("Command", bound=Callable[..., Any])
Item = TypeVar("Item")
_LEAST_FOR_PROGRESS = 50  # fewer records are done before a bar could be read
_SMOOTHING = 0.02  # of the rate, since records come in batches and differ widely in cost


class WithExamples(click.Command):
    """Its help has fields of `Arch.examples`, so that the examples run on this host."""

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from pyexegesis import host
        from pyexegesis.arch import load_arch

        examples = load_arch(host.ARCH if host.ARCH in ARCHES else ARCHES[0]).examples
        self.help = self.help and self.help.format_map(examples)
        super().format_help_text(ctx, formatter)


class Commands(click.Group):
    """Its help wraps each command's first sentence, which click would cut short."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            commands = sorted(self.commands.items())
            formatter.write_dl([(name, each.get_short_help_str(sys.maxsize)) for name, each in commands])


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def choice_option(
    name: str, choices: Iterable[str], text: str, default: str | None = None
) -> Callable[[Command], Command]:
    """Any letter case is taken."""
    kind = click.Choice(list(choices), case_sensitive=False)
    return click.option(name, type=kind, default=default, show_default=True, help=text)


def core_option(text: str) -> Callable[[Command], Command]:
    return click.option("--core", type=click.IntRange(0), metavar="N", help=text)


def file_option(
    *names: str, declare: Callable[[str], None] = declare_input, **settings: Any
) -> Callable[[Command], Command]:
    """`declare` is told of the file before the command starts."""

    def callback(ctx: click.Context, option: click.Parameter, value: Any) -> Any:
        if value is not None and not ctx.resilient_parsing:
            for path in value if option.multiple else [value]:
                declare(path)
        return value

    return click.option(*names, metavar="FILE", callback=callback, **settings)


def _one_file_option(name: str, help: str) -> Callable[[Command], Command]:
    """Given twice, it would be taken for a comparison, and only the last would count."""

    def callback(ctx: click.Context, _: click.Parameter, paths: tuple[str, ...]) -> str | None:
        if not paths or ctx.resilient_parsing:
            return None
        if paths[1:]:
            raise click.UsageError(f"{name} takes one file; run once for each")
        declare_input(paths[0])
        return paths[0]

    return click.option(name, metavar="FILE", multiple=True, callback=callback, help=help)


def output_options(*more_formats: str) -> Callable[[Command], Command]:
    formats = click.Choice([*FORMATS, *more_formats], case_sensitive=False)
    return together(
        click.option("--format", "output_format", type=formats, default="table", show_default=True),
        file_option(
            "--output", "-o", declare=declare_output, help="Write the data here, not to standard output."
        ),
    )


cpu_option = click.option(
    "--cpu", metavar="ID", help="A CPU, or a target ID: CPU:FEATURE-. [default: this host]"
)
cpus_option = click.option(
    "--cpu", metavar="ID", multiple=True, help="Repeat it, or use commas, for several. [default: this host]"
)
arch_option = choice_option("--arch", ARCHES, "Settle a CPU name that two targets share.")
model_option = file_option("--model", help="A file from `model import` or `model fit`, or `measured`.")
processor_options = together(cpu_option, arch_option, model_option)
tables_option = file_option("--tables", help="Your own counter tables: TOML, .td or its JSON.")

form_option = click.option(
    "--form", metavar="TEXT", multiple=True, help="Opcodes by mnemonic, with or without kinds of operands."
)
opcode_options = together(
    click.option(
        "--opcode", "opcodes", metavar="NAMES", multiple=True, help="LLVM opcodes: commas and globs."
    ),
    file_option("--opcodes-file", help="A file of opcode names or globs."),
)
what_options = together(
    opcode_options,
    click.option("--all", "all_opcodes", is_flag=True, help="Every opcode."),
    form_option,
    file_option(
        "--snippet", multiple=True, help="A file of assembly, or - for standard input. Repeat it to compare."
    ),
    click.option("--asm", metavar="TEXT", multiple=True, help="Assembly text. Repeat it to compare."),
    click.option(
        "--param", metavar="NAME=1,2,4", multiple=True, help="A variant for each value of NAME in the text."
    ),
    _one_file_option("--code", "The inner loops of compiler output, an object, an archive or a program."),
    click.option("--function", metavar="GLOB", multiple=True, help="With --code or --blocks: only these."),
    _one_file_option("--blocks", "The basic blocks of such a file; or hex, one a line or in a CSV."),
)
source_option = choice_option(
    "--source", ["auto", "counters", "clock"], "Hardware counters, or the calibrated clock.", "auto"
)
seed_option = click.option("--seed", type=int, default=0, metavar="N", help="Chooses the registers.")
timeout_option = click.option(
    "--timeout", type=float, default=TIMEOUT_SECONDS, show_default=True, metavar="S", help="For one record."
)
jobs_option = click.option(
    "--jobs", "-j", type=click.IntRange(0), default=1, metavar="N", help="Physical cores; 0 for all."
)
measuring_options = together(
    source_option,
    processor_options,
    core_option("The core to measure on. [default: a free one]"),
    jobs_option,
    seed_option,
    tables_option,
    timeout_option,
)
db_option = file_option(
    "--db", declare=declare_history, help="The history. [default: in your data directory]"
)
html_option = file_option("--html", declare=declare_output, help="Write a self-contained page.")
code_error_option = file_option(
    "--code-error", declare=declare_output, help="Write the figures on blocks and loops, as JSON."
)
accepted_option = file_option("--accepted", help="A file of findings that do not fail.")
top_option = click.option(
    "--top",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    metavar="N",
    help="Rows in a table; 0 for all.",
)


def warn(message: str) -> None:
    say(f"Warning: {message}")


def with_progress(items: Iterable[Item], total: int, label: str = "measuring") -> Iterator[Item]:
    """A bar with the time left, where someone is watching."""
    if total < _LEAST_FOR_PROGRESS or not sys.stderr.isatty():
        return iter(items)
    return progress_bar(items, total, label, leave=False, unit=" records", smoothing=_SMOOTHING)


def progress_bar(items: Iterable[Item], total: int, label: str, **style: Any) -> Iterator[Item]:
    from tqdm import tqdm

    # Its monitor thread would be running when workers are forked.
    tqdm.monitor_interval = 0
    return iter(tqdm(items, label, total, **style))
