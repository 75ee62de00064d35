"""`--mode=latency`, `inverse_throughput` and `uops`."""

import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, repeat
from statistics import fmean
from types import SimpleNamespace
from typing import Any, NamedTuple

import click

from pyexegesis import host
from pyexegesis.api.measure import Run, measure
from pyexegesis.arch import load_arch
from pyexegesis.cli.compat.flags import UPPER_REGISTERS, arch_for, target_id
from pyexegesis.cli.options import progress_bar, warn
from pyexegesis.codec import load_codec
from pyexegesis.core.files import declare_output, open_output, output_path
from pyexegesis.core.measurement import Measurement
from pyexegesis.counters.events import VALIDATION_KINDS
from pyexegesis.errors import InputError, unknown_name
from pyexegesis.formats.exegesis_yaml import DEFAULT_REPETITIONS, write_yaml
from pyexegesis.isa import Opcode
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.model.types import Invalid
from pyexegesis.tables import load_isa
from pyexegesis.tables.selection import select_opcodes

_NO_DUMP, _TEMPORARY_DUMP = (None, "false", "0"), ("", "true", "1")


class _Job(NamedTuple):
    """One call of `measure`."""

    cpu: Processor
    what: dict[str, Any]  # its options
    descriptions: Sequence[str] = ()  # of each record, if they are configurations of one opcode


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
    triple = flags.mtriple and re.sub(r"^(\w+)-(?=linux|windows)", r"\1-unknown-", flags.mtriple)
    jobs = _jobs(flags, processor)
    try:
        # Bad input is reported before the output is opened.
        first = _start(jobs[0], flags, kinds)
    except InputError as error:
        if not flags.snippets_file or not (found := re.match(r"(?s)(.*?:\d+): (.*)", str(error))):
            raise
        click.echo(f"{found[1]}: error: {found[2]}", err=True)
        raise InputError("cannot parse asm file") from None
    with closing(first), open_output(flags.benchmarks_file or None) as stream:
        runs = chain([first], (_start(job, flags, kinds) for job in jobs[1:]))
        records = _records(zip(jobs, runs, strict=True), processor, flags, kinds)
        write_yaml(records, stream, flags.min_instructions or DEFAULT_REPETITIONS, triple, as_llvm_does=True)


def _jobs(flags: SimpleNamespace, processor: Processor) -> list[_Job]:
    if flags.snippets_file:
        return [_Job(processor, {"snippet": flags.snippets_file})]
    isa, arch = load_isa(processor.arch), load_arch(processor.arch)
    is_all, most = flags.opcode_index == -1, flags.max_configs_per_opcode
    named = (
        _opcode_at(flags.opcode_index, processor) if flags.opcode_index not in (0, -1) else flags.opcode_name
    )

    def job_for(name: str) -> _Job:
        opcode = isa.opcode(name)
        cpu = processor if is_all or flags.mattr else _cpu_with(opcode, processor, _is_dry_run(flags))
        is_tried = most > 1 and not cpu.missing(opcode)
        found = arch.configurations(opcode, flags.mode == "latency")[:most] if is_tried else []
        texts = ["\n".join(map(load_codec(arch.name).text, each.instructions)) for each in found]
        return _Job(cpu, {"asm": texts} if texts else {}, [each.description for each in found])

    if is_all and most == 1:
        return [_Job(processor, {"all_opcodes": True})]
    jobs: list[_Job] = []
    for name in select_opcodes(isa, named or (), None, is_all).opcodes:
        job = job_for(name)
        if not job.what and jobs and jobs[-1].cpu.id == job.cpu.id and "opcodes" in jobs[-1].what:
            jobs[-1].what["opcodes"].append(name)
        else:
            jobs.append(job._replace(what=job.what or {"opcodes": [name]}))
    return jobs


def _cpu_with(opcode: Opcode, wanted: Processor, is_dry_run: bool) -> Processor:
    """llvm-exegesis takes an opcode that is named whatever --mcpu has, so another CPU may stand in."""
    if not wanted.missing(opcode):
        return wanted
    others = [None] * (wanted.arch == host.ARCH) + (list(load_isa(wanted.arch).cpus) if is_dry_run else [])
    return next((cpu for name in others if not (cpu := resolve(name, wanted.arch)).missing(opcode)), wanted)


def _is_dry_run(flags: SimpleNamespace) -> bool:
    return bool(flags.benchmark_phase != "measure" or flags.skip_measurements)


def _start(job: _Job, flags: SimpleNamespace, kinds: list[str]) -> Run:
    return measure(
        flags.mode,
        **job.what,
        cpu=job.cpu.id if flags.mcpu or flags.mattr else None,
        arch=job.cpu.arch,
        source="clock" if flags.use_dummy_perf_counters else "counters" if kinds else "auto",
        core=None if flags.benchmark_process_cpu < 0 else flags.benchmark_process_cpu,
        seed=flags.random_generator_seed,
        dry_run=_is_dry_run(flags),
        keep_code=flags.benchmark_phase != "prepare-snippet",
        avoided_registers=UPPER_REGISTERS if flags.avoid_upper_registers else frozenset(),
        warn=warn,
    )


def _measured(runs: Iterable[tuple[_Job, Run]], shows_progress: bool) -> Iterator[Measurement]:
    for job, run in runs:
        with closing(run):
            records = progress_bar(run, run.total, "Processing", mininterval=1) if shows_progress else run
            for record, description in zip(records, job.descriptions or repeat(""), strict=False):
                yield record._replace(details={**record.details, "config": description})


def _records(
    runs: Iterable[tuple[_Job, Run]], processor: Processor, flags: SimpleNamespace, kinds: list[str]
) -> Iterator[Measurement]:
    last_with_code = None
    for record in _measured(runs, flags.measurements_print_progress):
        if record.status == "unsupported" or (record.status == "failed" and not record.instructions):
            kind = "unsupported opcode: " * (record.status == "unsupported" and record.opcode is not None)
            click.echo(f"{record.opcode or 'snippet'}: {kind}{record.reason}", err=True)
            continue
        if flags.ignore_invalid_sched_class and not _has_sched_class(record.opcode, processor):
            click.echo(f"{record.opcode}: ignoring instruction without sched class", err=True)
            continue
        if record.code:
            last_with_code = record
        record = _in_llvms_words(record._replace(cpu=processor.id))
        if flags.use_dummy_perf_counters:
            yield _without_values(record)
        else:
            yield _with_validation(_aggregated(record, flags.result_aggregation_mode), kinds)
    if last_with_code and flags.dump_object_to_disk not in _NO_DUMP:
        _dump(_object_file(last_with_code), flags.dump_object_to_disk)


def _in_llvms_words(record: Measurement) -> Measurement:
    """Programs look for the address of a fault in `error`, and for every copy of a throughput's opcode."""
    if fault := re.match(r"segmentation fault at address 0x(\w+)", record.reason or ""):
        return record._replace(reason=f"The snippet encountered a segmentation fault at address {fault[1]}")
    if record.mode == "inverse_throughput" and record.opcode and record.code:
        from pyexegesis.code.listing import Disassembler

        decoded = [line.instruction for line in Disassembler(record.arch).lines(record.code)]
        if all(each and each.opcode.name == record.opcode for each in decoded):
            return record._replace(instructions=tuple(map(str, decoded)))
    return record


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
