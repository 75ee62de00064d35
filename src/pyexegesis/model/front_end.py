"""A measured core's front end: fused pairs, the stack engine's uops, and its own pace."""

from bisect import bisect
from collections.abc import Sequence
from functools import cache

from pyexegesis.arch.pipeline import LINE, PipelineRules
from pyexegesis.isa import Instruction
from pyexegesis.model.fitted import TAKEN, FittedModel
from pyexegesis.model.operations import Operation, Part, Read, Write

UOP_CACHE = "uop cache"
_DENSITY = "cycles_for_"  # starts the name of a line's cycles, before its number of instructions
_CLEARLY_SLOWER = 1.02  # than dispatch; less is the measuring loop's own branch


class FrontEnd:
    def __init__(self, model: FittedModel, rules: PipelineRules) -> None:
        self._model, self._rules = model, rules
        self._may_fuse = cache(rules.may_fuse)
        self._fuses = cache(lambda names: all(model.fact(name, kind="fusion") for name in names))
        self._integer = model.ports_of("integer")
        sync = model.related("stack_sync_latency")
        self._sync_cycles = sync.get("value", 0) if model.fact("stack_engine") else 0
        self._synchronized = {"update"} | {use for use in ("copy", "address") if sync.get(use)}
        self._lines = sorted(
            (int(name.removeprefix(_DENSITY)), cycles)
            for name, cycles in model.related("dense_code_width").items()
            if name.startswith(_DENSITY)
        )

    def decode(self, instructions: Sequence[Instruction], operations: list[Operation]) -> None:
        """Change the operations that their neighbours affect."""
        for position in range(1, len(instructions)):
            if self._may_fuse(instructions[position].opcode):
                names = self._rules.pairs_like(instructions[position - 1], instructions[position])
                if names and self._fuses(tuple(names)):
                    operations[position - 1] = self._fused(operations[position - 1])
        if self._sync_cycles and any(each.moves_stack for each in operations):
            self._synchronize(instructions, operations)

    def _fused(self, first: Operation) -> Operation:
        """The pair takes the second's slot and port."""
        demands = {units: uops for units, uops in first.demands.items() if not units <= self._integer}
        return first._replace(uops=first.uops - 1, demands=demands, is_fused=True)

    def _synchronize(self, instructions: Sequence[Instruction], operations: list[Operation]) -> None:
        """Before some uses of the stack pointer a uop adds the engine's offset. It goes with the push."""
        uses = list(enumerate(map(self._rules.stack_use, instructions)))
        offset = last = 0
        for is_steady in (False, True):
            for position, use in uses:
                if use == "push_or_pop":
                    offset, last = offset + self._rules.stack_step(instructions[position].opcode), position
                elif use == "write" or use in self._synchronized:
                    if offset and is_steady and use != "write":
                        operations[last] = self._with_sync(operations[last])
                    offset = 0

    def _with_sync(self, pushed: Operation) -> Operation:
        name, cycles, ports = self._rules.stack_pointer, self._sync_cycles, self._integer
        return pushed._replace(
            parts=[*pushed.parts, Part([Read(name, (name,))], [Write(name, (name,), cycles)], cycles)],
            uops=pushed.uops + self._model.fact("stack_sync_uops"),
            demands={**pushed.demands, ports: pushed.demands.get(ports, 0) + 1} if ports else pushed.demands,
        )

    def limits(
        self, instructions: Sequence[Instruction], operations: Sequence[Operation], size: int
    ) -> dict[str, float]:
        """Cycles by name. A conditional branch is taken if it comes last, as a loop's does."""
        limits: dict[str, float] = {}
        if cycles := self._fetch_cycles(sum([not each.is_fused for each in operations]), size):
            limits[UOP_CACHE] = cycles
        rate = self._model.fact("taken_branches_per_cycle")
        if rate and instructions[-1].opcode.traits >= {"branch", "conditional"}:
            limits[TAKEN] = 1 / rate
        width = self._model.fact("vector_dispatch_width")
        if width and (uops := sum([each.uops for each in operations if each.is_vector])):
            limits[f"vector dispatch ({width:g} uops a cycle)"] = uops / width
        return limits

    def _fetch_cycles(self, count: int, size: int) -> float:
        """Between the densities that were measured. Where dispatch kept up there, it is no limit."""
        density = count * LINE / size
        above = min(bisect(self._lines, (density,)), len(self._lines) - 1)
        if above <= 0:
            return 0
        (sparse, least), (dense, most) = self._lines[above - 1 : above + 1]
        line: float = least + (density - sparse) / (dense - sparse) * (most - least)
        return line * size / LINE if line * self._model.issue_width > density * _CLEARLY_SLOWER else 0
