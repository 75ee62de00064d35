"""Reviewed results, with what is known of where they came from."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pyexegesis.core.findings import RecordKey
from pyexegesis.validate.history.runs import Run
from pyexegesis.validate.review import Review


class Results(NamedTuple):
    review: Review
    name: str  # the files, or the run
    options: Mapping[str, Any] = {}  # as the run was given them; `model` is the file that judged them
    run: Run | None = None
    history: Sequence[Run] = ()  # the latest finished runs on these CPUs, up to this one
    trends: Mapping[
        RecordKey, Sequence[float | None]
    ] = {}  # in those runs, for records whose findings changed
    files: Sequence[str] = ()  # that they were read from

    @property
    def inputs(self) -> list[str]:
        """The files that no report of these results may replace."""
        named = [
            self.options.get(name) for name in ("opcodes_file", "snippet", "model", "tables", "accepted")
        ]
        return [*self.files, *filter(None, named)]
