"""Importing, showing and checking scheduling models."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

from pyexegesis import host
from pyexegesis.arch import arch_named
from pyexegesis.core.files import StrPath, declare_output, protecting
from pyexegesis.core.scope import listed
from pyexegesis.errors import InputError, Warn, unknown_name
from pyexegesis.formats.models import as_json, model_sets, read_tablegen
from pyexegesis.isa import ARCHES
from pyexegesis.model.cpu_names import spelling
from pyexegesis.model.models import is_model_file, load_models
from pyexegesis.model.opcodes import ModelOpcodes
from pyexegesis.model.processor import resolve_modelled
from pyexegesis.model.types import CpuEntry, Problem
from pyexegesis.tables.selection import select_opcodes
from pyexegesis.validate.measured import model_file

# Targets whose name in LLVM starts no triple.
_TRIPLES: dict[str | None, str] = {"riscv": "riscv64"}


@protecting()
def import_model(
    output: StrPath,
    source: StrPath | None = None,
    *,
    include_dirs: StrPath | Iterable[StrPath] = (),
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
    target = target and arch_named(target)
    if source is not None:
        if target is not None and target not in ARCHES:
            raise unknown_name("architecture", target, ARCHES, "TableGen of another target needs no --target")
        data = read_tablegen(source, listed(include_dirs), tblgen)
        data = data._replace(arch=target or data.arch)
    else:
        from pyexegesis.model.llvm.importer import import_llvm

        assert llvm_config is not None
        data = import_llvm(_TRIPLES.get(target, target or host.ARCH), llvm_config)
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


def list_cpus(arch: str | None = None, model: StrPath | None = None) -> list[dict[str, Any]]:
    """Each CPU with the model that it uses, which is None where it has only LLVM's defaults."""
    model = model_file(model)
    return [
        {
            "cpu": name,
            "target": models.target,
            "sched_model": None if models.model(name).is_default else cpu.model,
            "borrowed_from": cpu.borrows_from,
        }
        for models in model_sets(arch, model)
        for name, cpu in models.cpus.items()
    ]


def show_cpu(
    cpu: str | Iterable[str] | None = None, arch: str | None = None, model: StrPath | None = None
) -> list[dict[str, Any]]:
    """Each CPU's widths, buffers, resources and register files."""
    model = model_file(model)
    records = []
    for each in resolve_modelled(cpu, arch, model):
        values = as_json(each.require_model().machine)
        del values["name"]
        records.append({"cpu": each.id, **each.model_keys(), **values})
    return records


def show_opcodes(
    opcodes: str | Iterable[str],
    cpu: str | Iterable[str] | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
) -> list[dict[str, Any]]:
    """For each opcode and CPU, the `chain` from class to writes to resources, as a tree."""
    from pyexegesis.model.explain import explain

    model = model_file(model)
    cpus = resolve_modelled(cpu, arch, model)
    known = ModelOpcodes(cpus[0].arch, model)
    return [
        {
            "opcode": instruction.opcode.name,
            "cpu": each.id,
            **each.model_keys(),
            "instruction": str(instruction),
            "chain": as_json(explain(each.require_model(), instruction)),
        }
        for instruction in map(known.example, select_opcodes(known, opcodes).opcodes)
        for each in cpus
    ]


def check_model(
    source: StrPath | None = None,
    *,
    include_dirs: StrPath | Iterable[StrPath] = (),
    tblgen: StrPath | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    warn: Warn = warnings.warn,
) -> list[dict[str, Any]]:
    """The problems of a TableGen file, a model file or the bundled models; with `cpu`, of its model alone."""
    source = model_file(source, warn)
    problems: list[Problem] = []
    cpus: dict[str, CpuEntry] = {}
    if source is not None and not is_model_file(source):
        data = read_tablegen(source, listed(include_dirs), tblgen)
        problems, cpus = list(data.problems), dict(data.cpus)
    else:
        sets = model_sets(arch, source)
        for models in sets:
            problems += models.problems
            cpus |= models.cpus
        if sets[0].is_compiled:
            warn("compiled tables show only faults in resource groups; give the TableGen source for the rest")
    if cpu is not None:
        if (name := cpu if cpu in cpus else spelling(cpu, cpus)) is None:
            raise unknown_name("CPU", cpu, cpus)
        problems = [each for each in problems if each.model in (None, cpus[name].model)]
    return [each._asdict() for each in problems]


def build_mca(
    llvm: StrPath,
    directory: StrPath,
    *,
    arch: str | None = None,
    llvm_config: StrPath | None = None,
    update_tests: bool = False,
    cpu: str | Iterable[str] | None = None,
    like: str | None = None,
    warn: Warn = warnings.warn,
) -> dict[str, Any]:
    """Make `directory`/llvm-mca: the installed one, with the scheduling models of the source tree `llvm`.

    `update_tests` rewrites the tree's llvm-mca tests whose output changes, for `cpu` or for all.
    With `like`, the one `cpu` also gets a copy of that CPU's tests.
    """
    from pyexegesis.mca import build, tests

    cpus = [
        name for each in ([cpu] if isinstance(cpu, str) else cpu or ()) for name in each.split(",") if name
    ]
    if (cpus or like) and not update_tests:
        raise InputError("--cpu and --like choose tests, so they need --update-tests")
    if like and len(cpus) != 1:
        raise InputError("--like copies a CPU's tests, so it needs the one --cpu that gets them")
    name = arch_named(arch) if arch else host.ARCH
    if name not in ARCHES:
        raise unknown_name("architecture", name, ARCHES)
    chosen = tests.choose_tests(llvm, name, cpus, like) if update_tests else None
    program = build.build_mca(llvm, name, directory, llvm_config)
    texts, by_hand = tests.regenerated(chosen, program, llvm_config) if chosen else ({}, [])
    tests.write_tests(llvm, texts)
    for test in by_hand:
        warn(f"LLVM's script cannot write {test}; if its CPUs now differ, give each a prefix of its own")
    return {"program": os.fspath(program), "tests": sorted(texts), "tests_left": by_hand}
