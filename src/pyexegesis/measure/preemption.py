"""Telling when another process has had the core during a run.

Samples that are longer than the gaps between pre-emptions all hold as many of them, so they agree and are
all wrong. Only the kernel can tell.
"""

import resource
import time
from typing import NamedTuple

# What a switch costs beyond the time away: the interrupt, and refilling caches and predictors.
_SWITCH_SECONDS = 20e-6
# A long run meets a few of the kernel's own threads even on an idle core.
_MOST_LOST = 0.02


class Progress(NamedTuple):
    """This thread's account with the scheduler."""

    seconds: float = 0.0
    processor_seconds: float = 0.0  # without what a hypervisor reports as stolen
    switches: int = 0


def progress() -> Progress:
    usage = resource.getrusage(resource.RUSAGE_THREAD)
    return Progress(time.monotonic(), time.thread_time(), usage.ru_nvcsw + usage.ru_nivcsw)


def was_preempted(before: Progress, after: Progress, counts_time_away: bool) -> bool:
    """Whether enough was lost to matter. A timer runs on while the thread is away, and counters do not."""
    seconds, running = after.seconds - before.seconds, after.processor_seconds - before.processor_seconds
    lost = (after.switches - before.switches) * _SWITCH_SECONDS
    # Some sandboxes count processor time in whole ticks, and so none at all for a short run.
    if counts_time_away and running:
        lost += max(seconds - running, 0)
    return lost >= max(_SWITCH_SECONDS, _MOST_LOST * running)
