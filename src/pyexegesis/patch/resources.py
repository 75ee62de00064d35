"""The edits that make a model's resources the measured ports."""

from collections.abc import Mapping
from string import digits

from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.analysis.fitting.ports import shape_of
from pyexegesis.model.types import Resource
from pyexegesis.patch import comments, syntax
from pyexegesis.patch.evidence import MARK, ports_text
from pyexegesis.patch.source import Place, Source
from pyexegesis.tablegen.source.document import NARROW, filled


def is_editable(source: Source, resource: Resource) -> bool:
    place = source.at(resource.location)
    if place is None or place.statement.base not in ("ProcResource", "ProcResGroup"):
        return False
    return not resource.members or place.statement.arguments[0].kind == "list"


def edit_resources(source: Source, fit: Fit) -> None:
    old = fit.model.resources
    places = {name: place for name, each in old.items() if (place := source.at(each.location))}
    for name, place in places.items():
        if shape_of(fit.resources[name]) != shape_of(old[name]):
            _edit(place, old[name], fit.resources[name], fit)
    for name in [name for name in places if name in fit.resources]:
        for unit in [unit for unit in fit.resources[name].members if unit in places]:
            if source.order[places[unit]] > source.order[places[name]]:
                _move_above(places[unit], places[name])
                places[unit] = places[name]
    # TableGen wants a resource defined before those that name it, so units come first.
    for resource in sorted(
        [each for each in fit.resources.values() if each.name not in old], key=lambda each: bool(each.members)
    ):
        places[resource.name] = _add(source, resource, fit, places)


def _move_above(unit: Place, group: Place) -> None:
    text = unit.document.edited(unit.statement.start, unit.statement.end)
    unit.document.remove(unit.statement)
    start = group.document.whole(group.statement).start
    group.document.insert_above(
        min([start, *[each.start for each in group.document.comments_above(start)]]), [text]
    )


def _add(source: Source, resource: Resource, fit: Fit, places: Mapping[str, Place]) -> Place:
    """Below its relatives. The place returned is the statement that it follows."""
    order, known = source.order, [fit.resources[name] for name in places]
    users = [each for each in fit.resources.values() if resource.name in each.members]
    lines = syntax.resource_definition(resource)
    if resource.members:
        units = {*resource.members}
        near = [
            each
            for each in known
            if each.name in units or (units & {*each.members} and each.buffer_size <= 0)
        ]
    else:
        first_use = min(
            [order[places[each.name]] for each in users if each.name in places], default=len(order)
        )
        known = [each for each in known if order[places[each.name]] < first_use and not each.members]
        near = [each for each in known if each.name.rstrip(digits) == resource.name.rstrip(digits)]
    if near and not resource.members:
        # The comment above a row of units tells how many there are.
        document, first = min([places[each.name] for each in near], key=order.__getitem__)
        document.drop_comments(document.comments_above(first.start))
    elif resource.name in fit.layout.evidence:
        lines = [
            "",
            *syntax.comment(ports_text(fit.layout.evidence[resource.name], resource.units), NARROW),
            *lines,
        ]
    elif resource.members:
        lines = ["", "// TableGen wants a group round those that overlap.", *lines]
    after = max([places[each.name] for each in near or known], key=order.__getitem__, default=source.machine)
    is_around = any(
        each.field_named("SchedModel") for each in after.document.outside(after.statement).around()
    )
    if not is_around and after.document is source.machine.document:
        lines.insert(-1, f"let SchedModel = {source.machine.statement.title} in")
    after.document.insert_below(after.statement, lines)
    return after


def _edit(place: Place, old: Resource, new: Resource, fit: Fit) -> None:
    document, statement = place
    whole, value = document.whole(statement), statement.arguments[0]
    if not new.members:
        document.replace(value.start, value.end, str(new.units))
    else:
        column = (
            document.column_of(value.start)
            + 1
            + len(fit.layout.renames.get(new.name, new.name))
            - len(new.name)
        )
        document.replace(value.start, value.end, f"[{filled(new.members, column, NARROW)}]")
    if old.super_resource and not new.super_resource:
        field = statement.field_named("Super")
        if field and field.value:
            document.replace(field.value.start, field.value.end, "?")
        elif whole is not statement and len(whole.fields) == 1:
            document.replace(whole.start, statement.start, "")
    if new.members and new.buffer_size > 0:
        text = "The scheduler's size was not measured."
    elif new.name in fit.layout.ports:
        text = ports_text(fit.layout.evidence.get(new.name, ()), new.units)
    else:
        text = f"{MARK}: as wide as its widest part."
    comments.restate_size(document, whole.start, statement.end, text, comments.OF_SIZES)
