"""What a patch to a model fixes and breaks, by measurements that were saved."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from pyexegesis.analysis.checks import Check, Result, checks_of
from pyexegesis.analysis.code_error import CodeChange, code_changes
from pyexegesis.analysis.judge import judge
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.arch.example import example_among
from pyexegesis.core.changes import PATCH_WORDS, STATES, FailOn, State, fails
from pyexegesis.core.files import StrPath
from pyexegesis.core.keys import Key
from pyexegesis.core.observation import Observation
from pyexegesis.core.target_ids import parse
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ARCHES, Instruction
from pyexegesis.model.differences import Difference, Differences
from pyexegesis.model.model import Model
from pyexegesis.model.models import ModelSet, load_models
from pyexegesis.model.processor import resolve
from pyexegesis.tables import load_isa
from pyexegesis.validate.accepted import Accepted
from pyexegesis.validate.comparison import code_keys
from pyexegesis.validate.results import merge_results

# What `machine` calls a model's values, where it has another name for them.
_PARAMETERS = {
    "issue_width": "dispatch_width",
    "uop_buffer_size": "reorder_buffer",
    "reorder_buffer_size": "reorder_buffer",
    "retired_per_cycle": "retire_width",
}


class _Effect(NamedTuple):
    """A value of the model that the patch changes. One of the whole core has no opcode and no mode."""

    key: Key
    state: State
    measured: Check | None
    old_model: float | None
    new_model: float | None
    detail: str = ""

    @property
    def step_on_code(self) -> float:
        """How far it moves the error of a block or a loop, either way."""
        check = self.measured
        if check is None or check.observation.opcode:
            return 0.0
        return abs(check.error - check.error_at(check.value, self.old_model))


def review_patch(
    old: StrPath | None,
    new: StrPath | None,
    records: Sequence[Observation],
    cpu: str | None,
    fail_on: FailOn,
    accepted: Accepted,
    warn: Warn,
) -> tuple[list[dict[str, Any]], list[CodeChange]]:
    """A record for every value that differs on any CPU, the gravest first; and the effect on measured code.

    None is the bundled model. With `cpu`, the records are taken to be that CPU's.
    """
    before, after = _model_sets(old, new)
    by_cpu: dict[str, list[Observation]] = {}
    for record in records:
        by_cpu.setdefault(cpu or record.cpu, []).append(record)
    effects: list[_Effect] = []
    code: list[CodeChange] = []
    unused = []
    for target, own in by_cpu.items():
        name = parse(target).processor
        if name in after.cpus and after.arch in (None, own[0].arch):
            sides = _judged(own, name, old, before), _judged(own, name, new, after)
            effects += _measured_effects(*map(checks_of, sides))
            code += code_changes(*sides)
        else:
            unused.append(
                f"{after.model_id} has no CPU {name}, so {len(own)} records are not used; see --cpu"
            )
    if unused and len(unused) == len(by_cpu):
        raise InputError(f"nothing can be judged: {unused[0]}")
    for message in unused:
        warn(message)

    shown = {each.key._replace(path="") for each in effects}
    for name, differences in _differences(before, after, warn):
        lacking = _lacking(
            name, new if name in after.cpus else old, after, {each.opcode for each in differences}
        )
        effects += [
            _Effect(Key._make((name, opcode, mode, path)), "unmeasured", None, old_model, new_model, detail)
            for opcode, mode, path, old_model, new_model, detail in differences
            if opcode not in lacking and (name, opcode, mode, "") not in shown
            if opcode or (name, _PARAMETERS.get(path, path), "parameter", "") not in shown
        ]
    effects.sort(key=lambda each: (STATES.index(each.state), -each.step_on_code))
    accepted.check_names({each.key.cpu for each in effects}, warn, {each.key.subject for each in effects})
    changes = [
        each.key.as_record()
        | {
            "change": PATCH_WORDS[each.state],
            "value": each.measured and each.measured.value,
            "bound": each.measured and each.measured.bound,
            "old_model": each.old_model,
            "new_model": each.new_model,
            "detail": each.detail,
            **code_keys(each.measured),
            "fails": fails(fail_on, each.state, has_changed=True)
            and not (accepted.covers(each.measured) if each.measured else each.key in accepted),
        }
        for each in effects
    ]
    return changes, code


def _measured_effects(old: Sequence[Check], new: Sequence[Check]) -> Iterator[_Effect]:
    """`old` and `new` are the same measurements, judged by each model."""
    before = {check.key: check for check in old}
    for check in new:
        if (earlier := before.get(check.key)) is None:
            continue
        # Of an opcode's ports, the values are those of whichever resource is worst.
        is_same = earlier.error == check.error if check.key.is_port_usage else earlier.model == check.model
        if not is_same and (state := _state(earlier, check)):
            named = earlier if state == "fixed" and check.key.is_port_usage else check
            yield _Effect(named.model_key, state, check, earlier.model, check.model)


def _state(old: Check, new: Check) -> State | None:
    if new.verdict == "differs":
        return "new" if old.verdict != "differs" else "worse" if new.error > old.error else "better"
    if new.verdict == "agrees":
        # Code that the old model was excused for, since it has no dependencies through memory, say.
        was_off = (
            old.model is not None
            and verdict_of(old.value, old.model, old.uncertainty, old.bound) == "differs"
        )
        return "fixed" if old.verdict == "differs" or (was_off and not old.observation.opcode) else "neutral"
    return "better" if old.verdict == "differs" and new.model is not None else None


def _differences(before: ModelSet, after: ModelSet, warn: Warn) -> Iterator[tuple[str, list[Difference]]]:
    """For each CPU that has any. One that a side lacks has LLVM's default model there."""
    isa = next((load_isa(arch) for arch in ARCHES if arch == after.arch), None)
    classes = {**before.register_classes, **after.register_classes, **(isa.register_classes if isa else {})}

    @cache
    def example(name: str) -> Instruction:
        own = after.opcodes.get(name) or before.opcodes.get(name)
        if isa and name in isa and (own is None or len(own.operands) == len(isa.opcode(name).operands)):
            return example_among(isa.opcode(name), isa.arch, classes, isa.registers)
        assert own
        return example_among(own, isa.arch if isa else None, classes, {})

    @cache
    def between(old: Model, new: Model) -> list[Difference]:
        found = Differences(old, new, example, classes, skips_cpp=before.is_compiled != after.is_compiled)
        if found.skipped:
            warn(
                "compiled tables lack the cases that only the code generator chooses, so those of "
                f"{len(found.skipped)} opcodes on {new.name} are not compared; import both from TableGen"
            )
        return list(found)

    sides = [each for each in (after, before) if each.is_fitted] or [after, before]  # it is of one CPU
    for name in dict.fromkeys([name for each in sides for name in each.cpus]):
        models = [each.model(name) if name in each.cpus else each.named(None) for each in (before, after)]
        if differences := between(*models):
            yield name, differences


def _lacking(cpu: str, file: StrPath | None, models: ModelSet, opcodes: Iterable[str]) -> set[str]:
    """Those of the opcodes that the CPU cannot run, so that its model's values for them are never used."""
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


def _judged(records: Sequence[Observation], cpu: str, file: StrPath | None, models: ModelSet) -> list[Result]:
    processor = resolve(cpu, records[0].arch, file) if cpu in models.cpus else None
    return merge_results(judge(record._replace(cpu=cpu), processor) for record in records)
