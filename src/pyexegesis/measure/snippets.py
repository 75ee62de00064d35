"""A user's own code, in cycles or uops a pass."""

import signal
from functools import cache
from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.base import Probe
from pyexegesis.code.generate.generator import target_for
from pyexegesis.code.user.snippet import UserSnippet
from pyexegesis.core.measurement import Measurement, Mode
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.outcome import rounded
from pyexegesis.measure.sampling import Estimate
from pyexegesis.measure.session import Session
from pyexegesis.measure.walks import walk_cycles

# Beside a pass this long, the loop's own branch is lost in the noise and copies would only cost time.
_LONG_PASS_CYCLES = 2000
_LONG_PASS_LINES = 1000
# Bytes round a pointer to write first. Pages that were never written are all one page to the cache.
_TOUCHED_ABOVE, _TOUCHED_BELOW = layout.MIB, 4096


class SnippetTask(NamedTuple):
    user: UserSnippet
    mode: Mode
    opcode: None = None

    def described(self, record: Measurement, session: Session) -> Measurement:
        snippet, text_of = self.user.snippet, cache(str)
        return record._replace(
            asm=snippet.asm,
            initial_values=self.user.initial_values,
            instructions=tuple([text_of(line.instruction) for line in snippet.lines if line.instruction]),
            notes=tuple(self.user.notes),
            details=session.code_details(snippet),
        )

    def run(self, session: Session) -> Measurement:
        record = session.record(self, "planned")
        if session.settings.dry_run:
            return record
        record = record._replace(source=session.sampler.meter.source)
        try:
            if not session.settings.meter:
                self._prepare(session)
            if self.mode == "uops":
                return self._with_uops(record, session)
            return self._with_value(record, self._cycles(session))
        except Failed as error:
            return record._replace(status="failed", reason=self._explained(error, session))

    def _with_uops(self, record: Measurement, session: Session) -> Measurement:
        from pyexegesis.measure.uops import open_experiment

        found = open_experiment(session).measure_snippet(self.user.snippet)
        return self._with_value(record, found.estimate)._replace(
            bound=found.bound,
            ports=found.ports,
            notes=(*record.notes, *found.notes),
            details={**found.details, **record.details},
        )

    def _with_value(self, record: Measurement, estimate: Estimate) -> Measurement:
        return record._replace(
            status="unstable" if estimate.unstable else "ok",
            reason=estimate.unstable,
            value=rounded(estimate.value),
            uncertainty=rounded(estimate.uncertainty),
            bound="upper" if self.user.walks_on else "exact",
            validation=estimate.validation,
            samples=tuple(map(rounded, estimate.samples)),
        )

    def _cycles(self, session: Session) -> Estimate:
        snippet = self.user.snippet
        alone = session.sampler.cycles(snippet, len(snippet.lines))
        if alone.value > _LONG_PASS_CYCLES or len(snippet.lines) >= _LONG_PASS_LINES:
            return alone
        if snippet.rewound:
            return walk_cycles(session.sampler, snippet, target_for(session.host).harness)
        return best_cycles(session.sampler, snippet)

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
        if self.user.trial:
            code, trial = self.user.trial
            runner.run([(runner.load(code, 1).entry, trial.iterations)], Probe())
            if cause := trial.fault(runner.read(trial.status_address, trial.status_bytes)):
                raise Failed(cause)

    def _explained(self, failure: Failed, session: Session) -> str:
        reason = str(failure) + (f", at {failure.pc:#x}" if failure.pc else "")
        for line in dict.fromkeys(self.user.snippet.lines) if failure.signal == signal.SIGILL else ():
            is_culprit = failure.pc is None or f"`{line.text}`" in reason
            if is_culprit and line.instruction and (missing := session.host.missing(line.instruction.opcode)):
                return f"{reason}; {line.instruction.opcode.name} {missing}"
        if failure.signal == signal.SIGILL and failure.pc is None and "being set" in reason:
            return f"{reason}; {session.host.name} lacks one of {', '.join(self.user.snippet.registers)}"
        return reason
