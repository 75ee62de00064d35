"""Each measured value of a record beside the model's figure, once its repeats are counted in."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypedDict

from pyexegesis.analysis.tolerance import is_scattered, verdict_of
from pyexegesis.core.findings import PORT, REPEATS, Key, subject_of
from pyexegesis.core.measurement import Bound, Measurement, Path, Verdict, headline
from pyexegesis.core.ports import compared_ports, port_key, port_of_key

_UNCONFIRMED = "a difference was not seen again in a fresh process"
# Added to both sides of a ratio, so that 0 against 1 counts as a large error and not an infinite one.
_SOFTENING = 0.25


class Repeat(TypedDict):
    seed: int | None
    value: float | None  # None when it failed or did not settle
    uncertainty: float
    bound: Bound


class Check(NamedTuple):
    """One settled value. Its verdict is `differs` only if every reading differs on the same side."""

    key: Key
    value: float
    uncertainty: float
    bound: Bound
    model: float | None
    verdict: Verdict | None
    readings: tuple[float, ...]  # one for each process that gave a value
    attempts: int
    record: Measurement
    path: Path | None = None
    is_overruled: bool = False  # a repeat did not bear out the first reading's verdict

    @property
    def error(self) -> float:
        return error_of(self.value, self.model)

    @property
    def model_key(self) -> Key:
        """Its key, with a port under the name that the judging model has for it."""
        port = self.key.path.removeprefix(PORT)
        return (
            self.key
            if port == self.key.path
            else self.key._replace(path=PORT + port_of_key(self.record, port))
        )

    @property
    def is_steady(self) -> bool:
        """Whether its readings agree with each other."""
        return len(self.readings) == 1 or not apart(min(self.readings), max(self.readings), self.uncertainty)

    @property
    def is_vague(self) -> bool:
        """A port that this process could not read clearly enough to judge. Another may."""
        return self.key.is_port and self.verdict not in ("agrees", "differs")

    @property
    def is_lone_and_scattered(self) -> bool:
        """One process read it, and not steadily, so another may well read something else."""
        return self.attempts == 1 and is_scattered(self.value, self.uncertainty)


def error_of(value: float, model: float | None) -> float:
    """In doublings, so that a model twice too slow is as wrong as one twice too fast."""
    return (
        0.0 if model is None else abs(math.log2((max(value, 0) + _SOFTENING) / (max(model, 0) + _SOFTENING)))
    )


def apart(low: float, high: float, uncertainty: float) -> bool:
    """Whether `high` is above `low` by more than the tolerance."""
    return high > low and verdict_of(low, high, uncertainty) == "differs"


def path_name(path: Path) -> str:
    """A divider's slow case is the one that a model describes, so it has the plain name."""
    return f"{path.source}->{path.destination}" + ("(fast)" if path.case == "fast" else "")


def checks_of(record: Measurement) -> list[Check]:
    """Values that did not settle have none."""
    checks = list(_first_readings(record))
    if repeats := record.details.get(REPEATS):
        return [
            _repeated(check, more) if (more := repeats.get(check.key.path)) else check for check in checks
        ]
    return checks


def _first_readings(record: Measurement) -> Iterator[Check]:
    if record.status not in ("ok", "unstable"):
        return
    cpu, subject, mode = record.cpu, subject_of(record), record.mode
    if record.paths:
        named: dict[str, Path] = {}
        for path in record.paths:
            if path.status == "ok" and path.value is not None:
                name = path_name(path)
                named[name] = (headline((named[name], path)) or path) if name in named else path
        for name, path in named.items():
            value = path.value or 0.0
            figures = value, path.uncertainty or 0.0, path.bound, path.model, path.verdict
            yield Check(Key(cpu, subject, mode, name), *figures, (value,), 1, record, path)
        return
    if record.status != "ok":
        return
    details, uncertainty, bound = record.details, record.uncertainty or 0.0, record.bound or "exact"
    if record.value is not None:
        figures = record.value, uncertainty, bound, record.model, details.get("count_verdict", record.verdict)
        yield Check(Key(cpu, subject, mode, ""), *figures, (record.value,), 1, record)
    models, verdicts = details.get("port_model", {}), details.get("port_verdicts", {})
    if ports := compared_ports(record):
        bound = details.get("port_bound", "exact" if details.get("port_kind") == "confined" else bound)
        for port, value in ports.items():
            figures = value, uncertainty, bound, models.get(port), verdicts.get(port)
            yield Check(Key(cpu, subject, mode, PORT + port_key(record, port)), *figures, (value,), 1, record)


def _repeated(check: Check, repeats: Sequence[Repeat]) -> Check:
    readings = [(check.value, check.uncertainty, check.bound)]
    readings += [
        (value, each["uncertainty"], each["bound"])
        for each in repeats
        if (value := each["value"]) is not None
    ]
    model, verdict = check.model, check.verdict
    values = tuple([reading[0] for reading in readings])
    if model is not None and verdict in ("agrees", "differs"):
        verdicts = {
            verdict_of(value, model, uncertainty, bound) for value, uncertainty, bound in readings[1:]
        }
        straddles = min(values) < model < max(values)
        holds = (
            "differs" not in verdicts if verdict == "agrees" else verdicts == {"differs"} and not straddles
        )
        verdict = verdict if holds else "inconclusive"
    value, uncertainty, bound = readings[0]
    if apart(min(values), max(values), uncertainty):
        # The median. Of two middle readings it is the lower, since noise adds time.
        value, uncertainty, bound = sorted(readings)[(len(readings) - 1) // 2]
    figures = value, uncertainty, bound, model, verdict, values, 1 + len(repeats)
    return Check(check.key, *figures, check.record, check.path, verdict != check.verdict)


def with_repeat(record: Measurement, again: Measurement, paths: Collection[str]) -> Measurement:
    """The record, with what another process read on these paths."""
    seen = {check.key.path: check for check in _first_readings(again) if not check.is_vague}
    repeats = dict(record.details.get(REPEATS, {}))
    for name in paths:
        repeat = Repeat(seed=again.seed, value=None, uncertainty=0.0, bound="exact")
        if check := seen.get(name):
            repeat = Repeat(
                seed=again.seed, value=check.value, uncertainty=check.uncertainty, bound=check.bound
            )
        repeats[name] = [*repeats.get(name, ()), repeat]
    return record._replace(details={**record.details, REPEATS: repeats})


def with_final_verdicts(record: Measurement, checks: Sequence[Check]) -> Measurement:
    """The record as it is published: a verdict that a repeat did not bear out becomes inconclusive."""
    doubted = REPEATS in record.details and {check.key.path for check in checks if check.is_overruled}
    if not doubted:
        return record
    notes = tuple(dict.fromkeys([*record.notes, _UNCONFIRMED]))
    if record.paths:
        paths = tuple(
            path._replace(verdict="inconclusive") if path_name(path) in doubted else path
            for path in record.paths
        )
        return record._replace(paths=paths, verdict=(headline(paths) or record).verdict, notes=notes)
    details = dict(record.details)
    if "" in doubted and "count_verdict" in details:
        details["count_verdict"] = "inconclusive"
    if verdicts := details.get("port_verdicts"):
        details["port_verdicts"] = {
            port: "inconclusive" if PORT + port_key(record, port) in doubted else verdict
            for port, verdict in verdicts.items()
        }
    differs = any(check.verdict == "differs" for check in checks)
    return record._replace(verdict="differs" if differs else "inconclusive", notes=notes, details=details)
