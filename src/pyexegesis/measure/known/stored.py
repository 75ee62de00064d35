"""The counters that failed the self-test, kept for each kind of host."""

import os
from collections.abc import Mapping

from pyexegesis.arch.detection import Host
from pyexegesis.counters.events import terms
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.errors import MeasurementError
from pyexegesis.measure.cache import HostCache, checksum
from pyexegesis.measure.known.expected import Claimed
from pyexegesis.measure.known.verdicts import Verdict

Failures = dict[str, str]
"""By role and counter, why it must not be used."""


class FailureCache(HostCache[Failures]):
    folder, kind = "self-test", Failures
    format_version = 1

    def keep(self, verdicts: Mapping[Claimed, Verdict]) -> Failures:
        """Nothing is stored while other work leaves a verdict open."""
        failures = {
            f"{claim.role} {claim.counter}": f"{claim.counter} does not count {claim}: {verdict.detail}"
            for claim, verdict in verdicts.items()
            if verdict.status == "wrong"
        }
        if all(verdict.status != "disturbed" for verdict in verdicts.values()):
            self.save(failures)
        return failures


def cache_for(found: Host, table: CpuCounters) -> FailureCache:
    """A hypervisor decides what a guest's counters count, and a kernel what its generic events stand for."""
    meanings = {event: meaning[:2] for event, meaning in table.meanings.items()}
    encodings = {event: encoding[:3] for event, encoding in table.encodings.items()}
    return FailureCache(
        {
            "host": f"{found.label}, {found.signature}, {found.brand}" + ", virtual" * bool(found.emulated),
            "kernel": os.uname().release,
            "table": f"{checksum([table.roles, encodings, meanings]):08x}",
        }
    )


def without(table: CpuCounters, failures: Failures) -> CpuCounters:
    """The table less every counter that failed. Raises MeasurementError if that is the cycle counter."""
    if reason := failures.get(f"cycles {table.cycles}"):
        raise MeasurementError(f"{reason}; use --source clock, or test it again with `doctor --self-test`")
    return table._replace(
        uops=None if f"uops {table.uops}" in failures else table.uops,
        issue={
            resource: counter
            for resource, counter in table.issue.items()
            if not any(f"issue {event}" in failures for event in terms(counter))
        },
        validation={
            kind: each for kind, each in table.validation.items() if f"{kind} {each}" not in failures
        },
    )
