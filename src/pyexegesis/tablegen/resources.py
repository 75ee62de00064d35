"""A model's processor resources, and the groups and super-resources that a use of one implies."""

from collections.abc import Iterable
from typing import NamedTuple

from pyexegesis.model.types import Resource, ResourceUse
from pyexegesis.tablegen.problems import Fault
from pyexegesis.tablegen.records import Record, numeric_order
from pyexegesis.tablegen.scope import ModelScope


class Uses(NamedTuple):
    declared: tuple[str, ...] = ()
    entries: tuple[ResourceUse, ...] = ()  # with those that the declared resources imply


class ResourceTable:
    """The resources that the model declares, and those of other models that `writes` borrow."""

    def __init__(self, scope: ModelScope, writes: Iterable[Record]) -> None:
        self._scope = scope
        self._units_of_kind: dict[Record, list[Record]] = {}
        for units in scope.owned("ProcResourceUnits"):
            self._units_of_kind.setdefault(units.record("Kind"), []).append(units)
        wanted = [(each, each) for each in scope.owned("ProcResourceUnits", "ProcResGroup")]
        wanted += [(kind, write) for write in writes for kind in write.records("ProcResources")]
        self._supers: dict[Record, list[Record]] = {}
        for kind, user in wanted:
            try:
                self._add(self._definition(kind, user))
            except Fault as fault:
                scope.report_fault(fault)
        self.records = sorted(self._supers, key=lambda record: numeric_order(record.name))
        self.order = {record.name: position for position, record in enumerate(self.records)}
        self._groups = {
            each: set(each.records("Resources")) for each in self.records if each.is_a("ProcResGroup")
        }

    def _add(self, resource: Record) -> None:
        chain = [resource]
        while resource not in self._supers and chain[-1].has("Super"):
            parent = self._definition(chain[-1].record("Super"), chain[-1])
            if parent in chain:
                raise Fault("circular", parent, f"{parent.label} is its own super-resource; break the loop")
            chain.append(parent)
        for position, link in enumerate(chain):
            self._supers.setdefault(link, chain[position + 1 :])

    def _definition(self, kind: Record, user: Record) -> Record:
        """The record that gives a kind of resource its units."""
        if kind.is_a("ProcResourceUnits") or kind.is_a("ProcResGroup"):
            return kind
        found = self._units_of_kind.get(kind, [])
        if len(found) != 1:
            message = f"{kind.label} needs one ProcResourceUnits in {self._scope.name}, and has {len(found)}"
            raise Fault("missing-resource", kind, message, user)
        return found[0]

    def foreign(self, resource: Record, user: Record) -> Fault:
        message = f"{resource.mention} is not a resource of {self._scope.name}; use one of its own"
        return Fault("missing-resource", resource, message, user)

    def describe(self) -> tuple[Resource, ...]:
        return tuple(self._describe(record) for record in self.records)

    def _describe(self, record: Record) -> Resource:
        members = record.records("Resources")
        for member in members:
            if member not in self._supers:
                self._scope.report_fault(self.foreign(member, record))
        supers = self._supers[record]
        return Resource(
            name=record.name,
            units=sum(each.integer("NumUnits") for each in (members if record in self._groups else [record])),
            members=tuple(dict.fromkeys(member.name for member in members if member in self._supers)),
            super_resource=supers[0].name if supers else None,
            buffer_size=record.integer("BufferSize"),
            location=record.place,
        )

    def declared_uses(self, write: Record) -> list[tuple[Record, ResourceUse]]:
        """What a WriteRes lists."""
        kinds = write.records("ProcResources")
        # The second names are those of older LLVMs.
        releases = write.integers("ReleaseAtCycles") or write.integers("ResourceCycles") or [1] * len(kinds)
        acquires = write.integers("AcquireAtCycles") or write.integers("StartAtCycles") or [0] * len(kinds)
        subject = write.optional_record("WriteType") or write
        if not len(kinds) == len(releases) == len(acquires):
            message = (
                f"ReleaseAtCycles and AcquireAtCycles need one entry for each of the {len(kinds)} resources"
            )
            raise Fault("bad-cycles", subject, message, write)
        uses = []
        for kind, release, acquire in zip(kinds, releases, acquires, strict=True):
            resource = self._definition(kind, write)
            if resource not in self._supers:
                raise self.foreign(resource, write)
            if resource not in self._groups and resource.integer("NumUnits") < 1:
                raise Fault(
                    "missing-resource", resource, f"{kind.label} has no units; give it some", resource
                )
            if not 0 <= acquire <= release:
                message = (
                    f"{kind.label} is held from cycle {acquire} to {release}; need 0 <= acquire <= release"
                )
                raise Fault("bad-cycles", subject, message, write)
            uses.append((resource, ResourceUse(resource.name, release, acquire)))
        return uses

    def uses(self, write: Record) -> Uses:
        """What a WriteRes lists, then the same cycles on each super-resource and each enclosing group."""
        declared = self.declared_uses(write)
        uses = [use for _, use in declared]
        for resource, use in declared:
            units = self._groups.get(resource, {resource})
            enclosing = [
                group for group, members in self._groups.items() if group is not resource and units <= members
            ]
            uses += [use._replace(resource=implied.name) for implied in (*self._supers[resource], *enclosing)]
        return Uses(tuple(use.resource for _, use in declared), tuple(uses))
