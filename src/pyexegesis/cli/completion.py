"""What the shell offers for the values of options."""

from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem

from pyexegesis.core.measurement import MODES
from pyexegesis.errors import InputError
from pyexegesis.model.opcodes import ModelOpcodes
from pyexegesis.model.processor import known_cpus, resolve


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
    cpu, arch, model = (context.params.get(name) or None for name in ("cpu", "arch", "model"))
    try:
        processor = resolve(cpu[0] if isinstance(cpu, tuple) else cpu, arch, model)
        return ModelOpcodes(processor.arch, model).opcode_names
    except InputError:
        return ()


_BY_PARAMETER = {
    "cpu": _Names(lambda _: known_cpus()),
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
