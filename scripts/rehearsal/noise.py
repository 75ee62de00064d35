"""What disturbs a simulated machine."""

from typing import NamedTuple


class Noise(NamedTuple):
    """A `gap` is the mean number of cycles between two such events, or 0 for never."""

    jitter: float = 0.0  # the most cycles that a reading adds
    interrupt_gap: float = 0.0
    turbo_gap: float = 0.0  # the clock takes another rate
    sibling_gap: float = 0.0  # the core's other thread wakes, and halves dispatch and the buffers
    profiler_gap: float = 0.0  # another program wants all the counters, and takes turns with ours
    burst: float = 2e6  # cycles for which a sibling or a profiler stays
    watchdog: bool = False  # the kernel's own holds a counter for cycles


QUIET = Noise()
# A server in ordinary use: a tick every millisecond, and neighbours for a few percent of the time.
TYPICAL = Noise(jitter=24, interrupt_gap=3e6, turbo_gap=3e7, sibling_gap=6e7, profiler_gap=6e7, watchdog=True)
# A crowded host, with each neighbour there for a third of the time.
CROWDED = TYPICAL._replace(jitter=60, interrupt_gap=3e5, turbo_gap=2e6, sibling_gap=5e6, profiler_gap=5e6)
NOISES = {"quiet": QUIET, "typical": TYPICAL, "crowded": CROWDED}
