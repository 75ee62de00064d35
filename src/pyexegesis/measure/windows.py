"""How long to run a loop, and what a short and a long run say about one pass."""

from collections.abc import Sequence

from pyexegesis.measure.runner import Loop, Window

# No core completes more instructions than this in a cycle.
_WIDEST_CORE = 10
PILOT_ITERATIONS = (2, 1, 3)


def pilot_windows(loop: Loop) -> list[Window]:
    """A first run, which warms the caches and shows roughly what an iteration costs."""
    return [(loop.entry, iterations) for iterations in PILOT_ITERATIONS]


def iteration_counts(loop: Loop, pilot_cycles: Sequence[float], window_cycles: float) -> tuple[int, int]:
    """The iterations of a short and a long window that lie `window_cycles` apart."""
    _, once, thrice = pilot_cycles
    iteration = max((thrice - once) / 2, loop.instructions / _WIDEST_CORE, 1.0)
    extra = int(window_cycles / iteration) + 1
    # Long enough to fill the queues, and so short that its own pace hardly matters.
    short = extra // 40 + 1
    return short, short + extra


def sample_windows(loop: Loop, short: int, long: int, count: int) -> list[Window]:
    """One window to discard, then `count` short ones and `count` long ones.

    The first pays for the loop's place in the uop cache and the branch predictor. The rest do not
    alternate, because some loops have a fast and a slow state that alternate too.
    """
    return [(loop.entry, short)] * (1 + count) + [(loop.entry, long)] * count


def differences(shorts: Sequence[float], longs: Sequence[float], scale: float) -> list[float]:
    """Set-up and reading cost the same in both windows. Noise only adds, so the least short one is used."""
    overhead = min(shorts)
    return [(long - overhead) * scale for long in longs]
