"""Edits of what many lines share: the issue width, the sizes of resources, read advances and overrides."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import mode
from typing import TypeVar

from pyexegesis.analysis.causes.lines import MAJORITY, Lines, fit_writes, wider_group
from pyexegesis.analysis.causes.values import Judge, Values
from pyexegesis.analysis.tolerance import RELATIVE
from pyexegesis.analysis.verdicts.port_names import naming_of
from pyexegesis.analysis.verdicts.resources import size_of
from pyexegesis.core.ports import DIGITS, parse_map
from pyexegesis.model.definitions import Definition, Read, Write
from pyexegesis.model.edits import NO_EDIT, Change, Edit
from pyexegesis.model.model import Model

_MOST_TRIED = 24  # of each kind, by their votes

_Wish = TypeVar("_Wish")
Edits = dict[Definition, Edit]


def width_definition(model: Model) -> Definition:
    return Definition("machine", "IssueWidth", model.machine.location)


def resource_definition(model: Model, name: str) -> Definition:
    return Definition("resource", name, model.resources[name].location)


class SharedFit:
    """An error of one line is that line's. One that the lines which share a value have in common is not."""

    def __init__(self, lines: Lines, judge: Judge, values: Sequence[Values], measured: Edit) -> None:
        """`measured` has the width and the sizes that experiments on the core as a whole found."""
        self._lines, self._judge, self._model, self._measured = lines, judge, judge.model, measured
        self._rates = [each for each in values if each.check.key.mode == "inverse_throughput"]
        self._ports = [each for each in values if each.ports]
        self._paths = [each for each in values if each.check.path]
        self.edits: Edits = {}

    @property
    def total(self) -> Edit:
        return Edit().plus(*self.edits.values())

    def fit(self) -> Edits:
        self._fit_width()
        self._fit_sizes()
        self._fit_advances()
        self._fit_overrides()
        return self.edits

    def _holds(self, edit: Edit, values: Iterable[Values], least: int = 2, beside: Edit = NO_EDIT) -> bool:
        made = self.total.plus(beside)
        before, after = self._judge.edited(made), self._judge.edited(made.plus(edit))
        gains: dict[Definition, float] = defaultdict(float)
        for each in values:
            gain = self._judge.differs(each, before) - self._judge.differs(each, after)
            gains[self._lines.owner(each)] += gain * each.weight
        fixed, broken = sum(gain > 0 for gain in gains.values()), sum(gain < 0 for gain in gains.values())
        return fixed >= least and fixed > MAJORITY * broken and sum(gains.values()) > 0

    def _ranked(self, values: Iterable[Values], wishes: Callable[[Values], Iterable[_Wish]]) -> list[_Wish]:
        """What the findings ask for, by the number of lines that do."""
        asked = dict.fromkeys(
            (wish, self._lines.owner(each)) for each in values if each.differs for wish in wishes(each)
        )
        return [wish for wish, _ in Counter(wish for wish, _ in asked).most_common(_MOST_TRIED)]

    def _fit_width(self) -> None:
        def widths(each: Values) -> Iterator[int]:
            if each.prediction.uops == 1 and each.measured > 0:
                yield round(1 / each.measured)

        width = self._measured.issue_width
        if width is None:
            # Only what no resource holds back can show the width.
            free = [
                each for each in self._rates if each.prediction.rthroughput <= 1 / self._model.issue_width
            ]
            asked = [each for each in self._ranked(free, widths) if each > 0]
            width = next((each for each in asked if self._holds(Edit(issue_width=each), self._rates)), None)
        if width and width != self._model.issue_width:
            self.edits[width_definition(self._model)] = Edit(issue_width=width)

    def _fit_sizes(self) -> None:
        model, measured = self._model, self._sizes_of_sets() | dict(self._measured.sizes)
        sets = {model.units_of(name): size for name, size in measured.items()}

        def is_refuted(name: str, size: int) -> bool:
            """The ports of a measured set are known, and with them those of every resource inside it."""
            units = model.units_of(name)
            return sets[units] != size if units in sets else any(map(units.issubset, sets))

        together: list[dict[str, int]] = []
        for asked in self._ranked(self._rates, self._sizes_for):
            sizes: dict[str, int] = dict(asked)
            made = {name: size for each in together for name, size in each.items()}
            if sizes.items() <= made.items() or any(
                made.get(name, size) != size or is_refuted(name, size) for name, size in sizes.items()
            ):
                continue
            users = [each for each in self._rates if not sizes.keys().isdisjoint(each.prediction.resources)]
            is_only_way = any(self._needs_more_units(each, sizes) for each in users)
            least = 1 if is_only_way or not measured.keys().isdisjoint(sizes) else 2
            if self._holds(Edit(sizes=sizes), users, least, Edit(sizes=made)):
                # Resources that set one limit are of no use to resize apart.
                for each in [each for each in together if not each.keys().isdisjoint(sizes)]:
                    together.remove(each)
                    sizes |= each
                together.append(sizes)
        for name, size in self._measured.sizes.items():
            if size != size_of(name, model) and not any(name in each for each in together):
                together.append({name: size})
        for sizes in together:
            name = min(sizes, key=lambda name: (name not in measured, _is_super(name, model)))
            self.edits[resource_definition(model, name)] = Edit(sizes=sizes)

    def _needs_more_units(self, values: Values, sizes: Mapping[str, int]) -> bool:
        """Whether it runs faster than one cycle on a resource allows, and no wider group would do."""
        return values.differs and any(
            values.prediction.resources.get(name) == 1
            and size > size_of(name, self._model)
            and round(size * values.measured) == 1
            and not wider_group(name, size, self._model)
            for name, size in sizes.items()
        )

    def _sizes_of_sets(self) -> dict[str, int]:
        """By resource, the ports of the measured set that it stands for."""
        maps = {
            ports.map: ports for each in self._ports if (ports := each.check.observation.ports) and ports.map
        }
        sizes: dict[str, int] = {}
        for text, ports in maps.items():
            sets = naming_of(ports, self._model, self._judge.processor).sets
            sizes |= {
                sets[each.name].resource: each.size
                for each in parse_map(text)
                if each.name in sets and not each.is_bound
            }
        return sizes

    def _sizes_for(self, values: Values) -> Iterator[tuple[tuple[str, int], ...]]:
        """A faster rate needs every resource that forbids it to grow, and a slower one only the busiest."""
        model, rate = self._model, values.measured
        held = {
            name: cycles for name, cycles in values.prediction.resources.items() if name in model.resources
        }
        limits = {name: cycles / size_of(name, model) for name, cycles in held.items()}
        names = [name for name in held if limits[name] > rate * (1 + RELATIVE)]
        if values.excess > 0 and held:
            names = [max(held, key=limits.__getitem__)]
        if names and rate > 0:
            sizes = {name: round(held[name] / rate) for name in names}
            if all(0 < size <= len(DIGITS) for size in sizes.values()):
                yield tuple(sizes.items())

    def _fit_advances(self) -> None:
        """An advance alone moves the paths through it. The latency of a folded load moves the others."""
        folded: dict[Read, set[Write]] = defaultdict(set)
        for each in self._paths:
            if each.read.location and "load" in each.opcode.traits:
                folded[each.read].update(each.writes[:1])
        for read in dict.fromkeys(each.read for each in self._paths if each.read.location):
            own = [each for each in self._paths if each.read == read]
            loads = [
                each for each in self._paths if each.is_address and folded[read].intersection(each.writes[:1])
            ]
            own, loads = self._otherwise_right(own), self._otherwise_right(loads)
            definition = Definition("read", read.name or "SchedReadAdvance", read.location)
            step = self._usual_excess(own)
            if step and self._holds(edit := Edit(advances={read: read.cycles - step}), own, least=1):
                self.edits[definition] = edit
            elif (step := self._usual_excess(loads)) and read.cycles + step > 0:
                edit = Edit(
                    advances={read: read.cycles + step}, writes=dict.fromkeys(folded[read], Change(step))
                )
                if self._holds(edit, loads):
                    self.edits[definition] = edit

    def _usual_excess(self, values: Iterable[Values]) -> int:
        """That of most lines. Values that agree count too, as a cycle in ten is within the tolerance."""
        by_line: dict[Definition, Counter[int]] = defaultdict(Counter)
        for each in values:
            by_line[self._lines.owner(each)][round(each.excess)] += len(each.checks)
        return mode([counts.most_common(1)[0][0] for counts in by_line.values()] or [0])

    def _otherwise_right(self, moved: Sequence[Values]) -> list[Values]:
        """Those of lines whose other latencies agree. Any other line is itself the likelier cause."""
        among = set(moved)

        def is_right(line: Definition) -> bool:
            others = [each for each in self._lines.values[line] if each.check.path and each not in among]
            return sum(each.weight * (-1 if each.differs else 1) for each in others) > 0

        right = set(filter(is_right, {self._lines.owner(each) for each in moved}))
        return [each for each in moved if self._lines.owner(each) in right or not each.differs]

    def _fit_overrides(self) -> None:
        """A SchedWriteRes that several lines list is at fault itself if they all ask for the same."""
        listings: dict[Definition, set[Write]] = defaultdict(set)
        for write in self._lines.of:
            if self._lines.is_shared(write):
                listings[Definition("override", write.name, write.location)].add(write)
        for definition, writes in listings.items():
            lines = {self._lines.of[write] for write in writes}
            users = list(
                dict.fromkeys(
                    each
                    for line in sorted(lines)
                    for each in self._lines.values[line]
                    if not writes.isdisjoint(each.writes)
                )
            )
            if len(lines) > 1 and any(each.differs for each in users):
                edit = fit_writes(sorted(writes), users, self._judge, self.total, as_one=True)
                if not edit.is_empty and self._holds(edit, users, max(2, len(lines) // 2 + 1)):
                    self.edits[definition] = edit


def _is_super(name: str, model: Model) -> bool:
    return any(each.super_resource == name for each in model.resources.values())
