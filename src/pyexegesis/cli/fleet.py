"""`pyexegesis fleet`."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from pyexegesis.cli.options import Commands, together, warn, with_progress
from pyexegesis.cli.validate import Reports, conclude, validation_options
from pyexegesis.errors import InputError
from pyexegesis.fleet import require_extra
from pyexegesis.validate.measured import model_file

if TYPE_CHECKING:
    from pyexegesis.fleet.clusters import Cluster

_TLS = ("tls_ca_file", "tls_cert", "tls_key")
# The ways to get workers, each with the options that only some of them take.
_WAYS = {
    "local": ("core",),
    "ssh": ("jobs", "core", "python", "listen", "ssh_command"),
    "slurm": ("sbatch", "jobs", "core", "python", "listen"),
    "scheduler": _TLS,
}
_tls_options = together(
    click.option("--tls-ca-file", metavar="FILE", help="The authority of your own cluster, as PEM."),
    click.option("--tls-cert", metavar="FILE", help="A certificate that it has signed."),
    click.option("--tls-key", metavar="FILE", help="The key of that certificate."),
)


@click.group("fleet", cls=Commands)
def command() -> None:
    """Validate on many machines at once. It needs the extra: `pip install '.[fleet]'`."""


@command.command("validate")
@click.option("--local", type=click.IntRange(0), metavar="N", help="N workers here; 0 for every core.")
@click.option("--ssh", metavar="HOSTS", multiple=True, help="Workers on these hosts: commas, or @FILE.")
@click.option(
    "--slurm",
    type=click.IntRange(1, 1000),
    is_flag=False,
    flag_value=1,
    metavar="[N]",
    help="Workers in N Slurm jobs of each kind. [default: 1]",
)
@click.option("--scheduler", metavar="ADDRESS", help="The workers of your own Dask scheduler.")
@click.option("--wait", type=float, metavar="S", help="For workers. [default: 60; Slurm 3600; your own 20]")
@click.option("--python", metavar="PATH", help="Python on the other hosts. [default: as here]")
@click.option("--listen", metavar="HOST[:PORT]", help="This host's address, as the others reach it.")
@click.option("--ssh-command", metavar="COMMAND", default="ssh", help="Such as 'ssh -F hosts.conf'.")
@click.option("--sbatch", metavar="OPTIONS", multiple=True, help="One kind of job; repeat it for more.")
@click.option("--print-script", is_flag=True, help="Show Slurm's job scripts, and submit nothing.")
@_tls_options
@validation_options
def validate(wait: float | None, print_script: bool, **options: Any) -> None:
    """Check scheduling models on many machines: one run, one history and one report.

    Each type of CPU is validated apart, and its sweep is split among the machines of that type.
    --jobs and --core apply to each host.

    \b
    pyexegesis fleet validate --local 0
    pyexegesis fleet validate --ssh zen4a,zen4b,spr1 --cpu znver4,sapphirerapids
    """
    require_extra()
    from pyexegesis.core.scope import Scope
    from pyexegesis.fleet.validate import validate_fleet
    from pyexegesis.measure.session import Settings
    from pyexegesis.validate.run import Policy

    cluster = _cluster(options)
    if print_script:
        from pyexegesis.fleet.slurm import Slurm

        if not isinstance(cluster, Slurm):
            raise InputError("--print-script goes with --slurm")
        click.echo("\n".join(cluster.scripts()), nl=False)
        return
    reports = Reports.take_from(options)

    def values_for(fields: tuple[str, ...]) -> dict[str, Any]:
        return {name: options[name] for name in fields if name in options}

    results = validate_fleet(
        cluster,
        Scope.from_options(options),
        Policy(**values_for(Policy._fields)),
        Settings(**values_for(Settings._fields)),
        cpus=options["cpu"],
        arch=options["arch"],
        model=model_file(options["model"], warn),
        wait=wait,
        warn=warn,
        progress=with_progress,
    )
    conclude(results, reports)


# A fleet has several types of CPU.
validate.params = [
    click.Option(["--cpu"], metavar="IDS", multiple=True, help="Target IDs. [default: each type that comes]")
    if each.name == "cpu"
    else each
    for each in validate.params
]


def _cluster(options: dict[str, Any]) -> "Cluster":
    from pyexegesis.fleet.access import Access, Credentials
    from pyexegesis.fleet.clusters import Existing, Local, Ssh

    context = click.get_current_context()
    given = {name for name in options if context.get_parameter_source(name) is not ParameterSource.DEFAULT}
    ways = given.intersection(_WAYS)
    if len(ways) != 1:
        raise InputError("give one of --local N, --ssh HOSTS, --slurm and --scheduler ADDRESS")
    [way] = ways
    for name in sorted(given.difference(_WAYS[way])):
        if takers := [f"--{other}" for other, names in _WAYS.items() if name in names]:
            raise InputError(f"--{name.replace('_', '-')} goes with {' or '.join(takers)}, not with --{way}")
    chosen, more = options[way], [options[name] for name in _WAYS[way]]
    if way == "slurm":
        from pyexegesis.fleet.slurm import Slurm

        return Slurm(chosen, *more)
    if way == "scheduler":
        return Existing(Access.checked(chosen, Credentials.read(*more)))
    return Local(chosen, *more) if way == "local" else Ssh(chosen, *more)


@command.command("worker")
@click.argument("address")
@click.option("--jobs", "-j", type=click.IntRange(0), default=1, metavar="N", help="Cores; 0 for all.")
@click.option("--core", type=click.IntRange(0), metavar="N", help="The first core. [default: a free one]")
@click.option("--name", metavar="NAME", help="This machine's name in reports. [default: its host name]")
@_tls_options
def worker(address: str, jobs: int, core: int | None, name: str | None, **tls: str | None) -> None:
    """Lend physical cores to your own Dask scheduler at ADDRESS, until it goes.

    \b
    pyexegesis fleet worker tls://head:8786 -j 0 --tls-ca-file ca.pem \\
      --tls-cert me.pem --tls-key me.key
    """
    require_extra()
    from pyexegesis.fleet.access import FROM_ENVIRONMENT, FROM_STDIN, VARIABLE, Access, Credentials
    from pyexegesis.fleet.clusters import PLAIN_TCP
    from pyexegesis.fleet.worker import serve

    def access() -> Access:
        if address == FROM_STDIN:
            return Access.from_line(sys.stdin.buffer.readline())
        if address == FROM_ENVIRONMENT:
            return Access.from_line(os.environ.pop(VARIABLE, ""))
        return Access.checked(address, Credentials.read(*map(tls.get, _TLS)))

    if address not in (FROM_STDIN, FROM_ENVIRONMENT) and not access().credentials:
        warn(PLAIN_TCP)
    lifeline = sys.stdin.fileno() if address == FROM_STDIN else None
    sys.exit(serve(access, warn, name=name, core=core, jobs=jobs, lifeline=lifeline))
