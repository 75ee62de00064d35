"""The instruction table of a CPU: a row for each form, from measurements in every mode."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pyexegesis.codec.forms import load_forms
from pyexegesis.core.measurement import BOUND_SIGNS, MODES, Measurement, Mode, Path
from pyexegesis.core.observation import main_path
from pyexegesis.core.ports import usage_text
from pyexegesis.formats.writing import Record, drop_empty_columns, table
from pyexegesis.isa import ArchName
from pyexegesis.report.measurements import Qualified
from pyexegesis.report.wording import differences, number_text, path_name, path_note
from pyexegesis.tables import load_isa

Modes = dict[Mode, Measurement]
"""One opcode's records."""


def instruction_rows(records: Iterable[Measurement]) -> list[dict[str, Any]]:
    """By CPU and form. A form with no value at all has no row."""
    forms: dict[tuple[str, str], dict[str, Modes]] = {}
    names: dict[tuple[ArchName, str], str] = {}
    for record in records:
        if record.opcode and record.mode in MODES and record.status in ("ok", "unstable"):
            if (key := (record.arch, record.opcode)) not in names:
                names[key] = str(load_forms(record.arch).form(record.opcode) or record.opcode)
            forms.setdefault((record.cpu, names[key]), {}).setdefault(record.opcode, {})[record.mode] = record
    rows = [_row(form, opcodes) for (_, form), opcodes in forms.items()]
    return sorted(rows, key=lambda row: (row["cpu"], row["mnemonic"], len(row["form"]), row["form"]))


def _row(form: str, opcodes: Mapping[str, Modes]) -> dict[str, Any]:
    """LLVM has several opcodes for some forms. That with the most values stands, and else the plainest."""
    opcode = min(opcodes, key=lambda name: (-sum(map(_values, opcodes[name].values())), len(name), name))
    modes = opcodes[opcode]
    first = next(iter(modes.values()))
    forms, isa = load_forms(first.arch), load_isa(first.arch)
    known = forms.form(opcode)
    latency, uops = modes.get("latency"), modes.get("uops")
    row: dict[str, Any] = {"form": form, "opcode": opcode}
    for mode in MODES:
        record = modes.get(mode)
        value = record.value if record and _stands(record) else None
        row |= {mode: value, f"{mode}_bound": None if value is None else record and record.bound}
    row["paths"] = [_path(latency, path) for path in latency.paths or ()] if latency else []
    row["port_usage"] = uops and uops.port_usage
    row |= {f"model_{mode}": modes[mode].model if mode in modes else None for mode in MODES}
    row["differs"] = [text for record in modes.values() for text in differences(record)]
    row["differs"] += [
        f"{other}: {text}"
        for other, records in opcodes.items()
        for record in records.values()
        for text in (differences(record) if other != opcode else ())
        if text not in row["differs"]
    ]
    verdicts = {record.verdict for record in modes.values()}
    ranked = ["differs"] * bool(row["differs"]) + [
        each for each in ("agrees", "inconclusive") if each in verdicts
    ]
    features = isa.opcode(opcode).features if opcode in isa else ()
    return row | {
        "verdict": next(iter(ranked), None),
        "mnemonic": known.mnemonic if known else opcode,
        "example": forms.example(opcode),
        "opcodes": list(opcodes),
        "features": " ".join("|".join(alternatives) for alternatives in features),
        "notes": [note for record in modes.values() for note in _notes(record)],
        "cpu": first.cpu,
        "model_id": first.model_id,
    }


def _values(record: Measurement) -> int:
    return sum(each.status == "ok" for each in record.paths or [record])


def _stands(record: Measurement) -> bool:
    """Whether its value settled, and is no false dependency, which is not a latency of the instruction."""
    index = main_path(record.paths or (), record.value)
    if index is None or record.paths is None:
        return record.status == "ok"
    return record.paths[index].status == "ok" and record.paths[index].kind != "false_dependency"


def _path(record: Measurement, path: Path) -> dict[str, Any]:
    forms, opcode = load_forms(record.arch), record.opcode or ""
    return {
        "path": path_name(record, path),
        "from": forms.end(opcode, path.source),
        "to": forms.end(opcode, path.destination),
        "value": path.value if path.status == "ok" else None,
        "bound": path.bound,
        "model": path.model,
        "verdict": path.verdict,
        "note": "; ".join(filter(None, (path_note(path), path.reason))),
    }


def _notes(record: Measurement) -> Iterable[str]:
    """Those that say how far a value can be trusted."""
    if record.reason:
        yield f"{record.mode} is {record.status}: {record.reason}"
    if record.cases:
        yield ", ".join(f"{case} case {number_text(value)}" for case, value in record.cases.items())
    yield from (note for note in record.notes if record.mode == "uops" and not note.startswith("model: "))
    if record.details.get("port_sets") and record.port_usage is None:
        yield f"its ports have no numbers in a file of format 1: {usage_text(record.details['port_sets'])}"


def value_text(value: float | None, bound: Any) -> str:
    return "" if value is None else BOUND_SIGNS[bound] + number_text(value)


def ports_text(row: Record) -> str:
    return "" if row["port_usage"] is None else usage_text(row["port_usage"]) or "none"


def paths_text(row: Record) -> str:
    return "; ".join(
        f"{path['path']}: {value_text(path['value'], path['bound']) or 'unstable'}"
        + " (false dependency)" * ("false dependency" in path["note"])
        for path in row["paths"]
    )


def flat(row: Record) -> Record:
    """With a number or plain text in every cell, for a spreadsheet."""
    texts = {"paths": paths_text(row), "port_usage": ports_text(row), "opcodes": " ".join(row["opcodes"])}
    return {**row, **texts, "differs": "; ".join(row["differs"]), "notes": "; ".join(row["notes"])}


def _number(row: Record, mode: Mode) -> Qualified | None:
    return None if row[mode] is None else Qualified(BOUND_SIGNS[row[f"{mode}_bound"]], row[mode])


def instructions_table(rows: Iterable[Record]) -> str:
    rows = list(rows)
    cpus: Sequence[str] = list(
        dict.fromkeys(f"{row['cpu']} (model: {row['model_id'] or 'none'})" for row in rows)
    )
    lines = [
        {
            "cpu": row["cpu"] * (len(cpus) > 1),
            "form": row["form"],
            **{mode.removeprefix("inverse_"): _number(row, mode) for mode in MODES},
            "ports": ports_text(row),
            "verdict": row["verdict"] or "",
            "what differs": "; ".join(row["differs"]),
        }
        for row in rows
    ]
    drop_empty_columns(lines, ["cpu", "ports", "verdict", "what differs"])
    return "\n".join([*(f"cpu: {cpu}" for cpu in cpus), table(lines)])
