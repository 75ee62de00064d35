"""What the experiments on a whole core share: a sampler that refuses spoilt values, and calibrations."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from pyexegesis.arch import layout, load_arch
from pyexegesis.arch.core_probes import Fragment
from pyexegesis.arch.target import Unsupported
from pyexegesis.code.generate.mixes import Mixer, Stream
from pyexegesis.code.snippet import Memory, Snippet
from pyexegesis.core.measurement import Bound
from pyexegesis.isa import Instruction, Line
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.sampling import DISTURBANCES, Estimate, Sampler
from pyexegesis.measure.session import Session
from pyexegesis.measure.uops.padding import FEW_COPIES, Padding

# A count, a width or a latency is whole. This is twice what separate runs of one loop differ by.
WHOLE = 0.04
CHAIN_BODY = 120  # instructions: a chain hides the loop's branch at any length
_COPIES = 12  # enough chains to fill any set of ports

_Value = TypeVar("_Value")


class Unsettled(Failed):
    """There is a value to be had, and this try did not get it."""


class Reading(NamedTuple):
    """One fact. True and false are 1 and 0."""

    value: float
    uncertainty: float = 0.0
    bound: Bound = "exact"
    note: str = ""  # for a bound, why it is one
    lines: Sequence[Line] = ()  # of the loop that showed it, each once
    instructions: Sequence[Instruction] = ()  # that a model is asked about
    related: Mapping[str, float | str] = {}
    name: str | None = None  # where the task's own is not the one to show


class QuietSampler(Sampler):
    """It gives no estimate that another thread or process has spoilt, so none is built on one."""

    def cycles(self, *arguments: Any, **options: Any) -> Estimate:
        estimate = super().cycles(*arguments, **options)
        if cause := self.doubt or (estimate.unstable in DISTURBANCES and estimate.unstable):
            raise Unsettled(cause)
        return estimate


class CoreExperiment:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.generator = session.host_generator
        self.probes = load_arch(session.host.arch).core_probes(session.host.name, session.host.features)
        self.sampler = QuietSampler(session.sampler.meter, session.sampler.power)
        self.mixer = Mixer(self.generator)
        self.plain = self.copies(self.generator.target.one_cycle_chain.opcode.name, most=FEW_COPIES)
        self.waits_until = math.inf  # for a busy sibling, in work that has no time limit of its own
        self._known: dict[object, Any] = {}

    @cached_property
    def padding(self) -> Padding:
        return Padding(self.sampler, self.mixer, self.plain)

    def once(self, measure: Callable[..., _Value], *arguments: object) -> _Value:
        """`measure` of this experiment and the arguments, which is kept if it succeeds."""
        if (key := (measure, *arguments)) not in self._known:
            self._known[key] = measure(self, *arguments)
        value: _Value = self._known[key]
        return value

    def copies(
        self, opcode: str, taken: frozenset[str] = frozenset(), most: int = _COPIES, lane: int = 1
    ) -> Stream:
        if copies := self.mixer.copies(self.generator.isa.opcode(opcode), taken, most, lane):
            return copies
        raise Unsupported(f"there are no copies of {opcode} to be had on this core")

    def snippet(self, fragment: Fragment) -> Snippet:
        for opcode in {each.opcode for each in fragment.instructions}:
            if missing := self.generator.processor.missing(opcode):
                raise Unsupported(f"{opcode.name} {missing}")
        lines = tuple(map(self.generator.line, fragment.instructions))
        memory = (Memory(layout.DATA, fragment.memory),) if fragment.memory else ()
        return Snippet(lines, fragment.registers, self.generator.target.counter, memory)

    def latency(self, fragment: Fragment, body: int = CHAIN_BODY) -> Estimate:
        """Of a chain. A busy sibling can add a whole cycle to one, so this too waits for a quiet core."""
        estimate = self.sampler.cycles(self.snippet(fragment), body)
        if estimate.unstable:
            raise Unsettled(estimate.unstable)
        return estimate

    def rate(self, snippet: Snippet, count: int) -> float:
        """How many a cycle, of the `count` things that an iteration holds."""
        return count / best_cycles(self.sampler, snippet, count).value


def whole(value: float, tolerance: float = WHOLE) -> int | None:
    """The whole number that it is within this share of, if there is one."""
    return round(value) if abs(value - round(value)) <= tolerance * round(value) else None
