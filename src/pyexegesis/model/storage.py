"""Writing a model file: a pack, then the SHA-256 of all before it. `models` reads it."""

import hashlib
import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from functools import partial
from itertools import takewhile
from operator import eq
from typing import Any

from pyexegesis.core.files import StrPath, output_path
from pyexegesis.model.models import FORMAT_VERSION, KIND
from pyexegesis.model.serial import ValueWriter, blocks
from pyexegesis.model.types import CpuEntry, TargetData
from pyexegesis.tables.pack import pack, split_rows


def write_models(data: TargetData, path: StrPath, more: Mapping[str, Any] | None = None) -> None:
    content = pack_models(data, more=more)
    with output_path(path) as written, open(written, "wb") as file:
        file.write(content)


def pack_models(data: TargetData, bundled: bool = False, more: Mapping[str, Any] | None = None) -> bytes:
    """Bundled models leave opcodes, registers and features to the instruction set's tables."""
    cpus = _with_lenders(data)
    if bundled:
        cpus = {name: cpu._replace(features=()) for name, cpu in cpus.items()}
        data = data._replace(opcodes={}, register_classes={})
    writer = ValueWriter()
    entries: dict[str, Any] = {
        "header": {"target": data.target, "arch": data.arch, "source": data.source},
        "cpus": {name: writer.encode(cpu) for name, cpu in sorted(cpus.items())},
        "models": [model.machine.name for model in data.models],
        "problems": writer.encode(tuple(data.problems)),
        "counters": data.counters,
        "register-classes": {name: list(members) for name, members in data.register_classes.items()},
    }
    if data.tuning and not bundled:
        entries["tuning"] = {name: sorted(features) for name, features in data.tuning.items()}
    if data.opcode_locations:
        entries |= split_rows("opcode-locations", data.opcode_locations)
    # Opcodes that every model treats alike form a group, and each model has one rule for each group.
    groups: dict[tuple[int, ...], int] = {}
    group_of: dict[str, int] = {}
    numbers: dict[Any, int] = {}
    by_id: dict[int, int] = {}
    for name in sorted({name for model in data.models for name in model.rules}):
        rules = [model.rules.get(name) for model in data.models]
        for rule in rules:
            if id(rule) not in by_id:
                by_id[id(rule)] = numbers.setdefault(writer.encode(rule), len(numbers))
        group_of[name] = groups.setdefault(tuple(by_id[id(rule)] for rule in rules), len(groups))
    entries |= split_rows("groups", group_of)
    encoded = list(numbers)
    for number, model in enumerate(data.models):
        entries[f"machine/{number}"] = writer.encode(model.machine)
        entries |= blocks(f"rules/{number}", [encoded[group[number]] for group in groups])
    opcodes = {
        name: writer.encode((op.mnemonic, op.operands, op.implicit_reads, op.implicit_writes, op.traits))
        for name, op in data.opcodes.items()
    }
    entries |= split_rows("opcodes", opcodes) | writer.shared_entries()
    content = pack(KIND, FORMAT_VERSION, {**entries, **(more or {})})
    return content + hashlib.sha256(content).digest()


def _with_lenders(data: TargetData) -> dict[str, CpuEntry]:
    """A model belongs to the CPU whose name is most like its own. Others, except aliases, borrow it."""

    def likeness(cpu: str, model: str) -> tuple[int, float]:
        ours, theirs = (re.sub("[^a-z0-9]", "", name.lower()) for name in (cpu, model.removesuffix("Model")))
        same_start = list(takewhile(bool, map(eq, ours, theirs)))
        return len(same_start), SequenceMatcher(None, ours, theirs).ratio()

    cpus, marked = data.cpus, dict(data.cpus)
    described = {each.machine.name for each in data.models if not each.machine.is_default}
    for model in described.intersection(cpu.model for cpu in cpus.values()):
        users = sorted(name for name, cpu in cpus.items() if cpu.model == model)
        owner = max(users, key=partial(likeness, model=model))
        for name in users:
            is_alias = cpus[name].features and cpus[name].features == cpus[owner].features
            if name != owner and not is_alias:
                marked[name] = cpus[name]._replace(borrows_from=owner)
    return marked
