"""The flags of llvm-exegesis 14 to 22, in LLVM's syntax."""

import shlex
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from pyexegesis.cli.exits import EntryPoint, say
from pyexegesis.cli.options import together
from pyexegesis.core.defaults import CLUSTER_EPSILON, CLUSTER_MIN_POINTS
from pyexegesis.core.files import MIB, read_text
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES, ArchName


class LlvmCommand(EntryPoint):
    """LLVM takes one dash or two, `--switch=false` and `@FILE`, and exits 1 on any error."""

    def fail(self, message: str, exit_code: int) -> NoReturn:
        say(f"llvm-exegesis error: {message}")
        sys.exit(1)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {
            name[2:]: option for option in self.get_params(ctx) for name in option.opts if name[:2] == "--"
        }
        try:
            return super().parse_args(ctx, _in_click_syntax(_expanded(args), options))
        except click.UsageError as error:
            error.exit_code = 1  # type: ignore[misc]
            raise


def _expanded(arguments: list[str]) -> list[str]:
    expanded = []
    for argument in arguments:
        try:
            expanded += shlex.split(read_text(argument[1:], MIB)) if argument.startswith("@") else [argument]
        except (InputError, ValueError) as error:
            raise click.UsageError(f"{argument}: {error}") from error
    return expanded


def _in_click_syntax(arguments: list[str], options: dict[str, click.Parameter]) -> list[str]:
    converted = []
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.lstrip("-").partition("=")
        option = options.get(name)
        if not argument.startswith("-") or argument in ("-", "-h"):
            converted.append(argument)
        elif equals or option is None or getattr(option, "is_flag", False):
            converted.append(f"--{name}{equals}{value}")
        elif option.type is click.BOOL or name == "dump-object-to-disk":
            converted.append(f"--{name}=true")
        else:
            following = next(remaining, None)
            converted.append(f"--{name}" if following is None else f"--{name}={following}")
    return converted


def _flag(name: str, text: str, **settings: Any) -> Any:
    return click.option(*name.split(), help=text, show_default=bool(settings.get("default")), **settings)


def _switch(name: str, text: str) -> Any:
    return _flag(name, text, type=click.BOOL, default=False, metavar="")


def _choice(name: str, text: str, choices: str) -> Any:
    """The first choice is the default."""
    names = choices.split()
    text = f"{text} One of {', '.join(names)}."
    return _flag(name, text, type=click.Choice(names), default=names[0], metavar="NAME")


def _refuse_branch_records(ctx: click.Context, option: click.Parameter, period: int | None) -> None:
    if period:
        raise InputError(
            f"{option.opts[0]} is not supported: cycles come from a counter or the clock, "
            "never from last branch records; leave it out"
        )


UPPER_REGISTERS = frozenset(f"ZMM{number}" for number in range(8, 16))
_COUNT, _POSITIVE = click.IntRange(min=0), click.IntRange(min=1)
_NO_EFFECT = "Accepted; the harness chooses for itself."
_REPETITION_MODES = ["duplicate", "loop", "min", "middle-half-duplicate", "middle-half-loop"]

llvm_flags = together(
    _choice("--mode", "What to do.", "analysis latency inverse_throughput uops"),
    _flag("--opcode-name", "LLVM opcodes, between commas.", metavar="NAMES"),
    _flag("--opcode-index", "An opcode's number in LLVM 22, or -1 for all.", type=int, default=0),
    _flag("--snippets-file", "Assembly to measure; - is standard input.", metavar="FILE"),
    _flag("--benchmarks-file", "The YAML to write, or to read in analysis.", metavar="FILE"),
    _flag("--mcpu", "The CPU whose features and model to use; `help` lists them.", metavar="CPU"),
    _flag("--mtriple", "The target, if it is not this host's.", metavar="TRIPLE"),
    _flag("--mattr", "Features to turn on or off.", metavar="+A,-B", multiple=True),
    _flag("--min-instructions --num-repetitions", "Written to the YAML. " + _NO_EFFECT, type=_POSITIVE),
    _flag("--repetition-mode", _NO_EFFECT, type=click.Choice(_REPETITION_MODES)),
    _flag("--loop-body-size", _NO_EFFECT, type=_COUNT),
    _flag("--benchmark-repeat-count", _NO_EFFECT, type=_POSITIVE),
    _choice("--result-aggregation-mode", "How samples become a value.", "min max mean min-variance"),
    _flag("--max-configs-per-opcode", "How many addresses or conditions to try.", type=_POSITIVE, default=1),
    _flag("--random-generator-seed", "Chooses the registers.", type=_COUNT, default=0),
    _choice(
        "--benchmark-phase",
        "Where to stop.",
        "measure prepare-snippet prepare-and-assemble-snippet assemble-measured-code",
    ),
    _switch("--skip-measurements", "An older name for --benchmark-phase=assemble-measured-code."),
    _choice("--execution-mode", "Code always runs in a child process.", "inprocess subprocess"),
    _flag("--benchmark-process-cpu", "The core to measure on.", type=click.IntRange(min=-1), default=-1),
    _flag("--validation-counter", "Events to count besides, between commas.", metavar="KINDS", multiple=True),
    _switch("--use-dummy-perf-counters", "Run the code, and write no values."),
    _flag("--dump-object-to-disk", "Write the code as an ELF object.", metavar="[=FILE]"),
    _switch("--measurements-print-progress", "Show progress on standard error."),
    _switch("--ignore-invalid-sched-class", "Skip opcodes for which the model has no class."),
    _switch(
        "--x86-disable-upper-sse-registers avoid_upper_registers",
        "Keep XMM8 to XMM15 out of generated snippets.",
    ),
    _flag("--x86-lbr-sample-period", "Not supported.", type=_COUNT, callback=_refuse_branch_records),
    _flag("--analysis-clusters-output-file", "The CSV to write.", metavar="FILE"),
    _flag("--analysis-inconsistencies-output-file", "The HTML to write.", metavar="FILE"),
    _choice("--analysis-clustering", "By distance, or one cluster per opcode.", "dbscan naive"),
    _flag(
        "--analysis-numpoints",
        "The neighbours that start a cluster.",
        type=_COUNT,
        default=CLUSTER_MIN_POINTS,
    ),
    _flag("--analysis-clustering-epsilon", "The distance between neighbours.", default=CLUSTER_EPSILON),
    _flag(
        "--analysis-inconsistency-epsilon",
        "The distance from the model that is a mismatch.",
        type=click.FloatRange(min=0),
        default=0.1,
    ),
    _switch("--analysis-display-unstable-clusters", "Show only opcodes whose measurements disagree."),
    _choice("--analysis-filter", "Which records to analyse.", "all reg-only mem-only"),
    _switch("--analysis-override-benchmark-triple-and-cpu", "Use --mtriple and --mcpu, not the file's."),
)


def arch_for(triple: str | None) -> ArchName | None:
    from pyexegesis.formats.exegesis_yaml import arch_of_triple

    if not triple:
        return None
    for arch in ARCHES:
        if arch == arch_of_triple(triple):
            return arch
    raise InputError(f"--mtriple={triple} is not supported: the targets are {' and '.join(ARCHES)}")


def target_id(cpu: str | None, attributes: Sequence[str]) -> str | None:
    """`--mcpu=haswell --mattr=-avx2` as `haswell:avx2-`. None is the host as it is."""
    from pyexegesis.model.processor import resolve

    settings = {}
    for word in ",".join(attributes).split(","):
        if name := word.strip().lstrip("+-"):
            settings[name] = "-" if word.strip().startswith("-") else "+"
    if not settings:
        return cpu or None
    return ":".join([cpu if cpu and cpu != "native" else resolve().name, *map("".join, settings.items())])
