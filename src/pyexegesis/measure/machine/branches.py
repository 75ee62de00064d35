"""What a mispredicted branch costs."""

from statistics import median

from pyexegesis.arch.core_probes import RANDOM_BITS
from pyexegesis.arch.target import Unsupported
from pyexegesis.arch.values import ALL_ONES
from pyexegesis.measure.machine.experiment import CoreExperiment, Reading

# A sample holds some hundreds of mispredictions, and their number scatters by 5%. So many bring that to 0.5%.
_SAMPLES = 120
_MISSED_SHARE = 0.5  # of branches on random bits, whatever the predictor
_UNCERTAINTY = 0.05  # of the penalty: with the predictor's state, it moves this far either way within minutes
_LEAST_PENALTY = 2  # cycles; no pipeline is shorter


def mispredict_penalty(core: CoreExperiment) -> Reading:
    """The same code runs on random bits, and on bits that make every branch go one way or the other."""
    code, kept, forced = core.probes.random_branches

    def cycles(kept_bits: int, taken: int) -> float:
        snippet = core.snippet(code._replace(registers={**code.registers, kept: kept_bits, forced: taken}))
        samples: list[float] = []
        # All samples count. The lowest that agree would be those with the fewest mispredictions.
        while len(samples) < (_SAMPLES if kept_bits else 1):
            samples += core.sampler.cycles(snippet, 1).samples
        return median(samples)

    predicted = (cycles(0, 0) + cycles(0, ALL_ONES)) / 2
    random, missed = cycles(ALL_ONES, 0), RANDOM_BITS * _MISSED_SHARE
    # Only the branches that are still predicted take their old time. The penalty is all that the others take.
    penalty = (random - predicted * (1 - _MISSED_SHARE)) / missed
    if random - predicted < _LEAST_PENALTY * missed:
        raise Unsupported("branches on random bits take no longer than others")
    return Reading(round(penalty, 1), _UNCERTAINTY * penalty, lines=core.snippet(code).lines)
