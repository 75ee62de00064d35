"""The PMU of a core, and why the kernel refuses an event."""

import errno
from typing import NamedTuple

from pyexegesis.counters.events import CACHE, HARDWARE, RAW, Encoding
from pyexegesis.host import sysfs
from pyexegesis.host.topology import PMUS, core_pmus

_PMU_TYPE_SHIFT = 32
_HIGHEST_USABLE_PARANOIA = 2
FORBIDDEN = (errno.EACCES, errno.EPERM, errno.ENOSYS)
NO_PMU = (
    "this host has no PMU: the kernel offers no hardware counters, as in most virtual machines; "
    "use --source clock, a bare-metal host, or a VM with a virtual PMU"
)


class Pmu(NamedTuple):
    name: str
    type: int
    hybrid: bool = False

    def address(self, encoding: Encoding) -> Encoding:
        """On a hybrid CPU, an event that names no PMU opens, but counts only on the large cores."""
        if encoding.type == RAW:
            return encoding._replace(type=self.type)
        if encoding.type in (HARDWARE, CACHE) and self.hybrid:
            return encoding._replace(config=encoding.config | self.type << _PMU_TYPE_SHIFT)
        return encoding


def find_pmu(core: int) -> Pmu | None:
    pmus = core_pmus()
    name = next((name for name, cores in pmus.items() if core in cores), "cpu")
    kind = sysfs.read(f"{PMUS}/{name}/type")
    return Pmu(name, int(kind), len(pmus) > 1) if kind else None


def kernel_setting(name: str) -> int | None:
    try:
        with open(f"/proc/sys/kernel/{name}", encoding="ascii") as file:
            return int(file.read())
    except (OSError, ValueError):
        return None


def refusal(error: OSError, pmu: Pmu | None) -> str:
    """Why perf_event_open failed, with the remedy."""
    return explain(error, pmu, kernel_setting("perf_event_paranoid"))


def explain(error: OSError, pmu: Pmu | None, paranoia: int | None) -> str:
    if error.errno == errno.ENOSYS and paranoia is None:
        return "this kernel or sandbox has no perf_event_open, and so no PMU; use --source clock"
    if error.errno in FORBIDDEN:
        # Above that, Debian's and Ubuntu's kernels ask for CAP_SYS_ADMIN, and CAP_PERFMON does not do.
        is_paranoid = paranoia is not None and paranoia > _HIGHEST_USABLE_PARANOIA
        sysctl = f"`sudo sysctl kernel.perf_event_paranoid={_HIGHEST_USABLE_PARANOIA}`"
        if error.errno == errno.EACCES and is_paranoid:
            cause = (
                f"kernel.perf_event_paranoid is {paranoia}, which forbids counters; run {sysctl}, "
                "or grant CAP_SYS_ADMIN"
            )
        else:
            cause = (
                "a seccomp filter or a security module forbids perf_event_open, as containers do by default; "
                "allow that call (for Docker, `--cap-add PERFMON`)"
            ) + f", and run {sysctl} on the host" * is_paranoid
        return cause if pmu else f"{NO_PMU}. Besides, {cause}"
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return "too many files are open to open a counter; raise `ulimit -n`"
    if error.errno == errno.EBUSY:
        return "another program has the PMU to itself; stop that profiler"
    return f"the {pmu.name} PMU does not have this event ({error.strerror})" if pmu else NO_PMU
