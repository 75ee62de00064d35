"""Reviewing a patch to a model against saved measurements."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from pyexegesis.analysis.findings.checks import Check
from pyexegesis.analysis.findings.patches import (
    EFFECTS,
    Touched,
    measured_effects,
    touched_modes,
    unmeasured_effects,
)
from pyexegesis.analysis.judge import judge
from pyexegesis.api.saved import checked_records
from pyexegesis.errors import InputError
from pyexegesis.files import StrPath
from pyexegesis.isa import ARCHES, Instruction
from pyexegesis.results.measurement import Measurement
from pyexegesis.sched.model import Model
from pyexegesis.sched.models import ModelSet, load_models
from pyexegesis.tables import load_isa
from pyexegesis.tables.example import example_instruction
from pyexegesis.targets.ids import parse
from pyexegesis.targets.processor import resolve


def review_patch(
    old: StrPath | None,
    new: StrPath | None,
    *,
    records: Sequence[Measurement],
    cpu: str | None,
    warn: Callable[[str], None],
) -> list[Touched]:
    """Every figure that differs on any CPU, the gravest first. None is the bundled model.

    With `cpu`, the records are taken to be that CPU's.
    """
    before, after = _model_sets(old, new)

    @cache
    def unmeasured(old_model: Model, new_model: Model) -> list[Touched]:
        touched = touched_modes(old_model, new_model)
        return unmeasured_effects(old_model, new_model, touched, _examples(touched, after))

    by_cpu: dict[str, list[Measurement]] = {}
    for record in records:
        by_cpu.setdefault(cpu or record.cpu, []).append(record)
    effects: list[Touched] = []
    settled: set[tuple[str, str, str]] = set()
    for target, own in by_cpu.items():
        name = parse(target).processor
        if name not in after.cpus or own[0].arch != (after.arch or own[0].arch):
            warn(f"{after.model_id} has no CPU {name}, so {len(own)} records are not used; see --cpu")
            continue
        judged = [_judged(own, name, file, models) for file, models in ((old, before), (new, after))]
        found = list(measured_effects(*judged))
        effects += found
        settled |= {(name, *each[1:3]) for each in found}
        settled |= {(name, *check.key[1:3]) for check in judged[1] if _is_settled(check)}
    for name in dict.fromkeys([*after.cpus, *before.cpus]):
        models = [each.model(name) if name in each.cpus else each.named(None) for each in (before, after)]
        if touched := unmeasured(*models):
            lacking = _lacking(
                name, new if name in after.cpus else old, after, {each.opcode for each in touched}
            )
            effects += [
                Touched(name, *each[1:])
                for each in touched
                if each.opcode not in lacking and (name, each.opcode, each.mode) not in settled
            ]
    return sorted(effects, key=lambda each: EFFECTS.index(each.change))


def _lacking(cpu: str, file: StrPath | None, models: ModelSet, opcodes: Iterable[str]) -> set[str]:
    """Those of the opcodes that the CPU cannot run, so that its model's figures for them are never used."""
    if models.arch not in ARCHES:
        return set()
    processor = resolve(cpu, models.arch, file)
    isa = load_isa(processor.arch)
    return {name for name in opcodes if name in isa and processor.missing(isa.opcode(name))}


def _is_settled(check: Check) -> bool:
    return check.verdict in ("agrees", "differs")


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


def _examples(opcodes: Iterable[str], models: ModelSet) -> dict[str, Instruction]:
    isa = next((load_isa(arch) for arch in ARCHES if arch == models.arch), None)
    examples = {}
    for name in opcodes:
        if isa and name in isa:
            examples[name] = example_instruction(isa.opcode(name), isa.register_classes, isa.registers)
        elif name in models.opcodes:
            examples[name] = example_instruction(models.opcodes[name], models.register_classes)
    return examples
