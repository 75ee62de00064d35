"""A meter that runs no code."""

import os
import signal
from types import MappingProxyType

from pyexegesis.errors import MeasurementError
from pyexegesis.measure.meter import Samples

machine = {}  # in a worker, what it is to pretend


class Meter:
    """Every instruction takes the same time."""

    events, claims = (), MappingProxyType({})

    def __init__(self, generator):
        self.source = machine.get("meter", "clock")

    def rough_cycles(self, snippet, *sizes):
        return None

    rough_added = brief_cycles = rough_cycles

    def sample(self, snippet, repeats, count, events=(), expected=0):
        if "stalls_at" in machine and snippet.asm[0].startswith(machine["stalls_at"]):
            signal.pause()
        return Samples([len(snippet.lines) * machine.get("cycles", 1.0)] * count)


def meter_but_on_intel(generator):
    if machine.get("cpu") == "skylake":
        raise MeasurementError("no PMU")
    return Meter(generator)


class ProcessMeter(Meter):
    """Its value tells which process measured."""

    def sample(self, snippet, repeats, count, events=(), expected=0):
        return Samples([len(snippet.lines) * os.getpid()] * count)
