"""Simulated machines, on which measuring is rehearsed for CPUs and counters that are not at hand."""

from rehearsal.cores import MACHINES
from rehearsal.machine import SimulatedMachine
from rehearsal.noise import QUIET, TYPICAL, Noise

__all__ = ["MACHINES", "QUIET", "TYPICAL", "Noise", "SimulatedMachine"]
