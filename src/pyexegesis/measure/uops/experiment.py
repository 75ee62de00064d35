"""The uops and ports of an opcode or a snippet, by whatever the meter offers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from pyexegesis.arch.base import Unsupported, Usage
from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.generate.generator import Built, Generator
from pyexegesis.code.generate.mixes import Mixer, Stream
from pyexegesis.code.snippet import Snippet
from pyexegesis.core.measurement import Bound
from pyexegesis.core.ports import SURVEY
from pyexegesis.isa import Opcode
from pyexegesis.measure.meter import UOPS
from pyexegesis.measure.outcome import Outcome, rounded
from pyexegesis.measure.sampling import DISTURBANCES, Estimate
from pyexegesis.measure.uops.counting import Count, TimedCounter
from pyexegesis.measure.uops.port_map import PortMaps
from pyexegesis.measure.uops.ports import Disturbed, PortFinder
from pyexegesis.measure.uops.subject import Subject, opcode_subject, snippet_subject
from pyexegesis.measure.uops.totals import Totals, measure_totals

if TYPE_CHECKING:
    from pyexegesis.measure.session import Session

# Few enough to leave registers for the blockers.
_COPIES = 6


class Finding(NamedTuple):
    """For one copy of an opcode, or one pass of a snippet."""

    estimate: Estimate
    bound: Bound
    ports: Mapping[str, float] | None
    notes: Sequence[str]
    details: Mapping[str, Any]


class Uops:
    def __init__(self, session: "Session") -> None:
        self._generator = generator = session.generator
        # Fillers and blockers are instruments, so they may use all that the host has. A meter that is
        # passed in stands for the chosen processor.
        if session.host is not session.processor and not session.settings.meter:
            generator = Generator(session.host, session.settings.seed)
        self.mixer = Mixer(generator)
        self._sampler = session.sampler
        plain = self._copies_of(generator.target.one_cycle_chain.opcode)
        self.timed = TimedCounter(self._sampler, self.mixer, plain)
        self.port_maps = PortMaps(session, self._sampler, self.mixer, self.timed)
        self._ports = PortFinder(self._sampler, self.mixer, self.port_maps)

    def measure(self, opcode: Opcode, usages: Sequence[Usage]) -> Outcome:
        built = self._build(opcode, usages)
        found = self._find(opcode_subject(self._generator, self.mixer, built))
        return Outcome(built, found.estimate, found.bound, None, found.notes, found.ports, found.details)

    def measure_snippet(self, snippet: Snippet) -> Finding:
        return self._find(snippet_subject(self.mixer, snippet))

    def _build(self, opcode: Opcode, usages: Sequence[Usage]) -> Built:
        # Of the ways to run a store that bypasses the caches, the last waits least for memory.
        plan = self._generator.copies(usages[-1 if usages[0].leaves_core else 0], Cut.NEEDED, _COPIES)
        return self._generator.build(plan, opcode)

    def _find(self, subject: Subject) -> Finding:
        sampler = self._sampler
        disturbances = sampler.disturbances
        totals = measure_totals(sampler, self.timed, subject)
        count = totals.uop_count
        if count.is_only_a_ceiling and len(subject.opcodes) > 1:
            count = self._sum_of_parts(subject) or count
        is_disturbed = sampler.disturbances != disturbances and UOPS not in sampler.meter.events
        unstable = sampler.doubt or (sampler.disturbed_by if is_disturbed else count.unstable)
        return self._with_ports(subject, totals._replace(uop_count=count._replace(unstable=unstable)))

    def _with_ports(self, subject: Subject, totals: Totals) -> Finding:
        count = totals.uop_count
        try:
            if count.unstable in DISTURBANCES:
                raise Disturbed
            usage, notes = self._ports.find(subject, totals)
        except Disturbed:
            usage, notes = None, ["no port sets: another thread used the core"]
            # Unstable records are measured again. A counter's values stand, as it counts one thread.
            if UOPS not in self._sampler.meter.events:
                count = count._replace(unstable=count.unstable or self._sampler.disturbed_by)
        details: dict[str, Any] = {"uop_kind": self._kind, "uop_methods": list(count.methods)}
        ports = None
        if usage:
            # An empty mapping says that it uses no port, which takes a try of every set.
            ports = usage.uops if usage.uops or not usage.untried else None
            details |= {"port_kind": "confined", "port_sets": usage.uops, "confined_uops": usage.confined}
            details |= {SURVEY: usage.survey} if usage.survey else {}
        if totals.issued:
            ports = {name: rounded(value) for name, value in totals.issued.items()}
            is_inflated = subject.helpers or subject.wrappers is not None
            details |= {"port_kind": "counted", "port_bound": "upper" if is_inflated else "exact"}
            if usage and usage.uops:
                terms = [f"{uops}*{name}" for name, uops in usage.uops.items()]
                notes.insert(0, f"port sets: {' + '.join(terms)}")
        estimate = Estimate(count.uops, count.uncertainty, count.readings, count.unstable, totals.validation)
        if count.bounded:
            return Finding(estimate, "upper", ports, [count.bounded, *notes], details)
        return Finding(estimate, "exact", ports, notes, details)

    def _sum_of_parts(self, subject: Subject) -> Count | None:
        """For straight-line code that is too long for the reorder buffer."""
        lines = subject.stream.snippet.lines
        # A line with a prefix or an unusual encoding is not what its opcode alone would be.
        is_plain = all(
            line.instruction and self._generator.line(line.instruction) == line for line in {*lines}
        )
        if subject.branches or not is_plain:
            return None
        uops = 0.0
        for opcode, times in Counter(subject.opcodes).items():
            try:
                built = self._build(opcode, self._generator.usages(opcode))
            except Unsupported:
                return None
            totals = measure_totals(
                self._sampler, self.timed, opcode_subject(self._generator, self.mixer, built)
            )
            uops += times * totals.uop_count.uops
        why = "it is too long to count whole, so this is the sum over its opcodes, each measured apart"
        return Count(uops, 0, [uops], ["sum of opcodes"], why)

    @cached_property
    def _kind(self) -> str:
        """Timing counts dispatch slots. A counter's kind shows in what it makes of a fused instruction."""
        if UOPS not in self._sampler.meter.events:
            return "dispatched"
        fused = self._copies_of(self._generator.isa.opcode(self._generator.target.uop_probes.fused))
        uops = self._sampler.count(fused.snippet, [UOPS]).median(UOPS) / len(fused.units)
        return "executed" if uops > 1.5 else "dispatched"

    def _copies_of(self, opcode: Opcode) -> Stream:
        copies = self.mixer.copies(opcode, frozenset(), _COPIES)
        assert copies
        return copies


def open_experiment(session: "Session") -> Uops:
    return Uops(session)
