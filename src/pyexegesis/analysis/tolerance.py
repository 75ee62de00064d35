"""When a measured value contradicts a model's."""

from pyexegesis.core.measurement import Bound, Verdict
from pyexegesis.core.observation import Observation

ABSOLUTE = 0.05  # cycles or uops: a share of a value near zero would be finer than any meter
RELATIVE = 0.10  # above the bias that a loop's own instructions add, and below most steps in a model's values
UNCERTAINTIES = 3  # noise alone seldom takes a value this far
# From here on it is the uncertainty, and not the relative tolerance, that decides a verdict.
_SCATTERED = RELATIVE / UNCERTAINTIES
_WHOLE = 0.02  # a latency this near to whole cycles is off them only by the error in timing its chain
_ROUNDING = 1e-9  # 1.1 - 1.0 is a little over 0.1 in binary


def verdict_of(
    value: float, model: float, uncertainty: float | None = None, bound: Bound | None = "exact"
) -> Verdict:
    """An upper bound refutes only a model that lies above it, and a lower one only one below."""
    distance = abs(value - model) - _ROUNDING
    if distance <= ABSOLUTE or distance <= RELATIVE * model or distance <= UNCERTAINTIES * (uncertainty or 0):
        return "agrees"
    return "inconclusive" if is_within_bound(model, value, bound) else "differs"


def reading_verdict(
    seen: Observation, value: float, model: float, uncertainty: float | None, bound: Bound | None
) -> Verdict:
    """On any reading of an observation's own value, as against one of its paths."""
    if not seen.opcode:
        return verdict_of(value, model, uncertainty, bound)
    if seen.mode == "inverse_throughput" and model < value:
        uncertainty = _uncertainty_below(seen, value, uncertainty or 0)
    return path_verdict(value, None, None, model, uncertainty, bound)


def _uncertainty_below(seen: Observation, value: float, uncertainty: float) -> float:
    """An opcode's throughput is its best loop's, so little of the others' scatter counts below it.

    One that was given its form's two speeds may be at the slower, and reaches the faster too.
    """
    best = min(float(seen.related.get("fast", value)), value)
    return min(uncertainty, (value - best) / UNCERTAINTIES + 2 * _SCATTERED * best)


def is_within_bound(model: float, value: float, bound: Bound | None) -> bool:
    return (bound == "upper" and model < value) or (bound == "lower" and model > value)


def path_verdict(
    value: float,
    short_chain: float | None,
    offset: float | None,
    model: float,
    uncertainty: float | None,
    bound: Bound | None,
) -> Verdict:
    """Less a known `offset`, a bound is a value. A model may have a long chain's latency or a short one's."""
    if offset is not None:
        value, bound = value - offset, "exact"
    if short_chain is not None and verdict_of(short_chain - (offset or 0), model) == "agrees":
        return "agrees"
    # Otherwise noise alone would decide between 11 cycles and a model's 10.
    if abs(value - round(value)) < _WHOLE * value and verdict_of(round(value), model) == "agrees":
        return "agrees"
    return verdict_of(value, model, uncertainty, bound)


def is_scattered(value: float, uncertainty: float | None) -> bool:
    """Whether a reading's own samples or loops disagreed."""
    return (uncertainty or 0) > _SCATTERED * value > 0
