"""The uops and ports of an opcode or a snippet, by whatever the meter offers."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from pyexegesis.arch import load_arch
from pyexegesis.arch.target import GENERAL, Unsupported, Usage
from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.generate.generator import Built
from pyexegesis.code.generate.mixes import Mixer, Stream
from pyexegesis.code.snippet import Snippet
from pyexegesis.core.observation import Observation, Ports, UopKind
from pyexegesis.core.ports import usage_text
from pyexegesis.isa import Opcode
from pyexegesis.measure.meter import UOPS
from pyexegesis.measure.sampling import DISTURBANCES, Estimate
from pyexegesis.measure.session import Session, rounded
from pyexegesis.measure.uops.counting import Count, TimedCounter
from pyexegesis.measure.uops.padding import FEW_COPIES
from pyexegesis.measure.uops.port_map import PortMaps
from pyexegesis.measure.uops.ports import DISTURBED, PortFinder
from pyexegesis.measure.uops.subject import Subject, measure_totals, opcode_subject


class UopsExperiment:
    def __init__(self, session: Session) -> None:
        self._session, self._generator, self._sampler = session, session.generator, session.sampler
        self.mixer = Mixer(session.host_generator)
        plain = self._copies_of(session.host_generator.target.one_cycle_chain.opcode)
        self.timed = TimedCounter(self._sampler, self.mixer, plain)
        self.port_maps = PortMaps(session, self.mixer, self.timed)
        self._ports = PortFinder(self._sampler, self.mixer, self.port_maps)

    def measure(self, opcode: Opcode, usages: Sequence[Usage], known_uops: int = 0) -> Observation:
        """With `known_uops`, only the ports are wanted, and the observation may have no value."""
        built = self._build(opcode, usages)
        subject = opcode_subject(self._generator, self.mixer, built)
        seen = self._observe(
            self._session.planned(built, "uops"), subject, 0 if built.helpers else known_uops
        )
        return seen if seen.uop_methods else seen._replace(value=None)

    def measure_snippet(self, planned: Observation, snippet: Snippet) -> Observation:
        opcodes = [line.instruction.opcode for line in snippet.lines if line.instruction]
        return self._observe(planned, Subject(self.mixer.stream(snippet), opcodes))

    def _build(self, opcode: Opcode, usages: Sequence[Usage]) -> Built:
        # Of the ways to run a store that bypasses the caches, the last waits least for memory.
        usage = usages[-1 if usages[0].leaves_core else 0]
        # Each copy has its own results, and blockers need general registers too.
        results = sum(
            slot.file == GENERAL and bool(slot.destination and slot.operands) for slot in usage.slots
        )
        plan = self._generator.copies(usage, Cut.NEEDED, FEW_COPIES // max(results, 1))
        return self._generator.build(plan, opcode)

    def _observe(self, planned: Observation, subject: Subject, known_uops: int = 0) -> Observation:
        sampler = self._sampler
        disturbances = sampler.disturbances
        totals = measure_totals(sampler, self.timed, subject, known_uops)
        if totals.uop_count.is_only_a_ceiling and len(subject.opcodes) > 1:
            totals = totals._replace(uop_count=self._sum_of_parts(subject) or totals.uop_count)
        count = totals.uop_count
        # An unstable value is measured again. A counter's stands, as it counts one thread.
        is_timed = UOPS not in sampler.meter.events
        is_disturbed = is_timed and sampler.disturbances != disturbances
        unstable = sampler.doubt or (sampler.disturbed_by if is_disturbed else count.unstable)
        ports, notes = (None, [DISTURBED]) if unstable in DISTURBANCES else self._ports.find(subject, totals)
        if is_timed and DISTURBED in notes:
            unstable = unstable or sampler.disturbed_by
        if totals.issued:
            planned = planned._replace(
                port_counts={name: each.counts for name, each in sampler.meter.claims.items()}
            )
            if ports and ports.sets:
                notes.insert(0, "port sets: " + usage_text(ports.sets))
            ports = (ports or Ports())._replace(
                uops={name: rounded(value) for name, value in totals.issued.items()},
                kind="counted",
                bound="upper" if subject.helpers or subject.wrappers is not None else "exact",
            )
        planned = planned._replace(uop_kind=self.kind, uop_methods=tuple(count.methods), ports=ports)
        estimate = Estimate(count.uops, count.uncertainty, count.readings, unstable, totals.validation)
        if count.bounded:
            return self._session.measured(planned, estimate, "upper", [count.bounded, *notes])
        return self._session.measured(planned, estimate, "exact", notes)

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
    def kind(self) -> UopKind:
        """Timing counts dispatch slots. A counter's kind shows in what it makes of a fused instruction."""
        if UOPS not in self._sampler.meter.events:
            return "dispatched"
        isa = self._generator.isa
        fused = self._copies_of(isa.opcode(load_arch(isa.arch).fused_opcode))
        uops = self._sampler.count(fused.snippet, [UOPS]).median(UOPS) / len(fused.units)
        return "executed" if round(uops) > 1 else "dispatched"

    def _copies_of(self, opcode: Opcode) -> Stream:
        copies = self.mixer.copies(opcode, frozenset(), FEW_COPIES)
        assert copies
        return copies
