"""`--mode=latency`, `inverse_throughput` and `uops`."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from types import SimpleNamespace

import click

from pyexegesis import host
from pyexegesis.api import compat
from pyexegesis.api.measure import Run, measure
from pyexegesis.cli.options import warn
from pyexegesis.core.files import declare_output, open_output, output_path
from pyexegesis.core.measurement import Measurement
from pyexegesis.errors import InputError
from pyexegesis.formats.exegesis_yaml_writer import DEFAULT_REPETITIONS, write_yaml
from pyexegesis.model.processor import resolve

_UPPER_SSE = frozenset(f"ZMM{number}" for number in range(8, 16))
_NO_DUMP, _TEMPORARY_DUMP = (None, "false", "0"), ("", "true", "1")


def benchmark(flags: SimpleNamespace) -> None:
    if sum(map(bool, (flags.opcode_index, flags.opcode_name, flags.snippets_file))) != 1:
        raise InputError("give exactly one of --opcode-index, --opcode-name and --snippets-file")
    if flags.benchmarks_file:
        declare_output(flags.benchmarks_file)
    if flags.dump_object_to_disk not in (*_NO_DUMP, *_TEMPORARY_DUMP):
        declare_output(flags.dump_object_to_disk)
    kinds = compat.validation_kinds(flags.validation_counter)
    cpu, arch = compat.target_id(flags.mcpu, flags.mattr), compat.arch_for(flags.mtriple)
    if cpu is None and arch not in (None, host.ARCH):
        raise InputError(f"--mtriple={flags.mtriple} is not this host's target, so give --mcpu too")
    try:
        processor = resolve(cpu, arch)
    except InputError as error:
        raise InputError(f"{'--mcpu and --mattr' if flags.mattr else '--mcpu'}: {error}") from None
    opcodes = flags.opcode_name or ()
    if flags.opcode_index not in (0, -1):
        opcodes = compat.opcode_at(flags.opcode_index, processor)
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
        avoided_registers=_UPPER_SSE if flags.x86_disable_upper_sse_registers else frozenset(),
        warn=warn,
    )
    with closing(run), open_output(flags.benchmarks_file or None) as stream:
        write_yaml(_records(run, flags, kinds), stream, flags.min_instructions or DEFAULT_REPETITIONS)


def _records(run: Run, flags: SimpleNamespace, kinds: list[str]) -> Iterator[Measurement]:
    last_with_code = None
    for record in _with_progress(run) if flags.measurements_print_progress else run:
        if record.status == "unsupported" or (record.status == "failed" and not record.instructions):
            click.echo(f"{record.opcode or 'snippet'}: {record.reason}", err=True)
            continue
        if flags.ignore_invalid_sched_class and not compat.has_sched_class(record.opcode, run.processor):
            click.echo(f"{record.opcode}: ignoring instruction without sched class", err=True)
            continue
        if flags.mtriple:
            record = record._replace(details={**record.details, "triple": flags.mtriple})
        if record.details.get("code"):
            last_with_code = record
        if flags.use_dummy_perf_counters:
            yield compat.without_values(record)
        else:
            yield compat.with_validation(compat.aggregated(record, flags.result_aggregation_mode), kinds)
    if last_with_code and flags.dump_object_to_disk not in _NO_DUMP:
        _dump(compat.object_file(last_with_code), flags.dump_object_to_disk)


def _with_progress(run: Run) -> Iterable[Measurement]:
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # its thread would be running when workers are forked
    return tqdm(run, "Processing", run.total, file=sys.stderr, mininterval=1)


def _dump(image: bytes, path: str) -> None:
    if path in _TEMPORARY_DUMP:
        descriptor, path = tempfile.mkstemp(".o", "snippet-")
        os.close(descriptor)
    with output_path(path) as written, open(written, "wb") as file:
        file.write(image)
    click.echo(f"Check generated assembly with: objdump -d {path}", err=True)
