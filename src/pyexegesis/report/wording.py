"""How every report words a finding, and the command that measures it again."""

import glob
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from pyexegesis.analysis.assessment import PORTS_DIFFER
from pyexegesis.analysis.checks import UNCONFIRMED, Check
from pyexegesis.analysis.tolerance import is_within_bound
from pyexegesis.codec.forms import load_forms
from pyexegesis.core.changes import HARDWARE, Standing
from pyexegesis.core.facts import typed
from pyexegesis.core.measurement import BOUND_SIGNS, KINDS, Measurement, Path
from pyexegesis.core.observation import Observation

_MOST_REASONS, _MOST_EXAMPLES = 5, 2  # for the opcodes that a table leaves out
# Of the sections that list changes, by the word that their records have.
TITLES = {
    "new": "New findings",
    "worse": "Findings that got worse",
    "changed": "Changed, with no new finding",
    "fixed": "Fixed",
    "known": "Findings on both sides",
    "added": "Only in the new",
    "removed": "Only in the old",
    "breaks": "Breaks",
    "worsens": "Wrong before, and now further off",
    "fixes": "Fixes",
    "improves": "Nearer, but not yet shown right",
    "neutral": "Within the tolerance before and after",
    "unmeasured": "Unmeasured",
}


def decimals(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"


def fact_text(value: bool | int | float | None) -> str:
    if value is None:
        return "none"
    return ("no", "yes")[value] if isinstance(value, bool) else f"{round(value, 2):g}"


def value_text(subject: str, mode: str, value: float | None) -> str:
    return fact_text(typed(mode, subject, value)) if mode in KINDS else decimals(value)


def _text(check: Check, value: float | None) -> str:
    return value_text(check.key.subject, check.key.mode, value)


def measured_text(check: Check) -> str:
    """A bound never reads as exact, nor readings that disagree as one value."""
    sign = BOUND_SIGNS[check.bound] if check.offset is None else ""
    values = [check.value] if check.is_steady else [min(check.readings), max(check.readings)]
    text = sign + "..".join([_text(check, value - (check.offset or 0)) for value in values])
    kind = check.path and check.path.kind
    return f"{text} ({kind.replace('_', ' ')})" if kind else text


def path_name(record: Measurement, path: Path) -> str:
    """By the operands of the opcode's example."""
    name = load_forms(record.arch).path(record.opcode or "", path.source, path.destination)
    return name + (f" ({path.case})" if path.case else "")


def number_text(value: float) -> str:
    """To two decimals, without the zeros at the end."""
    return f"{value:.2f}".rstrip("0").rstrip(".")


def differences(record: Measurement) -> list[str]:
    """All in which the record differs from the model, each with both values."""

    def against(name: str, measured: Measurement | Path) -> str:
        value = BOUND_SIGNS[measured.bound] + number_text(measured.value or 0)
        return f"{name} {value}, model {number_text(measured.model or 0)}"

    if record.paths:
        return [
            against(f"latency {path_name(record, path)}:", path)
            if path.compared is None
            else f"latency {path_name(record, path)}: {path_note(path)}"
            for path in record.paths
            if path.verdict == "differs"
        ]
    if record.verdict != "differs":
        return []
    own = [against(record.mode.replace("inverse_", ""), record)]
    if record.mode != "uops":
        return own
    ports = [note[note.index(PORTS_DIFFER) :] for note in record.notes if PORTS_DIFFER in note]
    if record.details.get("count_verdict", "differs") == "differs":
        return own + ports
    # Format 1 has other words for them.
    return ports or [note.removeprefix("model: ") for note in record.notes if note.endswith("was measured")]


def unsupported_lines(reasons: Mapping[str, str]) -> list[str]:
    """From the reason for each opcode that was left out: the commonest, each with a few of its opcodes."""
    by_reason: dict[str, list[str]] = {}
    for opcode, reason in reasons.items():
        by_reason.setdefault(reason, []).append(opcode)
    ranked = sorted(by_reason.items(), key=lambda pair: -len(pair[1]))
    lines = [f"{len(reasons):,} opcodes are unsupported; --format csv has a row for each:"]
    for reason, opcodes in ranked[:_MOST_REASONS]:
        more = len(opcodes) - _MOST_EXAMPLES
        lines.append(f"  {', '.join(opcodes[:_MOST_EXAMPLES])}{f' and {more:,} more' * (more > 0)}: {reason}")
    if others := sum(len(opcodes) for _, opcodes in ranked[_MOST_REASONS:]):
        lines.append(f"  {others:,} for other reasons")
    return lines


def path_note(path: Path) -> str:
    """What its verdict rests on, beside its value."""
    parts = ["unstable"] * (path.status == "unstable") + ["false dependency"] * (
        path.kind == "false_dependency"
    )
    if path.value is not None and path.reference_value is not None:
        names = " and ".join(path.reference or ())
        is_trip = path.kind == "round_trip"
        cycles = path.value + (path.reference_value if is_trip else -path.reference_value)
        number = "{:.1f}" if is_trip else "{:+z.1f}"
        text = f"{number.format(cycles)} {'there and back with' if is_trip else 'against'} {names}"
        if path.compared is not None and path.model is not None:
            text += f" (model: {number.format(cycles + path.model - path.compared)})"
        parts.append(text)
    if path.short_chain is not None:
        parts.append(f"{path.short_chain:g} in a short chain")
    return "; ".join(parts)


def finding_text(check: Check) -> str:
    name = " ".join(filter(None, (check.key.mode, check.model_key.path)))
    return f"{name}: measured {measured_text(check)}, model {_text(check, check.model)}"


def movement_text(check: Check, standing: Standing) -> str:
    if check.key.is_port_usage and standing.moved:
        return f"{standing.moved} moved"
    parts = []
    if standing.moved in HARDWARE:
        parts.append(f"hardware moved: {_text(check, standing.old_value)} -> {_text(check, check.value)}")
    if standing.moved in ("model", "both"):
        parts.append(f"model moved: {_text(check, standing.old_model)} -> {_text(check, check.model)}")
    return "; ".join(parts)


def why_undecided(check: Check) -> str:
    """Empty for a value that agrees or differs."""
    said, seen = check.assessment, check.observation
    if check.verdict in ("agrees", "differs"):
        return ""
    if check.is_overruled:
        return UNCONFIRMED if check.is_steady else "its readings in separate processes disagree"
    if (
        check.path
        and seen.paths
        and said.paths
        and (reason := said.paths[seen.paths.index(check.path)].reason)
    ):
        return reason
    if check.key.is_port and check.verdict:
        if check.bound != "exact":
            return "helper instructions run on these ports too, so the count is only a bound"
        return "its ports were not told apart clearly enough to confirm or refute the model"
    if check.model is not None and is_within_bound(check.model, check.value, check.bound):
        kind, side = ("an upper", "below") if check.bound == "upper" else ("a lower", "above")
        return f"its value is only {kind} bound, and the model lies {side} that"
    notes = [note for note in said.notes if PORTS_DIFFER not in note]
    if notes or check.verdict is None:
        return "; ".join(notes) or "the model has no value for it"
    return seen.reason or "the saved record gives no reason; `report --cpu` judges it again"


def command_options(record: Observation, options: Mapping[str, Any]) -> str:
    """Those of `measure` that a run's records share. `options` are the run's, where they are known."""
    words = ["--cpu", record.cpu]
    words += ["--arch", record.arch] if record.cpu.startswith("generic") else []
    words += ["--seed", str(record.seed)] if record.seed else []
    words += ["--source", options["source"]] if options.get("source", "auto") != "auto" else []
    words += [
        word for name in ("model", "tables") if options.get(name) for word in (f"--{name}", options[name])
    ]
    return shlex.join(words if record.opcode else [*words, *_code_options(record, options)])


def _code_options(record: Observation, options: Mapping[str, Any]) -> list[str]:
    if options.get("code") and record.function:
        return ["--code", options["code"], "--function", glob.escape(record.function)]
    if record.is_block:
        return ["--blocks", "-"]
    if isinstance(options.get("snippet"), str) and options["snippet"] != "-":
        return ["--snippet", options["snippet"]]
    return ["--asm", options["asm"] if isinstance(options.get("asm"), str) else _one_text(record.asm)]


def _one_text(lines: Sequence[str]) -> str:
    """On one line, which can be copied from a terminal, unless a comment would take the rest of it."""
    return ("\n" if any(re.search("# |//", line) for line in lines) else "; ").join(lines)


def reproducing_command(record: Observation, options: Mapping[str, Any]) -> str:
    if record.is_fact:
        return f"pyexegesis machine {shlex.quote(record.subject)} {command_options(record, options)}"
    what = f" --opcode {shlex.quote(record.opcode)}" if record.opcode else ""
    command = f"pyexegesis measure --mode {record.mode}{what} {command_options(record, options)}"
    return f"echo {record.name} | {command}" if record.is_block else command
