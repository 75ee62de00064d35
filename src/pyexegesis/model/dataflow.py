"""What each instruction of a sequence reads, writes and occupies, as the model has it."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from pyexegesis.isa import ARCHES, Instruction, Opcode, Register
from pyexegesis.model import arithmetic
from pyexegesis.model.model import Model, NoPrediction, Prediction, def_count
from pyexegesis.model.predicates import holds
from pyexegesis.model.types import Idiom, RegisterFile, Rule, SchedClass, WriteLatency
from pyexegesis.tables import load_isa

# Nothing waits for these: they are constants, or the front end keeps them.
_NEVER_AWAITED = frozenset({"XZR", "WZR", "RIP", "EIP"})


class Step(NamedTuple):
    prediction: Prediction
    reads: list[tuple[Register, int]]  # with the use index
    writes: list[tuple[Register, WriteLatency]]
    is_modelled: bool


class _Shape(NamedTuple):
    """What the opcode and its class settle of a step. An operand is its index, or an implicit register."""

    prediction: Prediction
    reads: list[tuple[int | str, int]]
    writes: list[tuple[int | str, WriteLatency]]
    is_modelled: bool
    idioms: Rule | None


_flows: dict[Model, "_Dataflow"] = {}


def steps_of(
    model: Model, instructions: Iterable[Instruction], registers: Mapping[str, Register]
) -> list[Step]:
    if model not in _flows or _flows[model].all_registers is not registers:
        _flows[model] = _Dataflow(model, registers)
    return _flows[model].steps(instructions)


class _Dataflow:
    def __init__(self, model: Model, registers: Mapping[str, Register]) -> None:
        self._model = model
        self.all_registers = registers
        self._registers: dict[object, Register] = {
            name: register for name, register in registers.items() if name not in _NEVER_AWAITED
        }
        self._results = self._registers
        if "WZR" in registers:
            # AArch64 clears the rest of a register that it writes, so nothing older is waited for.
            self._results = {name: self._whole(register) for name, register in self._registers.items()}
        self._shapes: dict[tuple[Opcode, int], _Shape] = {}

    def _whole(self, register: Register) -> Register:
        known = self.all_registers
        roots = [known[known[part].root] for part in register.parts or (register.name,)]
        return register._replace(units=register.units.union(*[root.units for root in roots]))

    def steps(self, instructions: Iterable[Instruction]) -> list[Step]:
        registers, written = self._registers, self._results
        zeroed: set[str] = set()
        steps = []
        for instruction in instructions:
            operands = instruction.operands + (None,) * (
                len(instruction.opcode.operands) - len(instruction.operands)
            )
            prediction, sources, results, is_modelled, rule = self._shape(instruction)
            reads = [
                (register, use)
                for at, use in sources
                if (register := registers.get(at if isinstance(at, str) else operands[at]))
            ]
            writes = [
                (register, write)
                for at, write in results
                if (register := written.get(at if isinstance(at, str) else operands[at]))
            ]
            step, is_zero = Step(prediction, reads, writes, is_modelled), False
            if rule is not None:
                step, is_zero = self._with_idioms(step, instruction, rule, zeroed)
            if is_zero:
                zeroed.update(register.root for register, _ in writes[:1])
            elif zeroed:
                zeroed.difference_update(register.root for register, _ in writes)
            steps.append(step)
        return steps

    def _shape(self, instruction: Instruction) -> _Shape:
        opcode, predicted = instruction.opcode, self._model.predict(instruction)
        key = opcode, id(predicted) if isinstance(predicted, Prediction) else 0
        if key not in self._shapes:
            is_modelled = (
                not isinstance(predicted, NoPrediction) and min(predicted.latency, predicted.uops) >= 0
            )
            prediction = (
                predicted if isinstance(predicted, Prediction) and is_modelled else self._model.assume(opcode)
            )
            defs, count = def_count(opcode), len(opcode.operands)
            sources: list[int | str] = [*range(defs, count), *opcode.implicit_reads]
            results: list[int | str] = [*range(defs), *opcode.implicit_writes]
            rule = self._model.rule(opcode.name)
            self._shapes[key] = _Shape(
                prediction,
                [
                    (at, use)
                    for use, at in enumerate(sources)
                    if isinstance(at, str) or opcode.operands[at].kind == "register"
                ],
                [
                    (at, arithmetic.write_of(prediction.entry, index))
                    for index, at in enumerate(results)
                    # x86's stack engine moves the stack pointer at decoding, as llvm-mca also assumes.
                    if not (at == "RSP" and opcode.name.startswith(("PUSH", "POP")))
                ],
                is_modelled,
                rule
                if rule and (rule.zero_idioms or rule.dependency_breakers or rule.optimizable_move)
                else None,
            )
        return self._shapes[key]

    def _with_idioms(
        self, step: Step, instruction: Instruction, rule: Rule, zeroed: set[str]
    ) -> tuple[Step, bool]:
        """The step as the renamer passes it on, and whether its result is known to be zero."""
        zero_idiom = _matching(rule.zero_idioms, instruction)
        if idiom := zero_idiom or _matching(rule.dependency_breakers, instruction):
            broken = idiom.uses or range(len(instruction.opcode.operands) - def_count(instruction.opcode))
            return step._replace(reads=[read for read in step.reads if read[1] not in broken]), bool(
                zero_idiom
            )
        if not (step.reads and step.writes and holds(rule.optimizable_move, instruction) is True):
            return step, False
        is_zero = all(register.root in zeroed for register, _ in step.reads)
        file = self._renamers.get(step.writes[0][0].root)
        if file is None or (file.eliminates_only_zero_moves and not is_zero):
            return step, False
        free = step.prediction._replace(
            latency=0, demands={}, entry=SchedClass("eliminated", step.prediction.uops)
        )
        return step._replace(
            prediction=free, writes=[(each, WriteLatency(0)) for each, _ in step.writes]
        ), is_zero

    @cached_property
    def _renamers(self) -> dict[str, RegisterFile]:
        """By root register, the register file that can eliminate moves to it."""
        classes = load_isa(self._model.arch).register_classes if self._model.arch in ARCHES else {}
        return {
            self._registers[name].root: file
            for file in self._model.machine.register_files
            for cost in file.costs
            if cost.allows_move_elimination
            for name in classes.get(cost.register_class, ())
            if name in self._registers
        }


def _matching(idioms: Iterable[Idiom], instruction: Instruction) -> Idiom | None:
    return next((idiom for idiom in idioms if holds(idiom.predicate, instruction) is True), None)
