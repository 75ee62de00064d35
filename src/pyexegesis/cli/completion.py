"""What the shell offers for the values of options."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem

from pyexegesis.core.measurement import MODES
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES
from pyexegesis.model.processor import resolve
from pyexegesis.tables import load_isa


class _Names(click.types.StringParamType):
    """Completes the last name of a list with commas."""

    def __init__(self, names: Callable[[click.Context], Iterable[str]]) -> None:
        self._names = names

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        earlier, comma, last = incomplete.rpartition(",")
        return [CompletionItem(earlier + comma + name) for name in self._names(ctx) if name.startswith(last)]


def _opcodes(context: click.Context) -> Iterable[str]:
    given = context.params.get("cpu") or None
    try:
        processor = resolve(given[0] if isinstance(given, tuple) else given, context.params.get("arch"))
    except InputError:
        return ()
    return load_isa(processor.arch).opcode_names


_BY_PARAMETER = {
    "cpu": _Names(lambda _: sorted({cpu for arch in ARCHES for cpu in load_isa(arch).cpus})),
    "modes": _Names(lambda _: (*MODES, "all")),
    "opcodes": _Names(_opcodes),
}


def add_completions(command: click.Command) -> None:
    """Any other text is offered file names, as the shell would do by itself."""
    for parameter in command.params:
        if parameter.type is click.STRING:
            parameter.type = _BY_PARAMETER.get(parameter.name or "", click.Path())
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        add_completions(subcommand)
