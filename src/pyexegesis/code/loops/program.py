"""A loop's code with what runs it once: set the registers, enter it, and catch it where it leaves.

As a snippet, an iteration of that is one whole pass through the loop.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.arch import layout, load_arch
from pyexegesis.arch.arithmetic import Atom, Sum, Term
from pyexegesis.arch.target import Harness, Unsupported
from pyexegesis.arch.values import CACHE_LINE_BYTES
from pyexegesis.code.loops.body import EXIT, Body, Step
from pyexegesis.code.loops.data import Kind, pattern, register_value
from pyexegesis.code.loops.linking import HARNESS, PAGE_BYTES
from pyexegesis.code.loops.registers import loop_rules
from pyexegesis.code.loops.simulation import evaluate
from pyexegesis.code.loops.steering import State, Way
from pyexegesis.code.snippet import Memory, Snippet
from pyexegesis.isa import Line
from pyexegesis.tables import load_isa

TOP = layout.CODE.start + layout.CODE.size // 2
"""Where a pass starts. The registers that stay set from pass to pass are set below it."""
STATUS = HARNESS.start
"""Where a pass that is watched leaves its floating-point status."""
_CONSTANTS = STATUS + CACHE_LINE_BYTES
# Numbers in a trace, after those of the steps.
LEFT_AS_MEANT, LEFT_OTHERWISE = 1 << 20, 1 << 21


class Check(NamedTuple):
    """An induction variable, and the value with which the loop leaves after the right number of trips."""

    variable: Atom
    value: int = 0


def vector_values(body: Body, way: Way) -> dict[str, int]:
    """For the registers that are no general ones, and that the code before the loop gives no constant."""
    arch, known = load_arch(body.arch), load_isa(body.arch).registers
    rules, lines = arch.user_code(), [step.line for step in body.steps]
    values = {name: value for name, value in body.constants.items() if name not in rules.general}
    given = {*(known[name].root for name in values), *body.set_up, *rules.general}
    inputs = {each for trip in way.trips for each in trip.ends}
    reader = next(line.instruction.opcode for line in lines if line.instruction)
    for root, name in body.read.items():
        if root in inputs - given and (safe := rules.safe_value(known[name], reader, False)):
            ordinary = register_value(
                way.trips[0].elements.get(root, ""), known[safe.register].bits or 128, way.values
            )
            # A register that holds the data of the trip before must be like the data.
            sources = way.trips[0].ends.get(root, Sum()).leaves
            if (
                way.values == "equal"
                and root not in way.trips[0].elements
                and sources
                and all(isinstance(each, Term) for each in sources)
            ):
                ordinary = int.from_bytes(
                    pattern(Kind("int", 1), "equal", 0) * (known[safe.register].bits // 8)
                )
            values[safe.register] = ordinary if rules.is_vector(root) else safe.number
    return values | {name: number for name, number, _ in rules.implied_values(lines, body.read, values)}


class Pass:
    def __init__(self, body: Body, way: Way, state: State, harness: Harness) -> None:
        self._body, self._way, self._state, self._harness = body, way, state, harness
        self._rules = loop_rules(body.arch)
        self._jump_bytes = len(self._rules.jump(0, 0))
        self._constants = bytearray()
        # A compiler may copy the test of the exit into several paths.
        tests = [test for trip in way.trips for test in trip.tests if test.otherwise == EXIT]
        self._exits = {test.position for test in tests if test.holds == way.leaving.holds}

    def timed(
        self,
        restored: Sequence[layout.Region],
        check: Check | None,
        shift: int = 0,
        *,
        is_watched: bool = False,
    ) -> Snippet:
        """The loop's own bytes, at their place in a cache line and in a page, or `shift` bytes from it.

        Any way out but the one that is meant traps, and so does that one if the check fails.
        """
        steps, rules, start = self._body.steps, self._rules, self._start(restored)
        addresses, landings = self._lay_out(TOP + len(start) + self._jump_bytes, shift)
        end = max(
            address + self._jump_bytes for address in (*landings, addresses[-1] + len(steps[-1].line.code))
        )
        end += len(rules.trap)
        pieces = {
            TOP: Line(start + rules.jump(TOP + len(start), addresses[self._body.paths[0][0]]), "set-up")
        }
        pieces |= {
            address: self._moved(step, address) for address, step in zip(addresses, steps, strict=True)
        }
        pieces |= {address: Line(rules.jump(address, end), "exit") for address in landings}
        # The exit that is meant goes first, as it needs the most room.
        for position in sorted(range(len(steps)), key=lambda each: each not in self._exits):
            if (target := steps[position].target) is not None:
                goal = addresses[target] if target >= 0 else self._landing(position, addresses, pieces, end)
                pieces[addresses[position]] = self._moved(steps[position], addresses[position], goal)
        last = b"" if check is None else self._check(check)
        pieces[end] = Line(last + (rules.store_status(STATUS) if is_watched else b""), "check")
        lines, at = [], TOP
        for address, line in sorted(pieces.items()):
            lines += [Line(rules.trap * ((address - at) // len(rules.trap)), "another exit"), line]
            at = address + len(line.code)
        return self._snippet([Line(line.code, line.text) for line in lines if line.code])

    def traced(
        self,
        restored: Sequence[layout.Region],
        check: Check | None,
        notes: Mapping[int, Sequence[Sequence[str]]],
        room: int,
    ) -> Snippet:
        """A copy that notes each block that it enters, the registers of each address, and how it leaves.

        `notes` has those registers by position. An address's note has the number of its place among them,
        counted on from the numbers of the steps.
        """
        steps, rules, jump = self._body.steps, self._rules, self._jump_bytes
        probes, number = [], len(steps)
        for position, step in enumerate(steps):
            probe = rules.note(position, ()) if step.starts_block else b""
            for registers in notes.get(position, ()):
                probe, number = probe + rules.note(number, registers), number + 1
            probes.append(probe)
        start = self._start(restored)
        # After a branch come two jumps that reach anywhere: onwards, and to its target.
        addresses = [TOP + len(start) + jump]
        for step, probe in zip(steps, probes, strict=True):
            addresses.append(
                addresses[-1] + len(probe) + len(step.line.code) + jump * self._jumps_after(step)
            )
        register, fetch = self._checked(check) if check else (None, b"")
        otherwise = rules.note(LEFT_OTHERWISE, ()) + rules.trap
        meant = fetch + rules.note(LEFT_AS_MEANT, [register] if register else [])

        def goal(position: int, way: int | None) -> int:
            is_meant = way == EXIT and position in self._exits
            return (
                addresses[way] if way is not None and way >= 0 else addresses[-1] + is_meant * len(otherwise)
            )

        lines = [Line(start + rules.jump(TOP + len(start), addresses[self._body.paths[0][0]]), "set-up")]
        for position, (step, probe) in enumerate(zip(steps, probes, strict=True)):
            at = addresses[position] + len(probe)
            after = at + len(step.line.code)
            ways = [step.following, step.target][: self._jumps_after(step)]
            jumps = b"".join(rules.jump(after + n * jump, goal(position, way)) for n, way in enumerate(ways))
            moved = self._moved(step, at, None if step.target is None else after + jump)
            lines += [Line(probe, "trace"), moved, Line(jumps, "trace")]
        first = Memory(layout.NEXT_NOTE, (layout.ACCESSES.end - room).to_bytes(8, "little"))
        snippet = self._snippet(
            [line for line in (*lines, Line(otherwise + meant, "another exit")) if line.code]
        )
        return snippet._replace(memory=(*snippet.memory, first))

    @staticmethod
    def _jumps_after(step: Step) -> int:
        return 2 if step.target is not None else int(step.following is None or step.following < 0)

    def _snippet(self, lines: Sequence[Line]) -> Snippet:
        memory = (*self._state.data.pieces(), Memory(_CONSTANTS, bytes(self._constants)))
        segments = {
            name: self._state.variables[name]
            for name in self._rules.segments
            if name in self._state.variables
        }
        return Snippet(tuple(lines), {**self._rules.clear_status, **segments}, None, memory, top=TOP)

    def _start(self, restored: Sequence[layout.Region]) -> bytes:
        """It ends with a fence, so that no pass overlaps the one before, and each costs the same to start."""
        body, rules, variables = self._body, self._rules, self._state.variables
        general, vectors = load_arch(body.arch).user_code().general, vector_values(body, self._way)
        self._constants = bytearray()
        code = rules.forget_registers([step.line for step in body.steps])
        for start, size in restored:
            code += rules.copy(start, self._constant(self._state.data.read(start, size)), size // 8)
        for line, reference, inputs in body.setup:
            code += self._set(inputs)
            if reference is not None:
                self._state.data.bring([reference, reference + CACHE_LINE_BYTES])
            code += (
                line.code if reference is None else rules.retarget(line, TOP + len(code), reference) or b""
            )
        numbers = {
            root: variables.get(root, body.constants.get(root, 0)) for root in body.read if root in general
        }
        return code + self._set(vectors | numbers) + rules.fence()

    def _set(self, values: Mapping[str, int]) -> bytes:
        settings = [self._harness.set_register(name, value, self._constant) for name, value in values.items()]
        return b"".join([code for _, code in sorted(settings, key=lambda each: each[0])])

    def _constant(self, content: bytes) -> int:
        self._constants += bytes(
            -len(self._constants) % min(1 << (len(content) - 1).bit_length(), CACHE_LINE_BYTES)
        )
        address = _CONSTANTS + len(self._constants)
        self._constants += content
        if address + len(content) > HARNESS.end:
            raise Unsupported("it changes more of the data that steers it than can be set back")
        return address

    def _lay_out(self, start: int, shift: int) -> tuple[list[int], list[int]]:
        """The address of each step, and those of the jumps after exits that are not taken branches.

        Parts of the loop stay as far apart as they were, but for whole pages, and for lines that make room.
        """
        steps, first = self._body.steps, self._body.steps[0].line.address
        earliest = start + CACHE_LINE_BYTES  # for an exit that lies before the loop
        offset = earliest + (first + shift - earliest) % PAGE_BYTES - first
        addresses, landings = [], []
        for position, step in enumerate(steps):
            gap = step.line.address + offset - earliest
            offset += (
                -(gap // CACHE_LINE_BYTES) * CACHE_LINE_BYTES
                if gap < 0
                else -(gap // PAGE_BYTES) * PAGE_BYTES
            )
            addresses.append(step.line.address + offset)
            earliest = addresses[-1] + len(step.line.code)
            if step.following == EXIT and position in self._exits:
                landings.append(earliest)
                earliest += self._jump_bytes
            elif step.following is not None and step.following < 0:
                earliest += len(self._rules.trap)
        return addresses, landings

    def _landing(self, position: int, addresses: Sequence[int], pieces: dict[int, Line], end: int) -> int:
        """Where a branch out of the loop goes: the nearest place with room, as its reach may be short."""
        step, rules, at = self._body.steps[position], self._rules, addresses[position]
        is_meant = step.target == EXIT and position in self._exits
        size = self._jump_bytes if is_meant else len(rules.trap)
        taken = [(address, address + len(line.code)) for address, line in pieces.items()]
        # Where a step falls out of the loop, a trap must stay.
        falls = [
            a + len(each.line.code)
            for a, each in zip(addresses, self._body.steps, strict=True)
            if (each.following or 0) < 0
        ]
        taken += [(each, each + len(rules.trap)) for each in falls if is_meant]
        edges = {each for low, high in taken for each in (low - size, high)} - {low for low, _ in taken}
        for goal in sorted(edges, key=lambda each: abs(each - at)):
            is_free = TOP < goal <= end - size and all(
                high <= goal or goal + size <= low for low, high in taken
            )
            if is_free and rules.retarget(step.line, at, goal):
                if is_meant:
                    pieces[goal] = Line(rules.jump(goal, end), "exit")
                return goal
        raise Unsupported(f"there is no room to catch its branch at {step.place}")

    def _moved(self, step: Step, address: int, target: int | None = None) -> Line:
        if target is None and step.reference is not None:
            target = step.reference.value(
                {atom: self._state.variables.get(atom, STATUS) for atom in step.reference.factors}
            )
        if target is None:
            return step.line
        if (code := self._rules.retarget(step.line, address, target)) is None:
            raise Unsupported(f"`{step.line.text}` at {step.place} cannot reach its target once it is moved")
        return step.line._replace(code=code)

    def _checked(self, check: Check) -> tuple[str, bytes]:
        """The register that has the variable after some code."""
        if isinstance(slot := check.variable, Term):
            return self._rules.load(evaluate(slot.arguments[0], self._state.variables) or 0, slot.bits // 8)
        return slot, b""

    def _check(self, check: Check) -> bytes:
        register, fetch = self._checked(check)
        return fetch + self._rules.trap_unless(register, check.value)
