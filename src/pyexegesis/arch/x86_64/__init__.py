"""The x86-64 instruction set."""

from pyexegesis.arch import Arch
from pyexegesis.arch.effects import Effects
from pyexegesis.isa import Opcode


class X86_64(Arch):
    name = "x86_64"
    title = "x86-64"
    llvm_target = "X86"
    constant_registers = frozenset({"RIP", "EIP"})

    def effects(self, opcode: Opcode, prefixes: tuple[str, ...] = ()) -> Effects:
        from pyexegesis.arch.x86_64.effects import effects

        return effects(opcode, prefixes)


ARCH = X86_64()
