"""An edit in words."""

from collections.abc import Iterable, Iterator

from pyexegesis.analysis.verdicts.resources import size_of
from pyexegesis.model.definitions import Definition, Write
from pyexegesis.model.edits import NO_READ, Edit
from pyexegesis.model.model import Model

_MOST_NAMED = 3


def some_of(names: Iterable[str]) -> str:
    each = list(dict.fromkeys(names))
    more = len(each) - _MOST_NAMED
    return ", ".join(each) if more <= 1 else f"{', '.join(each[:_MOST_NAMED])} and {more:,} more"


def edit_text(definition: Definition, edit: Edit, model: Model) -> str:
    steps = [f"{model.issue_width} -> {edit.issue_width}"] if edit.issue_width else []
    for name, size in sorted(edit.sizes.items(), key=lambda pair: pair[0] != definition.name):
        steps.append(
            f"{name + ': ' if name != definition.name else ''}{size_of(name, model)} -> {size} units"
        )
    for read, cycles in edit.advances.items():
        loads = ", in the loads that it stands for too" if edit.writes else ""
        steps.append(f"{read.cycles} -> {cycles} cycles{loads}")
    if not edit.advances:
        changes = "; ".join(_write_steps(definition, edit))
        is_listing = any(write.location not in ("", definition.location) for write in edit.writes)
        steps += [f"list another write here, with {changes}" if is_listing else changes] * bool(changes)
    reads = [read for each in edit.reads.values() for read in each.values()]
    if added := some_of(read.name for read in reads if read != NO_READ):
        steps.append(f"give every register operand a read after the load ({added})")
    if NO_READ in reads:
        steps.append("take the read after the load off the address")
    return "; ".join(steps)


def _write_steps(definition: Definition, edit: Edit) -> Iterator[str]:
    """A folded write that changes as its plain one does is not named."""
    plain = sorted(edit.writes, key=lambda write: (write.name != definition.name, write.name))
    said: set[object] = set()
    for write in plain:
        change = edit.writes[write]
        new = change.applied(write)
        values = {
            ("latency", change.latency): f"latency {write.latency} -> {new.latency}",
            ("uops", change.uops): f"uops {write.uops} -> {new.uops}",
            (
                "cycles",
                change.cycles,
            ): f"{_resources(write, change.cycles)} -> {_resources(new, change.cycles)}",
        }
        steps = [text for key, text in values.items() if key[1] and key not in said]
        said.update(values)
        if steps:
            is_named = write.name not in ("", definition.name)
            yield f"{write.name}: " * is_named + ", ".join(steps)


def _resources(write: Write, changed: Iterable[tuple[str, int]]) -> str:
    names = dict(changed)
    return " + ".join(f"{cycles}*{name}" for name, cycles in write.cycles if name in names) or "none"
