"""What on this host can disturb a measurement. It only looks: changing a setting is the user's choice."""

from typing import Any, Literal, NamedTuple

from pyexegesis.host import speculation, sysfs, topology

_CPUS = "devices/system/cpu"
# The kernel counts load in ticks of 10 ms. This is ten of them, of which a stray task may take two.
_LOAD_SECONDS = 0.1
_BUSY_PERCENT = 25


class Diagnosis(NamedTuple):
    check: str
    status: Literal["ok", "warning", "unavailable", "unknown"]
    detail: str
    remedy: str | None = None


def system_metadata() -> dict[str, Any]:
    """What pyperf records of a machine, without what it records of this Python process."""
    import pyperf

    metadata = pyperf.Run([1.0], collect_metadata=True).get_metadata()
    return {key: value for key, value in metadata.items() if not key.startswith(("python_", "mem_", "timer"))}


def disturbances(core: int) -> list[Diagnosis]:
    import psutil

    # Other programs' load is sampled first, while this one sleeps.
    busy = dict(zip(_online_cores(), psutil.cpu_percent(_LOAD_SECONDS, percpu=True), strict=False))
    with topology.pinned(core):
        metadata = system_metadata()
    checks = [governor(core), turbo(core), sibling(core, busy), load(core, busy, psutil.getloadavg()[0])]
    checks += speculation_checks()
    if quota := metadata.get("cpu_quota"):
        remedy = "lift the cgroup's limit, or keep --jobs within it"
        checks.append(Diagnosis("quota", "warning", f"this process may use only {quota}", remedy))
    if (battery := psutil.sensors_battery()) and battery.power_plugged is False:
        checks.append(
            Diagnosis("power", "warning", "on battery, where the clock rate varies more", "plug it in")
        )
    keys = ("platform", "cpu_freq", "cpu_config", "cpu_temp")
    return [
        *checks,
        Diagnosis("system", "ok", "; ".join(str(metadata[key]) for key in keys if key in metadata)),
    ]


def _online_cores() -> list[int]:
    return sysfs.number_list(sysfs.read(f"{_CPUS}/online")) or topology.allowed_cores()


def governor(core: int) -> Diagnosis:
    name = sysfs.read(f"{_CPUS}/cpu{core}/cpufreq/scaling_governor")
    if name is None:
        return Diagnosis(
            "governor", "unknown", "the kernel does not control the clock rate, as in a virtual machine"
        )
    if name == "performance":
        return Diagnosis("governor", "ok", name)
    return Diagnosis(
        "governor",
        "warning",
        f"{name} changes the clock rate, so the clock meter rejects more samples",
        "`sudo cpupower frequency-set -g performance`, or `sudo python -m pyperf system tune`",
    )


def turbo(core: int) -> Diagnosis:
    # Each driver has a switch of its own, and the value that turns turbo off.
    switches = {
        f"{_CPUS}/intel_pstate/no_turbo": "1",
        f"{_CPUS}/cpu{core}/cpufreq/boost": "0",
        f"{_CPUS}/cpufreq/boost": "0",
    }
    for name, off in switches.items():
        if (value := sysfs.read(name)) == off:
            return Diagnosis("turbo", "ok", "off")
        if value is not None:
            detail = (
                "on: the clock meter calibrates beside each sample, and rejects those where the rate moved"
            )
            return Diagnosis("turbo", "warning", detail, f"`echo {off} | sudo tee /sys/{name}`")
    return Diagnosis("turbo", "unknown", "the kernel has no switch for it")


def speculation_checks() -> list[Diagnosis]:
    warnings = [
        Diagnosis(
            "speculation",
            "warning",
            f"{control.name} is disabled and cannot be enabled, so values that it slows are `unstable`",
            control.remedy,
        )
        for control in speculation.disabled(for_good=True)
    ]
    lifted = " and ".join(control.name for control in speculation.disabled())
    detail = f"the measuring process enables {lifted} for itself" if lifted else "Linux does not restrict it"
    return warnings or [Diagnosis("speculation", "ok", detail)]


def sibling(core: int, busy: dict[int, float]) -> Diagnosis:
    threads = topology.siblings(core)
    if not threads:
        return Diagnosis(
            "smt", "ok", f"the kernel shows no sibling of core {core}; a hypervisor may hide one"
        )
    percent = max(busy.get(thread, 0) for thread in threads)
    return Diagnosis(
        "smt",
        "warning",
        f"core {core} shares its units with SMT sibling {topology.spans(threads)}, now {percent:.0f}% busy; "
        "a busy sibling can halve throughput",
        f"keep it idle, or `echo off | sudo tee /sys/{_CPUS}/smt/control`",
    )


def load(core: int, busy: dict[int, float], average: float) -> Diagnosis:
    detail = f"core {core} is {busy.get(core, 0):.0f}% busy, and the load average is {average:.2f}"
    if busy.get(core, 0) < _BUSY_PERCENT:
        return Diagnosis("load", "ok", detail)
    idle = [each for each in topology.physical_cores(core) if busy.get(each, 100) < _BUSY_PERCENT]
    return Diagnosis(
        "load", "warning", detail, f"use --core {idle[0]}" if idle else "stop other work, or wait for it"
    )
