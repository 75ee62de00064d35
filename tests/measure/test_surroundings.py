"""What else runs on the core, and how the process was started, never gives a wrong value as `ok`."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.host import speculation, tuning
from pyexegesis.measure.sampling import DISTURBANCES

# Ten million dependent additions in one iteration.
LONG_ITERATION = {
    "x86_64": "mov $2500000,%ecx; 1:" + "add %rbx,%rax;" * 4 + "dec %ecx; jnz 1b",
    "aarch64": "mov x2,#0x260000; 1:" + "add x0,x0,x1;" * 4 + "subs x2,x2,#1; b.ne 1b",
}[host.ARCH]
LOAD_AND_STORE = {"x86_64": "add %rax,(%rdi)", "aarch64": "ldr x1,[x0]; str x2,[x0,#8]"}[host.ARCH]
LOAD = {"x86_64": "ADD64rm", "aarch64": "LDRXui"}[host.ARCH]
PER_PROCESS, ENABLED, DISABLED, FORCED = 1, 2, 4, 8


def measured(mode, **what):
    [record] = measure(mode, warn=lambda _: None, **what)
    return record


@contextmanager
def neighbour(core, work):
    code = f"import os, time\nos.sched_setaffinity(0, [{core}])\nprint(flush=True)\nwhile True: {work}"
    with subprocess.Popen([sys.executable, "-Sc", code], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.kill()


@pytest.mark.timing
@pytest.mark.parametrize("work", ["pass", "time.sleep(0.0001)"], ids=["busy", "waking"])
def test_another_process_on_the_core(add, work):
    core = host.topology.default_core()
    with neighbour(core, work):
        long, short = (
            measured("latency", asm=LONG_ITERATION, core=core),
            measured("latency", opcodes=add, core=core),
        )
    assert long.reason in DISTURBANCES or long.value == pytest.approx(1e7, rel=0.05)
    assert (short.status, short.value) == ("ok", pytest.approx(1, rel=0.05))


class Kernel:
    """prctl's speculation controls, as arch/x86/kernel/cpu/bugs.c has them."""

    def __init__(self, store_bypass, indirect_branch=ENABLED):
        self.states = [store_bypass, indirect_branch]

    def prctl(self, option, control, state, *_):
        if option == 52:
            return self.states[control]
        if self.states[control] & FORCED or not self.states[control] & PER_PROCESS:
            return -1
        self.states[control] = PER_PROCESS | state
        return 0


@pytest.mark.timing
def test_store_bypass_that_a_parent_disabled_is_enabled_in_the_child_alone(monkeypatch):
    monkeypatch.setattr(speculation, "libc", kernel := Kernel(PER_PROCESS | DISABLED))
    assert "bypass" not in (measured("latency", asm=LOAD_AND_STORE).reason or "")
    assert [check.status for check in tuning.speculation_checks()] == ["ok"]
    assert kernel.states[0] == PER_PROCESS | DISABLED


@pytest.mark.timing
@pytest.mark.parametrize("state", [PER_PROCESS | FORCED, DISABLED], ids=["seccomp", "boot option"])
def test_values_that_disabled_store_bypass_slows_are_not_exact_or_judged(monkeypatch, add, state):
    monkeypatch.setattr(speculation, "libc", Kernel(state))
    slowed = measured("latency", asm=LOAD_AND_STORE)
    assert (slowed.status, slowed.bound) == ("unstable", "upper")
    assert "store bypass is disabled" in slowed.reason
    assert slowed.verdict in (None, "inconclusive")
    for path in measured("latency", opcodes=LOAD).paths:
        assert (path.status == "unstable") == (path.source == "memory")
    assert measured("latency", opcodes=add).status == "ok"
    [check] = tuning.speculation_checks()
    assert check.status == "warning"
    assert "spec_store_bypass_disable" in check.remedy


@pytest.mark.parametrize(("state", "names"), [(PER_PROCESS | FORCED, ["indirect"]), (DISABLED, []), (-1, [])])
def test_indirect_branches_are_slowed_only_by_a_restriction_on_this_process(monkeypatch, state, names):
    monkeypatch.setattr(speculation, "libc", Kernel(ENABLED, state))
    assert [control.name.split()[0] for control in speculation.disabled()] == names


@pytest.mark.timing
def test_cpuid_in_a_virtual_machine_is_not_the_cores_time(x86):
    with open("/proc/cpuinfo") as cpuinfo:
        is_virtual = "hypervisor" in cpuinfo.read().split()
    for record in (measured("inverse_throughput", opcodes="CPUID"), measured("latency", asm="cpuid")):
        assert ("hypervisor" in (record.reason or "")) == is_virtual
        assert not is_virtual or (record.status, record.bound) == ("unstable", "upper")
