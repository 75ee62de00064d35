"""Counting cycles and events through perf_event_open."""

from typing import TYPE_CHECKING

from pyexegesis import host
from pyexegesis.counters.events import HARDWARE, SOFTWARE, Encoding, terms
from pyexegesis.errors import MeasurementError
from pyexegesis.measure.perf.kernel import LinuxKernel
from pyexegesis.measure.perf.pmu import find_pmu, refusal

if TYPE_CHECKING:
    from pyexegesis.code.generate.generator import Generator
    from pyexegesis.counters.lookup import Catalogue
    from pyexegesis.measure.meter import Meter
    from pyexegesis.measure.runner import Runner


def table_warnings(core: int, catalogue: "Catalogue | None") -> list[str]:
    """What a user should know of the counter table that `open_meter` will use."""
    if catalogue is None and find_pmu(core) is None:
        return []

    from pyexegesis.counters.lookup import Catalogue
    from pyexegesis.counters.tables import BUNDLED

    table = (catalogue or Catalogue()).for_host(host.detect(core))
    warnings = []
    if catalogue and catalogue.users and table.origin != catalogue.users.origin:
        warnings.append(
            f"{catalogue.users.origin} has no table for this host ({table.cpu}), so it is not used"
        )
    if table.is_default and table.origin == BUNDLED and find_pmu(core):
        warnings.append(
            f"no table lists {table.cpu}, so counters fall back on the generic event {table.cycles}"
        )
    if table.unencoded:
        warnings.append(f"no encoding is known for {', '.join(table.unencoded)}, which cannot be counted")
    encodings = [table.encodings.get(event) for event in terms(table.cycles or "")]
    if any(encoding and encoding.type == SOFTWARE for encoding in encodings):
        warnings.append(f"{table.cycles} is a software event, so values are in its unit, not in cycles")
    return warnings


def open_meter(
    runner: "Runner",
    generator: "Generator",
    core: int,
    catalogue: "Catalogue | None" = None,
    insist: bool = False,
) -> "Meter":
    """For a process that is pinned to `core`. Raises MeasurementError where counters do not work.

    Unless the caller `insist`s, counters do not count as working if they are very slow to read, or
    cannot time a chain of one-cycle instructions.
    """
    pmu = find_pmu(core)
    kernel = LinuxKernel(pmu)
    if pmu is None and catalogue is None:
        # Most virtual machines end here, so find that out before any table is loaded.
        try:
            kernel.close(kernel.open(Encoding(HARDWARE, 0)))
        except OSError as error:
            raise MeasurementError(refusal(error, pmu)) from error

    from pyexegesis.counters.lookup import Catalogue
    from pyexegesis.measure.perf.meter import PerfMeter
    from pyexegesis.measure.perf.plan import Planner
    from pyexegesis.measure.sharing import SharingWatch

    planner = Planner(kernel, (catalogue or Catalogue()).for_host(host.detect(core)))
    if not insist:
        planner.refuse_slow_reads()
    target, watch = generator.target, None
    if planner.counts_hardware and (target.may_share_core or host.topology.siblings(core)):
        watch = SharingWatch(runner, generator.repeat(target.nop), target.nop_width)
    meter = PerfMeter(runner, planner, generator.repeat(target.nop), watch)
    if planner.counts_hardware and not insist:
        meter.refuse_miscounts(generator.repeat(target.one_cycle_chain))
    return meter
