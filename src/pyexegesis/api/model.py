"""Importing, showing and checking scheduling models."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

from pyexegesis import host
from pyexegesis.api.subjects import Catalogue, modelled_cpus
from pyexegesis.core.files import StrPath, declare_output, protecting
from pyexegesis.errors import InputError, Warn, unknown_name
from pyexegesis.isa import ARCHES
from pyexegesis.model.models import ModelSet, is_model_file, load_models
from pyexegesis.model.types import Cpu, Problem, TargetData
from pyexegesis.tables.selection import select_opcodes

_LLVM_TARGETS = {"x86": "x86_64", "x86-64": "x86_64", "arm64": "aarch64", "riscv": "riscv64"}


@protecting()
def import_model(
    output: StrPath,
    source: StrPath | None = None,
    *,
    include_dirs: Iterable[StrPath] = (),
    tblgen: StrPath | None = None,
    llvm_config: StrPath | None = None,
    target: str | None = None,
    warn: Warn = warnings.warn,
) -> dict[str, Any]:
    """Write a model file from TableGen (`source`) or from an LLVM build, and sum up what it holds.

    `target` is an architecture or a triple of that build, by default the host's. A model with problems is
    still written: `check_model` lists them.
    """
    from pyexegesis.model.storage import write_models

    if (source is None) == (llvm_config is None):
        raise InputError("give either a TableGen file (.td or its --dump-json output) or --llvm-config")
    if os.fspath(output) == "-":
        raise InputError("cannot write a model to standard output: --output needs a file")
    declare_output(output)
    if os.fspath(output).endswith(".td") and os.path.exists(output) and not is_model_file(output):
        raise InputError(f"--output would overwrite {output}, which is TableGen source; choose another file")
    target = target and _LLVM_TARGETS.get(target.lower(), target.lower())
    if source is not None:
        if target is not None and target not in ARCHES:
            raise unknown_name("architecture", target, ARCHES, "TableGen of another target needs no --target")
        data = _from_tablegen(source, include_dirs, tblgen)
        data = data._replace(arch=target or data.arch)
    else:
        from pyexegesis.model.llvm.importer import import_llvm

        assert llvm_config is not None
        data = import_llvm(target or host.ARCH, llvm_config)
    write_models(data, output)
    if data.problems:
        warn(f"the model has problems; `pyexegesis model check {output}` lists them")
    return {
        "file": os.fspath(output),
        "model_id": load_models(None, output).model_id,
        "target": data.target,
        "cpus": len(data.cpus),
        "models": len(data.models),
        "opcodes": len(data.opcodes),
        "problems": len(data.problems),
    }


def _from_tablegen(source: StrPath, include_dirs: Iterable[StrPath], tblgen: StrPath | None) -> TargetData:
    from pyexegesis.counters.from_tablegen import counters_of
    from pyexegesis.tablegen.importer import import_records
    from pyexegesis.tablegen.records import load_records

    if is_model_file(source):
        raise InputError(f"{source} is already a model file; give it to other commands as --model")
    records = load_records(source, include_dirs, tblgen)
    return import_records(records)._replace(counters=counters_of(records))


def list_cpus(arch: str | None = None, model: StrPath | None = None) -> list[dict[str, Any]]:
    """Each CPU with the model that it uses, which is None where it has only LLVM's defaults."""
    return [
        {
            "cpu": name,
            "target": models.target,
            "sched_model": None if models.model(name).is_default else cpu.model,
            "borrowed_from": cpu.borrows_from,
        }
        for models in _model_sets(arch, model)
        for name, cpu in models.cpus.items()
    ]


def show_cpu(
    cpu: str | Iterable[str] | None = None, arch: str | None = None, model: StrPath | None = None
) -> list[dict[str, Any]]:
    """Each CPU's widths, buffers, resources and register files."""
    records = []
    for each in modelled_cpus(cpu, arch, model):
        figures = _plain(each.model.machine)
        del figures["name"]
        records.append({"cpu": each.processor.id, **each.identity(), **figures})
    return records


def show_opcodes(
    opcodes: str | Iterable[str],
    cpu: str | Iterable[str] | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
) -> list[dict[str, Any]]:
    """For each opcode and CPU, the `chain` from class to writes to resources, as a tree."""
    from pyexegesis.model.explain import explain

    cpus = modelled_cpus(cpu, arch, model)
    catalogue = Catalogue(cpus[0].processor, is_bundled=model is None)
    instructions = [
        catalogue.example(catalogue.opcode(name)) for name in select_opcodes(catalogue, opcodes).opcodes
    ]
    return [
        {
            "opcode": instruction.opcode.name,
            "cpu": each.processor.id,
            **each.identity(),
            "instruction": str(instruction),
            "chain": _plain(explain(each.model, instruction)),
        }
        for instruction in instructions
        for each in cpus
    ]


def check_model(
    source: StrPath | None = None,
    *,
    include_dirs: Iterable[StrPath] = (),
    tblgen: StrPath | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    warn: Warn = warnings.warn,
) -> list[dict[str, Any]]:
    """The problems of a TableGen file, a model file or the bundled models; with `cpu`, of its model alone."""
    problems: list[Problem] = []
    cpus: dict[str, Cpu] = {}
    if source is not None and not is_model_file(source):
        data = _from_tablegen(source, include_dirs, tblgen)
        problems, cpus = list(data.problems), dict(data.cpus)
    else:
        sets = _model_sets(arch, source)
        for models in sets:
            problems += models.problems
            cpus |= models.cpus
        if sets[0].is_compiled:
            warn("compiled tables show only faults in resource groups; give the TableGen source for the rest")
    if cpu is not None and cpu not in cpus:
        raise unknown_name("CPU", cpu, cpus)
    return [each._asdict() for each in problems if cpu is None or each.model in (None, cpus[cpu].model)]


def _model_sets(arch: str | None, file: StrPath | None) -> list[ModelSet]:
    return [load_models(each, file) for each in (ARCHES if arch is None and file is None else [arch])]


def _plain(value: Any) -> Any:
    """Named tuples as JSON objects, at any depth."""
    if hasattr(value, "_asdict"):
        return {key: _plain(field) for key, field in value._asdict().items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
