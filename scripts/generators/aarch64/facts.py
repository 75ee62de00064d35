"""The facts of AArch64 opcodes that take probing: features, immediates, memory, conditions and aliases."""

from collections.abc import Iterator
from itertools import product

from generators.aarch64.immediates import add_immediate_values
from generators.aarch64.memory import add_memory_facts
from generators.isa.availability import Availability
from generators.isa.probes import examples_of, immediate_indexes, print_text, with_operand
from pyexegesis.isa import Instruction
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.exporter.description import Description, mnemonic_of

# Patterns and replacements that turn the opcode names of LLVM 14 and 19 into today's.
FORMER_NAMES = (
    (r"^([SU]DOT_ZZZI?)_S$", r"\1_BtoS"),
    (r"^([SU]DOT_ZZZI?)_D$", r"\1_HtoD"),
    (r"_(REAL|NAME)$", ""),
)
# Bit-field moves print as shifts, extensions, extractions and insertions for these positions.
_BIT_POSITIONS = (0, 1, 7, 15, 30, 31, 62, 63)


def add_probed_facts(isa: Description, exporter: Exporter) -> None:
    # Some extensions add only system registers, and no CPU has them yet.
    isa.architectural = frozenset(name for name, each in isa.features.items() if "Armv" in each.description)
    # With the feature `all`, the assembler accepts everything.
    features = sorted(isa.features.keys() - {"all"})
    learned = Availability(exporter, isa.feature_bits).learn(list(isa.opcodes), features)
    for name, requirement in learned.items():
        isa.update(isa.opcodes[name], features=requirement)
    add_immediate_values(isa, exporter)
    _mark_conditions(isa, exporter)
    examples = examples_of(isa, "aarch64")
    add_memory_facts(isa, exporter, examples)
    variants = [variant for example in examples for variant in _alias_candidates(isa, example)]
    texts = exporter.ask(f"print-alias {variant}" for variant in variants)
    for variant, text in zip(variants, texts, strict=True):
        isa.spellings[variant.opcode.name] |= {mnemonic_of(text)} - {""}


def _mark_conditions(isa: Description, exporter: Exporter) -> None:
    """A condition is an immediate that prints as `ne` when it is 1. It alone says which flags are read."""
    for example in examples_of(isa, "aarch64"):
        opcode = example.opcode
        for index in immediate_indexes(opcode) if opcode.flags_read else ():
            [text] = print_text(exporter, [with_operand(example, index, 1)])
            if "ne" in text.replace(".", " ").split():
                operands = list(opcode.operands)
                operands[index] = operands[index]._replace(type_name="COND_CODE")
                isa.update(opcode, operands=tuple(operands), flags_read=frozenset())


def _alias_candidates(isa: Description, example: Instruction) -> Iterator[Instruction]:
    """Instances that may print under another mnemonic: with zero registers, or with equal ones."""
    opcode = example.opcode
    choices = [[value] for value in example.operands]
    previous = None
    for index, operand in enumerate(opcode.operands):
        if operand.kind == "register" and not operand.role:
            members = isa.register_classes.get(operand.register_class or "", ())
            special = [name for name in ("WZR", "XZR", "WSP", "SP", previous) if name in members]
            choices[index] += special
            previous = example.operands[index]
        elif operand.type_name == "COND_CODE" or (len(opcode.operands) == 1 and not operand.values[128:]):
            choices[index] = list(operand.values)
        elif opcode.mnemonic.endswith("bfm") and operand.kind == "immediate":
            choices[index] = [position for position in _BIT_POSITIONS if position in operand.values]
    for operands in product(*choices):
        yield Instruction(opcode, operands)
