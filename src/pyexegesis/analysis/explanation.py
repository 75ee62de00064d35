"""Why measured code takes its cycles, by a measured model."""

from typing import Any

from pyexegesis.analysis.assessment import compared
from pyexegesis.analysis.verdicts.snippets import instructions_of
from pyexegesis.core.observation import Observation
from pyexegesis.model.models import ModelSet
from pyexegesis.model.sequence import steady_state
from pyexegesis.tables import load_isa

_KEPT = (
    "cycles",
    "bottleneck",
    "chain",
    "pressure",
    "next_bottleneck",
    "next_cycles",
    "hidden_chains",
    "borrowed",
)


def explanation(seen: Observation, models: ModelSet) -> dict[str, Any] | None:
    """`explains` is whether it predicts the cycles that were measured. None if no one path was timed."""
    if seen.mode == "uops" or seen.value is None or not seen.instructions:
        return None
    isa = load_isa(seen.arch)
    instructions = instructions_of(seen, isa)
    branches = any("branch" in each.opcode.traits for each in instructions)
    if branches and not (seen.loop and seen.loop.is_steady):
        return None
    steady = steady_state(models.model(next(iter(models.cpus))), instructions, isa)
    explains = compared(seen._replace(status="ok"), steady.cycles).verdict == "agrees"
    return {key: getattr(steady, key) for key in _KEPT} | {"explains": explains, "model_id": models.model_id}
