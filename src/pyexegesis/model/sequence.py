"""The steady state of a loop: the cycles an iteration, and what limits them.

Dependencies through memory are not followed, and buffers are taken to be large enough.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.effects import Effects
from pyexegesis.isa import Instruction
from pyexegesis.model.chains import Dependency, cycles_per_iteration, longest_chain, steady_steps
from pyexegesis.model.dataflow import Renamer
from pyexegesis.model.model import Model
from pyexegesis.tables import InstructionSet

Limit = Literal["resource", "issue_width", "dependency"]
_MOST_LINKS_NAMED = 8  # so that a bottleneck fits on a line


class Steady(NamedTuple):
    cycles: float
    bottleneck: str
    kind: Limit
    uops: int
    pressure: Mapping[str, float]
    demands: Mapping[frozenset[str], int]
    unmodelled: tuple[str, ...]  # opcodes for which LLVM's defaults stood in
    chain_cycles: float
    resource_cycles: float
    issue_cycles: float
    hidden_chains: tuple[str, ...]  # why an iteration may take longer than `cycles`


def steady_state(model: Model, instructions: Sequence[Instruction], isa: InstructionSet) -> Steady:
    steps, links = steady_steps(Renamer(model, isa), instructions)
    demands: Counter[frozenset[str]] = Counter()
    for step in steps:
        demands.update(step.prediction.demands)
    pressure = model.spread(demands)
    busy = {unit: cycles / model.copies_of(unit) for unit, cycles in pressure.items()}
    uops = sum(step.prediction.uops for step in steps)
    chain = longest_chain(links, len(steps))
    # Of equal limits the first is named, since a chain stays when the machine is made wider.
    limits: dict[Limit, float] = {
        "dependency": cycles_per_iteration(chain),
        "resource": max(busy.values(), default=0.0),
        "issue_width": uops / model.issue_width,
    }
    kind = max(limits, key=limits.__getitem__) if any(limits.values()) else "issue_width"
    if kind == "dependency":
        bottleneck = _chain_name(chain, instructions)
    elif kind == "resource":
        bottleneck = _resource_name(model, [unit for unit in busy if busy[unit] == limits[kind]])
    else:
        bottleneck = f"issue width ({model.issue_width} uops a cycle)"
    unmodelled = [
        each.opcode.name for each, step in zip(instructions, steps, strict=True) if not step.is_modelled
    ]
    return Steady(
        limits[kind],
        bottleneck,
        kind,
        uops,
        pressure,
        demands,
        tuple(dict.fromkeys(unmodelled)),
        limits["dependency"],
        limits["resource"],
        limits["issue_width"],
        _hidden_chains(list(map(load_arch(isa.arch).effects, {each.opcode for each in instructions}))),
    )


def _hidden_chains(effects: Sequence[Effects]) -> tuple[str, ...]:
    causes = sorted({each.hidden_chain for each in effects if each.hidden_chain})
    if any(each.loads for each in effects) and any(each.stores for each in effects):
        causes.insert(0, "a load may wait for a store, and such a dependency is not modelled")
    return tuple(causes)


def _chain_name(chain: Sequence[Dependency], instructions: Sequence[Instruction]) -> str:
    through = ", ".join(dict.fromkeys(link.register for link in chain))
    links = [f"{instructions[link.producer].opcode.name} #{link.producer + 1}" for link in chain]
    if len(links) > _MOST_LINKS_NAMED:
        links[_MOST_LINKS_NAMED - 1 : -1] = [f"{len(links) - _MOST_LINKS_NAMED} more"]
    return f"dependency chain through {through}: {' -> '.join(links)}"


def _resource_name(model: Model, units: Sequence[str]) -> str:
    groups = (name for name in model.resources if model.units_of(name) == set(units))
    return f"resource {next(groups, ', '.join(units))}"
