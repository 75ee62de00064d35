"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from pyexegesis.cli.exits import say
from pyexegesis.core.files import declare_input, declare_output
from pyexegesis.formats.writing import FORMATS
from pyexegesis.isa import ARCHES

Command = TypeVar("Command", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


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


def output_options(*more_formats: str) -> Callable[[Command], Command]:
    formats = click.Choice([*FORMATS, *more_formats], case_sensitive=False)
    return together(
        click.option("--format", "output_format", type=formats, default="table", show_default=True),
        file_option(
            "--output", "-o", declare=declare_output, help="Write the data here, not to standard output."
        ),
    )


cpu_option = click.option(
    "--cpu", metavar="ID", help="A target ID such as znver3:avx2-. [default: this host]"
)
arch_option = click.option(
    "--arch",
    type=click.Choice(ARCHES, case_sensitive=False),
    help="Settle a CPU name that two targets share.",
)
model_option = file_option("--model", help="A file from `model import`, in place of LLVM 22's.")
processor_options = together(cpu_option, arch_option, model_option)
tables_option = file_option("--tables", help="Your own counter tables: TOML, .td or its JSON.")

what_options = together(
    click.option(
        "--opcode", "opcodes", metavar="NAMES", multiple=True, help="LLVM opcodes: commas and globs."
    ),
    file_option("--opcodes-file", help="A file of opcode names or globs."),
    click.option("--all", "all_opcodes", is_flag=True, help="Every opcode."),
    file_option("--snippet", help="A file of assembly, or - for standard input."),
    click.option("--asm", metavar="TEXT", help="Assembly text, AT&T or Intel."),
)


def warn(message: str) -> None:
    say(f"Warning: {message}")
