"""AArch64's flags, operand types, required features and aliases."""

from collections.abc import Iterator
from itertools import product

from pyexegesis.isa import Instruction
from pyexegesis.tables.example import example_instruction
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.extract.aarch64_immediates import add_immediate_values
from pyexegesis.tables.extract.aarch64_memory import add_memory_facts
from pyexegesis.tables.extract.availability import Availability
from pyexegesis.tables.extract.description import FIRST_TARGET_TYPE, Description, mnemonic_of
from pyexegesis.tables.extract.probes import immediate_indexes, print_text, with_operand

_FLAGS = frozenset("NZCV")
# The descriptors name only the whole of NZCV. These use a part of it: (read, written).
_PARTIAL_FLAGS = {
    **dict.fromkeys(["adc", "sbc"], ("C", "")),
    **dict.fromkeys(["adcs", "sbcs"], ("C", "NZCV")),
    **dict.fromkeys(["setf8", "setf16"], ("", "NZV")),
    **dict.fromkeys(["ctermeq", "ctermne"], ("C", "NV")),
    "cfinv": ("C", "C"),
    "axflag": ("ZCV", "NZCV"),
    "xaflag": ("ZC", "NZCV"),
}
_PRIVILEGED = frozenset(["eret", "eretaa", "eretab", "hvc", "smc", "drps", "ldgm", "stgm", "stzgm"])
_TYPE_NAMES = dict(
    enumerate(["IMPLICIT_IMM_0", "SHIFT_MSL", "SHIFTED_REGISTER", "SHIFTED_IMMEDIATE"], FIRST_TARGET_TYPE)
)
# Bit-field moves print as shifts, extensions, extractions and insertions for these positions.
_BIT_POSITIONS = (0, 1, 7, 15, 30, 31, 62, 63)


def add_descriptor_facts(isa: Description) -> None:
    for opcode in list(isa.opcodes.values()):
        whole = [
            _FLAGS if "NZCV" in names else "" for names in (opcode.implicit_reads, opcode.implicit_writes)
        ]
        read, written = _PARTIAL_FLAGS.get(opcode.mnemonic, whole)
        types = [operand[1] for operand in isa.descriptors[opcode.name]["operands"]]
        isa.update(
            opcode,
            operands=tuple(
                operand._replace(type_name=_TYPE_NAMES.get(number, ""))
                for operand, number in zip(opcode.operands, types, strict=True)
            ),
            traits=opcode.traits | ({"privileged"} if opcode.mnemonic in _PRIVILEGED else set()),
            flags_read=frozenset(read),
            flags_written=frozenset(written),
        )


def add_probed_facts(isa: Description, exporter: Exporter) -> None:
    # With the feature `all`, the assembler accepts everything.
    features = sorted(isa.features.keys() - {"all"})
    learned = Availability(exporter, isa.feature_bits).learn(list(isa.opcodes), features)
    for name, requirement in learned.items():
        isa.update(isa.opcodes[name], features=requirement)
    add_immediate_values(isa, exporter)
    _mark_conditions(isa, exporter)
    examples = _examples(isa)
    add_memory_facts(isa, exporter, examples)
    variants = [variant for example in examples for variant in _alias_candidates(isa, example)]
    texts = exporter.ask(f"print-alias {variant}" for variant in variants)
    for variant, text in zip(variants, texts, strict=True):
        isa.spellings[variant.opcode.name] |= {mnemonic_of(text)} - {""}


def _examples(isa: Description) -> list[Instruction]:
    return [example_instruction(opcode, isa.register_classes, isa.registers) for opcode in isa.real_opcodes()]


def _mark_conditions(isa: Description, exporter: Exporter) -> None:
    """A condition is an immediate that prints as `ne` when it is 1. It alone says which flags are read."""
    for example in _examples(isa):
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
