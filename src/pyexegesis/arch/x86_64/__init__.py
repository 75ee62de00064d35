"""The x86-64 instruction set."""

from pyexegesis.arch import Arch


class X86_64(Arch):
    name = "x86_64"
    title = "x86-64"
    llvm_target = "X86"


ARCH = X86_64()
