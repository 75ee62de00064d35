"""A fit's changes, by the definition of the model's source that each is made in."""

from collections import defaultdict
from collections.abc import Iterable

from pyexegesis.analysis.fitting.definitions import Cycles, Line
from pyexegesis.analysis.fitting.edit import Edit
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.analysis.fitting.ports import shape_of
from pyexegesis.model.definitions import Definition
from pyexegesis.model.model import Model

Edits = dict[Definition, Edit]


def width_definition(model: Model) -> Definition:
    return Definition("machine", "IssueWidth", model.machine.location)


def resource_definition(model: Model, name: str) -> Definition:
    return Definition("resource", name, model.resources[name].location)


def definitions_of_lines(fit: Fit) -> dict[Line, Definition]:
    """Writes that one statement gives their values have one definition, under the shortest name."""
    places = defaultdict(list)
    for line in sorted(fit.definitions.old_writes, key=lambda line: (len(line.name), line.name)):
        places[line.listed_at or line.location or line.name.partition("/")[0]].append(line)
    found: dict[Line, Definition] = {}
    for place, lines in places.items():
        name, is_own = lines[0].name or "SchedWriteRes", lines[0] in fit.definitions.own
        named = Definition("override" if is_own else "write", name, place)
        found |= dict.fromkeys(lines, named if lines[0].location else Definition("class", place))
    return found


def shared_edits(fit: Fit) -> Edits:
    """Of what many lines depend on: the issue width, resources and reads."""
    width = tuple([each for each in fit.core.parameters if each.field == "IssueWidth"])
    return ({width_definition(fit.model): Edit(width)} if width else {}) | _resources(fit) | _reads(fit)


def line_edits(fit: Fit, definitions: dict[Line, Definition], shared: Edits) -> Edits:
    shifts, found = Edit().plus(*shared.values()).shifts, defaultdict[Definition, Edit](Edit)
    for line, old in fit.definitions.old_writes.items():
        new = fit.definitions.writes[line]
        new = new._replace(latency=max(new.latency - shifts.get(line, 0), 0))
        if new[:2] != old[:2] or dict(new.cycles) != dict(old.cycles):
            edit = Edit(resources=new_resources(fit, [new.cycles]), writes={line: new})
            found[definitions[line]] = found[definitions[line]].plus(edit)
    return dict(found)


def new_resources(fit: Fit, lists: Iterable[Cycles]) -> frozenset[str]:
    return frozenset([name for cycles in lists for name, _ in cycles if name not in fit.model.resources])


def _resources(fit: Fit) -> Edits:
    """Resources that set one limit are of no use to resize apart."""
    old, new, layout = fit.model.resources, fit.layout.resources, fit.layout
    changed = [name for name in old if shape_of(old[name]) != shape_of(new[name])]
    families: list[tuple[set[object], list[str]]] = []
    for name in changed:
        # What ties them: their ports, or without a map their opcodes; and a super-resource.
        limit = [layout.ports.get(name)] if layout.is_measured else layout.evidence.get(name, ())
        ties: set[object] = {*filter(None, limit), name, *{new[name].super_resource} & {*changed}}
        names = [name]
        for family in [each for each in families if ties & each[0]]:
            families.remove(family)
            ties, names = ties | family[0], names + family[1]
        families.append((ties, names))
    parents = {each.super_resource for each in new.values()}

    def first(names: list[str]) -> str:
        return min(names, key=lambda name: (name in parents, bool(old[name].members), name))

    return {
        resource_definition(fit.model, first(each)): Edit(resources=frozenset(each)) for _, each in families
    }


def _reads(fit: Fit) -> Edits:
    """Reads that change alike mostly stand for one load's latency, which then changes with them."""
    definitions, together, found = fit.definitions, defaultdict(list), {}
    for name, cycles in sorted(definitions.reads.items()):
        if cycles != definitions.old_reads[name]:
            together[definitions.old_reads[name], cycles].append(name)
    for (_, cycles), names in together.items():
        name = names[0] if names[0].isidentifier() else "SchedReadAdvance"
        shifts = {line: shift for line, (read, shift) in fit.shifts.items() if read in names}
        found[Definition("read", name, definitions.read_locations[names[0]])] = Edit(
            reads=dict.fromkeys(names, cycles), shifts=shifts
        )
    return found
