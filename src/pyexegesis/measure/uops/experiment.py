"""The uops of an opcode or a snippet, by whatever the meter offers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyexegesis.generate.copies import Cut
from pyexegesis.generate.mixes import Mixer
from pyexegesis.isa import Opcode
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.outcome import Outcome
from pyexegesis.measure.sampling import Estimate
from pyexegesis.measure.uops.counting import TimedCounter
from pyexegesis.measure.uops.gauge import Gauge, Unmeasurable
from pyexegesis.targets.base import Unsupported, Usage

if TYPE_CHECKING:
    from pyexegesis.measure.session import Session


def open_experiment(session: "Session") -> "Uops":
    return Uops(session)


class Uops:
    def __init__(self, session: "Session") -> None:
        self._generator = generator = session.generator
        self._mixer = Mixer(generator)
        self._gauge = Gauge(session.sampler, generator.repeat(generator.target.nop))
        plain = self._mixer.copies(generator.target.one_cycle_chain.opcode, frozenset(), 6)
        assert plain
        self._timed = TimedCounter(self._gauge, self._mixer, plain)

    def measure(self, opcode: Opcode, usages: Sequence[Usage]) -> Outcome | Unsupported | Failed:
        plan = self._generator.copies(usages[0], Cut.NEEDED, 6)
        if isinstance(plan, Unsupported):
            return plan
        built = self._generator.build(plan, opcode)
        subject = self._mixer.strand(built.snippet, plan.copies)
        try:
            count = self._timed.count(subject, self._gauge.cycles(built.snippet) / plan.copies)
        except Unmeasurable as error:
            return error.failure
        estimate = Estimate(count.uops, count.uncertainty, count.readings, count.unstable)
        bound = count.bounded or (built.helpers and "includes its helpers")
        return Outcome(
            built,
            estimate,
            "upper" if bound else "exact",
            notes=[bound] if bound else [],
            details={"uop_kind": "dispatched", "uop_methods": list(count.methods)},
        )
