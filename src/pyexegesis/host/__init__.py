"""The machine that we run on: its CPU, its cores, and the means to run code on it."""

import functools
import os
import sys
from typing import cast

from pyexegesis.arch import load_arch
from pyexegesis.arch.detection import Host
from pyexegesis.errors import MeasurementError
from pyexegesis.host import topology
from pyexegesis.isa import ARCHES, ArchName

__all__ = ["ARCH", "detect", "has_shadow_stack", "topology"]

ARCH = cast(ArchName, os.uname().machine)


def detect(core: int | None = None) -> Host:
    """The CPU as one core sees it. The cores of a hybrid CPU differ."""
    if sys.platform != "linux" or ARCH not in ARCHES:
        supported = " or ".join(load_arch(name).title for name in ARCHES)
        raise MeasurementError(
            f"this host ({sys.platform} on {ARCH}) is not Linux on {supported}; look-ups work with --cpu"
        )
    return _detect(topology.default_core() if core is None else core)


@functools.cache
def _detect(core: int) -> Host:
    from pyexegesis.host import code

    with topology.pinned(core):
        found = load_arch(ARCH).detect(code)
    kind = None if found.core_type else topology.core_kind(core)
    return found._replace(core_type=kind.type) if kind else found


def has_shadow_stack() -> bool:
    from pyexegesis.host import code

    return code.arch().has_shadow_stack(code)
