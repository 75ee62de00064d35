"""A model of a measured core. Beside what LLVM's models can say, it holds what they cannot."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.core.ports import ports_of
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName, Instruction
from pyexegesis.model.model import Model, NoPrediction, Prediction
from pyexegesis.model.predicates import NOTHING, Assumed
from pyexegesis.model.serial import BLOCK, blocks
from pyexegesis.model.types import ModelData
from pyexegesis.tables.pack import Rows, split_rows

FIT_VERSION = 1
FITTED = "fitted"  # the entry that marks a model file as one of these
ROLES = "role"  # the kind of fact that names the ports of plain instructions
TAKEN = "taken branches"  # what they hold
MEMORY = "memory"
LOCK, LOCKED_UPDATE = "lock", "locked_update"  # the prefix, and the fact that gives its cycles
Facts = Mapping[str, Mapping[str, Mapping[str, Any]]]
"""The core's, by kind and name: each a `value`, and what was found with it."""
Paths = Sequence[tuple[Sequence[str], Mapping[str, float]]]
"""Results, and the cycles to them from each input."""


class Timing(NamedTuple):
    """One opcode, with plain operands.

    An end of a path is `op2`, an implicit register, a group of flags or `memory`. A path from memory starts
    where a plain load of a general register ends, and one to memory ends where a plain store of one starts.
    """

    paths: Paths
    uops: float  # dispatch slots
    ports: Mapping[str, int]  # uops by set, as {"p015": 1}
    holds: Mapping[str, float]  # cycles on what is no port
    throughput: float
    renames: bool = False  # a renamer may pass its data between a store and a load
    short_chain: float = 0  # cycles that its paths save while the scheduler has room
    slowest: float = 0  # cycles that other values than the quickest add to its paths
    borrowed: Sequence[str] = ()  # the modes that could not be measured, and are LLVM's


class FittedModel(Model):
    arch: ArchName

    def __init__(
        self, data: ModelData, arch: ArchName, facts: Facts, timing: Callable[[str], Timing | None]
    ) -> None:
        super().__init__(data, arch)
        self.facts, self.timing = facts, timing

    def fact(self, name: str, default: float = 0, kind: str = "parameter") -> float:
        return parameter(self.facts, name, default, kind)

    def related(self, name: str, kind: str = "parameter") -> Mapping[str, Any]:
        return self.facts.get(kind, {}).get(name) or {}

    def ports_of(self, role: str) -> frozenset[str]:
        """Of a plain `integer` operation, `load`, `store`, `vector_load` or `vector_store`, if known."""
        return units_of_set(self.related(role, ROLES).get("ports", "p"))

    def predict(self, instruction: Instruction, cpp: Assumed = NOTHING) -> Prediction | NoPrediction:
        """A class has only whole cycles, so the rate is the one that was measured."""
        prediction, timing = super().predict(instruction, cpp), self.timing(instruction.opcode.name)
        if timing and isinstance(prediction, Prediction):
            rule = self.rule(instruction.opcode.name)
            if rule and rule.tree is prediction.entry and "inverse_throughput" not in timing.borrowed:
                return prediction._replace(rthroughput=timing.throughput)
        return prediction

    def path_latency(
        self, instruction: Instruction, source: str, destination: str, producer: Instruction | None = None
    ) -> float | NoPrediction:
        cycles = self.measured_path(instruction.opcode.name, source, destination)
        return super().path_latency(instruction, source, destination, producer) if cycles is None else cycles

    def measured_path(self, opcode: str, source: str, destination: str) -> float | None:
        """Between registers. Like a class, it gives a divider's slow case."""
        start, end = plain_end(source, self.arch), plain_end(destination, self.arch)
        if (timing := self.timing(opcode)) is None or MEMORY in (start, end):
            return None
        found = [sources[start] for results, sources in timing.paths if end in results and start in sources]
        return found[0] + timing.slowest if found else None


def parameter(facts: Facts, name: str, default: float = 0, kind: str = "parameter") -> float:
    value: float = facts.get(kind, {}).get(name, {}).get("value", default)
    return value


@cache
def units_of_set(name: str) -> frozenset[str]:
    return frozenset([f"p{port}" for port in ports_of(name)])


@cache
def plain_end(end: str, arch: ArchName) -> str:
    """An end of a measured path, as a `Timing` names it."""
    name, _, part = end.partition(".")
    return load_arch(arch).pipeline().flag_groups.get(part, name)


def fitted_entries(facts: Facts, timings: Mapping[str, Timing]) -> dict[str, Any]:
    """For a model file. Most opcodes share their timing with others."""
    numbers: dict[str, int] = {}
    rows = {name: numbers.setdefault(json.dumps(timing), len(numbers)) for name, timing in timings.items()}
    return {
        FITTED: {"version": FIT_VERSION, "facts": facts},
        **split_rows("timing-numbers", rows),
        **blocks("timings", list(map(json.loads, numbers))),
    }


def check_version(entries: Mapping[str, Any], path: str) -> None:
    if FITTED in entries and (version := entries[FITTED]["version"]) != FIT_VERSION:
        raise InputError(
            f"{path}: a fitted model of version {version}, and this release reads {FIT_VERSION};"
            " make it again with `model fit`"
        )


def fitted_model(data: ModelData, entries: Mapping[str, Any]) -> FittedModel:
    numbers, block = Rows(entries, "timing-numbers"), cache(entries.__getitem__)

    @cache
    def timing(opcode: str) -> Timing | None:
        number = numbers.get(opcode)
        return None if number is None else Timing(*block(f"timings/{number // BLOCK}")[number % BLOCK])

    return FittedModel(data, entries["header"]["arch"], entries[FITTED]["facts"], timing)
