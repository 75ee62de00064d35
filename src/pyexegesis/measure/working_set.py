"""Straight code that walks, or chases pointers, through as much memory as `--working-set` asks for."""

from array import array
from collections.abc import Mapping
from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.target import GENERAL, Probe, Unsupported
from pyexegesis.code.snippet import Snippet
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.code.user.needs import find_needs
from pyexegesis.code.user.origins import Origins
from pyexegesis.codec import load_codec
from pyexegesis.isa import Instruction, Line
from pyexegesis.measure.blocks import arena
from pyexegesis.measure.blocks.tracer import Tracer
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.sampling import BODY
from pyexegesis.measure.session import Session

_HIGH = 1 << 36  # far from all that a process has, and within the smallest address space
_LINE, _WORD = 64, 8
_TRACED = 4  # iterations: one to settle, and three to see two equal steps
_NEAR = layout.MIB // 2  # of an address to its pointer; pointers lie three times as far apart
# Between arrays. The odd part keeps two walks from sharing their low twelve bits.
_GAP = 16 * layout.KIB + 11 * _LINE
# With a multiplier of this form and an odd increment, a generator modulo a power of two visits every number.
_MULTIPLIER, _INCREMENT = 4 * 0x2545_F491 + 1, 0x3C6E_F35F
_MOST_WARMING = 1 << 20  # steps of a chase, which reach more lines than most last-level caches hold


class Arranged(NamedTuple):
    snippet: Snippet  # whose lines are many iterations
    iterations: int
    note: str


class WorkingSet:
    def __init__(self, session: Session, snippet: Snippet, inputs: Inputs) -> None:
        self._session, self._snippet, self._inputs = session, snippet, inputs
        self._size = inputs.working_set or 0
        self._tracer = tracer = session.experiment(Tracer)
        self._taken = {*find_needs(snippet.lines, tracer.arch).touched, *snippet.registers, snippet.counter}
        self._repeats = max(BODY // len(snippet.lines), 1)
        self._is_low = self._size <= arena.LOW.size // 2
        self._free = arena.LOW.start if self._is_low else _HIGH
        self._stagger = 0  # of the next array within its pages, where each has a mapping of its own
        general = tracer.arch.user_code().general
        self._pointers = {
            name: value
            for name, value in snippet.registers.items()
            if name in general and layout.DATA <= value < layout.SCRATCH.end
        }

    def arranged(self) -> Arranged | None:
        """None if its addresses stay where they are."""
        try:
            origins = Origins(list(map(self._tracer.step, self._snippet.lines)))
            addresses = self._traced(len(origins.accesses)) if origins.accesses else []
        except (Failed, Unsupported) as error:
            raise Unsupported(f"--working-set must follow its addresses, and cannot: {error}") from error
        offsets = {
            root: addresses[load][0] - value
            for root, value in self._pointers.items()
            for load in origins.written.get(root, ())
            if isinstance(load, int) and root in origins.of_address[load]
        }
        strides: dict[str, int] = {}
        for *_, first, second, third in addresses:
            if stride := third - second:
                root = next((n for n, at in self._pointers.items() if abs(first - at) < _NEAR), None)
                if root is None or second - first != stride:
                    raise Unsupported("--working-set needs undeclared pointers that move by equal steps")
                strides[root] = max(stride, strides.get(root, 0), key=abs)
        if offsets and not (strides or self._inputs.data):
            return self._chase(offsets)
        if offsets:
            raise Unsupported("with --working-set, a chase of pointers takes no --data and no walk beside it")
        return self._walk(strides) if strides else None

    def _traced(self, count: int) -> list[list[int]]:
        """For each access, its first addresses."""
        tracer, snippet = self._tracer, self._snippet
        stack = {tracer.arch.user_code().stack_pointer: arena.LOW.end}
        snippet = snippet._replace(registers={**snippet.registers, **stack}, address=None)
        targets = dict.fromkeys(snippet.references, arena.LOW.end)
        trace = tracer.run(snippet, targets, tracer.spare(self._taken, snippet.counter), _TRACED, 1)
        if trace.failure:
            raise Failed("it leaves the scratch memory") if trace.is_stopped else trace.failure
        return [trace.addresses[number : _TRACED * count : count] for number in range(count)]

    def _walk(self, strides: Mapping[str, int]) -> Arranged:
        snippet, registers = self._snippet, dict(self._snippet.registers)
        total = sum(map(abs, strides.values()))
        if (wanted := self._size // total) < 1:
            raise Unsupported(f"one iteration moves on by {total} bytes, which is more than --working-set")
        trips = -(-wanted // (2 * self._repeats))
        iterations = wanted // trips * trips
        for seed, (root, stride) in enumerate(strides.items()):
            span = abs(stride) * iterations
            start = self._array(span)
            self._fill(start, span, registers[root], seed)
            registers[root] = start if stride > 0 else start + span
        lines = tuple(snippet.lines) * (iterations // trips)
        if trips > 1:
            counter = self._spare()
            count_down = self._tracer.rules.count_down(counter, sum(len(line.code) for line in lines))
            lines = (self._tracer.setting(counter, trips), *lines, Line(count_down, "(count down)"))
        snippet = snippet._replace(lines=lines, registers=registers)
        if not self._is_low:
            # The loop sets back only small values. Over so long a walk, a cut in the chain does not show.
            last = tuple([self._tracer.setting(root, registers[root]) for root in snippet.rewound])
            snippet = snippet._replace(rewound=(), last=last)
        note = f"it walks through {total * iterations:,} bytes in {iterations:,} iterations, again and again"
        return Arranged(snippet, iterations, note)

    def _fill(self, start: int, size: int, pointer: int, seed: int) -> None:
        """With the user's data, or else with what the words round the pointer held."""
        round_it = [each.content for each in self._snippet.memory if abs(each.address - pointer) < _NEAR]
        inputs = self._inputs if self._inputs.data else Inputs(content=b"".join(round_it) or bytes(_WORD))
        # Data repeat only after more than a branch predictor can learn, and a file only whole.
        period = len(inputs.content or b"\0")
        content = inputs.fill(layout.MIB + -layout.MIB % period, seed)
        self._session.runner.write(start - _GAP // 2, content[-(_GAP // 2) :])
        for offset in range(0, size + _GAP // 2, len(content)):
            self._session.runner.write(start + offset, content[: size + _GAP // 2 - offset])

    def _chase(self, offsets: Mapping[str, int]) -> Arranged:
        """Each window of the meter sets the registers, so a chase keeps its place in memory between them."""
        session, base = self._session, self._spare()
        generator = session.host_generator
        usage = generator.usages(generator.isa.opcode(self._tracer.arch.register_add))[0]
        helpers = generator.target.helpers(usage.dialect)
        nodes = max(self._size // _LINE // len(offsets), 1)
        loads, stores = [], []
        for root, offset in offsets.items():
            start, place = self._array(nodes * _LINE), self._array(_WORD)
            session.runner.write(start + offset // _LINE * _LINE, _ring(start, nodes))
            session.runner.write(place, start.to_bytes(_WORD, "little"))
            pointing = self._tracer.setting(base, place)
            loads += [pointing, self._line(helpers.load(GENERAL, root, base, _WORD))]
            stores += [pointing, self._line(helpers.store(GENERAL, root, base, _WORD))]
        snippet = self._snippet._replace(lines=(*loads, *tuple(self._snippet.lines) * self._repeats, *stores))
        warming = min(2 * nodes, _MOST_WARMING) // self._repeats + 1
        session.runner.run([(session.runner.load(snippet, 1).entry, warming)], Probe())
        note = f"it chases pointers through {nodes * len(offsets):,} cache lines, in a scattered order"
        return Arranged(snippet, self._repeats, note)

    def _array(self, size: int) -> int:
        """Its address, with room on both sides for displacements."""
        first, start = self._free, self._free + _GAP + self._stagger
        self._free = start + size + -size % _LINE
        if not self._is_low:
            self._stagger += _GAP
            self._free += _GAP + -(self._free + _GAP) % _NEAR
            try:
                self._session.runner.map(layout.Region(first, self._free - first))
            except OSError as error:
                raise Failed(str(error.strerror)) from error
        return start

    def _spare(self) -> str:
        for name in self._tracer.arch.user_code().spare_counters:
            if name not in self._taken:
                return name
        raise Unsupported("--working-set needs one more register than the code leaves free")

    def _line(self, instruction: Instruction) -> Line:
        return Line(load_codec(self._tracer.arch.name).encode(instruction), "(place)", instruction)


def _ring(start: int, nodes: int) -> bytes:
    """Cache lines, each of whose words point to the next of one cycle through them all."""
    mask = (1 << (nodes - 1).bit_length()) - 1

    def after(node: int) -> int:
        while (node := (node * _MULTIPLIER + _INCREMENT) & mask) >= nodes:
            pass
        return start + node * _LINE

    following, words = array("Q", map(after, range(nodes))), array("Q", bytes(nodes * _LINE))
    for word in range(_LINE // _WORD):
        words[word :: _LINE // _WORD] = following
    return words.tobytes()
