"""The sets of the port map, each as a fact."""

import math

from pyexegesis.arch.target import Unsupported
from pyexegesis.measure.machine.experiment import CoreExperiment, Reading, Unsettled
from pyexegesis.measure.uops.experiment import UopsExperiment
from pyexegesis.measure.uops.port_map import PortMap

WIDTHS = (128, 512)  # bits in the widest register; some cores close a port while the widest are in use


def settled_map(core: CoreExperiment, bits: int) -> PortMap:
    maps = core.session.experiment(UopsExperiment).port_maps
    core.sampler.cycles(core.plain.snippet)  # a survey on a busy core would only take time
    sampler = core.session.sampler
    sampler.waits_until = core.waits_until
    try:
        port_map = maps.for_width(bits)
    finally:
        sampler.waits_until = math.inf
    if port_map.is_disturbed or not port_map.is_confirmed:
        raise Unsettled(
            sampler.disturbed_by if port_map.is_disturbed else "no two surveys found the same ports"
        )
    return port_map


def port_set(core: CoreExperiment, blocker: str, bits: int) -> Reading:
    """A set goes under its blocker's name, which lasts however the ports are numbered."""
    port_map = settled_map(core, bits)
    found = next((each for each in port_map.sets if each.members[0] == blocker), None)
    if found is None or (
        bits != WIDTHS[0] and found.name in {e.name for e in settled_map(core, WIDTHS[0]).sets}
    ):
        raise Unsupported("it stands for no set of its own")
    note = "dispatch is no wider, so it may have more ports" if found.is_bound else ""
    return Reading(
        found.size,
        bound="lower" if found.is_bound else "exact",
        note=note,
        related={"opcodes": " ".join(found.members), "port_map": port_map.text},
        name=found.name,
    )
