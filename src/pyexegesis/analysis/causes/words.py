"""An edit in words."""

from collections.abc import Iterable, Iterator, Sequence

from pyexegesis.analysis.fitting.definitions import Cycles
from pyexegesis.analysis.fitting.edit import Edit
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.model.definitions import Definition

_MOST_NAMED = 3


def some_of(names: Iterable[str]) -> str:
    each = list(dict.fromkeys(names))
    more = len(each) - _MOST_NAMED
    return ", ".join(each) if more <= 1 else f"{', '.join(each[:_MOST_NAMED])} and {more:,} more"


def edit_steps(definition: Definition, edit: Edit, fit: Fit) -> list[str]:
    """Of resources, reads and writes."""
    old, new, steps = fit.model.resources, fit.layout.resources, []
    for name in sorted(edit.resources & old.keys(), key=lambda name: (name != definition.name, name)):
        change = f"{old[name].units} -> {new[name].units} units"
        if old[name].units == new[name].units:
            change = f"units {', '.join(new[name].members)}" if new[name].members else "no Super"
        steps.append(f"{name}: " * (name != definition.name) + change)
    for name, cycles in list(edit.reads.items())[:1]:
        others = [*list(edit.reads)[1:], *["the loads"] * bool(edit.shifts)]
        too = f", in {' and '.join(filter(None, [', '.join(others[:-1]), others[-1]]))} too" if others else ""
        steps.append(f"{fit.definitions.old_reads[name]} -> {cycles} cycles{too}")
    if changes := "; ".join(_write_steps(definition, edit, fit)):
        is_listing = any(line.listed_at for line in edit.writes)
        steps.append(f"list another write here, with {changes}" if is_listing else changes)
    return steps


def override_step(opcodes: Sequence[str], is_for_reads: bool) -> str:
    why = ", to read registers after the load and the address before it" * is_for_reads
    return f"override {some_of(opcodes)}{why}" if opcodes else ""


def _write_steps(definition: Definition, edit: Edit, fit: Fit) -> Iterator[str]:
    """A folded write that changes as its plain one does is not named."""
    said: set[object] = set()
    for line in sorted(edit.writes, key=lambda line: (line.name != definition.name, line.name)):
        old, new = fit.definitions.old_writes[line], edit.writes[line]
        gone, added = _without(old.cycles, new.cycles), _without(new.cycles, old.cycles)
        values = {
            ("latency", new.latency - old.latency): f"latency {old.latency} -> {new.latency}",
            ("uops", new.uops - old.uops): f"uops {old.uops} -> {new.uops}",
            ("cycles", gone + added): f"{_resources(gone)} -> {_resources(added)}",
        }
        steps = [text for key, text in values.items() if key[1] and key not in said]
        said.update(values)
        if steps:
            is_named = line.location and line.name not in ("", definition.name)
            yield f"{line.name}: " * bool(is_named) + ", ".join(steps)


def _without(cycles: Cycles, others: Cycles) -> Cycles:
    return tuple([each for each in cycles if each not in others])


def _resources(cycles: Cycles) -> str:
    return " + ".join(f"{held}*{name}" for name, held in cycles) or "none"
