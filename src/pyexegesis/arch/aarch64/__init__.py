"""The AArch64 instruction set."""

from pyexegesis.arch import Arch
from pyexegesis.arch.effects import Effects
from pyexegesis.isa import Opcode


class AArch64(Arch):
    name = "aarch64"
    title = "AArch64"
    llvm_target = "AArch64"
    constant_registers = frozenset({"XZR", "WZR"})

    def effects(self, opcode: Opcode, prefixes: tuple[str, ...] = ()) -> Effects:
        from pyexegesis.arch.aarch64.effects import effects

        return effects(opcode, prefixes)


ARCH = AArch64()
