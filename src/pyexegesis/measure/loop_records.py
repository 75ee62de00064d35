"""What a loop's record says of its run: the path, the data and the footprint."""

from collections.abc import Sequence
from typing import Any

from pyexegesis.arch import load_arch
from pyexegesis.arch.arithmetic import Term
from pyexegesis.arch.values import CACHE_LINE_BYTES
from pyexegesis.code.loops.body import Body
from pyexegesis.code.loops.linking import SYMBOL
from pyexegesis.code.loops.program import vector_values
from pyexegesis.code.loops.simulation import evaluate
from pyexegesis.code.loops.steering import bytes_a_trip, real_trips
from pyexegesis.code.loops.trip import terms_in
from pyexegesis.code.loops.ways import CACHE_BYTES, STEADY_TRIPS, UNLEARNT_TRIPS
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.core.measurement import Bound
from pyexegesis.core.observation import LoopRun
from pyexegesis.measure.trials import Trial

_SHOWN_BLOCKS = 12  # in a note; the record's details have them all


def described(
    body: Body, found: Sequence[Trial], inputs: Inputs, has_gathers: bool
) -> tuple[dict[str, Any], Bound]:
    """Fields of the observation, and what kind of value the run gives."""
    trial = found[-1]
    trips = trial.trace.trips
    shares = {each: min(round(count / trips, 2), 1.0) for each, count in sorted(trial.trace.blocks.items())}
    if trial.is_steady:
        shares = dict.fromkeys(shares, 1.0)
    # Of the known paths, the one that has most in common with the blocks that ran.
    path = max(
        body.paths, key=lambda each: sum(shares.get(n, 0) - 1 / 2 for n in each if body.steps[n].starts_block)
    )
    is_whole = trial.is_steady and shares.keys() == {each for each in path if body.steps[each].starts_block}
    first = path.index(min(path))
    run = LoopRun(
        trips=tuple([each.trips for each in found]),
        path={body.steps[position].place: share for position, share in shares.items()},
        is_steady=is_whole,
        data=_data(body, trial, inputs),
        footprint_bytes=trial.footprint,
        offset_in_line=body.steps[0].line.address % CACHE_LINE_BYTES,
    )
    doubts = _doubts(trial, inputs, has_gathers)
    lines = [body.steps[position].line for position in (*path[first:], *path[:first])]
    fields = {
        "loop": run,
        "instructions": tuple([str(line.instruction) for line in lines]),
        "initial_values": _initial_values(body, trial),
        "notes": (_summary(body, run, has_gathers), *doubts, *_remarks(body, trial, inputs)),
    }
    return fields, "upper" if doubts else "lower" if _may_be_learnt(trial, inputs) else "exact"


def _may_be_learnt(trial: Trial, inputs: Inputs) -> bool:
    """Whether a predictor may foresee branches that it would not on data that comes only once."""
    if not trial.follows_data:
        return False
    distinct = len(inputs.content) // max(bytes_a_trip(trial.way), 1) if inputs.content else trial.trips
    return inputs.data is None or min(trial.trips, distinct) < UNLEARNT_TRIPS


def path_through(blocks: Sequence[str]) -> str:
    return (
        f"the path through {', '.join(blocks[:_SHOWN_BLOCKS])}{' and more' * (len(blocks) > _SHOWN_BLOCKS)}"
    )


def _summary(body: Body, run: LoopRun, has_gathers: bool) -> str:
    blocks = [place if share == 1 else f"{place} ({share:.0%})" for place, share in run.path.items()]
    path = path_through(blocks)
    if len(body.paths) == 1 and not body.avoided:
        path = f"its only path, at {blocks[0]}"
    footprint = f"{run.footprint_bytes} bytes{' and what it gathers or scatters' * has_gathers}"
    return f"{run.trips[0]} to {run.trips[-1]} trips of {path}; data: {run.data}; footprint: {footprint}"


def _data(body: Body, trial: Trial, inputs: Inputs) -> str:
    way, state = trial.way, trial.state
    values = state.data.values
    is_given = inputs.content is not None and values != "zero"
    parts = [
        f"the bytes of {inputs.data}" if is_given and kind.use != "pointer" else kind.described(values)
        for kind in state.kinds
    ]
    if state.is_steered:
        parts.append("values chosen to keep it on its path")
    if way.counting is None and state.kinds:
        parts.append("a last value that ends it")
    if state.reads_file or any(each.reference is not None or each.general for each in body.setup):
        parts.append("its own constants and tables")
    return ", ".join(dict.fromkeys(parts)) or "only registers and single words"


def _doubts(trial: Trial, inputs: Inputs, has_gathers: bool) -> list[str]:
    """Why the value is only an upper bound for ordinary data in the first-level cache."""
    doubts = []
    if not trial.fits and (inputs.working_set or 0) <= CACHE_BYTES:
        doubts.append(f"even {trial.trips} trips overflow the first-level cache, or a set of it")
    trip = trial.way.trips[0]
    gathered = [
        each.address for _, each in trip.accesses if terms_in([each.address], ("unknown",))
    ] * has_gathers
    if any(trip.is_recurrence(each) and not trip.is_number(each) for each in trip.sources(gathered)):
        doubts.append("its addresses move on in a vector, and may leave the first-level cache")
    if trial.has_denormals and inputs.data is None:
        doubts.append("some of its numbers become denormal, which many cores take long over")
    return doubts


def _remarks(body: Body, trial: Trial, inputs: Inputs) -> list[str]:
    remarks = [f"this leaves out the path on which {each}" for each in body.avoided[:1]]
    if body.divides:
        remarks.append("the time of a division or a root may depend on its operands; --data gives others")
    indexed = [each.access for each in trial.way.roles.reaches if each.varying.factors]
    if {each.address for each in indexed if each.is_store} & {
        each.address for each in indexed if not each.is_store
    }:
        remarks.append("a load waits for a store when an index comes again soon; --data gives other indexes")
    if _may_be_learnt(trial, inputs):
        remarks.append(
            "a predictor may learn its branches as passes repeat; on fresh data it may take longer"
        )
    elif trial.follows_data:
        remarks.append("its branches follow more data than a predictor learns, so mispredictions count")
    if trial.has_denormals and inputs.data is not None:
        remarks.append("some of its numbers are denormal, which many cores take long over")
    if (real := real_trips(trial.way)) and real < STEADY_TRIPS:
        remarks.append(f"the program makes only {real} trips at a time, too few to reach this steady rate")
    elif trial.trips < STEADY_TRIPS:
        remarks.append("it could be kept going for only a few trips, so this may not be a steady rate")
    if inputs.working_set and trial.footprint < inputs.working_set / 2:
        remarks.append(f"it cannot be made to touch the {inputs.working_set} bytes of --working-set")
    return remarks


def _initial_values(body: Body, trial: Trial) -> dict[str, str]:
    """For the longest run."""
    variables, general = trial.state.variables, load_arch(body.arch).user_code().general
    values = {root: value for root, value in body.constants.items() if root in general}
    for atom, value in variables.items():
        if isinstance(atom, Term):
            values[f"[{evaluate(atom.arguments[0], variables) or 0:#x}]"] = value % (1 << atom.bits)
        elif not atom.startswith(SYMBOL):
            values[atom] = value
    numbers = {name: value % (1 << 64) for name, value in values.items()}
    return {name: hex(value) for name, value in (numbers | vector_values(body, trial.way)).items()}
