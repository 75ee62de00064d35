"""The steady state of a loop: the cycles an iteration, and what limits them.

Buffers are taken to be large enough. Only a measured model follows dependencies through memory.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.isa import Instruction, Opcode
from pyexegesis.model.chains import Dependency, longest_chain, steady_steps
from pyexegesis.model.dataflow import Renamer, operations_of
from pyexegesis.model.fitted import LOCK, LOCKED_UPDATE, TAKEN, FittedModel
from pyexegesis.model.model import Model
from pyexegesis.model.operations import Operation
from pyexegesis.model.pressure import Demands
from pyexegesis.tables import InstructionSet

if TYPE_CHECKING:
    from pyexegesis.model.pipeline import Pipeline

Limit = Literal["resource", "issue_width", "dependency", "front_end"]
_MOST_LINKS_NAMED = 8  # so that a bottleneck fits on a line
_CLEARLY_SLOWER = 1.05
_THROUGH_MEMORY = "a load may wait for a store, and such a dependency is not modelled"


class Steady(NamedTuple):
    cycles: float
    bottleneck: str
    kind: Limit
    uops: float
    pressure: Mapping[str, float]
    demands: Demands
    unmodelled: tuple[str, ...]  # opcodes for which LLVM's defaults stood in
    chain_cycles: float
    resource_cycles: float
    issue_cycles: float
    hidden_chains: tuple[str, ...]  # why an iteration may take longer than `cycles`
    chain: Sequence[Mapping[str, Any]]  # the slowest, instruction by instruction
    next_bottleneck: str | None
    next_cycles: float | None
    borrowed: tuple[str, ...]  # opcodes that a measured model has from LLVM's, wholly or in part


class _Bound(NamedTuple):
    cycles: float
    kind: Limit
    name: str
    units: Sequence[str] = ()


def steady_state(
    model: Model, instructions: Sequence[Instruction], isa: InstructionSet, sizes: Sequence[int] | None = None
) -> Steady:
    """`sizes` are the bytes of each instruction, where they may not be those of its usual encoding."""
    operations = list(map(operations_of(model, isa), instructions))
    holds: dict[str, float] = {}
    front_end: dict[str, float] = {}
    pipeline = _pipeline(model, isa) if instructions else None
    if pipeline:
        operations, links, holds, front_end = pipeline.iteration(instructions, operations, sizes)
    else:
        operations, links = steady_steps(Renamer(model, isa), operations)
    demands: dict[frozenset[str], float] = {}
    uops: float = 0
    for operation in operations:
        uops += operation.uops
        for units, cycles in operation.demands.items():
            demands[units] = demands.get(units, 0) + cycles
        for name, held in operation.holds.items():
            where = front_end if name == TAKEN else holds
            where[name] = where.get(name, 0) + held
    pressure = model.spread(demands)
    resources = _resource_bounds(
        model,
        pressure,
        holds,
        pipeline.contention.limits(operations, links, demands, pressure) if pipeline else {},
    )
    issue = uops / model.issue_width
    bounds = [*resources, _Bound(issue, "issue_width", f"issue width ({model.issue_width} uops a cycle)")]
    bounds += [_Bound(cycles, "front_end", name) for name, cycles in front_end.items()]
    chain = longest_chain(links)
    steps = _chain_steps(chain, instructions, operations)
    if pipeline and chain:
        _shorten(steps, operations, bounds)
    chain_cycles = sum([step["cycles"] for step in steps]) / max(sum([link.iterations for link in chain]), 1)
    if chain:
        # Of equal limits the first is named, since a chain stays when the machine is made wider.
        bounds.insert(0, _Bound(chain_cycles, "dependency", _chain_name(steps)))
        if pipeline and (held_up := pipeline.contention.chain_among(chain_cycles, demands)) > chain_cycles:
            bounds.append(_Bound(held_up, "dependency", f"{bounds[0].name}, and other uops on its ports"))
    first, *others = sorted(bounds, key=lambda bound: -bound.cycles)
    opcodes = dict(zip([each.opcode for each in instructions], operations, strict=True))
    return Steady(
        first.cycles,
        first.name,
        first.kind,
        uops,
        {**pressure, **holds} if holds else pressure,
        demands,
        tuple(dict.fromkeys([opcode.name for opcode, each in opcodes.items() if not each.is_modelled])),
        chain_cycles,
        max([bound.cycles for bound in resources], default=0.0),
        issue,
        _hidden_chains(opcodes, isa, bool(pipeline)),
        steps,
        others[0].name if others else None,
        others[0].cycles if others else None,
        tuple([opcode.name for opcode, each in opcodes.items() if each.timing and each.timing.borrowed]),
    )


@cache
def unmodelled_prefixes(model: Model, isa: InstructionSet) -> tuple[str, ...]:
    """Those that are costly, and whose cost the model may leave out."""
    is_locked = isinstance(model, FittedModel) and model.fact(LOCKED_UPDATE)
    return tuple([each for each in load_arch(isa.arch).costly_prefixes if not (is_locked and each == LOCK)])


@cache
def _pipeline(model: Model, isa: InstructionSet) -> "Pipeline | None":
    if not isinstance(model, FittedModel):
        return None
    from pyexegesis.model.pipeline import Pipeline

    return Pipeline(model, isa)


def _resource_bounds(
    model: Model, pressure: Mapping[str, float], *others: Mapping[str, float]
) -> list[_Bound]:
    """The two busiest levels of units, and all else that is held."""
    levels: dict[float, list[str]] = {}
    for unit, cycles in pressure.items():
        levels.setdefault(cycles / model.copies_of(unit), []).append(unit)
    bounds = [
        _Bound(cycles, "resource", _resource_name(model, tuple(levels[cycles])), levels[cycles])
        for cycles in sorted(levels, reverse=True)[:2]
    ]
    return bounds + [_Bound(cycles, "resource", name) for each in others for name, cycles in each.items()]


def _shorten(
    steps: Sequence[dict[str, Any]], operations: Sequence[Operation], bounds: Sequence[_Bound]
) -> None:
    """Some links are quicker while their scheduler has room, as it has if something else is slower."""
    timings = [operations[step["position"] - 1].timing for step in steps]
    savings = [timing.short_chain if timing else 0 for timing in timings]
    if not any(savings):
        return
    cycles = (sum([step["cycles"] for step in steps]) - sum(savings)) / sum(
        [step["iterations"] for step in steps]
    )
    slowest = max(bounds, key=lambda bound: bound.cycles)
    if slowest.cycles > cycles * _CLEARLY_SLOWER and not _is_of_vectors(slowest, steps, operations):
        for step, saving in zip(steps, savings, strict=True):
            step["cycles"] -= saving


def _is_of_vectors(
    bound: _Bound, steps: Sequence[Mapping[str, Any]], operations: Sequence[Operation]
) -> bool:
    ports = [units for step in steps for units in operations[step["position"] - 1].demands]
    return bound.name.startswith("vector") or any(units.issubset(bound.units) for units in ports)


def _hidden_chains(
    opcodes: Mapping[Opcode, Operation], isa: InstructionSet, follows_memory: bool
) -> tuple[str, ...]:
    effects = list(map(load_arch(isa.arch).effects, opcodes))
    causes = sorted({each.hidden_chain for each in effects if each.hidden_chain})
    if not follows_memory and any(each.loads for each in effects) and any(each.stores for each in effects):
        causes.insert(0, _THROUGH_MEMORY)
    for (opcode, operation), own in zip(opcodes.items(), effects, strict=True):
        if own.is_uncached:
            causes.append(f"{opcode.name} goes past the caches, and memory is not modelled")
        if operation.timing and (more := operation.timing.slowest):
            causes.append(f"{opcode.name} has its quickest values here, and others add up to {more:g} cycles")
    return tuple(causes)


def _chain_steps(
    chain: Sequence[Dependency], instructions: Sequence[Instruction], operations: Sequence[Operation]
) -> list[dict[str, Any]]:
    """An instruction's cycles run from the result that it waits for to its own."""
    if not chain:
        return []
    owners = [position for position, each in enumerate(operations) for _ in each.parts]
    return [
        {
            "position": owners[link.producer] + 1,
            "opcode": instructions[owners[link.producer]].opcode.name,
            "cycles": round(before.cycles - before.latency + link.latency, 2),
            "through": link.through,
            "iterations": link.iterations,
        }
        for before, link in zip([chain[-1], *chain[:-1]], chain, strict=True)
    ]


def _chain_name(steps: Sequence[Mapping[str, Any]]) -> str:
    through = ", ".join(dict.fromkeys([step["through"] for step in steps]))
    links = [f"{step['opcode']} #{step['position']}" for step in steps]
    if len(links) > _MOST_LINKS_NAMED:
        links[_MOST_LINKS_NAMED - 1 : -1] = [f"{len(links) - _MOST_LINKS_NAMED} more"]
    return f"dependency chain through {through}: {' -> '.join(links)}"


@cache
def _resource_name(model: Model, units: tuple[str, ...]) -> str:
    groups = (name for name in model.resources if model.units_of(name) == set(units))
    return f"resource {next(groups, ', '.join(units))}"
