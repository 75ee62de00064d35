"""What a scheduling model says, for any CPU that it lists, without running anything."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from pyexegesis.api.subjects import Catalogue, Modelled, modelled_cpus
from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ArchName, Instruction
from pyexegesis.model.arithmetic import default_throughput
from pyexegesis.model.model import Model, NoPrediction, Prediction
from pyexegesis.model.predicates import HasPrefix, holds, with_prefixes
from pyexegesis.model.types import Variant
from pyexegesis.tables import load_isa
from pyexegesis.tables.selection import check_one_kind, select_opcodes

MOST_INSTRUCTIONS = 200_000
_FIGURES = Prediction._fields[:8]
_COSTLY_PREFIXES = ("lock", "rep", "repne")


def predict(
    *,
    opcodes: str | Iterable[str] = (),
    opcodes_file: StrPath | None = None,
    all_opcodes: bool = False,
    snippet: StrPath | None = None,
    asm: str | None = None,
    cpu: str | Iterable[str] | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    warn: Warn = warnings.warn,
) -> list[dict[str, Any]]:
    """A record for each instruction and CPU, with the CPUs of one instruction together.

    Opcodes get distinct registers. For `snippet` and `asm`, `sequence` holds the steady state of the whole.
    """
    check_one_kind(
        opcodes=opcodes, opcodes_file=opcodes_file, all_opcodes=all_opcodes, snippet=snippet, asm=asm
    )
    cpus = modelled_cpus(cpu, arch, model)
    for each in cpus:
        if each.model.is_default:
            warn(f"{each.processor.name} has no scheduling model, so its figures are only LLVM's defaults")
    if snippet is None and asm is None:
        catalogue = Catalogue(cpus[0].processor, is_bundled=model is None)
        names = select_opcodes(catalogue, opcodes, opcodes_file, all_opcodes).opcodes
        instructions = [_instruction(catalogue, name, cpus) for name in names]
        columns = [_records(each, instructions, [None] * len(names), None) for each in cpus]
    else:
        if cpus[0].processor.models.arch is None and arch is None:
            raise InputError(
                f"{model} is not for x86_64 or aarch64, so text cannot be assembled; use --opcode"
            )
        instructions, texts = _assembled(snippet, asm, cpus[0].processor.arch)
        for each in cpus:
            for prefix in _ignored_prefixes(each.model, instructions, each.processor.arch):
                warn(f"the figures for {each.processor.name} leave out the cost of the {prefix} prefix")
        columns = [_records(each, instructions, texts, _sequence(each, instructions)) for each in cpus]
    return [record for row in zip(*columns, strict=True) for record in row]


def _instruction(catalogue: Catalogue, name: str, cpus: Sequence[Modelled]) -> Instruction:
    """Choosing operands is most of the work of a sweep, and only a variant looks at them."""
    opcode = catalogue.opcode(name)
    rules = (each.model.rule(name) for each in cpus)
    has_variants = any(rule and isinstance(rule.tree, Variant) for rule in rules)
    return catalogue.example(opcode) if has_variants else Instruction(opcode)


def _assembled(
    snippet: StrPath | None, asm: str | None, arch: ArchName
) -> tuple[list[Instruction], list[str]]:
    """The instructions, marked with their prefixes, and their text."""
    from pyexegesis.code.listing import read_listing
    from pyexegesis.code.source import Source

    source = Source.of(snippet, asm)
    found = read_listing(source, arch)
    if len(found) > MOST_INSTRUCTIONS:
        raise source.error(None, f"more than the limit of {MOST_INSTRUCTIONS:,} instructions; try `stats`")
    instructions = [with_prefixes(line.instruction, line.prefixes) for line in found if line.instruction]
    return instructions, [line.text for line in found]


def _ignored_prefixes(model: Model, instructions: Sequence[Instruction], arch: ArchName) -> list[str]:
    """The costly prefixes that made no difference to a prediction."""
    isa = load_isa(arch)
    return [
        prefix
        for prefix in _COSTLY_PREFIXES
        if any(
            model.predict(each) == model.predict(each._replace(opcode=isa.opcode(each.opcode.name)))
            for each in instructions
            if holds(HasPrefix(prefix), each)
        )
    ]


def _sequence(cpu: Modelled, instructions: Sequence[Instruction]) -> dict[str, Any]:
    from pyexegesis.model.sequence import steady_state

    return steady_state(cpu.model, instructions, load_isa(cpu.processor.arch))._asdict()


def _records(
    cpu: Modelled, instructions: Sequence[Instruction], texts: Sequence[str | None], sequence: object
) -> list[dict[str, Any]]:
    processor, model = cpu
    identity = cpu.identity()
    return [
        {
            "opcode": instruction.opcode.name,
            "cpu": processor.id,
            **_figures(model, model.predict(instruction)),
            "unavailable": processor.missing(instruction.opcode),
            "asm": text,
            **identity,
            "sequence": sequence,
        }
        for instruction, text in zip(instructions, texts, strict=True)
    ]


def _figures(model: Model, prediction: Prediction | NoPrediction) -> dict[str, Any]:
    if isinstance(prediction, NoPrediction):
        figures: dict[str, Any] = dict.fromkeys(_FIGURES) | {"sched_class": prediction.sched_class}
        if prediction.invalid:
            # LLVM's answers for an invalid class.
            figures |= {"latency": 0, "rthroughput": default_throughput(model.machine), "forwarding_delay": 0}
            figures |= {"bypass_delay": 0, "resources": {}, "pressure": {}}
        status = "inconclusive" if prediction.opaque else "unmodelled"
        return figures | {"status": status, "reason": prediction.reason}
    figures = dict(zip(_FIGURES, prediction, strict=False))
    figures |= {"resources": dict(prediction.resources), "pressure": dict(prediction.pressure)}
    if model.is_default:
        return figures | {"status": "default", "reason": "the CPU has no scheduling model"}
    is_known = min(prediction.uops, prediction.latency) >= 0
    return figures | {"status": "ok", "reason": None if is_known else "a negative figure means unknown"}
