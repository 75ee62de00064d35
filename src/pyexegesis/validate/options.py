"""What a validation covers, and what makes it fail."""

from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.core.files import StrPath
from pyexegesis.validate.review import FailOn


class Scope(NamedTuple):
    """What to validate. Left empty, it is every opcode in every mode."""

    modes: Sequence[str] = ()
    opcodes: Sequence[str] = ()
    opcodes_file: StrPath | None = None
    all_opcodes: bool = False
    snippet: StrPath | None = None
    asm: str | None = None


class Policy(NamedTuple):
    """Where a run is kept, and what makes it fail."""

    db: StrPath | None = None
    resume: bool = False
    update_baseline: bool = False
    fail_on: FailOn = "new"
    accepted: StrPath | None = None

    @property
    def failing(self) -> FailOn:
        """What has just been made the baseline is not new."""
        return "never" if self.update_baseline and self.fail_on == "new" else self.fail_on
