"""What snippets and blocks both need before they are timed."""

from collections.abc import Sequence
from functools import lru_cache

from pyexegesis.arch.target import Probe
from pyexegesis.arch.user_code import TrialRun
from pyexegesis.code.snippet import Snippet, code_of
from pyexegesis.codec import load_codec
from pyexegesis.core.observation import Observation
from pyexegesis.isa import Line
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.session import Session

_text_of = lru_cache(1 << 14)(str)  # compiled code repeats most of its instructions


def describe_lines(session: Session, blank: Observation, lines: Sequence[Line]) -> Observation:
    instructions = tuple([_text_of(line.instruction) for line in lines if line.instruction])
    code = code_of(lines) if session.settings.keep_code else None
    return blank._replace(instructions=instructions, code=code)


def try_first(session: Session, snippet: Snippet, trial: TrialRun | None) -> None:
    """Raises Failed for a fault that gives no signal."""
    if trial:
        runner, status = session.runner, Line(load_codec(session.host.arch).encode(trial.last))
        loop = runner.load(snippet._replace(last=(status, *snippet.last)), 1)
        runner.run([(loop.entry, trial.iterations)], Probe())
        if cause := trial.fault(runner.read(trial.status_address, trial.status_bytes)):
            raise Failed(cause)
