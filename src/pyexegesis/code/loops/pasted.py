"""The loops of a user's text, unless it sets their counts itself and so runs as it is."""

import re
import resource
from collections.abc import Collection

from pyexegesis.arch import load_arch
from pyexegesis.arch.arithmetic import Atom, Sum, Term
from pyexegesis.code.binary.flow import FlowFinder
from pyexegesis.code.binary.functions import FunctionReader
from pyexegesis.code.binary.image import Image
from pyexegesis.code.binary.names import demangled
from pyexegesis.code.binary.spans import Span
from pyexegesis.code.loops.body import Body, body_of
from pyexegesis.code.loops.entry import inputs_behind
from pyexegesis.code.loops.inner import InnerLoop, inner_loops
from pyexegesis.code.loops.listed import Listed, listed, vector_bytes
from pyexegesis.code.loops.roles import Roles
from pyexegesis.code.loops.steering import Way, real_trips
from pyexegesis.code.loops.trip import Trip, machine_for
from pyexegesis.code.regions import Region
from pyexegesis.code.user.annotations import Annotations
from pyexegesis.code.user.state import State
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

WHOLE_LOOP = "an iteration is the whole text, with every trip of any loop in it"


def pasted_loops(region: Region, processor: Processor) -> list[tuple[str, str | None, Listed]]:
    """Each with its name and its function. There are none where the text is to run as it is."""
    annotations = Annotations(region.source, region.arch, resource.getpagesize())
    # With memory or an address of its own, the text is the user's whole experiment.
    if annotations.mappings or annotations.address is not None or annotations.loop_register:
        return []
    image = Image(region.elf)
    section = image.section_at(region.start)
    end = min(region.start + len(region.code), section.end if section else region.start)
    code = FunctionReader(image, has_padding=False).read([Span(region.name, region.start, end)])
    loops = inner_loops(image, code, FlowFinder(image, []).graphs([code])[0])
    known = load_isa(region.arch).registers
    given = {each.register.root for each in annotations.values}
    registers = State(region.source, annotations, [], processor).registers
    declared = {name: value for name, value in registers.items() if known[name].root in given}
    given |= {each.register.root for each in annotations.live_in}
    flows = {action.flow for action in code.actions}
    is_cut_out = ("return" in flows and "call" not in flows) or any(
        isinstance(each, str) for each in code.referents.values()
    )
    ways = [_ways(loop, processor) for loop in loops]
    if not (is_cut_out or any(_needs_steering(*each, given) for each in zip(loops, ways, strict=True))):
        return []
    found = []
    for number, (loop, its_ways) in enumerate(zip(loops, ways, strict=True), 1):
        chosen = sorted(declared.keys() & _steered(its_ways))
        each = listed(
            loop, processor, {name: value for name, value in declared.items() if name not in chosen}
        )
        notes = (f"the loop's pointers and bounds are chosen, in place of the value of {', '.join(chosen)}",)
        each = each._replace(notes=notes if chosen else ())
        if isinstance(each.body, Body) and not (region.is_marked or region.is_listed):
            each = each._replace(body=each.body.moved(-region.start))
        header = code.lines[loop.graph.blocks[loop.blocks[0]].start].address
        function = demangled(re.sub(r"\+\d+$", "", image.name_of(header))) or None
        found.append((region.name if len(loops) == 1 else f"{region.name}#{number}", function, each))
    return found


def _ways(loop: InnerLoop, processor: Processor) -> list[Way]:
    """For each exit of each path, whether or not that could run by itself."""
    if any(loop.code.lines[index].instruction is None for index in loop.indexes(loop.blocks)):
        return []
    body = body_of(loop, processor, vector_bytes(processor.arch), {}, only_to_read=True)
    machine = machine_for(body)
    trips = [Trip(body, path, machine) for path in body.paths]
    return [Way([trip], Roles(body, [trip]), *each) for trip in trips for each in trip.exits()]


def _needs_steering(loop: InnerLoop, ways: Collection[Way], given: Collection[str]) -> bool:
    """Whether it counts or walks to its end, and nothing in the text says how far."""
    counts = False
    for way in ways:
        trip = way.trips[0]
        sources = [each for each in trip.sources([way.leaving.holds]) if trip.is_number(each)]
        moving = [each for each in sources if trip.steps.get(each) != Sum()]
        if real_trips(way) or all(
            _is_set(loop, each, () if each in moving else given, given) for each in sources
        ):
            return False
        counts = True
    return counts


def _is_set(loop: InnerLoop, variable: Atom, lasting: Collection[str], given: Collection[str]) -> bool:
    """By the text, from the registers that are `given`; or it is one of the `lasting` ones itself."""
    if isinstance(variable, Term):
        return any(
            action.store_bytes for action in loop.code.actions[: loop.graph.blocks[min(loop.blocks)].start]
        )
    inputs = inputs_behind(loop, variable)
    return (
        variable in lasting
        if inputs is None
        else inputs <= {*given, load_arch(loop.image.elf.arch).user_code().stack_pointer}
    )


def _steered(ways: Collection[Way]) -> set[Atom]:
    """The inputs that are pointers or bounds."""
    steered: set[Atom] = set()
    for way in ways:
        steered.update(atom for each in way.roles.reaches for atom, n in each.fixed.factors.items() if n == 1)
        steered.update(*[each.leaves for each in (way.counting.arguments if way.counting else ())])
        steered -= {leaf for step in way.trips[0].steps.values() for leaf in step.leaves}
    return steered
