"""What `counters` says of a CPU's events: their records, and their tables."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pyexegesis import host
from pyexegesis.counters.events import RAW, terms
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.errors import printable
from pyexegesis.formats.writing import Record, table


def table_record(counters: CpuCounters, arch: str) -> dict[str, Any]:
    notes = [counters.note] if counters.note else []
    if counters.is_default:
        notes.insert(0, f"No table lists {counters.cpu}, so it falls back on the default, generic events.")
    if counters.unencoded:
        notes.append(f"No encoding is known for {', '.join(counters.unencoded)}.")
    return {
        "cpu": counters.cpu,
        "cycles": counters.cycles,
        "uops": counters.uops,
        "issue": counters.issue,
        "validation": counters.validation,
        "encodings": {
            event: counters.encodings[event].as_record() if event in counters.encodings else None
            for event in counters.events
        },
        "events": {
            event: counters.meanings[event].as_record() if event in counters.meanings else None
            for event in counters.events
        },
        "arch": arch,
        "table": counters.table,
        "origin": counters.origin,
        "fallback": counters.is_default,
        "notes": notes,
    }


def trial_records(counters: CpuCounters, core: int) -> list[dict[str, Any]]:
    """What each event counted on this host, by itself, over a little work."""
    from pyexegesis.measure.meter import RejectedRun
    from pyexegesis.measure.perf.kernel import Kernel
    from pyexegesis.measure.perf.plan import try_event
    from pyexegesis.measure.perf.pmu import find_pmu

    kernel = Kernel(find_pmu(core))

    def trial(event: str) -> dict[str, Any]:
        try:
            count = try_event(kernel, counters, event)
        except RejectedRun as error:
            return {"status": "unavailable", "count": None, "reason": str(error)}
        return {"status": "counts" if count else "zero", "count": count, "reason": None}

    with host.topology.pinned(core):
        trials = {event: trial(event) for event in counters.events}
    label = host.detect(core).label
    return [
        {
            "cpu": counters.cpu,
            "host": label,
            "role": role,
            "name": name or None,
            "event": event,
            **trials[event],
        }
        for role, name, counter in counters.roles
        for event in terms(counter)
    ]


def list_table(records: Iterable[Record]) -> str:
    return table(
        {key: record[key] for key in ("cpu", "arch", "table", "cycles", "uops")}
        | {key: len(record[key]) for key in ("issue", "validation")}
        for record in records
    )


def cpu_table(records: Iterable[Record]) -> str:
    (record,) = records
    counters = {"cycles": record["cycles"], "uops": record["uops"], **record["issue"], **record["validation"]}
    rows = [
        {
            "counter": name,
            "event": counter,
            "encoding": counter
            and " + ".join(_encoding(record["encodings"][each]) for each in terms(counter)),
            "counts": counter and " + ".join(_quantity(record["events"][each]) for each in terms(counter)),
        }
        for name, counter in counters.items()
    ]
    lines = [
        f"{record['cpu']} ({record['arch']}), table {record['table']} ({record['origin']})",
        *record["notes"],
        *_definitions(record["events"]),
    ]
    title, *notes = map(printable, lines)
    return "\n\n".join([title, table(rows), *(["\n".join(notes)] if notes else [])])


def _quantity(meaning: Record | None) -> str:
    if meaning is None:
        return "not described"
    return str(meaning["counts"]) + f" on {','.join(map(str, meaning['ports']))}" * bool(meaning["ports"])


def _definitions(events: Mapping[str, Record | None]) -> Iterator[str]:
    described = {event: meaning for event, meaning in events.items() if meaning}
    for event, meaning in described.items():
        omits = meaning["omits"] and f"It leaves out {meaning['omits']}."
        if remarks := f"{omits} {meaning['note']}".strip():
            yield f"{event}: {remarks}"
    for source in dict.fromkeys(filter(None, (meaning["source"] for meaning in described.values()))):
        yield f"Source: {source}"


def _encoding(encoding: Record | None) -> str:
    if encoding is None:
        return "unknown"
    text = str(encoding["config"]) + (
        f", config1 {encoding['config1']}" if encoding["config1"] != "0x0" else ""
    )
    return text if encoding["type"] == RAW else f"{text} (type {encoding['type']})"


def trial_table(records: Iterable[Record]) -> str:
    records = list(records)
    rows = [
        {"counter": each["name"] or each["role"]} | {key: each[key] for key in ("event", "status", "count")}
        for each in records
    ]
    reasons = dict.fromkeys(f"unavailable: {each['reason']}" for each in records if each["reason"])
    if any(each["status"] == "zero" for each in records):
        reasons["zero: it opens and runs, but the short trial caused none of these events"] = None
    return "\n\n".join([table(rows), *reasons])
