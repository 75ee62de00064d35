"""A block, timed as it is repeated back to back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.arch.target import Unsupported
from pyexegesis.code.snippet import Snippet
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.core.measurement import Bound
from pyexegesis.core.observation import Observation
from pyexegesis.isa import Line
from pyexegesis.measure.blocks.aliasing import Aliasing, Overlap
from pyexegesis.measure.blocks.arena import PAGE_BITS
from pyexegesis.measure.blocks.block import Block
from pyexegesis.measure.blocks.setup import Search, Setup
from pyexegesis.measure.blocks.tracer import Tracer
from pyexegesis.measure.bodies import SAME
from pyexegesis.measure.sampling import BODY, Estimate, Sampler
from pyexegesis.measure.session import Session
from pyexegesis.measure.user_lines import describe_lines, try_first
from pyexegesis.measure.walks import fenced_with_few_reloads, with_few_reloads, without_loop

MAY_ALIAS = "a false store-to-load dependency cannot be ruled out"
_PAGE = 1 << PAGE_BITS
_LEAST_DATA_BYTES = 61 * _PAGE  # so that neighbouring pointers find different bytes
_SHOWN_WORDS = 16  # of memory, among the initial values
_AMPLE_BODY = BODY // 2  # instructions, beside which the loop's own are lost

# Instructions: what any loop buffer or uop cache holds, and enough of a slow block to hide the loop.
_SHORT_BODY, _SLOW_BODY, _SLOW_CYCLES = 160, 48, 4
_MOST_RUNS = 5  # of one body, where they scatter
# Each block is read in one process, and within milliseconds. Two such readings differ by up to this much.
_LEAST_UNCERTAINTY = 0.015


def block_data(inputs: Inputs) -> bytes | None:
    """What `--data` asks for, in whole pages."""
    if inputs.data in (None, "zero"):
        return None
    size = len(inputs.content or b"")
    return inputs.fill(max(size + -size % _PAGE, _LEAST_DATA_BYTES))


class BlockCode(NamedTuple):
    lines: tuple[Line, ...]
    data: bytes | None = None  # whole pages of it, to repeat through memory; None for zeros

    @property
    def asm(self) -> tuple[str, ...]:
        return tuple([line.text for line in self.lines])

    def describe(self, session: Session, blank: Observation) -> Observation:
        seen = describe_lines(session, blank, self.lines)
        return seen if self.lines else seen._replace(status="failed", reason="the block has no bytes")

    def measure(self, session: Session, planned: Observation) -> Observation:
        tracer = session.experiment(Tracer)
        block, setup, overlaps, doubts = self._set_up(session)
        snippet, notes = setup.snippet, self._notes(tracer, block, setup, doubts)
        values = {name: hex(value) for name, value in snippet.registers.items()}
        for address, word in list(setup.words.items())[:_SHOWN_WORDS]:
            values[f"[{address:#x}]"] = hex(int.from_bytes(word, "little"))
        planned = planned._replace(initial_values=values, notes=tuple(notes))
        try_first(session, snippet, tracer.arch.user_code().trial_run(self.lines))
        if planned.mode == "uops":
            return self._uops(session, planned, setup)
        is_bound = (setup.walks and setup.repeats == 1) or _across_pages(block, setup)
        bound: Bound = "upper" if is_bound else "exact"
        return session.measured(planned, self._cycles(session, block, setup, overlaps), bound)

    def count_events(self, session: Session, events: Sequence[str]) -> Mapping[str, float]:
        setup = self._set_up(session)[1]
        body = setup.repeats * len(self.lines) if setup.walks else BODY
        return session.count_events(setup.snippet, events, body)

    def _set_up(self, session: Session) -> tuple[Block, Setup, set[Overlap], list[Overlap]]:
        tracer = session.experiment(Tracer)
        block = Block(self.lines, tracer, session.host)
        search = Search(block, tracer, self.data)
        setup, overlaps, doubts = Aliasing(search, self.data is not None).least(search.first())
        if setup.trace.failure:
            raise setup.trace.failure
        return block, setup, overlaps, doubts

    def _cycles(self, session: Session, block: Block, setup: Setup, overlaps: set[Overlap]) -> Estimate:
        sampler, snippet, repeats = session.sampler, setup.snippet, setup.repeats
        body = repeats * len(self.lines)
        if not setup.walks:
            return _best_body(sampler, snippet, BODY, overlaps)
        if repeats == 1:
            return sampler.cycles(snippet, body)
        # Setting a walk back cuts a chain that runs through the memory, and trips would then overlap.
        links = {each.load: [each.store] for each in overlaps if each.is_exact and each.is_later}
        if snippet.last or any(block.origins.drifts(load, links) for load in links):
            fence = session.experiment(Tracer).fence
            return fenced_with_few_reloads(sampler, snippet._replace(last=snippet.last or (fence,)), repeats)
        if body >= _AMPLE_BODY:
            return _best_body(sampler, snippet, body, overlaps)
        return without_loop(sampler, snippet, sampler.cycles(snippet, body), repeats)

    def _uops(self, session: Session, planned: Observation, setup: Setup) -> Observation:
        from pyexegesis.measure.uops.experiment import UopsExperiment

        arena = session.experiment(Tracer).arena
        # That experiment makes loops of its own lengths, and keeps values in the scratch memory.
        is_short = setup.walks and setup.repeats * len(self.lines) < _AMPLE_BODY
        if setup.snippet.last or is_short or (setup.walks and (arena.granules or setup.words)):
            raise Unsupported("its addresses move too far for the loops that count uops; try --asm")
        arena.spoil()
        return session.experiment(UopsExperiment).measure_snippet(planned, setup.snippet)

    def _notes(self, tracer: Tracer, block: Block, setup: Setup, doubts: Sequence[Overlap]) -> list[str]:
        def text(access: int) -> str:
            return self.lines[block.origins.positions[access]].text

        snippet = setup.snippet
        notes = tracer.arch.user_code().reload(self.lines, snippet.registers, ())[1]
        if tracer.arena.granules:
            notes.append("it computes addresses of its own, and memory is mapped there")
        for position in setup.choice.moved:
            notes.append(f"`{self.lines[position].text}` has another displacement: its own cannot be mapped")
        if setup.walks and setup.repeats == 1:
            notes.append("it cannot run twice in a row, so the value includes setting its addresses back")
        elif setup.walks and any(places[1:] for places in setup.reached):
            notes.append(f"its addresses move, and are set back after {setup.repeats} iterations")
        for access in _across_pages(block, setup)[:1]:
            notes.append(f"`{text(access)}` crosses a page at the address that the block gives it")
        if doubts:
            store, load, is_exact, _ = max(doubts, key=lambda each: each.is_exact)
            how = "what" if is_exact else "at the same place in a page as"
            notes.append(f"{MAY_ALIAS}: `{text(load)}` loads {how} `{text(store)}` stores")
        return notes


def _across_pages(block: Block, setup: Setup) -> list[int]:
    """The accesses that mostly do. That takes many cycles, and comes of being repeated on made-up data."""
    accesses = block.origins.accesses
    trip = setup.trace.addresses[-setup.repeats * len(accesses) :]
    return [
        number
        for number, access in enumerate(accesses)
        if (access.loads or access.stores) and not access.is_unbounded
        if 2 * sum(at % _PAGE + access.size > _PAGE for at in trip[number :: len(accesses)]) > setup.repeats
    ]


def _best_body(sampler: Sampler, snippet: Snippet, longest: int, overlaps: set[Overlap]) -> Estimate:
    best = _better_body(sampler, snippet, longest)
    return with_few_reloads(sampler, snippet, best) if overlaps else best


def _better_body(sampler: Sampler, snippet: Snippet, longest: int) -> Estimate:
    """The faster of a short and a long body. Each run lies at another address.

    `best_cycles` also looks for a lucky pattern of contention, which takes several times as many runs.
    """
    first = sampler.cycles(snippet, min(_SHORT_BODY, longest))
    other = _SLOW_BODY if first.value > _SLOW_CYCLES * len(snippet.lines) else longest
    by_body = {min(_SHORT_BODY, longest): [first]}
    by_body.setdefault(other, []).append(sampler.cycles(snippet, other))
    runs = sorted([run for each in by_body.values() for run in each], key=_rank)
    gap = abs(runs[-1].value - runs[0].value)
    if gap > SAME * runs[0].value and not all(run.unstable for run in runs):
        while True:
            body, runs = min(by_body.items(), key=lambda item: _rank(_median(item[1])))
            values = sorted(run.value for run in runs)
            if len(runs) == _MOST_RUNS or (len(runs) > 1 and values[-1] < values[0] * (1 + SAME)):
                break
            runs.append(sampler.cycles(snippet, body))
        gap = abs(_median(by_body[other]).value - _median(by_body[min(_SHORT_BODY, longest)]).value)
    found = _median(runs)
    spread = max(abs(run.value - found.value) for run in runs if not run.unstable or found.unstable)
    return found._replace(
        uncertainty=max(found.uncertainty, spread, gap / 2, _LEAST_UNCERTAINTY * found.value),
        samples=[sample for run in runs for sample in run.samples],
    )


def _median(runs: Sequence[Estimate]) -> Estimate:
    """Of two, the lower, since noise only adds."""
    return sorted(runs, key=_rank)[(len(runs) - 1) // 2]


def _rank(run: Estimate) -> tuple[bool, float]:
    return bool(run.unstable), run.value
