"""Reviewing a patch to a model against saved measurements."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from pyexegesis.analysis.findings.checks import Check
from pyexegesis.analysis.judge import judge
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Measurement
from pyexegesis.core.target_ids import parse
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ARCHES, Instruction
from pyexegesis.model.differences import Difference, Differences
from pyexegesis.model.model import Model
from pyexegesis.model.models import ModelSet, load_models
from pyexegesis.model.processor import resolve
from pyexegesis.tables import load_isa
from pyexegesis.tables.example import example_instruction
from pyexegesis.validate.patches import EFFECTS, Touched, measured_effects
from pyexegesis.validate.saved import checked_records


def review_patch(
    old: StrPath | None,
    new: StrPath | None,
    *,
    records: Sequence[Measurement],
    cpu: str | None,
    warn: Warn,
) -> list[Touched]:
    """Every figure that differs on any CPU, the gravest first. None is the bundled model.

    With `cpu`, the records are taken to be that CPU's.
    """
    before, after = _model_sets(old, new)

    by_cpu: dict[str, list[Measurement]] = {}
    for record in records:
        by_cpu.setdefault(cpu or record.cpu, []).append(record)
    effects: list[Touched] = []
    unused = []
    for target, own in by_cpu.items():
        name = parse(target).processor
        if name not in after.cpus or own[0].arch != (after.arch or own[0].arch):
            unused.append(
                f"{after.model_id} has no CPU {name}, so {len(own)} records are not used; see --cpu"
            )
            continue
        judged = [_judged(own, name, file, models) for file, models in ((old, before), (new, after))]
        effects += measured_effects(*judged)
    if unused and len(unused) == len(by_cpu):
        raise InputError(f"nothing can be judged: {unused[0]}")
    for message in unused:
        warn(message)
    shown = {each[:3] for each in effects}
    for name, differences in _differences(before, after, warn):
        opcodes = {each.opcode for each in differences}
        lacking = _lacking(name, new if name in after.cpus else old, after, opcodes)
        effects += [
            Touched._make((name, *each[:3], "unmeasured", None, None, *each[3:]))
            for each in differences
            if each.opcode not in lacking and (name, *each[:2]) not in shown
        ]
    return sorted(effects, key=lambda each: EFFECTS.index(each.change))


def _differences(before: ModelSet, after: ModelSet, warn: Warn) -> Iterator[tuple[str, list[Difference]]]:
    """For each CPU that has any. One that a side lacks has LLVM's default model there."""
    isa = next((load_isa(arch) for arch in ARCHES if arch == after.arch), None)
    classes = {**before.register_classes, **after.register_classes, **(isa.register_classes if isa else {})}

    @cache
    def example(name: str) -> Instruction:
        own = after.opcodes.get(name) or before.opcodes.get(name)
        if isa and name in isa and (own is None or len(own.operands) == len(isa.opcode(name).operands)):
            return example_instruction(isa.opcode(name), classes, isa.registers)
        assert own
        return example_instruction(own, classes)

    @cache
    def between(old: Model, new: Model) -> list[Difference]:
        found = Differences(old, new, example, classes, skips_cpp=before.is_compiled != after.is_compiled)
        if found.skipped:
            warn(
                "compiled tables lack the cases that only the code generator chooses, so those of "
                f"{len(found.skipped)} opcodes on {new.name} are not compared; import both from TableGen"
            )
        return list(found)

    for name in dict.fromkeys([*after.cpus, *before.cpus]):
        models = [each.model(name) if name in each.cpus else each.named(None) for each in (before, after)]
        if differences := between(*models):
            yield name, differences


def _lacking(cpu: str, file: StrPath | None, models: ModelSet, opcodes: Iterable[str]) -> set[str]:
    """Those of the opcodes that the CPU cannot run, so that its model's figures for them are never used."""
    if models.arch not in ARCHES:
        return set()
    processor = resolve(cpu, models.arch, file)
    isa = load_isa(processor.arch)
    return {name for name in opcodes if name in isa and processor.missing(isa.opcode(name))}


def _model_sets(old: StrPath | None, new: StrPath | None) -> tuple[ModelSet, ModelSet]:
    if old is None and new is None:
        raise InputError("both models are the bundled one; give a file from `model import` for one")
    arch = load_models(None, old or new).arch
    if arch is None and None in (old, new):
        raise InputError(f"there is no bundled model for the target of {old or new}; give two files")
    before, after = load_models(arch, old), load_models(arch, new)
    if before.target != after.target:
        raise InputError(
            f"{old} is for {before.target} and {new} for {after.target}; compare models of one target"
        )
    return before, after


def _judged(records: Sequence[Measurement], cpu: str, file: StrPath | None, models: ModelSet) -> list[Check]:
    processor = resolve(cpu, records[0].arch, file) if cpu in models.cpus else None
    checked = checked_records(judge(record._replace(cpu=cpu), processor) for record in records)
    return [check for _, checks in checked for check in checks]
