"""Counting the events that a user names."""

import pytest

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.arch import load_arch
from pyexegesis.counters.names import named_events
from pyexegesis.counters.tables import bundled_tables
from pyexegesis.errors import InputError, MeasurementError
from pyexegesis.measure.meter import Failed
from rehearsal import MACHINES, SimulatedMachine

SKYLAKE = bundled_tables("x86_64").counters("skylake")


@pytest.mark.parametrize(
    ("name", "encoding", "is_time"),
    [
        ("instructions", (0, 1), False),
        ("cycles:u", (0, 0), True),
        ("L1-dcache-load-misses", (3, 0x10000), False),
        (" task-clock", (1, 1), True),
        ("r01C2", (4, 0x1C2), False),
        ("r3c", (4, 0x3C), True),
        ("UOPS_ISSUED.ANY", (4, 0x10E), False),
        ("uops", (4, 0x10E), False),
        ("uops_executed.thread", (4, 0x1B1), False),
        ("amd64_fam17h_zen2::retired_uops", (4, 0xC1), False),
    ],
)
def test_names_as_perf_libpfm_and_the_table_spell_them(name, encoding, is_time):
    events = named_events([name], SKYLAKE)
    assert (events.encodings[name][:2], name in events.times) == (encoding, is_time)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("instrucions", "did you mean instructions"),
        ("", "unknown event"),
        ("r" + "f" * 17, "raw number"),
        ("cycles:k", "kernel's work"),
        ("context-switches", "kernel's work"),
    ],
)
def test_a_name_that_cannot_be_counted_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        named_events([name], SKYLAKE)


@pytest.mark.parametrize("source", ["clock", "counters"])
def test_more_events_than_counters_are_counted_beside_either_meter(source):
    session = SimulatedMachine(MACHINES["skylake-sp"]).session(source)
    snippet = session.generator.repeat(session.generator.target.check_chain)
    expected = {"cycles": 3, "instructions": 1, "branches": 0, "uops": 1}
    expected |= {f"uops_dispatched_port.port_{port}": int(port == 1) for port in range(1, 6)}
    # In so short a body, the loop's own instructions and its branch would show.
    assert session.count_events(snippet, list(expected), 10) == pytest.approx(expected, abs=0.01)
    assert session.sampler.cycles(snippet).value == pytest.approx(3, rel=0.02)
    with pytest.raises(Failed, match="cannot count bus-cycles: the cpu PMU does not have"):
        session.count_events(snippet, ["bus-cycles"])


def test_an_event_that_will_not_open_is_refused_before_measuring(software_tables, monkeypatch):
    monkeypatch.setattr(
        "pyexegesis.counters.names.builtin_encoding",
        lambda _: SKYLAKE.encodings[SKYLAKE.cycles]._replace(type=1, config=999),
    )
    with pytest.raises(MeasurementError, match="cannot count odd: "):
        measure(asm="nop", event="odd")


@pytest.mark.timing
def test_software_events_are_counted_on_any_host(software_tables):
    [record] = measure(
        asm=load_arch(host.ARCH).examples["asm"], event=["task-clock", "faults"], source="clock"
    )
    assert record.events["faults"] == 0
    assert 0.5 < record.value / record.events["task-clock"] < 7, "gigahertz"
