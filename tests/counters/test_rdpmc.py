"""The x86 driver that reads counters itself, run for real with `rdtsc` in the place of `rdpmc`."""

import time
from typing import NamedTuple

import pytest
from rdtsc_rig import READ_COUNTER, Rig

from pyexegesis import host
from pyexegesis.arch.target import Probe
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.hardware import Hardware
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.perf.group import Group, Switch
from pyexegesis.measure.runner import Runner, window
from pyexegesis.measure.session import Settings
from pyexegesis.measure.tasks import OpcodeTask

pytestmark = pytest.mark.skipif(host.ARCH != "x86_64", reason="needs an x86-64 host to run x86-64 code")
NUMBERS = (1 << 30 | 1, 0, 3, 1 << 30, 7)
EVENTS = ["unhalted_core_cycles", "BRANCH-MISSES", "INSTRUCTIONS_RETIRED"]


class Call(NamedTuple):
    function: object
    mode: str = "latency"

    def run(self, session):
        return session.blank(None, self.mode)._replace(samples=self.function(session))


def in_worker(function, hardware):
    with Executor(Settings("clock", hardware=hardware), warn=lambda _: None) as executor:
        [result] = executor.run([Call(function)])
    return result.samples


def with_rdpmc_as(replacement):
    class Patched(Runner):
        def _add_driver_code(self, code):
            return super()._add_driver_code(READ_COUNTER.sub(lambda read: read[0][:-2] + replacement, code))

    hardware = Hardware()
    hardware.runner = Patched
    return hardware


def windows_of(session, *trips):
    loop = session.runner.load(session.generator.repeat(session.generator.target.check_chain), 10)
    return [(loop.entry, each) for each in trips]


def packed(windows):
    return b"".join([window(*each) for each in windows])


def test_each_reading_is_a_whole_counter_in_its_own_word():
    def read(session):
        windows = windows_of(session, 1, 1000, 5)
        probes = (Probe(), Probe("rdpmc", len(NUMBERS), NUMBERS), Probe())
        return [session.runner.run(windows, probe) for probe in probes]

    before, words, after = in_worker(read, with_rdpmc_as(b"\x0f\x31"))
    assert len(words) == 3 * 2 * len(NUMBERS)
    assert before[-1] < words[0] < words[-1] < after[0] and words == sorted(words)


@pytest.mark.parametrize(("move", "shift"), [(b"\x89\xc8", 0), (b"\x89\xca", 32)], ids=["eax", "edx"])
def test_each_word_comes_from_the_counter_that_was_asked_for(move, shift):
    def read(session):
        return session.runner.run(windows_of(session, 1, 2), Probe("rdpmc", len(NUMBERS), NUMBERS))

    assert [word >> shift & 0xFFFF_FFFF for word in in_worker(read, with_rdpmc_as(move))] == [*NUMBERS] * 4


@pytest.fixture
def rig(software_tables):
    return Rig()


def group_on(rig):
    group = Group(Switch(rig.kernel(0)), rig.table(0, None).encodings)
    for event in EVENTS:
        group.add(event)
    return group


def test_a_group_is_read_directly_until_the_thread_is_switched_out(rig):
    """Any run may meet a real switch, so the first kind is tried until one does not."""

    def count(session):
        group, windows, calls = group_on(rig), packed(windows_of(session, 3, 50)), rig.kernel(0).calls
        for _ in range(1000):
            calls.clear()
            direct = group.count(session.runner, windows), dict(calls)
            if direct[1] == {"rdpmc": 1}:
                break
        run = session.runner.count
        session.runner.count = lambda *arguments: time.sleep(0.002) or run(*arguments)
        calls.clear()
        return direct, (group.count(session.runner, windows), dict(calls))

    direct, switched = in_worker(count, rig)
    assert (direct[1], switched[1]) == ({"rdpmc": 1}, {"rdpmc": 1, "read": 1})
    for counts, _ in (direct, switched):
        assert (counts["INSTRUCTIONS_RETIRED"], counts["BRANCH-MISSES"]) == ([36, 600], [0, 0])
        assert min(counts["unhalted_core_cycles"]) > 0


def test_a_fault_between_two_readings_is_survived(rig):
    def count(session):
        group, generator = group_on(rig), session.generator
        trap = session.runner.load(generator.repeat(generator.isa.parse_instruction("TRAP")), 1)
        with pytest.raises(Failed, match="illegal instruction in `ud2`"):
            group.count(session.runner, window(trap.entry, 1))
        return group.count(session.runner, packed(windows_of(session, 2)))["INSTRUCTIONS_RETIRED"]

    assert in_worker(count, rig) == [24]


@pytest.mark.timing
def test_it_measures_what_the_clock_does(rig):
    found = {}
    for source in ("clock", "auto"):
        with Executor(Settings(source, hardware=rig), warn=lambda _: None) as executor:
            [found[source]] = executor.run([OpcodeTask("IMUL32rr", "latency")])
    assert found["auto"].source == "counters" and len(found["auto"].validation) == 7
    assert found["auto"].value == pytest.approx(found["clock"].value, rel=0.15)
