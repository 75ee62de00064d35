"""Surveys on disk."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from uops.simulated_core import Design, Machine

from pyexegesis.measure.uops.blocking import Blocker
from pyexegesis.measure.uops.cache import SurveyCache

SURVEY = (Blocker("A", 1, 4.0, False, False, ("A",), ("B",)), Blocker("B", 3, 4.0, False, True, ("B", "C")))
CACHE = SurveyCache({"host": "one", "meter": "clock"})


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path


def test_a_survey_is_kept_for_its_own_host_and_meter():
    CACHE.save(SURVEY)
    assert CACHE.load() == SURVEY
    assert SurveyCache({"host": "two", "meter": "clock"}).load() is None
    assert SurveyCache({"host": "one", "meter": "counters"}).load() is None


def test_a_survey_is_used_again_until_a_restart_or_new_microcode(home, monkeypatch):
    version = home / "version"
    monkeypatch.setattr("pyexegesis.measure.uops.port_map._BOOT_FILES", (version, home / "absent"))
    runs = []
    for text in ("0x1", "0x1", "0x2"):
        version.write_text(text)
        machine = Machine(Design(buffer=128), brand="the same host")
        assert machine.measure("VADDPSrr").ports == {"p02": 1}
        runs.append(machine.core.runs)
    assert runs[1] < min(runs[0], runs[2]) / 3
    assert len(list(home.rglob("*.json"))) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: b"",
        lambda text: text[: len(text) // 2],
        lambda text: b"\xff\xfe" + text,
        lambda text: b"[" * 100_000,
        lambda text: b'{"x":' + b"[" * 100_000,
        lambda text: text.replace(b'"B",3', b'"B",0'),
        lambda text: json.dumps(json.loads(text) | {"format_version": 99}).encode(),
    ],
)
def test_a_damaged_file_is_ignored_and_replaced(damage):
    CACHE.save(SURVEY)
    path = Path(CACHE.path)
    path.write_bytes(damage(path.read_bytes()))
    assert CACHE.load() is None
    CACHE.save(SURVEY)
    assert CACHE.load() == SURVEY


def test_a_directory_that_cannot_be_written_is_no_error(home):
    (home / "pyexegesis").write_text("in the way")
    CACHE.save(SURVEY)
    assert CACHE.load() is None


def test_a_reader_sees_whole_files_while_others_write(home):
    def write_and_read(survey):
        CACHE.save(survey)
        return CACHE.load()

    surveys = [SURVEY, SURVEY[:1]]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, surveys * 100)) <= set(surveys)
    assert [path for path in home.rglob("*") if path.is_file()] == [Path(CACHE.path)]


def test_a_disturbed_survey_gives_no_ports_and_is_made_again_at_once(home, impatient):
    machine = Machine(Design(buffer=128), brand="the same host")
    sample = machine.core.sample

    def shared_for_a_while(*arguments):
        machine.core.is_shared = 600 < machine.core.runs < 620
        return sample(*arguments)

    machine.core.sample = shared_for_a_while
    record = machine.measure("VADDPSrr")
    assert (record.status, record.value, record.ports) == ("unstable", 1, None)
    assert not list(home.iterdir())
    assert machine.measure("VADDPSrr").details["confined_uops"]["p02"] == 1


def test_a_survey_is_not_charged_to_the_records_time_limit():
    machine = Machine(Design(buffer=128))
    sample, timed = machine.core.sample, []

    def noting_the_timer(*arguments):
        timed.append(signal.getitimer(signal.ITIMER_PROF)[0] > 0)
        return sample(*arguments)

    machine.core.sample = noting_the_timer
    signal.setitimer(signal.ITIMER_PROF, 1000)
    try:
        machine.measure("VADDPSrr")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    assert timed[0] and timed[-1]
    assert timed.count(False) > timed.count(True)
