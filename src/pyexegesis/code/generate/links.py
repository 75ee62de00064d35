"""Helpers that lead an output back to an input, and the loops that time those helpers."""

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.target import FLAGS, GENERAL, MEMORY, VECTOR, Slot, Unsupported, Usage
from pyexegesis.code.generate.draft import Context, Draft, Placement, Plan
from pyexegesis.isa import Instruction

LinkKind = Literal["transfer", "dependency", "restore", "delay"]
_LEAST_VECTOR_BYTES = 4  # that every instruction set loads into a vector register


class Link(NamedTuple):
    """One helper step on a chain, whose cost is taken off the chain's."""

    kind: LinkKind
    dialect: Hashable
    source: str  # a file
    destination: str
    opcodes: tuple[str, ...] = ()  # of a transfer


class Trip(NamedTuple):
    """What the chains that pass between the same two places have in common."""

    start: str  # a file, which is GENERAL for an address
    end: str
    is_address: bool
    dialect: Hashable
    state: tuple[tuple[str, int], ...]
    carrier: str | None
    memory_bytes: int


class PlainTrip(NamedTuple):
    plan: Plan
    opcodes: tuple[str, ...]  # in the place of the measured instruction
    links: tuple[Link, ...]  # on the way back
    is_quick: bool  # `opcodes` is a one-cycle operation


class Linker:
    """Adds the helpers of one copy's chain to a draft."""

    def __init__(self, draft: Draft, placement: Placement) -> None:
        self._draft = draft
        self._helpers = draft.helpers
        self._placement = placement
        self._links: list[Link] = []

    def close(self, output: Slot, source: Slot) -> list[Link]:
        """Make `source` of the next copy wait for `output` of this one."""
        draft = self._draft
        if output is source and (not source.pinned or source.walks or source.steady):
            return []
        carrier = draft.usage.memory_carrier or ""
        file, register = output.file, draft.root(output, self._placement)
        goal = draft.root(source, self._placement)
        if file == MEMORY:
            straight = source.file == carrier and not source.pinned
            file, register = carrier, goal if straight else draft.spare(carrier, "loaded")
            base = draft.base(self._placement)
            draft.add([self._helpers.load(file, register, base, draft.usage.memory_bytes)])
            if straight:
                return []
        if source.file == MEMORY:
            if file != carrier or source.pinned:
                goal = draft.spare(carrier, "stored", source.value)
                self._move(file, register, source._replace(file=carrier, destination=None), goal)
                register = goal
            draft.store(register, self._placement)
        elif output is source and source.file != FLAGS:
            self._restore(source, goal)
        else:
            self._move(file, register, source, goal)
        return self._links

    def cross(self, source: Slot, output: Slot) -> bool:
        """Lead `source` to `output` by plain loads, moves and stores. True if one is a quick transfer."""
        draft, carrier = self._draft, self._draft.usage.memory_carrier
        file, register = source.file, draft.root(source, self._placement)
        is_loaded, is_stored = source.addresses or file == MEMORY, output.file == MEMORY
        if carrier is None and (is_loaded or is_stored):
            raise Unsupported("no plain instruction makes such an access")
        end = carrier if carrier and is_stored else output.file
        goal = draft.spare(end, "crossed") if is_stored else draft.root(output, self._placement)
        if carrier and is_loaded:
            file, register = carrier, goal if carrier == end else draft.spare(carrier, "crossing")
            base = draft.base(self._placement)
            draft.add([self._helpers.load(file, register, base, draft.usage.memory_bytes)])
        quick: Sequence[Instruction] = ()
        if file != end:
            *stops, _ = self._route(file, end)
            if FLAGS in stops:
                raise Unsupported("only the flags lead there")
            for stop in stops:
                file, register = stop, self._transfer(file, register, stop, draft.spare(stop, "crossing"))
            quick = self._helpers.quick_transfer((file, end), register, goal)
            draft.add(quick or self._helpers.transfer((file, end), register, goal))
            register = goal
        if is_stored:
            draft.store(register, self._placement)
        return bool(quick)

    def _move(self, file: str, register: str, source: Slot, goal: str) -> None:
        draft = self._draft
        overwritten = bool(source.destination) and not (source.walks or source.steady)
        *stops, last = self._route(file, source.file)
        for stop in stops:
            file, register = stop, self._transfer(file, register, stop, draft.spare(stop, "on the way"))
        if file == FLAGS:
            if overwritten:
                draft.add(self._helpers.reset(last, goal, draft.keeper(last, source.value)))
            self._transfer(file, register, last, goal)
        elif last == GENERAL and not overwritten:
            if file != GENERAL:
                register = self._transfer(file, register, GENERAL, draft.spare(GENERAL, "on the way"))
            draft.add(self._helpers.add_dependency(register, goal))
            self._note("dependency", GENERAL, GENERAL)
        else:
            self._transfer(file, register, last, goal)
            if source.pinned:
                self._restore(source, goal)

    def _route(self, start: str, end: str) -> list[str]:
        """The files after `start` on the shortest way to `end`."""
        routes = [[start]]
        for route in routes:
            for here, there in self._helpers.crossings:
                if here == route[-1] and there == end:
                    return [*route[1:], end]
                if here == route[-1] and there not in route:
                    routes.append([*route, there])
        raise Unsupported(f"no helper leads from {start} back to {end}")

    def _transfer(self, file: str, register: str, goal_file: str, goal: str) -> str:
        steps = self._helpers.transfer((file, goal_file), register, goal)
        self._draft.add(steps)
        self._note("transfer", file, goal_file, tuple([step.opcode.name for step in steps]))
        return goal

    def _restore(self, slot: Slot, register: str) -> None:
        steps = self._helpers.restore(slot.file, register, self._draft.keeper(slot.file, slot.value))
        if not steps:
            raise Unsupported(f"no instruction restores a value in {slot.file} registers")
        self._draft.add(steps)
        self._note("restore", slot.file, slot.file)

    def _note(self, kind: LinkKind, source: str, destination: str, opcodes: tuple[str, ...] = ()) -> None:
        self._links.append(Link(kind, self._draft.usage.dialect, source, destination, opcodes))


def delay_steps(draft: Draft, file: str, register: str) -> Sequence[Instruction]:
    """What lengthens a chain through a register. Empty where nothing can."""
    if file != FLAGS:
        return () if file == MEMORY else draft.helpers.delay(file, register)
    spare, transfer = draft.spare(GENERAL, "delay"), draft.helpers.transfer
    return [*transfer((FLAGS, GENERAL), register, spare), *transfer((GENERAL, FLAGS), spare, register)]


def trip_of(usage: Usage, source: Slot, output: Slot) -> Trip:
    is_address = source.addresses and source.file == GENERAL
    accesses = is_address or MEMORY in (source.file, output.file)
    access = (usage.memory_carrier, usage.memory_bytes) if accesses else (None, 0)
    if is_address and output.file == VECTOR and usage.memory_carrier != VECTOR:
        # From an address, the size of a load does not matter, but a way through another file would.
        access = VECTOR, _LEAST_VECTOR_BYTES
    return Trip(source.file, output.file, is_address, usage.dialect, usage.state, *access)


def plain_trip(context: Context, trip: Trip) -> PlainTrip:
    """The same chain, with plain instructions in the place of the measured one."""
    memory = bytes(trip.memory_bytes)
    draft = Draft(context, Usage((), (), trip.dialect, trip.state, memory, trip.memory_bytes, trip.carrier))

    def slot(file: str, source: str | None, destination: str | None) -> Slot:
        return Slot(file, source, destination, () if file == MEMORY else draft.helpers.registers(file))

    source, output = slot(trip.start, "in", None), slot(trip.end, None, "out")
    if trip.is_address:
        source = source._replace(value=layout.DATA, pinned=True, addresses=True)
    if trip.start == trip.end == MEMORY:
        source = output = slot(MEMORY, "in", "out")
    placement = draft.place([source, output])
    is_quick = Linker(draft, placement).cross(source, output)
    opcodes = draft.helper_opcodes()
    links = Linker(draft, placement).close(output, source)
    if trip.start == FLAGS:
        draft.steps.append(draft.steps.pop(0))  # the loop's own counting writes the flags
    return PlainTrip(draft.finish(placement), tuple(opcodes), tuple(links), is_quick)


def timing_loop(context: Context, link: Link) -> Plan:
    """A chain of the link alone. A transfer is timed there and back."""
    draft = Draft(context, Usage((), (), link.dialect))
    helpers = draft.helpers
    # The trip starts from registers, because the loop's own counting writes the flags.
    files = (link.destination, link.source) if link.source == FLAGS else (link.source, link.destination)
    first, second = draft.spare(files[0], "first"), draft.spare(files[1], "second")
    if link.kind == "transfer":
        draft.add(helpers.transfer(files, first, second))
        draft.add(helpers.transfer((files[1], files[0]), second, first))
    elif link.kind == "dependency":
        draft.add(helpers.add_dependency(first, second))
    elif link.kind == "restore":
        draft.add(helpers.restore(link.source, first, second))
    else:
        steps = delay_steps(draft, link.source, first)
        draft.add(steps[::-1] if link.source == FLAGS else steps)
    return draft.finish({})
