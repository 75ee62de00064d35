"""How many uops an instruction has and which ports they use, from counters or from cycles alone."""

from pyexegesis.measure.uops.experiment import open_experiment

__all__ = ["open_experiment"]
