"""The edit of each line that gives writes their values: the one that most of its opcodes agree with."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from heapq import nlargest

from pyexegesis.analysis.causes.values import Judge, Values
from pyexegesis.analysis.tolerance import ABSOLUTE, RELATIVE
from pyexegesis.analysis.verdicts.port_names import naming_of
from pyexegesis.analysis.verdicts.resources import size_of
from pyexegesis.model.definitions import Definition, Write, parts_of
from pyexegesis.model.edits import Change, Edit, EditedModel
from pyexegesis.model.model import Model
from pyexegesis.model.types import SchedClass, leaves

_MOST_CANDIDATES = 4  # of each kind, by their votes: the rest are single opcodes'
_MOST_ROUNDS = 3  # a line may need other resources, then other cycles on them
MAJORITY = 2  # an edit must put right this many times what it breaks
_LEAST_SHARE = 1 / 3  # of a line's values, that must agree with its new ones
_FEWEST_OPCODES = 3  # whose weight alone may decide a line
_LEAST_GAIN = 0.5  # of one check, so that no rounding error counts as a gain


class Lines:
    """The definition that each write belongs to, and the values that depend on each."""

    def __init__(self, model: Model, values: Sequence[Values], fitted: Sequence[Values]) -> None:
        self._model = model
        writes = dict.fromkeys(write for each in values for write in each.writes)
        by_line: dict[str, list[Write]] = defaultdict(list)
        for write in writes:
            by_line[self._place(write) or write.name].append(write)
        self.of: dict[Write, Definition] = {}
        self.writes: dict[Definition, list[Write]] = {}
        for together in by_line.values():
            together.sort(key=lambda write: (len(write.name), write.name))
            line = self._definition(together[0])
            self.writes[line] = together
            self.of |= dict.fromkeys(together, line)
        self.values: dict[Definition, list[Values]] = defaultdict(list)
        for each in fitted:
            for line in dict.fromkeys(self.of[write] for write in each.writes):
                self.values[line].append(each)

    def owner(self, values: Values) -> Definition:
        """The line that has most of its value."""
        writes = values.writes
        return self.of[writes[0]] if writes else Definition("class", values.prediction.sched_class)

    def is_shared(self, write: Write) -> bool:
        """Many models name an override for its values, and list it for unrelated opcodes."""
        return write.is_override and len(self._listings[write.name, write.location]) > 1

    @cached_property
    def _listings(self) -> dict[tuple[str, str], set[str]]:
        listings: dict[tuple[str, str], set[str]] = defaultdict(set)
        for tree in {id(rule.tree): rule.tree for rule in self._model.rules.values()}.values():
            for _, entry in leaves(tree):
                for steps in parts_of(entry).writes if isinstance(entry, SchedClass) else ():
                    for write in steps:
                        listings[write.name, write.location].add(write.listed_at)
        return listings

    def _place(self, write: Write) -> str:
        return write.listed_at if self.is_shared(write) else write.location

    def _definition(self, write: Write) -> Definition:
        if not write.location:
            return Definition("class", write.name)
        name = write.name or "SchedWriteRes"
        return Definition("override" if write.is_override else "write", name, self._place(write))


def fit_lines(lines: Lines, judge: Judge, shared: Edit) -> dict[Definition, Edit]:
    """Each on top of `shared` and of those before it. A line that classes use alone goes before the others,
    so that a sequence's error is not laid on a step that is right."""

    def share_alone(line: Definition) -> float:
        users = lines.values[line]
        return sum(len(each.writes) == 1 for each in users) / len(users)

    edits: dict[Definition, Edit] = {}
    made = dict(shared.writes)
    wrong = [line for line, users in lines.values.items() if any(each.differs for each in users)]
    for line in sorted(wrong, key=lambda line: -share_alone(line)):
        users = lines.values[line]
        involved = {write: made[write] for each in users for write in each.writes if write in made}
        edit = fit_writes(lines.writes[line], users, judge, shared._replace(writes=involved))
        if not edit.is_empty:
            edits[line] = edit
            made |= Edit(writes=involved).plus(edit).writes
    return edits


def fit_writes(
    writes: Sequence[Write], users: Sequence[Values], judge: Judge, before: Edit, as_one: bool = False
) -> Edit:
    """With `as_one`, they all change alike."""
    edit = Edit()
    latencies = [each for each in users if each.check.key.mode == "latency"]
    counts = [each for each in users if each.check.key.is_uop_count]
    rates = [each for each in users if each.check.key.is_port or each.check.key.mode == "inverse_throughput"]
    # The uop count comes before the cycles, since it limits the rate too.
    for values in (latencies, counts, rates):
        for _ in range(_MOST_ROUNDS):
            better = _best(writes, values, judge, before.plus(edit), as_one)
            if better is None:
                break
            edit = edit.plus(better)
    return edit._replace(writes={write: each for write, each in edit.writes.items() if each != Change()})


def _best(
    writes: Sequence[Write], values: Sequence[Values], judge: Judge, before: Edit, as_one: bool
) -> Edit | None:
    now = judge.edited(before)
    votes: dict[tuple[Change, Write], float] = defaultdict(float)
    wrong = set()
    for each in values:
        differs, model = judge.outcome(each, now)
        if differs:
            wrong.add(each)
            write = next(write for write in each.writes if write in writes)
            for change in _changes(
                each, before.writes.get(write, Change()).applied(write), model, now, judge
            ):
                if change != Change():
                    votes[change, write] += each.weight
    best, most = None, 0.0
    tried: list[Edit] = []
    for change, write in nlargest(_MOST_CANDIDATES, votes, key=votes.__getitem__):
        # One argument of a multiclass gives a write and its folded form, so both together come first.
        for changed in [writes] if as_one else [writes, [write]]:
            edit = Edit(writes={each: change for each in changed if _is_valid(change, each, before)})
            if edit not in tried and write in edit.writes:
                tried.append(edit)
                moved = [each for each in values if not edit.writes.keys().isdisjoint(each.writes)]
                if (gain := _gain(moved, wrong, judge, judge.edited(before.plus(edit)))) > most + _LEAST_GAIN:
                    best, most = edit, gain
    return best


def _gain(values: Sequence[Values], wrong: Set[Values], judge: Judge, edited: EditedModel) -> float:
    """Nothing if it breaks much, or suits only a few: the line then stays, and those few need an override."""
    right = [each for each in values if not judge.differs(each, edited)]
    fixed = _weight(each for each in right if each in wrong)
    broken = _weight(values) - _weight(filter(wrong.__contains__, values)) - (_weight(right) - fixed)
    opcodes = {check.key.subject for each in right for check in each.checks}
    suits_enough = _count(right) >= _LEAST_SHARE * _count(values) or (
        len(opcodes) >= _FEWEST_OPCODES and _weight(right) >= (1 - _LEAST_SHARE) * _weight(values)
    )
    is_sound = suits_enough and fixed > MAJORITY * broken
    return fixed - broken if is_sound else 0.0


def _count(values: Iterable[Values]) -> int:
    return sum([len(each.checks) for each in values])


def _weight(values: Iterable[Values]) -> float:
    return math.fsum([each.weight for each in values])


def _is_valid(change: Change, write: Write, before: Edit) -> bool:
    after = before.writes.get(write, Change()).plus(change).applied(write)
    return min(after.latency, after.uops, *(cycles for _, cycles in after.cycles)) >= 0


def _changes(values: Values, write: Write, model: float, now: EditedModel, judge: Judge) -> Iterator[Change]:
    """Those of the write that would make these values agree."""
    key = values.check.key
    if key.mode == "latency":
        yield Change(latency=round(values.measured - model))
    elif key.is_uop_count:
        yield Change(uops=round(values.measured - model))
    elif key.is_port:
        yield Change(cycles=_to_measured_ports(values, write, now, judge))
    else:
        listed = judge.source.listed(now.edited(values.prediction, values.opcode.name))
        room = {name: max(round(values.measured * size_of(name, now)), 1) for name, _ in write.cycles}
        if values.measured < model:
            too_many = [
                (name, room[name] - listed[name]) for name in room if listed.get(name, 0) > room[name]
            ]
            yield Change(cycles=tuple(too_many))
            # No fewer cycles than one can be listed, so the work must go to a wider group.
            for name in [name for name in room if values.measured * size_of(name, now) < 1 - RELATIVE]:
                if wider := wider_group(name, round(1 / max(values.measured, ABSOLUTE)), judge.model):
                    yield Change(cycles=((name, -dict(write.cycles)[name]), (wider, 1)))
        else:
            # The last resource is the one that executes; a folded load's come first.
            name = max(reversed(room), key=lambda name: listed.get(name, 0) / size_of(name, now), default="")
            for each in dict.fromkeys([name, *list(room)[-1:]] if room else ()):
                yield Change(cycles=((each, room[each] - listed.get(each, 0)),))


def wider_group(name: str, size: int, model: Model) -> str | None:
    """One of that size which contains the resource."""
    units = model.units_of(name)
    around = (each for each in model.resources if units < model.units_of(each))
    return next((each for each in around if size_of(each, model) == size), None)


def _to_measured_ports(
    values: Values, write: Write, now: EditedModel, judge: Judge
) -> tuple[tuple[str, int], ...]:
    """The resources at fault get the uops that were found on them, and a missing set is added."""
    seen, listed = (
        values.check.observation,
        judge.source.listed(now.edited(values.prediction, values.opcode.name)),
    )
    # Groups of the same units go by several names, and compiled tables have lost the one that was listed.
    own = {judge.model.units_of(name): name for name, _ in write.cycles}
    wanted = {
        own[units]: round(each.value)
        for name, each in values.check.assessment.resources.items()
        if each.verdict == "differs"
        and name in judge.model.resources
        and (units := judge.model.units_of(name)) in own
    }
    sets = naming_of(seen.ports, judge.naming_model(now), judge.processor).sets
    others = [now.units_of(each) for each in listed if each not in wanted]
    for name, uops in ((seen.ports and seen.ports.by_set) or {}).items():
        found = sets.get(name)
        if (
            found
            and found.resource in judge.model.resources
            and not any(each <= units for each in others for units in found.units)
        ):
            same = (each for each in own.values() if now.units_of(each) == found.units[0])
            wanted[next(same, found.resource)] = round(uops)
    changes = {name: cycles - listed.get(name, 0) for name, cycles in sorted(wanted.items())}
    # With no resource for its work, it would run at any rate.
    if seen.port_uops and min(changes.values(), default=0) < 0 and not _is_replaced(changes, write):
        return ()
    return tuple((name, change) for name, change in changes.items() if change)


def _is_replaced(changes: Mapping[str, int], write: Write) -> bool:
    """Whether each resource that loses cycles keeps some, or another gains some."""
    own = dict(write.cycles)
    return max(changes.values()) > 0 or all(
        own.get(name, 0) + each > 0 for name, each in changes.items() if each
    )
