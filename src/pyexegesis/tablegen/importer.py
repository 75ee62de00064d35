"""A target's scheduling models from its TableGen records, with every fault that they have."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES, ArchName
from pyexegesis.model.pressure import overlapping_groups
from pyexegesis.model.types import CpuEntry, ModelData, Rule, TargetData
from pyexegesis.tablegen.classes import NO_ITINERARY, Partition
from pyexegesis.tablegen.conditions import Compiler
from pyexegesis.tablegen.instructions import is_generic, read_instructions, read_opcode, read_register_classes
from pyexegesis.tablegen.machine import add_idioms, read_itineraries, read_machine
from pyexegesis.tablegen.operands import WriteTable
from pyexegesis.tablegen.problems import Problems
from pyexegesis.tablegen.records import Record, Records, load_records, numeric_order
from pyexegesis.tablegen.scope import Declarations, ModelScope
from pyexegesis.tablegen.trees import TreeBuilder
from pyexegesis.tables import load_isa


class _ModelSource(NamedTuple):
    name: str
    model: Record
    itineraries: Record


def import_tablegen(
    path: StrPath, include_dirs: Iterable[StrPath] = (), tblgen: StrPath | None = None
) -> TargetData:
    """Import a `.td` file or a JSON dump. A model's faults are listed in `problems`, not raised."""
    return import_records(load_records(path, include_dirs, tblgen))


def import_records(records: Records) -> TargetData:
    try:
        return _import(records)
    except RecursionError as error:
        raise InputError(
            f"{records.path}: a set or predicate contains itself, or nests too deeply"
        ) from error


def _import(records: Records) -> TargetData:
    problems = Problems()
    instructions = read_instructions(records)
    processors = _read_processors(records, problems)
    if not processors:
        raise InputError(
            f"{records.path} defines no Processor; give the target's top file, "
            "which includes the instructions, the models and a ProcessorModel for each"
        )
    sources = {name: _source(record) for name, record in processors.items()}
    target = _Importer(records, instructions, [each.model for each in sources.values() if each], problems)
    cpus, tunings = {}, {}
    for name, record in processors.items():
        features, tuning = (_implied(record.records(field)) for field in ("Features", "TuneFeatures"))
        model = target.model_for(name, source, features | tuning) if (source := sources[name]) else None
        cpus[name] = CpuEntry(model, tuple(sorted(each.text("Name") for each in features)), record.place)
        tunings[name] = [each.text("Name") for each in tuning]
    name = next(iter(records.names("Target")), "")
    return TargetData(
        target=name,
        arch=_arch_of(name, instructions.values()),
        source=os.path.basename(records.path),
        cpus=cpus,
        models=target.models,
        opcodes={name: read_opcode(record) for name, record in target.instructions.items()},
        register_classes=read_register_classes(records),
        problems=sorted(problems, key=lambda problem: numeric_order(problem.location)),
        tuning=tunings,
        opcode_locations={name: record.inner_place for name, record in target.instructions.items()},
    )


def _arch_of(target: str, instructions: Iterable[Record]) -> ArchName | None:
    """The instruction set of that name, or else the one that has most of the opcodes."""
    names = [each.name for each in instructions if not is_generic(each)]
    named = (arch for arch in ARCHES if load_arch(arch).llvm_target == target)
    alike = (arch for arch in ARCHES if 2 * sum(name in load_isa(arch) for name in names) > len(names))
    return next(named, None) or next(alike, None)


def _read_processors(records: Records, problems: Problems) -> dict[str, Record]:
    processors: dict[str, Record] = {}
    for record in sorted(records.of_class("Processor"), key=lambda record: record.text("Name")):
        name = record.text("Name")
        if processors.setdefault(name, record) is not record:
            message = f"there is another processor named {name} {processors[name].whereabouts}; rename one"
            problems.add(None, "duplicate-processor", record, message)
    return processors


def _source(processor: Record) -> _ModelSource | None:
    """None for the default model."""
    model, itineraries = processor.record("SchedModel"), processor.record("ProcItin")
    if itineraries.records("IID"):
        return _ModelSource(f"{itineraries.name}Model", model, itineraries)
    if model.name == "NoSchedModel":
        return None
    return _ModelSource(model.name, model, model.record("Itineraries"))


def _implied(waiting: list[Record]) -> frozenset[Record]:
    found = set()
    while waiting:
        if (feature := waiting.pop()) not in found:
            found.add(feature)
            waiting += feature.records("Implies")
    return frozenset(found)


class _Importer:
    """What the models of a target share."""

    def __init__(
        self, records: Records, instructions: Mapping[str, Record], used: Iterable[Record], problems: Problems
    ) -> None:
        self._problems = problems
        self._declarations = Declarations(records, used, problems)
        instrws = [each for each in records.of_class("InstRW") if each.has("SchedModel")]
        self._partition = Partition(instructions, instrws, problems)
        # Of the hundreds of generic opcodes, only those that a model describes are worth listing.
        self.instructions = {
            name: each
            for name, each in instructions.items()
            if not is_generic(each) or self._partition.class_of[name].instrws or each.has("SchedRW")
        }
        self._all_instructions = instructions
        self._writes = WriteTable(
            records, (step for each in self._partition.classes for step in each.selection.steps)
        )
        self._built: dict[_ModelSource, list[tuple[dict[Record, bool], str]]] = {}
        self.models: list[ModelData] = []

    def model_for(self, cpu: str, source: _ModelSource, features: frozenset[Record]) -> str:
        """CPUs share a model unless one of its variants tests a feature in which they differ."""
        versions = self._built.setdefault(source, [])
        for consulted, name in versions:
            if all((feature in features) == present for feature, present in consulted.items()):
                return name
        name = f"{source.name}.{cpu}" if versions else source.name
        compiler = Compiler(features)
        machine, rules = self._build(source, compiler)
        self.models.append(ModelData(machine._replace(name=name), rules))
        for problem in [each for each in self._problems if each.model == source.name]:
            self._problems[problem._replace(model=name)] = None
        versions.append((compiler.consulted, name))
        return name

    def _build(self, source: _ModelSource, compiler: Compiler) -> ModelData:
        scope = ModelScope(source.name, source.model, self._declarations, self._problems)
        builder = TreeBuilder(scope, self._partition.classes, self._writes, compiler)
        itineraries = read_itineraries(source.itineraries)
        shared = {
            each: Rule(builder.tree(each), itineraries.get(each.itinerary))
            for each in self._partition.classes
        }
        rules = {name: shared[self._partition.class_of[name]] for name in self.instructions}
        add_idioms(rules, scope, compiler)
        machine = read_machine(scope, builder.resources)
        machine = machine._replace(has_classes=builder.has_classes, has_itineraries=bool(itineraries))
        self._problems |= dict.fromkeys(overlapping_groups(machine))
        if machine.resources and not machine.has_classes:
            scope.report(
                "missing-writeres", scope.model, f"{scope.name} has resources but no WriteRes; add some"
            )
        if machine.complete:
            self._report_gaps(scope, machine.has_itineraries)
        return ModelData(machine, rules)

    def _report_gaps(self, scope: ModelScope, has_itineraries: bool) -> None:
        unsupported = set(scope.model.records("UnsupportedFeatures"))
        for name, group in self._partition.class_of.items():
            if group.selection.writes or scope.model in group.instrws:
                continue
            instruction = self._all_instructions[name]
            in_itinerary = group.itinerary.name != NO_ITINERARY
            # LLVM accepts `Sched<[]>` as a placeholder, until anything else gives the instruction a class.
            placeholder = instruction.has("SchedRW") and not (
                in_itinerary or group.instrws or group.selection.reads
            )
            if not (
                placeholder
                or (in_itinerary and has_itineraries)
                or instruction.flag("hasNoSchedulingInfo")
                or unsupported.intersection(instruction.records("Predicates"))
            ):
                message = (
                    f"{scope.name} claims to be complete but says nothing of {name}; "
                    "give it a SchedRW list or an InstRW, or set CompleteModel = 0"
                )
                scope.report("incomplete", instruction, message)
