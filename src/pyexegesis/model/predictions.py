"""A model's predictions as records: one for each instruction and CPU, with an instruction's CPUs together."""

from collections.abc import Iterable, Sequence
from typing import Any

from pyexegesis.errors import Warn
from pyexegesis.isa import Instruction, Line
from pyexegesis.model.arithmetic import default_throughput
from pyexegesis.model.model import Model, NoPrediction, Prediction
from pyexegesis.model.opcodes import ModelOpcodes
from pyexegesis.model.predicates import HasPrefix, holds, with_prefixes
from pyexegesis.model.processor import Processor
from pyexegesis.model.types import Variant
from pyexegesis.tables import load_isa

Record = dict[str, Any]
_VALUES = Prediction._fields[: Prediction._fields.index("pressure") + 1]


def opcode_records(cpus: Sequence[Processor], known: ModelOpcodes, names: Sequence[str]) -> list[Record]:
    models = [cpu.require_model() for cpu in cpus]

    def instruction(name: str) -> Instruction:
        # Choosing operands is most of the work of a sweep, and only a variant looks at them.
        has_variants = any((rule := model.rule(name)) and isinstance(rule.tree, Variant) for model in models)
        return known.example(name) if has_variants else Instruction(known.opcode(name))

    instructions = list(map(instruction, names))
    return _interleaved(_records(cpu, instructions, [None] * len(names), None) for cpu in cpus)


def sequence_records(cpus: Sequence[Processor], name: str, lines: Sequence[Line], warn: Warn) -> list[Record]:
    """Each record's `sequence` holds the steady state of all the lines in a loop."""
    instructions, texts = _instructions(lines), [line.text for line in lines]
    return _interleaved(
        _records(
            cpu,
            instructions,
            texts,
            _steady(cpu, instructions, warn, [len(line.code) for line in lines]),
            name,
        )
        for cpu in cpus
    )


def loop_records(
    cpus: Sequence[Processor], names: Record, lines: Sequence[Line], notes: Sequence[str], warn: Warn
) -> list[Record]:
    """The steady state of a loop or a block on each CPU, after the `names` that tell which it is."""
    from pyexegesis.model.sequence import Steady

    instructions, reason = _instructions(lines), None if lines else "there are no instructions in it"
    if unknown := next((line for line in lines if not line.instruction), None):
        reason = f"the bytes at offset {unknown.address - lines[0].address} are no instruction"
    records = []
    for cpu in cpus:
        steady = (
            dict.fromkeys(Steady._fields)
            if reason
            else _steady(cpu, instructions, warn, [len(line.code) for line in lines])
        )
        missing = {f"{each.opcode.name} {why}" for each in instructions if (why := cpu.missing(each.opcode))}
        status = "unsupported" if reason else "default" if cpu.require_model().is_default else "ok"
        records.append(
            {
                **names,
                "cpu": cpu.id,
                **steady,
                "instructions": len(instructions),
                "asm": [line.text for line in lines],
                "status": status,
                "reason": reason,
                "notes": [*notes, *sorted(missing)],
                **cpu.model_keys(),
            }
        )
    return records


def _instructions(lines: Sequence[Line]) -> list[Instruction]:
    return [with_prefixes(line.instruction, line.prefixes) for line in lines if line.instruction]


def _steady(cpu: Processor, instructions: Sequence[Instruction], warn: Warn, sizes: Sequence[int]) -> Record:
    from pyexegesis.model.sequence import steady_state, unmodelled_prefixes

    model, isa = cpu.require_model(), load_isa(cpu.arch)
    for prefix in unmodelled_prefixes(model, isa):
        if any(
            model.predict(each) == model.predict(each._replace(opcode=isa.opcode(each.opcode.name)))
            for each in instructions
            if holds(HasPrefix(prefix), each)
        ):
            warn(f"the values for {cpu.name} leave out the cost of the {prefix} prefix")
    steady = steady_state(model, instructions, isa, sizes)
    return {key: value for key, value in steady._asdict().items() if key != "demands"}


def _interleaved(columns: Iterable[list[Record]]) -> list[Record]:
    return [record for row in zip(*columns, strict=True) for record in row]


def _records(
    cpu: Processor,
    instructions: Sequence[Instruction],
    texts: Sequence[str | None],
    sequence: object,
    name: str | None = None,
) -> list[Record]:
    model, model_keys = cpu.require_model(), cpu.model_keys()
    return [
        {
            "opcode": instruction.opcode.name,
            "cpu": cpu.id,
            **_values(model, model.predict(instruction)),
            "unavailable": cpu.missing(instruction.opcode),
            "asm": text,
            **model_keys,
            "sequence": sequence,
            "name": name,
        }
        for instruction, text in zip(instructions, texts, strict=True)
    ]


def _values(model: Model, prediction: Prediction | NoPrediction) -> Record:
    if isinstance(prediction, NoPrediction):
        values: Record = dict.fromkeys(_VALUES) | {"sched_class": prediction.sched_class}
        if prediction.invalid:
            # LLVM's answers for an invalid class.
            values |= {"latency": 0, "rthroughput": default_throughput(model.machine), "forwarding_delay": 0}
            values |= {"bypass_delay": 0, "resources": {}, "pressure": {}}
        status = "inconclusive" if prediction.opaque else "unmodelled"
        return values | {"status": status, "reason": prediction.reason}
    values = dict(zip(_VALUES, prediction, strict=False))
    values |= {"resources": dict(prediction.resources), "pressure": dict(prediction.pressure)}
    if model.is_default:
        return values | {"status": "default", "reason": "the CPU has no scheduling model"}
    is_known = min(prediction.uops, prediction.latency) >= 0
    return values | {"status": "ok", "reason": None if is_known else "a negative value means unknown"}
