"""What `doctor --self-test` says, and the file that it writes for a report."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, Literal

from pyexegesis.core.files import StrPath, open_output
from pyexegesis.counters.tables import BUNDLED
from pyexegesis.host.tuning import Diagnosis
from pyexegesis.measure.known.expected import ANY, CYCLES, Claimed
from pyexegesis.measure.known.verdicts import Cycles, Reading, Status, Verdict
from pyexegesis.measure.perf.pmu import kernel_setting
from pyexegesis.measure.self_test import SelfTest

FORMAT, FORMAT_VERSION = "pyexegesis-self-test", 1
_STATUSES: Mapping[Status, Literal["ok", "warning", "unavailable", "unknown"]] = {
    "right": "ok",
    "wrong": "warning",
    "unconfirmed": "unknown",
    "disturbed": "unknown",
    "unavailable": "unavailable",
}
# The other checks of `doctor` may name a user's files, or a kernel that was built under a private name.
_PUBLIC_CHECKS = ("governor", "turbo", "smt", "load", "speculation", "power")
_AGAIN = "run it again when the host is quiet, or with another --core"


def self_test_checks(test: SelfTest) -> list[Diagnosis]:
    checks = [_clock(test.clock), *(_counter(claim, verdict) for claim, verdict in test.counters.items())]
    checks += _agreement(test.readings)
    checks += [Diagnosis("snippet", "warning", f"{name}: {why}", _AGAIN) for name, why in test.failed.items()]
    return [*checks, _summary(test)]


def _clock(verdict: Verdict) -> Diagnosis:
    if verdict.status == "right":
        return Diagnosis("clock cycles", "ok", f"the clock finds the right cycles {verdict.detail}")
    remedy = (
        _AGAIN if verdict.status == "disturbed" else "do not trust cycles from this host; is it emulated?"
    )
    return Diagnosis("clock cycles", _STATUSES[verdict.status], verdict.detail, remedy)


def _counter(claim: Claimed, verdict: Verdict) -> Diagnosis:
    status, detail = verdict
    words = {"right": "counts {} ", "wrong": "does not count {}: "}.get(status, "for {}: ").format(claim)
    instead = "--source auto takes the clock" if claim.role == CYCLES else "measuring leaves it out"
    remedy = {"wrong": f"{instead}; give the right event with --tables", "disturbed": _AGAIN}.get(status)
    return Diagnosis("event", _STATUSES[status], f"{claim.counter} {words}{detail}", remedy)


def _agreement(readings: Sequence[Reading]) -> list[Diagnosis]:
    """Only on chains, since independent instructions may be dealt to ports differently in each run."""
    pairs = [
        (known.name, clock, counters)
        for known, clock, counters, _ in readings
        if known.latency and clock and counters and not (clock.is_disturbed or counters.is_disturbed)
    ]
    apart = [
        f"`{name}` takes {counters.value:.2f} by counters and {clock.value:.2f} by the clock"
        for name, clock, counters in pairs
        if not counters.agrees(clock.value)
    ]
    if apart:
        return [
            Diagnosis(
                "agreement",
                "warning",
                f"the meters differ on {len(apart)} of {len(pairs)} chains: {apart[0]}",
            )
        ]
    return (
        [Diagnosis("agreement", "ok", f"the counters and the clock agree on {len(pairs)} chains")]
        if pairs
        else []
    )


def _summary(test: SelfTest) -> Diagnosis:
    statuses = [verdict.status for verdict in test.counters.values()]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in _STATUSES if status in statuses)
    counters = f"of the events, {counts}" if counts else "no counter can be used"
    detail = f"{len(test.readings)} snippets: the clock is {test.clock.status}; {counters}"
    if "wrong" in (test.clock.status, *statuses):
        return Diagnosis("self-test", "warning", detail, "please report this, with the self-test's file")
    is_settled = test.clock.status == "right" and "disturbed" not in statuses and not test.failed
    return Diagnosis("self-test", "ok" if is_settled else "unknown", detail)


def write_report(test: SelfTest, surroundings: Sequence[Diagnosis], path: StrPath) -> None:
    """It holds no name of a user, a machine or a file, and no time."""
    found, table = test.host, test.table
    report = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "pyexegesis": version("pyexegesis"),
        "host": {
            "arch": found.arch,
            "cpu": found.name,
            "signature": found.signature,
            "brand": found.brand,
            "core_type": found.core_type,
            "linux": re.split(r"[^\d.]", os.uname().release)[0],
            **{
                name: kernel_setting(name)
                for name in ("perf_event_paranoid", "perf_user_access", "nmi_watchdog")
            },
        },
        "surroundings": [each._asdict() for each in surroundings if each.check in _PUBLIC_CHECKS],
        "table": table.table if table.origin == BUNDLED else None,
        "clock": test.clock._asdict(),
        "counters_unusable": test.unusable,
        "counters": [_counter_record(test, claim) for claim in test.counters],
        "encodings": {
            event: {"type": each.type, "config": hex(each.config), "config1": hex(each.config1)}
            for event, each in table.encodings.items()
        },
        "snippets": [_snippet_record(test, *each) for each in zip(test.readings, test.asm, strict=True)],
        "failed": test.failed,
    }
    with open_output(path) as stream:
        stream.write(json.dumps(report, indent=1) + "\n")


def _counter_record(test: SelfTest, claim: Claimed) -> dict[str, Any]:
    claimed = {"role": claim.role, "counts": claim.meaning.counts, "ports": claim.meaning.ports}
    return {"counter": claim.counter, **claimed, **test.counters[claim]._asdict()}


def _snippet_record(test: SelfTest, reading: Reading, asm: Sequence[str]) -> dict[str, Any]:
    def cycles(found: Cycles | None) -> dict[str, Any] | None:
        return found and {"value": found.value, "disturbed": found.is_disturbed}

    latency = reading.known.latency
    spans = {
        claim.counter: claim.span(reading.known, test.ports)
        for claim in test.counters
        if claim.role != CYCLES
    }
    return {
        "name": reading.known.name,
        "asm": asm,
        "cycles": {
            "expected": latency and [latency[0], latency[-1]],
            "clock": cycles(reading.clock),
            "counters": cycles(reading.counters),
        },
        "counts": reading.counts,
        "expected": {
            counter: [round(span.least, 4), round(span.most, 4) if span.most < math.inf else None]
            for counter, span in spans.items()
            if span != ANY
        },
    }
