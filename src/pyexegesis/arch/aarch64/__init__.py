"""The AArch64 instruction set."""

from pyexegesis.arch import Arch


class AArch64(Arch):
    name = "aarch64"
    title = "AArch64"
    llvm_target = "AArch64"


ARCH = AArch64()
