"""A PMU and a runner that count what a test tells them to, behind the perf meter's two seams."""

import errno
from itertools import count

from pyexegesis.measure.perf.kernel import Placement
from pyexegesis.measure.perf.pmu import Pmu
from pyexegesis.measure.runner import Loop, Progress
from rehearsal.runner import StandInRunner

BITS = 48


class FakePmu(StandInRunner):
    """An event is its `config`. It counts `rates[config]` a repeat, and `loop_rates[config]` a trip."""

    pmu = Pmu("cpu", 4)
    progress = Progress

    def __init__(self, rates, loop_rates=(), counters=8, taken=0, rdpmc=False):
        self.rates, self.loop_rates = dict(rates), dict(loop_rates)
        self.counters, self.taken, self.rdpmc = counters, taken, rdpmc
        self.running_share = 1.0
        self.overhead = 57  # every event counts this much in each window, as reading the counters does
        self.extra = lambda config, window: 0  # what disturbs one window of a run
        self.reschedules = False
        self.nop_slowdown = 1
        self.groups, self.configs, self.probes = {}, {}, []
        self.active, self.switches = None, 0
        self._repeats, self._kept = 0, {}
        self._descriptors, self._generation, self._clock = count(3), 0, 0

    def open(self, encoding, leader=-1):
        if encoding.config not in self.rates:
            raise OSError(errno.ENOENT, "No such file or directory")
        if len(self.groups.get(leader, ())) >= self.counters:
            raise OSError(errno.EINVAL, "Invalid argument")
        descriptor = next(self._descriptors)
        self.configs[descriptor] = encoding.config
        self.groups.setdefault(descriptor if leader < 0 else leader, []).append(descriptor)
        return descriptor

    def close(self, descriptor):
        del self.configs[descriptor]
        for members in self.groups.values():
            if descriptor in members:
                members.remove(descriptor)

    def switch(self, leader, on):
        assert self.active == (None if on else leader), "two groups at once would be multiplexed"
        self.active = leader if on else None
        self.switches += 1

    def _share(self):
        return self.running_share if len(self.groups[self.active]) <= self.counters - self.taken else 0

    def read(self, leader, events):
        self._clock += 1000
        counts = [self._clock * bool(self.rates[self.configs[each]]) for each in self.groups[leader]]
        return (events, self._clock, int(self._clock * self._share()), *counts)

    def placement(self, descriptor):
        return Placement(descriptor, BITS) if self.rdpmc and self._share() else None

    def generations(self, descriptors):
        return self._generation, self._share()

    def load(self, snippet, repeats, keep=False):
        if keep:
            return self._keep(snippet, repeats)
        self._repeats = repeats if snippet.lines else 0
        return Loop(0x1000, 0x1000, 0x2000, len(snippet.lines) * repeats, snippet)

    def _keep(self, snippet, repeats):
        """A loop of NOPs, four a cycle."""
        entry = 0x3000 + len(self._kept)
        self._kept[entry] = len(snippet.lines) * repeats / 4
        return Loop(entry, entry, entry, repeats, snippet)

    def _rate(self, entry, config):
        if entry in self._kept:
            return self._kept[entry] * self.nop_slowdown
        return self.rates[config] * self._repeats + self.loop_rates.get(config, 0)

    def run(self, windows, probe):
        self.probes.append(probe.kind)
        direct = probe.kind == "rdpmc"
        assert {*probe.counters} <= {*self.groups[self.active]}
        configs = [self.configs[each] for each in (probe.counters if direct else self.groups[self.active])]
        words = []
        for window, (entry, iterations) in enumerate(windows):
            counts = [
                round(iterations * self._rate(entry, config)) + self.overhead + self.extra(config, window)
                for config in configs
            ]
            if direct:
                # The counters wrap inside the window. One that was reloaded meanwhile shows nonsense.
                ends = [7 if self.reschedules else (value - 100) % (1 << BITS) for value in counts]
                words += [(1 << BITS) - 100] * len(counts) + ends
            else:
                words += [len(counts), 0, 0, *[0] * len(counts)]
                words += [len(counts), 1000, int(1000 * self._share()), *counts]
        self._generation += direct and self.reschedules
        assert len(words) == 2 * probe.words * len(windows)
        return words
