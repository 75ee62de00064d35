"""Predictions and models as text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from pyexegesis.formats.writing import Record, drop_empty_columns, shortened, shortened_inside, table

_MOST_ROWS_WITH_PRESSURE = 10  # the column is wide, so it is for a close look at a few opcodes
_LONGEST_BOTTLENECK = 70  # characters, so that a row fits a wide terminal
MOST_EXPLAINED = 4  # loops whose chains and ports are spelt out under a table
_DELAYS = {"forwarding_delay": "forwarding", "bypass_delay": "bypass"}


def prediction_table(records: Iterable[Record]) -> str:
    records = list(records)
    if "opcode" not in records[0]:
        return _loop_table(records)
    regions = [list(group) for _, group in groupby(records, lambda record: record["name"])]
    if len(regions) == 1:
        return _instruction_table(records)
    parts = [_text([f"{region[0]['name']}:"]) + "\n" + _instruction_table(region) for region in regions]
    steady = [
        {"name": region[0]["name"], "cpu": cpu, **column[0]["sequence"]}
        for region in regions
        for cpu, column in _by_cpu(region).items()
    ]
    return "\n\n".join([*parts, table(_loop_rows(steady))])


def _by_cpu(records: Iterable[Record]) -> dict[str, list[Record]]:
    by_cpu: dict[str, list[Record]] = {}
    for record in records:
        by_cpu.setdefault(record["cpu"], []).append(record)
    return by_cpu


def _instruction_table(records: Sequence[Record]) -> str:
    """One row an instruction, with several CPUs side by side, then each CPU's model and steady state."""
    columns = list(_by_cpu(records).values())
    rows = _detailed_rows(columns[0]) if len(columns) == 1 else list(map(_compared_row, *columns))
    if len(columns) == 1 and (steady := records[0]["sequence"]):
        on_chain = _chain_cells(steady["chain"])
        rows = [row | {"on the chain": on_chain.get(position, "")} for position, row in enumerate(rows, 1)]
    summaries = [line for column in columns for line in _summary(column[0])]
    drop_empty_columns(rows, rows[0])
    return table(rows) + "\n\n" + _text(summaries)


def _chain_cells(chain: Iterable[Record]) -> dict[int, str]:
    """By position: an instruction's cycles on the slowest chain, and the result that goes on."""
    cells: dict[int, list[str]] = {}
    for step in chain:
        cells.setdefault(step["position"], []).append(f"{step['cycles']:g} -> {step['through']}")
    return {position: ", ".join(texts) for position, texts in cells.items()}


def _loop_table(records: Sequence[Record]) -> str:
    """A note that many loops share is given once, under a number."""
    numbers: dict[str, int] = {}
    rows = _loop_rows(records)
    for row, record in zip(rows, records, strict=True):
        notes = [record["reason"], *record["notes"], *_doubts(record)]
        row["notes"] = " ".join(f"[{numbers.setdefault(each, len(numbers) + 1)}]" for each in notes if each)
    drop_empty_columns(rows, ["notes"])
    models = [model_line(column[0]) for column in _by_cpu(records).values()]
    parts = [table(rows), _text([*(f"[{number}] {note}" for note, number in numbers.items()), *models])]
    for record in records if len(records) <= MOST_EXPLAINED else ():
        if record["cycles"] is not None:
            name = shortened_inside(record["name"]) + f" on {record['cpu']}" * (len(models) > 1)
            parts.append(_text(explanation_lines(name, record, record["asm"])))
    return "\n\n".join(parts)


def _loop_rows(records: Sequence[Record]) -> list[dict[str, Any]]:
    has_cpus = len(_by_cpu(records)) > 1
    rows = [
        {
            "member": record.get("member") or "",
            "name": shortened_inside(record["name"]),
            "cpu": record["cpu"] if has_cpus else "",
            "uops": record["uops"],
            "cycles an iteration": record["cycles"],
            "bottleneck": shortened(record["bottleneck"] or "", _LONGEST_BOTTLENECK),
        }
        for record in records
    ]
    drop_empty_columns(rows, ["member", "cpu"])
    return rows


def _detailed_rows(records: Sequence[Record]) -> list[dict[str, Any]]:
    delays = {key: title for key, title in _DELAYS.items() if any(record[key] for record in records)}
    with_pressure = len(records) <= _MOST_ROWS_WITH_PRESSURE and not records[0]["sequence"]
    return [
        {
            "opcode": record["opcode"],
            "asm": record["asm"] or "",
            "class": shortened(record["sched_class"] or ""),
            **_values(record, {"uops": "uops", "latency": "latency", "rthroughput": "rthroughput", **delays}),
            "resources": _cycles(record["resources"]),
            "pressure": _cycles(record["pressure"]) if with_pressure else "",
            "note": record["unavailable"] or record["reason"] or "",
        }
        for record in records
    ]


def _compared_row(*records: Record) -> dict[str, Any]:
    row: dict[str, Any] = {"opcode": records[0]["opcode"], "asm": records[0]["asm"] or ""}
    notes = []
    for record in records:
        cpu = record["cpu"]
        row |= _values(record, {key: f"{cpu}\n{key}" for key in ("uops", "latency", "rthroughput")})
        notes.append(record["unavailable"] or (record["reason"] and f"{cpu}: {record['reason']}"))
    return row | {"note": "; ".join(filter(None, notes))}


def _values(record: Record, titles: Mapping[str, str]) -> dict[str, Any]:
    is_known = record["uops"] is not None
    return {title: record[key] if is_known else None for key, title in titles.items()}


def _summary(record: Record) -> Iterator[str]:
    yield model_line(record)
    if steady := record["sequence"]:
        yield f"  {steady['cycles']:.2f} cycles an iteration; bottleneck: {steady['bottleneck']}"
        yield from _next_limit(steady)
        yield (
            f"  limits: dependencies {steady['chain_cycles']:.2f}, resources {steady['resource_cycles']:.2f},"
            f" issue width {steady['issue_cycles']:.2f} ({steady['uops']:g} uops)"
        )
        yield f"  pressure: {_cycles(steady['pressure']) or 'none'}"
        yield from (f"  {doubt}" for doubt in _doubts(steady))


def explanation_lines(name: str, steady: Record, texts: Sequence[str]) -> Iterator[str]:
    """Of a loop whose instructions are not listed. `texts` has them."""
    cycles = f"{steady['cycles']:.2f} cycles an iteration"
    if steady.get("explains", True):
        yield f"{name}: {cycles}; bottleneck: {steady['bottleneck']}"
    else:
        yield f"{name}: the measured model gives {cycles}, by {steady['bottleneck']}"
        yield "  it misses something: it has no cache misses, mispredictions or full buffers"
    yield from _next_limit(steady)
    if steady["chain"]:
        yield "  the slowest chain:"
    for step in steady["chain"]:
        later = f", {step['iterations']} iteration{'s' * (step['iterations'] > 1)} on" * bool(
            step["iterations"]
        )
        text = texts[step["position"] - 1]
        yield f"    {step['cycles']:>4g}  #{step['position']} {text}  -> {step['through']}{later}"
    yield f"  pressure: {_cycles(steady['pressure']) or 'none'}"
    if "explains" in steady:  # a table of predictions has these as notes
        yield from (f"  {doubt}" for doubt in _doubts(steady))


def _next_limit(steady: Record) -> Iterator[str]:
    if steady["next_bottleneck"]:
        yield f"  the next limit: {steady['next_cycles']:.2f}, by {steady['next_bottleneck']}"


def _doubts(steady: Record) -> Iterator[str]:
    for cause in steady["hidden_chains"] or ():
        yield f"it may take longer: {cause}"
    unmodelled = steady.get("unmodelled") or ()
    if borrowed := [name for name in steady["borrowed"] or () if name not in unmodelled]:
        yield f"LLVM's model stands in for what could not be measured of {', '.join(borrowed)}"
    if unmodelled:
        yield f"not reliable: LLVM's defaults stand in for {', '.join(unmodelled)}"


def model_line(record: Record) -> str:
    line = f"{record['cpu']}: {record['sched_model']} of {record['model_id']}"
    return line + (f", borrowed from {record['borrowed_from']}" if record["borrowed_from"] else "")


def _cycles(cycles: Mapping[str, float] | None) -> str:
    return " ".join([f"{name}={round(value, 2):g}" for name, value in (cycles or {}).items()])


def machine_text(records: Iterable[Record]) -> str:
    return "\n\n".join(part for record in records for part in _machine_parts(record) if part)


def _machine_parts(record: Record) -> Iterator[str]:
    yield _text([model_line(record)])
    apart = ("cpu", "sched_model", "borrowed_from", "model_id", "resources", "register_files", "retire_unit")
    values = {key: value for key, value in record.items() if key not in apart}
    values |= {f"retire_unit.{key}": value for key, value in (record["retire_unit"] or {}).items()}
    yield table({"property": key, "value": _cell(value)} for key, value in values.items() if _cell(value))
    for kind in ("resources", "register_files"):
        keys = [key for key in next(iter(record[kind]), ()) if any(each[key] for each in record[kind])]
        yield table(
            {kind if key == "name" else key: _cell(each[key]) for key in keys} for each in record[kind]
        )


def _cell(value: object) -> str:
    if isinstance(value, Mapping):
        moves = " (moves eliminated)" if value["allows_move_elimination"] else ""
        return f"{value['register_class']}={value['cost']}{moves}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def chain_text(records: Iterable[Record]) -> str:
    parts = []
    for record in records:
        chain = list(_chain_lines(record["chain"], 1)) or ["  no scheduling information"]
        parts.append(_text([f"{record['instruction']} on {model_line(record)}", *chain]))
    return "\n\n".join(parts)


def _chain_lines(nodes: Iterable[Record], depth: int) -> Iterator[str]:
    for node in nodes:
        name = shortened(node["name"]) if node["kind"] in ("class", "variant") else node["name"]
        detail, place = (
            node["detail"] and f": {node['detail']}",
            node["location"] and f"  ({node['location']})",
        )
        yield "  " * depth + f"{node['kind']} {name}".strip() + detail + place
        yield from _chain_lines(node["children"], depth + 1)


def problem_text(records: Iterable[Record]) -> str:
    """As a compiler writes errors, so that an editor can jump to them."""
    return _text(
        ": ".join(
            filter(None, (record["location"], record["model"], f"{record['message']} [{record['kind']}]"))
        )
        for record in records
    )


def _text(lines: Iterable[str]) -> str:
    return "\n".join(line if line.isprintable() else ascii(line) for line in lines)
