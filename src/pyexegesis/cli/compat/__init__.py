"""`pyexegesis compat` and `pyexegesis-compat`: llvm-exegesis's flags, output and exit codes."""

from types import SimpleNamespace
from typing import Any

import click

from pyexegesis.cli import prepare_process
from pyexegesis.cli.compat.flags import LlvmCommand, arch_for, llvm_flags


@click.command("compat", cls=LlvmCommand, context_settings={"help_option_names": ["-h", "--help"]})
@llvm_flags
@click.version_option(package_name="pyexegesis", message="pyexegesis %(version)s, in place of llvm-exegesis")
def command(**values: Any) -> None:
    """Take llvm-exegesis's flags, with one dash or two, and write its output.

    Exits 1 on any error. An opcode that is skipped, or a snippet that crashes, is no error.
    """
    flags = SimpleNamespace(**values)
    prepare_process(keeps_sweep=flags.mode == "analysis")  # as `pyexegesis-compat`, this is the entry point
    if flags.mcpu == "help":
        _list_cpus(flags.mtriple)
    elif flags.mode == "analysis":
        from pyexegesis.cli.compat.analysis import analyse

        analyse(flags)
    else:
        from pyexegesis.cli.compat.benchmark import benchmark

        benchmark(flags)


def _list_cpus(triple: str | None) -> None:
    from pyexegesis import host
    from pyexegesis.tables import load_isa

    click.echo("\n".join(load_isa(arch_for(triple) or host.ARCH).cpus))
