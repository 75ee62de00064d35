"""A result, and its checks: each measured value beside the model's, once its repeats are counted in."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import repeat
from sys import intern

from pyexegesis.analysis.assessment import Assessment, Expected, ExpectedPort
from pyexegesis.analysis.tolerance import is_scattered, path_verdict, reading_verdict, verdict_of
from pyexegesis.core.keys import PORT, Key
from pyexegesis.core.measurement import Bound, Verdict
from pyexegesis.core.observation import Observation, ObservedPath, Ports, Repeat, main_path
from pyexegesis.core.ports import renamed, renamed_path
from pyexegesis.core.value import Value

UNCONFIRMED = "a difference was not seen again in a fresh process"
# Added to both sides of a ratio, so that 0 against 1 counts as a large error and not an infinite one.
_SOFTENING = 0.25
_new = tuple.__new__  # as `_make`, in a third of the time


class Check(Value, frozen=True):
    """One settled value. Its verdict is `differs` only if every reading differs on the same side."""

    key: Key
    value: float
    uncertainty: float
    bound: Bound
    model: float | None
    verdict: Verdict | None
    readings: tuple[float, ...]  # one for each process that gave a value
    attempts: int
    observation: Observation
    assessment: Assessment
    name: str  # the key's path; but for ports, the counter or the resource that the values are of
    path: ObservedPath | None = None
    # The cycles of a path's value that are not the instruction's. Where they are known, the rest is exact.
    offset: float | None = None
    is_overruled: bool = False  # a repeat did not bear out the first reading's verdict

    @property
    def error(self) -> float:
        return self.error_at(self.value, self.model)

    def error_at(self, value: float, model: float | None) -> float:
        return error_of(value - (self.offset or 0), model)

    def verdict_on(self, reading: Repeat) -> Verdict:
        """For another reading of its value. It must have a model."""
        assert self.model is not None and reading.value is not None
        value, uncertainty, bound, offset = reading.value, reading.uncertainty, reading.bound, self.offset
        if not self.path:
            return reading_verdict(self.observation, value, self.model, uncertainty, bound)
        if offset is not None and reading.reference_value is not None:
            offset += reading.reference_value - (self.path.reference_value or 0)
        return path_verdict(value, reading.short_chain, offset, self.model, uncertainty, bound)

    def as_compared(self) -> "Check":
        """With the value that was set against the model's."""
        if self.offset is None and not (self.path and self.path.short_chain is not None):
            return self
        offset, values = self.offset or 0, [self.value]
        if self.path and self.path.short_chain is not None and self.verdict == "agrees":
            values.append(self.path.short_chain)
        nearest = min(values, key=lambda value: self.error_at(value, self.model))
        return self._replace(value=nearest - offset, bound="exact", offset=None)

    @property
    def sched_class(self) -> str:
        """A subject that has none is a class of its own."""
        return self.assessment.sched_class or self.key.subject

    @property
    def model_key(self) -> Key:
        """Its key as it is shown, with the judging model's name for the counter or the resource."""
        if not self.key.is_port:
            return self.key
        return self.key._replace(path=renamed_path(self.name, self.assessment.port_names))

    @property
    def is_steady(self) -> bool:
        """Whether its readings agree with each other."""
        return len(self.readings) == 1 or not apart(min(self.readings), max(self.readings), self.uncertainty)

    @property
    def is_vague(self) -> bool:
        """A port that this process could not read clearly enough to judge. Another may."""
        if self.key.is_port_usage:
            return self.verdict == "inconclusive"
        return self.key.is_port and self.verdict not in ("agrees", "differs")

    @property
    def repeat_name(self) -> str:
        return PORT if self.key.is_port_usage else self.name

    @property
    def repeated_value(self) -> float:
        """As a repeat keeps it. Another process may find fault with another of a class's resources."""
        return self.value - (self.model or 0) if self.key.is_port_usage else self.value

    @property
    def is_lone_and_scattered(self) -> bool:
        """One process read it, and not steadily, so another may well read something else."""
        return self.attempts == 1 and is_scattered(self.value, self.uncertainty)


@dataclass(slots=True)
class Result:
    """An observation, and what one model says of it."""

    observation: Observation
    assessment: Assessment = Assessment()  # noqa: RUF009 (it is immutable)
    _checks: Sequence[Check] | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def sched_class(self) -> str:
        """A subject that has none is a class of its own."""
        return self.assessment.sched_class or self.observation.subject

    @property
    def named_ports(self) -> Mapping[str, float]:
        """The uops on each port, by the model's names."""
        names = self.assessment.port_names
        return {renamed(port, names): uops for port, uops in self.observation.port_uops.items()}

    @property
    def checks(self) -> Sequence[Check]:
        """A value that did not settle has none."""
        if self._checks is None:
            checks: Iterable[Check] = _first_readings(self.observation, self.assessment)
            if repeats := self.repeats:
                checks = [
                    _repeated(each, more) if (more := _repeats_of(each, repeats)) else each for each in checks
                ]
            self._checks = tuple(checks)
        return self._checks

    def forget_checks(self) -> None:
        """To save memory. They are made again on demand."""
        self._checks = None

    @property
    def repeats(self) -> Mapping[str, Sequence[Repeat]]:
        """The observation's, in which a port has the value that this model's grouping gives it."""
        repeats = self.observation.repeats
        valued = {
            name: [each._replace(value=value) for each, value in zip(repeats[name], values, strict=True)]
            for name, values in self.assessment.port_repeats.items()
        }
        return {**repeats, **valued} if valued else repeats

    def first_readings(self) -> dict[str, Check]:
        """By path, without the values that did not settle or are too vague to judge."""
        checks = _first_readings(self.observation, self.assessment)
        return {check.key.path: check for check in checks if not check.is_vague}

    def with_repeat(self, again: "Result", paths: Collection[str]) -> "Result":
        """With what another process read for the keys that have these paths."""
        seen, said = again.observation, self.assessment
        repeats, values = dict(self.observation.repeats), dict(said.port_repeats)
        reread = again.first_readings()
        # Repeats change no check's key or name, so those that they give need not be made.
        for check in self._checks or _first_readings(self.observation, said):
            if check.key.path not in paths:
                continue
            name, read = check.repeat_name, reread.get(check.key.path)
            reading = Repeat(seen.seed)
            if check.key.is_port:
                values[name] = [each.value for each in self.repeats.get(name, ())] + [
                    read.repeated_value if read else None
                ]
                if seen.ports and seen.status == "ok" and seen.ports.map == _map_of(self.observation):
                    ports = _as_repeat(seen.ports, self.observation.ports)
                    reading = Repeat(seen.seed, None, seen.uncertainty or 0.0, _port_bound(seen), ports)
            elif read:
                reading = Repeat(seen.seed, read.value, read.uncertainty, read.bound)
                if path := read.path:
                    reading = reading._replace(
                        reference_value=path.reference_value, short_chain=path.short_chain
                    )
            repeats[name] = [*repeats.get(name, ()), reading]
        said = said._replace(port_repeats=values) if values else said
        return Result(self.observation._replace(repeats=repeats), said)

    @property
    def final_assessment(self) -> Assessment:
        """As it is published: a verdict that a repeat did not bear out is inconclusive."""
        seen, said = self.observation, self.assessment
        overruled = seen.repeats and {check.name for check in self.checks if check.is_overruled}
        if not overruled:
            return said
        said = said._replace(notes=tuple(dict.fromkeys([*said.notes, UNCONFIRMED])))
        if seen.paths:
            paths = tuple(
                each._replace(verdict="inconclusive", reason=UNCONFIRMED) if path.name in overruled else each
                for path, each in zip(seen.paths, said.paths, strict=True)
            )
            return said._replace(paths=paths, verdict=paths[main_path(seen.paths, seen.value) or 0].verdict)
        if said.uop_count and "" in overruled:
            said = said._replace(uop_count=said.uop_count._replace(verdict="inconclusive"))
        is_usage = any(check.is_overruled and check.key.is_port_usage for check in self.checks)
        ports, resources = [
            {
                port: each._replace(verdict="inconclusive") if is_usage or PORT + port in overruled else each
                for port, each in table.items()
            }
            for table in (said.ports, said.resources)
        ]
        differs = any(check.verdict == "differs" for check in self.checks)
        return said._replace(
            verdict="differs" if differs else "inconclusive", ports=ports, resources=resources
        )


def checks_of(results: Iterable[Result]) -> list[Check]:
    return [check for result in results for check in result.checks]


def error_of(value: float, model: float | None) -> float:
    """In doublings, so that a model twice too slow is as wrong as one twice too fast."""
    return (
        0.0 if model is None else abs(math.log2((max(value, 0) + _SOFTENING) / (max(model, 0) + _SOFTENING)))
    )


def apart(low: float, high: float, uncertainty: float) -> bool:
    """Whether `high` is above `low` by more than the tolerance."""
    return high > low and verdict_of(low, high, uncertainty) == "differs"


@lru_cache(maxsize=4096, typed=True)
def _alone(reading: float) -> tuple[float]:
    """Shared, since a sweep has the same few many times."""
    return (reading,)


def _first_readings(seen: Observation, said: Assessment) -> Iterator[Check]:
    if seen.status != "ok" and not (seen.status == "unstable" and seen.paths):
        return
    cpu, subject, mode = seen.cpu, seen.subject, seen.mode
    if seen.paths:
        named: dict[str, Check] = {}
        for path, expected in zip(seen.paths, said.paths or repeat(Expected()), strict=False):
            if path.status == "ok" and path.value is not None:
                name = path.name
                if (other := named.get(name)) and other.path and not main_path((other.path, path)):
                    continue
                key, value = _new(Key, (cpu, subject, mode, name)), path.value
                values = value, path.uncertainty or 0.0, path.bound, expected.model, expected.verdict
                offset = None if expected.compared is None else value - expected.compared
                named[name] = Check(key, *values, _alone(value), 1, seen, said, name, path, offset)
        yield from named.values()
        return
    uncertainty, bound = seen.uncertainty or 0.0, seen.bound or "exact"
    if seen.value is not None:
        values = seen.value, uncertainty, bound, said.model, (said.uop_count or said).verdict
        yield Check(_new(Key, (cpu, subject, mode, "")), *values, _alone(seen.value), 1, seen, said, "")
    if said.resources:
        resource = max(said.resources, key=lambda name: _gravity(said.resources[name]))
        value, model, verdict = said.resources[resource]
        key, name = _new(Key, (cpu, subject, mode, PORT)), intern(PORT + resource)
        yield Check(key, value, 0.0, "exact", model, verdict, _alone(value), 1, seen, said, name)
    elif seen.ports and not seen.are_ports_sets:
        bound = _port_bound(seen)
        unjudged = {
            port: ExpectedPort(uops) for port, uops in seen.port_uops.items() if port not in said.ports
        }
        for port, (value, model, verdict) in {**said.ports, **unjudged}.items():
            key = Key(cpu, subject, mode, PORT + renamed(port, said.port_keys))
            yield Check(key, value, uncertainty, bound, model, verdict, (value,), 1, seen, said, PORT + port)


def _gravity(resource: ExpectedPort) -> tuple[int, float]:
    """An opcode has one check of its ports, so that no edit to a model changes its key. The worst stands."""
    rank = (None, "agrees", "inconclusive", "differs").index(resource.verdict)
    return rank, error_of(resource.value, resource.model)


def _map_of(seen: Observation) -> str:
    return seen.ports.map if seen.ports else ""


def _as_repeat(again: Ports, first: Ports | None) -> Ports:
    """The first reading's map serves, and so do its tables where they are equal, which saves memory."""
    uops, kind, bound, sets, confined, _, cycles = again
    if first and (uops, sets, confined) == (first.uops, first.sets, first.confined):
        uops, sets, confined = first.uops, first.sets, first.confined
    return Ports(uops, kind, bound, sets, confined, "", cycles)


def _repeats_of(check: Check, repeats: Mapping[str, Sequence[Repeat]]) -> Sequence[Repeat] | None:
    """Format 1 has a set's repeats under its name."""
    if check.key.is_port_usage and PORT in repeats:
        model = check.model or 0
        return [
            Repeat(each.seed, None if each.value is None else model + each.value) for each in repeats[PORT]
        ]
    return repeats.get(check.name)


def _port_bound(seen: Observation) -> Bound:
    """Sets come from experiments of their own, so a bound on the count does not hold for them."""
    return (seen.ports and seen.ports.bound) or ("exact" if seen.are_ports_sets else seen.bound or "exact")


def _repeated(check: Check, repeats: Sequence[Repeat]) -> Check:
    readings = [(check.value, check.uncertainty, check.bound)]
    readings += [(each.value, each.uncertainty, each.bound) for each in repeats if each.value is not None]
    model, verdict = check.model, check.verdict
    values = tuple([reading[0] for reading in readings])
    if model is not None and verdict in ("agrees", "differs"):
        verdicts = {check.verdict_on(each) for each in repeats if each.value is not None}
        straddles = min(values) < model + (check.offset or 0) < max(values)
        holds = (
            "differs" not in verdicts if verdict == "agrees" else verdicts == {"differs"} and not straddles
        )
        verdict = verdict if holds else "inconclusive"
    value, uncertainty, bound = readings[0]
    if apart(min(values), max(values), uncertainty):
        # The median. Of two middle readings it is the lower, since noise adds time.
        value, uncertainty, bound = sorted(readings)[(len(readings) - 1) // 2]
    return check._replace(
        value=value,
        uncertainty=uncertainty,
        bound=bound,
        verdict=verdict,
        readings=values,
        attempts=1 + len(repeats),
        is_overruled=verdict != check.verdict,
    )
