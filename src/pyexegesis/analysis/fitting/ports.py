"""A model's resources laid over the measured ports, with the units and groups that it lacks for them."""

import os
import re
import string
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy as shallow_copy
from itertools import count, product

from pyexegesis.analysis.fitting.claims import Users, claims_of, number_of, shares, units_by_port
from pyexegesis.analysis.fitting.wanted import Ports
from pyexegesis.analysis.verdicts.resources import resources_of
from pyexegesis.core.ports import parse_map
from pyexegesis.model.model import Model
from pyexegesis.model.pressure import overlapping_groups, units_of
from pyexegesis.model.types import Resource
from pyexegesis.tables import InstructionSet

# llvm-mca has a bit for each of 64 resources, and one may be needed to hold groups that overlap.
_MOST_RESOURCES = 63
# Of groups with the same units, one that is named for no kind of work suits any write.
_GENERAL = re.compile("Misc|Any|All")


class Layout:
    """Most units stand for one port each. Others stand for a whole set beside them, as a load queue does."""

    def __init__(self, model: Model, may_change: Callable[[Resource], bool]) -> None:
        self.model = model
        self.resources = dict(model.resources)
        self.ports: dict[str, Ports] = {}  # of each resource for which they are known
        self.evidence: dict[str, tuple[str, ...]] = {}  # by resource, the opcodes that show its ports
        self.renames: dict[str, str] = {}  # of groups whose names spell their members
        self.is_measured = False
        self._may_change = may_change
        self._unit_at: dict[str, str] = {}  # by port
        self._beside: dict[str, str] = {}  # for a unit that is not one of those, the resource that it is in
        self._listed: dict[Ports, tuple[str, ...]] = {}
        self._popularity: Counter[str] = Counter()
        self._sets: dict[Ports, tuple[str, ...]] = {}  # with their blockers

    def take_own_units(self) -> None:
        """With no measured map, the model's units are taken to be the ports."""
        for name, each in self.resources.items():
            if not each.members:
                self._unit_at |= {f"{name}.{copy}": name for copy in range(each.units)}
        self._find_ports()

    def take_map(self, port_map: str, isa: InstructionSet, users: Users) -> None:
        self.is_measured = True
        self._popularity = Counter({name: counts[None] for name, counts in users.items()})
        sets = {each.ports: each for each in parse_map(port_map)}
        self._sets = {ports: each.members for ports, each in sets.items()}
        claims = claims_of(port_map, self.model, isa, users)
        self._unit_at = units_by_port(claims, self.model)
        for _, name, is_whole in claims:
            self._beside |= dict.fromkeys(self.model.units_of(name) if is_whole else (), name)
        self._find_ports()
        for ports, name, is_whole in sorted(claims, key=lambda each: -len(each.ports)):
            # A set that is as wide as dispatch may have more ports than were seen.
            size = max(len(ports), self.resources[name].units * sets[ports].is_bound)
            if is_whole:
                self._stand_for(name, ports, size)
            elif self.resources[name].members and all(map(self.layer, self._with(ports))):
                self._regroup(name, ports, sets[ports].is_bound)
        for ports, name in product(sets, users):
            # A group may be wrong in a way that its blockers do not show.
            if self.model.resources[name].members and not self._with(ports) and shares(name, ports, users):
                self._regroup(name, ports, sets[ports].is_bound)
        for ports, opcodes in self._sets.items():
            listed = [resources_of(each, self.model, isa) for each in opcodes]
            shared = [name for name in listed[0] if all(name in other for other in listed)]
            around = [name for name in shared if self.layer(name) and ports <= self.ports.get(name, Ports())]
            self._listed[ports] = tuple(around)
            self.evidence |= {name: opcodes for name, own in self.ports.items() if own == ports}

    def layer(self, name: str) -> str:
        """Resources of different layers do not compete, though they stand for the same ports."""
        return next(
            (self._beside[unit] for unit in units_of(self.resources[name]) if unit in self._beside), ""
        )

    def is_unknown(self, name: str) -> bool:
        """None of its units was seen, as a divider is not."""
        return name not in self.ports and units_of(self.resources[name]).isdisjoint(self._unit_at.values())

    def listed_for(self, ports: Ports) -> tuple[str, ...]:
        """What a write lists for a uop on these ports. It is empty if the model cannot have them."""
        beside = self._listed.get(ports, ())
        if any(self.ports[name] == ports for name in beside):
            own = [name for name in self._with(ports) if not self.layer(name)]
            return (*own[:1], *beside)
        name = next(iter(self._with(ports)), None) or self._new(ports) or self._around(ports)
        return (name, *[each for each in beside if each != name]) if name else ()

    def wider(self, name: str, size: int) -> str | None:
        """A resource of so many units that has those of `name`, where only a rate says that it needs them."""
        if (ports := self.ports.get(name)) is None or self.layer(name):
            return None
        around = [each for each in self._pipes() if ports < self.ports[each] and not self.layer(each)]
        around.sort(key=lambda each: len(self.ports[each]))
        if exact := [each for each in around if len(self.ports[each]) == size]:
            return exact[0]
        if self.is_measured or (not around and not self.resources[name].members and len(ports) > 1):
            return None  # a resource of several units grows as a whole, or not at all
        nearest = dict.fromkeys(port for each in (name, *around) for port in sorted(self.ports[each]))
        spare = [f"{name}.{copy}" for copy in range(len(nearest), size)]
        return self._new(Ports([*nearest, *spare][:size]))

    def narrower(self, name: str, size: int) -> str | None:
        """Some of a group's units, where there is no map and only a rate says how many."""
        if self.is_measured or not self.resources[name].members or name not in self.ports:
            return None
        inside = [each for each in self._pipes() if self.ports[each] < self.ports[name]]
        exact = [each for each in inside if len(self.ports[each]) == size]
        return exact[0] if exact else self._new(Ports(sorted(self.ports[name])[:size]))

    def grow(self, name: str, size: int, opcodes: tuple[str, ...]) -> None:
        """To a size that only rates show."""
        ports = self.ports[name] | {f"{name}.{copy}" for copy in range(len(self.ports[name]), size)}
        if self.resources[name].members:
            self._regroup(name, ports, False)
        elif self._may_change(self.resources[name]):
            self._unit_at |= dict.fromkeys(ports, name)
            self._stand_for(name, ports, size)
        self.evidence[name] = opcodes

    def with_only(self, names: Collection[str]) -> dict[str, Resource]:
        """The model's own resources, but for these and the units that they need."""
        old, units = self.model.resources, {unit for name in names for unit in self.resources[name].members}
        kept = {
            name: each if name in names or name not in old else old[name]
            for name, each in self.resources.items()
            if name in old or name in names or name in units
        }
        return {
            name: each._replace(units=sum([kept[unit].units for unit in each.members]))
            if any(unit in names for unit in each.members)
            else each
            for name, each in kept.items()
        }

    def limited(self, names: Collection[str], may_change: Callable[[Resource], bool]) -> "Layout":
        old, layout = self.model.resources, shallow_copy(self)
        names = [name for name in names if name not in old or may_change(old[name])]
        layout.resources, layout._may_change = self.with_only(names), may_change
        layout.renames = {}  # a new name would bury the edit among all the lines that list the group
        return layout

    def finished(self, used: Collection[str]) -> dict[str, Resource]:
        """Without the new resources that nothing came to use, and with groups that hold all the others."""
        old = self.model.resources
        kept = {name: each for name, each in self.resources.items() if name in old or name in used}
        kept |= {unit: self.resources[unit] for each in list(kept.values()) for unit in each.members}
        for name, each in kept.items():
            # A scheduler that held a unit holds those that joined it.
            if each.members and each.buffer_size > 0 and self._may_change(each):
                groups = [other.members for other in kept.values() if other.buffer_size <= 0]
                joined = [
                    unit
                    for group in groups
                    if set() < {*group} & old.keys() <= {*each.members}
                    for unit in group
                ]
                kept[name] = self._group(each, [*each.members, *sorted(joined)])
        while clashes := overlapping_groups(self.model.machine._replace(resources=tuple(kept.values()))):
            units = set(kept[clashes[0].subject].members)
            for _ in kept:
                units.update(*[each.members for each in kept.values() if units.intersection(each.members)])
            name = self._free(shared_start(units) + "Any")
            self.resources[name] = kept[name] = self._group(Resource(name), sorted(units))
        return {name: kept[name] for name in self.resources if name in kept}

    def _find_ports(self) -> None:
        for name, each in self.resources.items():
            ports = Ports([port for port, unit in self._unit_at.items() if unit in units_of(each)])
            if name not in self.ports and len(ports) == sum(
                [self.resources[u].units for u in units_of(each)]
            ):
                self.ports[name] = ports

    def _stand_for(self, name: str, ports: Ports, size: int) -> None:
        each = self.resources[name]
        self.ports |= {
            other: ports for other, own in self.resources.items() if units_of(own) == units_of(each)
        }
        if each.members or not self._may_change(each):
            return
        parent = each.super_resource
        self.resources[name] = each._replace(units=size)
        if parent and parent not in self._beside and self._may_change(self.resources[parent]):
            self.resources[parent] = self.resources[parent]._replace(
                units=max(self.resources[parent].units, size)
            )
            self.evidence.setdefault(parent, ())
        for child, part in self.resources.items():
            sets = [self.ports.get(child), self.ports.get(part.super_resource or "")]
            if self.is_measured and sets[0] and sets[1] and not sets[0] & sets[1] and self._may_change(part):
                self.resources[child] = part._replace(super_resource=None)
        for other, group in self.resources.items():
            if name in group.members:
                self.resources[other] = self._group(group, group.members)

    def _regroup(self, name: str, ports: Ports, is_bound: bool) -> None:
        each = self.resources[name]
        stays = not self._may_change(each) or (is_bound and each.units >= len(ports))
        if stays and (each.units == len(ports) or ports - self._unit_at.keys()):
            self.ports[name] = ports
        elif not stays and (members := self._members(ports, each.members)):
            self.resources[name], self.ports[name] = self._group(each, members), ports
            if name == _spelled(each.members) and len(members) > 1:
                self.renames[name] = self._free(_spelled(self.resources[name].members))

    def _members(self, ports: Ports, like: Sequence[str]) -> list[str]:
        """Empty if the ports cut through a resource of several units, or if there is no room for more."""
        units = {self._unit_at[port] for port in ports if port in self._unit_at}
        lacking = sorted(ports - self._unit_at.keys())
        is_cut = any(unit in units for port, unit in self._unit_at.items() if port not in ports)
        if is_cut or len(self.resources) + len(lacking) >= _MOST_RESOURCES:
            return []
        stem = _stem(like)
        digits = min([len(match[0]) for unit in like if (match := re.search(r"\d+$", unit))], default=1)
        for port in lacking:
            names = (f"{stem}{number:0{digits}}" for number in count())
            unit = next(name for name in names if name == self._free(name))
            self.resources[unit], self._unit_at[port], self.ports[unit] = Resource(unit), unit, Ports([port])
            units.add(unit)
        return sorted(units, key=lambda unit: (number_of(unit), unit))

    def _group(self, group: Resource, members: Iterable[str]) -> Resource:
        units = tuple(dict.fromkeys(members))
        return group._replace(members=units, units=sum([self.resources[unit].units for unit in units]))

    def _pipes(self) -> list[str]:
        """A group with a buffer is a scheduler's queue, unless writes list it."""
        return [
            name
            for name in self.ports
            if not self.resources[name].members
            or self.resources[name].buffer_size <= 0
            or self._popularity[name]
        ]

    def _with(self, ports: Ports) -> list[str]:
        names = [name for name in self._pipes() if self.ports[name] == ports]
        return sorted(names, key=lambda name: (not _GENERAL.search(name), -self._popularity[name]))

    def _around(self, ports: Ports) -> str | None:
        around = [name for name in self._pipes() if ports < self.ports[name]]
        return min(around, key=lambda name: len(self.ports[name]), default=None)

    def _new(self, ports: Ports) -> str | None:
        if len(self.resources) >= _MOST_RESOURCES:
            return None
        around = self._around(ports)
        near = [self._unit_at[port] for port in sorted(ports) if port in self._unit_at]
        if around and self.layer(around):
            return None
        if not near and not around:
            name = self._free(
                shared_start(self.model.resources).removesuffix("Port") + "Port" + "".join(sorted(ports))
            )
            self.resources[name], self._beside[name] = Resource(name, len(ports)), name
        elif members := self._members(ports, self.resources[around].members or near if around else near):
            name = members[0] if len(members) == 1 else self._free(_spelled(members))
            self.resources.setdefault(name, self._group(Resource(name), members))
        else:
            return None
        self.ports[name] = ports
        self.evidence[name] = self._sets.get(ports, ())
        return name

    def _free(self, name: str) -> str:
        taken = {*self.resources, *self.renames.values()}
        return next(each for n in count(1) if (each := f"{name}_{n}" if n > 1 else name) not in taken)


def shape_of(resource: Resource) -> object:
    """Equal where a definition's text is: a group has as many units as its members."""
    return {*resource.members} or resource.units, resource.super_resource


def shared_start(names: Iterable[str]) -> str:
    return os.path.commonprefix(list(names))  # noqa: RUF071 (they are no paths)


def _stem(names: Iterable[str]) -> str:
    return shared_start(names).rstrip(string.digits)


def _spelled(members: Sequence[str]) -> str:
    """ALU0 and ALU1 make ALU01, and Port00 and Port05 make Port00_05."""
    stem = _stem(members)
    ends = [member.removeprefix(stem) for member in members]
    return stem + ("_" if any(len(end) > 1 and end.isdecimal() for end in ends) else "").join(ends)
