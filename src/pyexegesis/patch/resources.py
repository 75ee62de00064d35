"""The edits that make a model's resources the measured ports."""

from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.model.types import Resource
from pyexegesis.patch import comments, syntax
from pyexegesis.patch.evidence import ports_text
from pyexegesis.patch.source import Place, Source
from pyexegesis.tablegen.source.document import filled


def is_editable(source: Source, resource: Resource) -> bool:
    place = source.at(resource.location)
    if place is None or place.statement.base not in ("ProcResource", "ProcResGroup"):
        return False
    return not resource.members or place.statement.arguments[0].kind == "list"


def edit_resources(source: Source, fit: Fit) -> None:
    old = fit.model.resources
    places = {name: place for name, each in old.items() if (place := source.at(each.location))}
    order = {place: at for at, place in enumerate(source.places)}
    new = [each for name, each in fit.resources.items() if name not in old]
    # TableGen wants a resource defined before those that name it, so units come first.
    for resource in sorted(new, key=lambda each: bool(each.members)):
        users = [each for each in fit.resources.values() if resource.name in each.members]
        relatives = resource.members or min(users, key=lambda each: each.units, default=resource).members
        near = [places[name] for name in relatives if name in places]
        if resource.members:
            groups = [name for name in places if name in old and old[name].buffer_size <= 0]
            near += [places[name] for name in groups if {*old[name].members} & {*resource.members}]
        after = max(near or places.values(), key=order.__getitem__, default=None)
        if not resource.members and near:
            first_user = min(
                [order[places[each.name]] for each in users if each.name in places], default=len(order)
            )
            after = max([each for each in near if order[each] < first_user] or near, key=order.__getitem__)
            # The comment above a row of units tells how many there are.
            document, first = min(near, key=order.__getitem__)
            document.drop_comments(document.comments_above(first.start))
        lines = syntax.resource_definition(resource)
        if resource.name in fit.layout.evidence and (resource.members or not users):
            lines = [
                "",
                *syntax.comment(ports_text(fit.layout.evidence[resource.name], resource.units), 80),
                *lines,
            ]
        elif resource.members:
            lines = ["", "// TableGen wants a group round those that overlap.", *lines]
        if after is None or not _is_in_model(after):
            lines[-1:] = [
                lines[-1].removesuffix(";") + f" {{ let SchedModel = {source.machine.statement.title}; }}"
            ]
        places[resource.name] = after = after or source.machine
        after.document.insert_below(after.statement, lines)
    for name, resource in fit.resources.items():
        if name in old and name in places and _shape(resource) != _shape(old[name]):
            _edit(places[name], old[name], resource, fit)


def _is_in_model(place: Place) -> bool:
    """Whether a definition below it would be the model's."""
    whole = place.document.whole(place.statement)
    return any(each.field_named("SchedModel") for each in whole.around()) or not (
        place.statement.field_named("SchedModel")
        or any(each.field_named("SchedModel") for each in place.statement.around())
        or place.statement.base == "SchedMachineModel"
    )


def _shape(resource: Resource) -> object:
    return {*resource.members} or resource.units, resource.super_resource


def _edit(place: Place, old: Resource, new: Resource, fit: Fit) -> None:
    document, statement = place
    whole, value = document.whole(statement), statement.arguments[0]
    if not new.members:
        document.replace(value.start, value.end, str(new.units))
    else:
        document.replace(
            value.start, value.end, f"[{filled(new.members, document.column_of(value.start) + 1)}]"
        )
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
        text = "As wide as its widest part."
    comments.replace_all(document, whole.start, statement.end, text)
