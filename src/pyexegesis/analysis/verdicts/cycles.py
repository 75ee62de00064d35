"""Verdicts on an opcode's latency and inverse throughput."""

import math

from pyexegesis.analysis.assessment import Assessment, compared, inconclusive
from pyexegesis.core.observation import Observation, ObservedPath
from pyexegesis.model.model import Model, Prediction

# A chain whose links take a cycle reads no less than this, even with noise.
_LESS_THAN_A_CYCLE = 0.75


def judge_throughput(seen: Observation, prediction: Prediction, model: Model) -> Assessment:
    """The model limits throughput by each resource, by resources that share units, and by its issue width.

    Where a later limit is the tighter, a value nearer to the earlier is judged against that: if anything
    is wrong then, it is the ports or the uop count, which have their own verdicts.
    """
    resources, width = prediction.rthroughput, prediction.uops / model.issue_width
    notes: tuple[str, ...] = ()
    # LLVM's figure takes each resource alone, but its schedulers and llvm-mca give a unit to one at a time.
    if seen.value is not None and _is_the_limit(prediction.busiest, resources, seen):
        resources, notes = prediction.busiest, ("its resources share units, which sets the limit",)
    if _is_the_limit(width, resources, seen):
        note = f"{prediction.uops} uops at an issue width of {model.issue_width} set the limit"
        return compared(seen, width)._replace(notes=(note,), bottleneck="issue width")
    said = compared(seen, resources)
    return said._replace(notes=notes) if notes else said


def _is_the_limit(cycles: float, looser: float, seen: Observation) -> bool:
    is_tighter = cycles > looser and not math.isclose(cycles, looser)
    return is_tighter and (seen.value is None or seen.value > (looser + cycles) / 2)


def judge_latency(
    measured: Observation | ObservedPath, latency: float, prediction: Prediction, model: Model
) -> Assessment:
    if latency < 0:
        return inconclusive("the latency is declared unknown")
    said = compared(measured, float(latency))
    if said.verdict != "differs" or measured.value is None or measured.value < latency:
        return said
    # No chain runs faster than independent copies do. That is all one sees of an eliminated move.
    floor = max(prediction.rthroughput, prediction.uops / model.issue_width)
    if floor > latency and compared(measured, floor).verdict == "agrees":
        return Assessment(floor, "agrees", (f"throughput limits this chain, not the latency of {latency:g}",))
    if latency == 0 and measured.value < _LESS_THAN_A_CYCLE:
        return said.doubted("a chain this fast shows the throughput, and the latency may well be 0")
    return said
