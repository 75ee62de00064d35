"""The machine that we run on: its CPU, its cores, and the means to run code on it."""

import functools
import os
import sys
from typing import cast

from pyexegesis.errors import MeasurementError
from pyexegesis.host import topology
from pyexegesis.host.cpu import Host
from pyexegesis.isa import ARCHES, ArchName

__all__ = ["ARCH", "Host", "detect", "topology"]

ARCH = cast(ArchName, os.uname().machine)


def detect(core: int | None = None) -> Host:
    """The CPU as one core sees it. The cores of a hybrid CPU differ."""
    if sys.platform != "linux" or ARCH not in ARCHES:
        raise MeasurementError(
            f"this host ({sys.platform} on {ARCH}) is not Linux on x86-64 or AArch64; "
            "look-ups work with --cpu"
        )
    return _detect(topology.default_core() if core is None else core)


@functools.cache
def _detect(core: int) -> Host:
    from pyexegesis.arch.aarch64 import detection as aarch64
    from pyexegesis.arch.x86_64 import detection as x86_64

    with topology.pinned(core):
        found = x86_64.detect() if ARCH == "x86_64" else aarch64.detect()
    return found._replace(core_type=found.core_type or topology.core_type(core))
