"""`--mode=latency`, `inverse_throughput` and `uops`."""

import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from statistics import fmean
from types import SimpleNamespace

import click

from pyexegesis import host
from pyexegesis.api.measure import Run, measure
from pyexegesis.cli.compat.flags import UPPER_REGISTERS, arch_for, target_id
from pyexegesis.cli.options import progress_bar, warn
from pyexegesis.core.files import declare_output, open_output, output_path
from pyexegesis.core.measurement import Measurement
from pyexegesis.counters.events import VALIDATION_KINDS
from pyexegesis.errors import InputError, unknown_name
from pyexegesis.formats.exegesis_yaml import DEFAULT_REPETITIONS, write_yaml
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.model.types import Invalid
from pyexegesis.tables import load_isa

_NO_DUMP, _TEMPORARY_DUMP = (None, "false", "0"), ("", "true", "1")


def benchmark(flags: SimpleNamespace) -> None:
    if sum(map(bool, (flags.opcode_index, flags.opcode_name, flags.snippets_file))) != 1:
        raise InputError("give exactly one of --opcode-index, --opcode-name and --snippets-file")
    if flags.benchmarks_file:
        declare_output(flags.benchmarks_file)
    if flags.dump_object_to_disk not in (*_NO_DUMP, *_TEMPORARY_DUMP):
        declare_output(flags.dump_object_to_disk)
    kinds = _validation_kinds(flags.validation_counter)
    cpu, arch = target_id(flags.mcpu, flags.mattr), arch_for(flags.mtriple)
    if cpu is None and arch not in (None, host.ARCH):
        raise InputError(f"--mtriple={flags.mtriple} is not this host's target, so give --mcpu too")
    try:
        processor = resolve(cpu, arch)
    except InputError as error:
        raise InputError(f"{'--mcpu and --mattr' if flags.mattr else '--mcpu'}: {error}") from None
    opcodes = flags.opcode_name or ()
    if flags.opcode_index not in (0, -1):
        opcodes = _opcode_at(flags.opcode_index, processor)
    run = measure(
        flags.mode,
        opcodes=opcodes,
        all_opcodes=flags.opcode_index == -1,
        snippet=flags.snippets_file or None,
        cpu=cpu,
        arch=arch,
        source="clock" if flags.use_dummy_perf_counters else "counters" if kinds else "auto",
        core=None if flags.benchmark_process_cpu < 0 else flags.benchmark_process_cpu,
        dry_run=flags.benchmark_phase != "measure" or flags.skip_measurements,
        keep_code=flags.benchmark_phase != "prepare-snippet",
        avoided_registers=UPPER_REGISTERS if flags.avoid_upper_registers else frozenset(),
        validates_all=bool(kinds),
        warn=warn,
    )
    with closing(run), open_output(flags.benchmarks_file or None) as stream:
        write_yaml(
            _records(run, flags, kinds), stream, flags.min_instructions or DEFAULT_REPETITIONS, flags.mtriple
        )


def _records(run: Run, flags: SimpleNamespace, kinds: list[str]) -> Iterator[Measurement]:
    last_with_code = None
    for record in (
        progress_bar(run, run.total, "Processing", mininterval=1)
        if flags.measurements_print_progress
        else run
    ):
        if record.status == "unsupported" or (record.status == "failed" and not record.instructions):
            click.echo(f"{record.opcode or 'snippet'}: {record.reason}", err=True)
            continue
        if flags.ignore_invalid_sched_class and not _has_sched_class(record.opcode, run.processor):
            click.echo(f"{record.opcode}: ignoring instruction without sched class", err=True)
            continue
        if record.code:
            last_with_code = record
        if flags.use_dummy_perf_counters:
            yield _without_values(record)
        else:
            yield _with_validation(_aggregated(record, flags.result_aggregation_mode), kinds)
    if last_with_code and flags.dump_object_to_disk not in _NO_DUMP:
        _dump(_object_file(last_with_code), flags.dump_object_to_disk)


def _dump(image: bytes, path: str) -> None:
    if path in _TEMPORARY_DUMP:
        descriptor, path = tempfile.mkstemp(".o", "snippet-")
        os.close(descriptor)
    with output_path(path) as written, open(written, "wb") as file:
        file.write(image)
    click.echo(f"Check generated assembly with: objdump -d {path}", err=True)


def _opcode_at(index: int, processor: Processor) -> str:
    isa = load_isa(processor.arch)
    if not 0 <= index < len(isa.opcode_names):
        raise InputError(
            f"--opcode-index={index}: LLVM {isa.llvm_version} numbers its {isa.arch} opcodes "
            f"up to {len(isa.opcode_names) - 1}, and -1 means all"
        )
    return isa.opcode_names[index]


def _has_sched_class(opcode: str | None, processor: Processor) -> bool:
    if opcode is None:
        return True
    rule = processor.model.rule(opcode) if processor.model else None
    return rule is not None and not isinstance(rule.tree, Invalid)


def _aggregated(measurement: Measurement, aggregation: str) -> Measurement:
    """Our value comes from the lowest samples that agree, which serves both `min` and `min-variance`."""
    if aggregation not in ("max", "mean") or not measurement.samples or measurement.mode == "uops":
        return measurement
    return measurement._replace(value=(max if aggregation == "max" else fmean)(measurement.samples))


def _validation_kinds(lists: Sequence[str]) -> list[str]:
    kinds = [kind for kind in ",".join(lists).split(",") if kind]
    for kind in kinds:
        if kind not in VALIDATION_KINDS:
            raise unknown_name("--validation-counter", kind, VALIDATION_KINDS)
    return kinds


def _with_validation(measurement: Measurement, kinds: Collection[str]) -> Measurement:
    if measurement.status == "ok" and (missing := sorted(set(kinds) - set(measurement.validation))):
        raise InputError(f"--validation-counter: {measurement.host} has no counter for {', '.join(missing)}")
    return measurement._replace(validation={k: n for k, n in measurement.validation.items() if k in kinds})


def _without_values(measurement: Measurement) -> Measurement:
    """What dummy counters give: the code ran, and nothing was counted."""
    if measurement.status not in ("ok", "unstable"):
        return measurement
    return measurement._replace(
        status="ok",
        reason=None,
        source=None,
        value=None,
        uncertainty=None,
        bound=None,
        paths=None,
        ports=None,
    )


def _object_file(measurement: Measurement) -> bytes:
    """An ELF object whose function `foo` is one iteration of the code that ran."""
    from pyexegesis.code.source import Source
    from pyexegesis.code.text import assemble_object

    code = ",".join(map(str, measurement.code))
    text = f".text\n.globl foo\n.type foo,@function\nfoo:\n.byte {code}\nret\n.size foo,.-foo\n"
    return assemble_object(Source(text), measurement.arch)
