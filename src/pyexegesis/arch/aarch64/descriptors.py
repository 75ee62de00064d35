"""What AArch64's descriptors say beyond the common fields: flags, operand types and privilege."""

from pyexegesis.tables.exporter.description import FIRST_TARGET_TYPE, Description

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
