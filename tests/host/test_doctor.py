import pytest
from counters.recorded_sysfs import ALDER_LAKE, CPUS, use_sysfs

from pyexegesis import host
from pyexegesis.host import tuning


@pytest.mark.parametrize(
    ("check", "name", "value", "remedy"),
    [
        (tuning.governor, "cpu2/cpufreq/scaling_governor", "powersave", "-g performance"),
        (tuning.governor, "cpu2/cpufreq/scaling_governor", "performance", None),
        (tuning.turbo, "intel_pstate/no_turbo", "0", "echo 1"),
        (tuning.turbo, "intel_pstate/no_turbo", "1", None),
        (tuning.turbo, "cpufreq/boost", "1", "echo 0"),
    ],
)
def test_settings_come_with_their_remedies(check, name, value, remedy, tmp_path, monkeypatch):
    use_sysfs({f"{CPUS}/{name}": value}, tmp_path, monkeypatch)
    found = check(2)
    assert found.status == ("warning" if remedy else "ok")
    assert remedy in found.remedy if remedy else found.remedy is None


def test_siblings_and_load(tmp_path, monkeypatch):
    use_sysfs(ALDER_LAKE, tmp_path, monkeypatch)
    assert "sibling 3, now 90% busy" in tuning.sibling(2, {3: 90}).detail
    assert tuning.sibling(9, {}).status == "ok"
    assert [tuning.load(2, {2: percent}, 1.0).status for percent in (3, 99)] == ["ok", "warning"]


@pytest.mark.timing
def test_the_command(cli):
    checks = {record["check"]: record for record in cli("doctor", "--format", "jsonl").records}
    assert host.detect().label in checks["cpu"]["detail"]
    assert checks.keys() >= {"model", "counters", "clock", "governor", "turbo", "smt", "load"}
    assert checks[checks["meter"]["detail"].split()[-1]]["status"] == "ok"
    assert all(check["remedy"] for check in checks.values() if check["status"] in ("warning", "unavailable"))
