"""A user's own code, in cycles or uops an iteration."""

import signal
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyexegesis.arch import layout
from pyexegesis.code.snippet import may_reload
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.code.user.snippet import UserSnippet
from pyexegesis.code.user.state import IN_CACHE
from pyexegesis.codec.forms import load_forms
from pyexegesis.core.measurement import Bound
from pyexegesis.core.observation import Observation
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.sampling import AMPLE_BODY_CYCLES, BODY, Estimate
from pyexegesis.measure.session import Session, rounded
from pyexegesis.measure.user_lines import describe_lines, try_first
from pyexegesis.measure.walks import walk_cycles, with_few_reloads

if TYPE_CHECKING:
    from pyexegesis.measure.working_set import Arranged

_AMPLE_LINES = 1000  # as long as the longest body, so repeating it would only cost time
# Bytes round a pointer to write first. Pages that were never written are all one page to the cache.
_TOUCHED_ABOVE, _TOUCHED_BELOW = layout.MIB, 4096
_MAY_BE_LEARNT = "a predictor may learn its branches on so little data; written as a loop, it gets more"


class StraightCode(NamedTuple):
    """Code that is repeated back to back."""

    user: UserSnippet
    inputs: Inputs = Inputs()

    @property
    def asm(self) -> tuple[str, ...]:
        return self.user.snippet.asm

    def describe(self, session: Session, blank: Observation) -> Observation:
        seen = describe_lines(session, blank, self.user.snippet.lines)
        return seen._replace(initial_values=self.user.initial_values, notes=tuple(self.user.notes))

    def measure(self, session: Session, planned: Observation) -> Observation:
        """Latency and inverse throughput are one experiment here: the code is timed as it was written."""
        try:
            self._prepare(session)
            if planned.mode != "uops" and (arranged := self._arranged(session)):
                trip, iterations, note = arranged
                notes = [each for each in planned.notes if IN_CACHE not in each]
                estimate = session.sampler.cycles(trip, len(trip.lines)).per(iterations)
                return session.measured(planned._replace(notes=(*notes, note)), estimate, "exact")
            if planned.mode != "uops":
                bound: Bound = "upper" if self.user.walks_on else "exact"
                if bound == "exact" and self._branches_on_data:
                    return session.measured(planned, self._cycles(session), "lower", [_MAY_BE_LEARNT])
                return session.measured(planned, self._cycles(session), bound, self._advice(planned))

            from pyexegesis.measure.uops.experiment import UopsExperiment

            return session.experiment(UopsExperiment).measure_snippet(planned, self.user.snippet)
        except Failed as error:
            if error.signal != signal.SIGSEGV or not (walks := self.user.declared_walks):
                raise Failed(self._explained(error, session)) from error
        # llvm-exegesis runs a set number of copies, and its files map just enough for those.
        snippet = self.user.snippet._replace(rewound=(*self.user.snippet.rewound, *walks))
        note = (
            f"the walk left its memory, so the loop sets {', '.join(walks)} back, and it stays in the cache"
        )
        shorter = StraightCode(self.user._replace(snippet=snippet, declared_walks=()))
        return shorter.measure(session, planned._replace(notes=(*planned.notes, note)))

    def count_events(self, session: Session, events: Sequence[str]) -> Mapping[str, float]:
        if not self.inputs.working_set:
            return session.count_events(self.user.snippet, events)
        session.runner.unmap()
        trip, iterations, _ = self._arranged(session) or (self.user.snippet, 1, "")
        counts = session.count_events(trip, events, len(trip.lines) if iterations > 1 else BODY)
        return {name: rounded(count / iterations) for name, count in counts.items()}

    @property
    def _branches_on_data(self) -> bool:
        """Whether it walks through the user's data, which may send its branches both ways."""
        opcodes = [line.instruction.opcode for line in self.user.snippet.lines if line.instruction]
        is_varied = self.inputs.data not in (None, "zero") and bool(self.user.snippet.rewound)
        return is_varied and any("branch" in each.traits for each in opcodes)

    def _arranged(self, session: Session) -> "Arranged | None":
        if not self.inputs.working_set:
            return None
        from pyexegesis.measure.working_set import WorkingSet

        return WorkingSet(session, self.user.snippet, self.inputs).arranged()

    def _advice(self, planned: Observation) -> list[str]:
        """Whoever times one instruction most likely wants what `--form` gives."""
        if self.inputs.working_set:
            return ["its addresses do not move, so --working-set changes nothing"]
        first, *others = self.user.snippet.lines
        if others or not first.instruction:
            return []
        form = load_forms(planned.arch).form(first.instruction.opcode.name)
        return [
            "the value is cycles an iteration of this text, repeated back to back; for the instruction's "
            f"latency and throughput, use --mode all --form '{form or first.instruction.opcode.mnemonic}'"
        ]

    def _cycles(self, session: Session) -> Estimate:
        snippet = self.user.snippet
        alone = session.sampler.cycles(snippet, len(snippet.lines))
        if alone.value > AMPLE_BODY_CYCLES or len(snippet.lines) >= _AMPLE_LINES:
            return alone
        if snippet.rewound:
            return walk_cycles(session.sampler, snippet, session.host_generator.target.harness)
        best = best_cycles(session.sampler, snippet)
        return with_few_reloads(session.sampler, snippet, best) if may_reload(snippet.lines) else best

    def _prepare(self, session: Session) -> None:
        """Bring in the memory that it may reach, and see that it can run back to back."""
        runner, snippet = session.runner, self.user.snippet
        # Where the kernel cannot stop a system call, one that can be seen is not run.
        if (call := self.user.system_call) and (cause := runner.unconfined_because):
            raise Failed(f"system call, which snippets may not make, in `{call.text}`; {cause}")
        # A walk may go downwards, or along the stack.
        below = _TOUCHED_ABOVE // 2 if snippet.rewound else _TOUCHED_BELOW
        for name, value in snippet.registers.items():
            region = layout.STACK if name in snippet.rewound and value < layout.STACK.end else layout.SCRATCH
            if region.start + below <= value <= region.end - _TOUCHED_ABOVE:
                runner.touch(value - below, below + _TOUCHED_ABOVE)
                if self.inputs.data and region is layout.SCRATCH:
                    runner.write(value - below, self.inputs.fill(below + _TOUCHED_ABOVE, value, -below))
        try_first(session, snippet, self.user.trial)

    def _explained(self, failure: Failed, session: Session) -> str:
        reason = str(failure) + (f", at {failure.pc:#x}" if failure.pc else "")
        for line in dict.fromkeys(self.user.snippet.lines) if failure.signal == signal.SIGILL else ():
            is_culprit = failure.pc is None or f"`{line.text}`" in reason
            if is_culprit and line.instruction and (missing := session.host.missing(line.instruction.opcode)):
                return f"{reason}; {line.instruction.opcode.name} {missing}"
        if failure.signal == signal.SIGILL and failure.pc is None and "being set" in reason:
            return f"{reason}; {session.host.name} lacks one of {', '.join(self.user.snippet.registers)}"
        return reason
