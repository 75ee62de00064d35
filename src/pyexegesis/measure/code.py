"""The seam by which any piece of a user's code, straight or a loop, is measured."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from pyexegesis.core.measurement import Mode
from pyexegesis.core.observation import Observation, subject_of
from pyexegesis.measure.session import Session


class Code(Protocol):
    """It is pickled for the workers. Its methods raise Unsupported or Failed with the reason."""

    @property
    def asm(self) -> tuple[str, ...]:
        """One iteration. It is what identifies the code in a baseline."""

    def describe(self, session: Session, blank: Observation) -> Observation:
        """Adds what is known without running it, and raises nothing."""

    def measure(self, session: Session, planned: Observation) -> Observation:
        """One reading in this process: uops an iteration in that mode, and otherwise cycles."""

    def count_events(self, session: Session, events: Sequence[str]) -> Mapping[str, float]:
        """Perf events an iteration. It is called after `measure`."""


class Piece(NamedTuple):
    """A loop, marked region, block or variant."""

    name: str
    code: Code
    function: str | None = None
    is_repeated: bool = True  # in several processes


class CodeTask(NamedTuple):
    piece: Piece
    mode: Mode
    occurrence: int = 0  # how many pieces before it have the same text
    events: tuple[str, ...] = ()
    reference: "CodeTask | None" = None  # the first variant, to compare it with
    placement: int = 0  # bytes by which this reading's code is moved
    is_patient: bool = True  # False if an earlier process has waited in vain for a quiet core
    opcode: None = None

    @property
    def subject(self) -> str:
        return subject_of(self.piece.code.asm, self.occurrence)

    def describe(self, session: Session) -> Observation:
        name, code, function, _ = self.piece
        blank = session.blank(None, self.mode)
        return code.describe(
            session, blank._replace(name=name, function=function, occurrence=self.occurrence, asm=code.asm)
        )

    def run(self, session: Session) -> Observation:
        planned, code = self.describe(session), self.piece.code
        if session.settings.dry_run or planned.status != "planned":
            return planned
        if self.piece.is_repeated:
            session.runner.clear()
            session.runner.placement = self.placement
        if not self.is_patient:
            session.sampler.stop_waiting()
        seen = code.measure(session, planned)
        return seen._replace(events=code.count_events(session, self.events)) if self.events else seen
