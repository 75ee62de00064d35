"""All that measuring asks of the machine, so that a simulated one can take its place."""

import errno
import os
import resource
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Literal

from pyexegesis import host
from pyexegesis.arch.detection import Host
from pyexegesis.arch.target import Harness
from pyexegesis.code.generate.generator import Generator
from pyexegesis.core.processes import Child
from pyexegesis.counters.events import HARDWARE, SOFTWARE, Encoding, terms
from pyexegesis.errors import MeasurementError
from pyexegesis.host import speculation
from pyexegesis.measure.clock import ClockMeter
from pyexegesis.measure.meter import Failed, Meter
from pyexegesis.measure.perf.kernel import Kernel
from pyexegesis.measure.perf.pmu import FORBIDDEN, find_pmu, refusal
from pyexegesis.measure.power import PowerWatch
from pyexegesis.measure.runner import Runner
from pyexegesis.measure.sharing import SharingWatch

if TYPE_CHECKING:
    from pyexegesis.counters.lookup import Catalogue
    from pyexegesis.counters.names import NamedEvents
    from pyexegesis.counters.tables import CpuCounters
    from pyexegesis.measure.known.stored import Failures
    from pyexegesis.measure.known.trials import CounterTrials
    from pyexegesis.measure.perf.events import EventCounter
    from pyexegesis.measure.perf.meter import PerfMeter
    from pyexegesis.measure.perf.plan import Planner

SourceChoice = Literal["auto", "counters", "clock"]


class Hardware:
    """This machine. A simulation describes its own, and replaces the meter, or the runner and kernel."""

    validates_all = False

    def __init__(self, validates_all: bool = False) -> None:
        """With `validates_all`, every run reads every validation counter, however slow that is."""
        self.validates_all = validates_all

    def describe(self, core: int) -> Host:
        return host.detect(core)

    def has_sibling(self, core: int) -> bool:
        return bool(host.topology.siblings(core))

    def disabled_speculation(self) -> list[speculation.Control]:
        """For the calling process."""
        return speculation.disabled()

    def runner(self, harness: Harness) -> Runner:
        return Runner(harness)

    def power_watch(self, runner: Runner, generator: Generator) -> PowerWatch | None:
        most = generator.target.most_power
        return most and PowerWatch(runner, generator, *most)

    def kernel(self, core: int) -> Kernel:
        return Kernel(find_pmu(core))

    def table(self, core: int, tables: "Catalogue | None") -> "CpuCounters":
        from pyexegesis.counters.lookup import Catalogue

        return (tables or Catalogue()).for_host(self.describe(core))

    def event_counter(self, meter: Meter, runner: Runner, core: int, events: "NamedEvents") -> "EventCounter":
        """It takes turns on the counters with the meter, if that uses them."""
        from pyexegesis.measure.perf.events import EventCounter
        from pyexegesis.measure.perf.group import Switch
        from pyexegesis.measure.perf.meter import PerfMeter

        switch = meter.planner.switch if isinstance(meter, PerfMeter) else Switch(self.kernel(core))
        return EventCounter(switch, runner, events)

    def meter(
        self,
        runner: Runner,
        generator: Generator,
        core: int,
        source: SourceChoice,
        tables: "Catalogue | None",
    ) -> Meter:
        """For a process that is pinned to `core`. With `auto`, counters if they work, and else the clock."""
        if source != "clock":
            try:
                return self._perf_meter(runner, generator, core, tables, insist=source == "counters")
            except MeasurementError:
                if source == "counters":
                    raise
        return ClockMeter(runner, generator, self.has_sibling(core))

    def _perf_meter(
        self, runner: Runner, generator: Generator, core: int, tables: "Catalogue | None", insist: bool
    ) -> Meter:
        """Raises MeasurementError where counters do not work.

        Unless the caller `insist`s, that includes counters that are very slow to read, or that cannot time
        a chain of one-cycle instructions.
        """
        kernel = self.kernel(core)
        if kernel.pmu is None and tables is None:
            # Most virtual machines end here, so find that out before any table is loaded.
            try:
                kernel.close(kernel.open(Encoding(HARDWARE, 0)))
            except OSError as error:
                raise MeasurementError(refusal(error, None)) from error

        from pyexegesis.measure.known.stored import without
        from pyexegesis.measure.perf.plan import Planner, counts_hardware

        table = without(self.table(core, tables), self.miscounts(runner, generator, core, tables))
        planner = Planner(kernel, table)
        if not insist:
            planner.refuse_slow_reads()
        with ExitStack() as unless_refused:
            meter = unless_refused.enter_context(closing(self._meter_of(planner, runner, generator, core)))
            if counts_hardware(kernel, table) and not insist:
                meter.refuse_miscounts(generator.repeat(generator.target.one_cycle_chain))
            unless_refused.pop_all()
        return meter

    def _meter_of(self, planner: "Planner", runner: Runner, generator: Generator, core: int) -> "PerfMeter":
        from pyexegesis.measure.perf.meter import PerfMeter
        from pyexegesis.measure.perf.plan import counts_hardware

        target, watch = generator.target, None
        nop = generator.repeat(target.nop)
        may_share = target.may_share_core or self.has_sibling(core)
        if may_share and counts_hardware(planner.switch.kernel, planner.counters):
            watch = SharingWatch(runner, nop, generator.repeat(target.check_chain), target.nop_width)
        return PerfMeter(runner, planner, nop, watch, self.validates_all)

    def counter_trials(
        self, runner: Runner, generator: Generator, core: int, tables: "Catalogue | None"
    ) -> "CounterTrials":
        """Raises MeasurementError where not even cycles can be counted."""
        from pyexegesis.measure.known.trials import CounterTrials
        from pyexegesis.measure.perf.plan import Planner

        table = self.table(core, tables)
        planner = Planner(self.kernel(core), table._replace(uops=None, issue={}, validation={}))
        return CounterTrials(table, self._meter_of(planner, runner, generator, core), runner, generator)

    def known_miscounts(self, core: int, tables: "Catalogue | None") -> "Failures | None":
        """None until the self-test has run on this kind of host. Software events are not tested."""
        if (kernel := self.kernel(core)).pmu is None:
            return {}

        from pyexegesis.measure.known.stored import cache_for
        from pyexegesis.measure.perf.plan import counts_hardware

        table = self.table(core, tables)
        return cache_for(self.describe(core), table).load() if counts_hardware(kernel, table) else {}

    def miscounts(
        self, runner: Runner, generator: Generator, core: int, tables: "Catalogue | None"
    ) -> "Failures":
        """It runs the self-test's quick part if it must, or raises MeasurementError if that cannot run."""
        if (failures := self.known_miscounts(core, tables)) is not None:
            return failures

        from pyexegesis.measure.known.stored import cache_for

        with closing(self.counter_trials(runner, generator, core, tables)) as trials:
            try:
                verdicts = trials.quick(lambda: ClockMeter(runner, generator, self.has_sibling(core)))
            except Failed as error:
                raise MeasurementError(f"the counters cannot be tested: {error}") from error
        return cache_for(self.describe(core), self.table(core, tables)).keep(verdicts)

    def counters_refusal(self, core: int) -> str | None:
        """Why this process may not use a PMU that is there, with the remedy."""
        kernel = self.kernel(core)
        if kernel.pmu is None:
            return None
        reads, writes = os.pipe()

        def try_opening() -> None:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            try:
                kernel.open(Encoding(HARDWARE, 0))
                os.write(writes, b"0")
            except OSError as error:
                os.write(writes, b"%d" % (error.errno or 0))

        # In a child, since a systemd unit's filter kills the process that asks.
        child = Child()
        with open(reads, "rb") as answer:
            try:
                child.start(try_opening)
            except OSError:
                return None  # no worker will start either, and that error says why
            finally:
                os.close(writes)
            number = int(answer.read() or errno.EPERM)
        child.stop()
        return refusal(OSError(number, os.strerror(number)), kernel.pmu) if number in FORBIDDEN else None

    def table_warnings(self, core: int, tables: "Catalogue | None") -> list[str]:
        """What a user should know of the counter table that `meter` will use."""
        if tables is None and self.kernel(core).pmu is None:
            return []

        from pyexegesis.counters.tables import BUNDLED

        table = self.table(core, tables)
        warnings = []
        if tables and tables.users and table.origin != tables.users.origin:
            warnings.append(
                f"{tables.users.origin} has no table for this host ({table.cpu}), so it is not used"
            )
        if table.is_default and table.origin == BUNDLED and self.kernel(core).pmu:
            warnings.append(
                f"no table lists {table.cpu}, so counters fall back on the generic event {table.cycles}"
            )
        if table.unencoded:
            warnings.append(f"no encoding is known for {', '.join(table.unencoded)}, which cannot be counted")
        encodings = [table.encodings.get(event) for event in terms(table.cycles or "")]
        if any(encoding and encoding.type == SOFTWARE for encoding in encodings):
            warnings.append(f"{table.cycles} is a software event, so values are in its unit, not in cycles")
        return warnings
