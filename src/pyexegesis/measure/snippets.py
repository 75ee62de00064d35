"""A user's own code, in cycles or uops a pass."""

import signal
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from pyexegesis.assemble.source import Source
from pyexegesis.files import StrPath
from pyexegesis.generate.user.snippet import UserSnippet, read_snippet
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.outcome import rounded
from pyexegesis.measure.sampling import Estimate
from pyexegesis.measure.session import Session
from pyexegesis.results.measurement import Measurement, Mode
from pyexegesis.targets import layout
from pyexegesis.targets.processor import Processor

# Beside a pass this long, the loop's own branch is lost in the noise and copies would only cost time.
_LONG_PASS_CYCLES = 2000
_LONG_PASS_LINES = 1000
_TOUCHED_BELOW = 4096  # bytes under a pointer into scratch memory
_SYSTEM_CALLS = ("SYSCALL", "SYSENTER", "INT", "SVC")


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
        for value in () if session.settings.meter else self.user.snippet.registers.values():
            if layout.DATA <= value < layout.SCRATCH.end - layout.MIB:
                session.runner.touch(value - _TOUCHED_BELOW, _TOUCHED_BELOW + layout.MIB)
        if self.mode == "uops":
            return self._with_uops(record, session)
        return self._with_value(record, self._refusal(session) or self._cycles(session), session)

    def _with_uops(self, record: Measurement, session: Session) -> Measurement:
        from pyexegesis.measure.uops import open_experiment

        found = self._refusal(session) or open_experiment(session).measure_snippet(self.user.snippet)
        if isinstance(found, Failed):
            return self._with_value(record, found, session)
        return self._with_value(record, found.estimate, session)._replace(
            bound=found.bound,
            ports=found.ports,
            notes=(*record.notes, *found.notes),
            details={**found.details, **record.details},
        )

    def _with_value(self, record: Measurement, estimate: Estimate | Failed, session: Session) -> Measurement:
        if isinstance(estimate, Failed):
            return record._replace(status="failed", reason=self._explained(estimate, session))
        return record._replace(
            status="unstable" if estimate.unstable else "ok",
            reason=estimate.unstable,
            value=rounded(estimate.value),
            uncertainty=rounded(estimate.uncertainty),
            bound="exact",
            validation=estimate.validation,
            samples=tuple(map(rounded, estimate.samples)),
        )

    def _cycles(self, session: Session) -> Estimate | Failed:
        snippet = self.user.snippet
        alone = session.sampler.cycles(snippet, len(snippet.lines))
        if (
            isinstance(alone, Failed)
            or alone.value > _LONG_PASS_CYCLES
            or len(snippet.lines) >= _LONG_PASS_LINES
        ):
            return alone
        return best_cycles(session.sampler, snippet)

    def _refusal(self, session: Session) -> Failed | None:
        """Where the kernel cannot stop a system call, one that can be seen is not run."""
        if not session.settings.meter and (cause := session.runner.unconfined_because):
            for line in self.user.snippet.lines:
                if line.instruction and line.instruction.opcode.name in _SYSTEM_CALLS:
                    return Failed(f"system call, which snippets may not make, in `{line.text}`; {cause}")
        return None

    def _explained(self, failure: Failed, session: Session) -> str:
        reason = failure.reason + (f", at {failure.pc:#x}" if failure.pc else "")
        for line in dict.fromkeys(self.user.snippet.lines) if failure.signal == signal.SIGILL else ():
            is_culprit = failure.pc is None or f"`{line.text}`" in reason
            if is_culprit and line.instruction and (missing := session.host.missing(line.instruction.opcode)):
                return f"{reason}; {line.instruction.opcode.name} {missing}"
        if failure.signal == signal.SIGILL and failure.pc is None and "being set" in reason:
            return f"{reason}; {session.host.name} lacks one of {', '.join(self.user.snippet.registers)}"
        return reason


def snippet_tasks(
    processor: Processor, modes: Iterable[Mode], snippet: StrPath | None, asm: str | None
) -> list[SnippetTask]:
    """Latency and inverse throughput are one experiment here: the code is timed as it was written."""
    user = read_snippet(Source.of(snippet, asm), processor)
    return [SnippetTask(user, mode) for mode in modes]
