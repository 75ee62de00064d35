"""The starting state of a user's AArch64 snippet."""

from collections.abc import Collection, Sequence

from pyexegesis.arch.user_code import InitialValue, Use, UserCode
from pyexegesis.isa import Opcode, Register
from pyexegesis.tables import load_isa

_NEON_BITS = 128


class AArch64UserCode(UserCode):
    stack_pointer = "SP"
    scratch_pointer = "X0"
    flags = "NZCV"
    cannot_count = ("SP",)
    address_bits = 48
    system_calls = ("SVC",)
    vectors = r"Z\d+"

    def __init__(self) -> None:
        self.general = load_isa("aarch64").register_classes["GPR64sp"]
        # The code that sets registers and memory again uses the others.
        self.spare_counters = [f"X{number}" for number in range(27, 1, -1) if number != 16]
        self.control_bits = {"FPCR": 32}
        self.operations = {"scale": r"[SU]BFM|LS[LR]V|[SU]?MADD|MOVZX|SH[LR]", "select": "CSEL"}
        self.element_types = {"f64": r"F\w+(f64|_D|Dr+i?$)", "f16": r"F\w+(f16|_H|Hr+i?$)"}

    def special_uses(self, opcode: Opcode, reads: Collection[str], sources: Sequence[str]) -> dict[str, Use]:
        is_cache_maintenance = opcode.name == "SYSxt"  # such as `dc zva`
        return dict.fromkeys(sources, Use.POINTER) if is_cache_maintenance else {}

    def safe_value(self, register: Register, reader: Opcode, is_zero: bool) -> InitialValue | None:
        file, number = register.root[0], register.root[1:]
        if file == "P" and number.isdigit():
            return InitialValue(register.root, (1 << register.bits) - 1, "all ones")
        if file == "Z" and number.isdigit():
            name = register.name if register.bits >= _NEON_BITS else f"Q{number}"
            return self._vector_value(name, max(register.bits, _NEON_BITS), reader, is_zero)
        return None
