"""The AArch64 instruction set."""

from pyexegesis.arch import Arch
from pyexegesis.arch.effects import Effects
from pyexegesis.isa import Opcode

_CRYPTO_FEATURES = ("aes", "sha2", "sha3", "sm4", "crypto", "sve-aes", "sve-sha3", "sve-sm4")


class AArch64(Arch):
    name = "aarch64"
    title = "AArch64"
    llvm_target = "AArch64"
    constant_registers = frozenset({"XZR", "WZR"})
    baseline_cpu = "generic"
    cpu_aliases = (
        "apple-a7:cyclone,apple-a8,apple-a9 apple-a12:apple-s4,apple-s5 "
        "apple-a13:apple-s6,apple-s7,apple-s8 apple-a14:apple-m1 apple-a15:apple-m2 "
        "apple-a16:apple-m3,apple-s9,apple-s10 apple-m4:apple-a18 apple-m5:apple-a19 neoverse-n2:cobalt-100"
    )
    # Arm licenses these apart from the core.
    optional_features = (*_CRYPTO_FEATURES, "rand", "f32mm", "f64mm")
    signature_pattern = r"arm-[0-9a-f]{2}-[0-9a-f]{3}"
    names_each_core_type = True
    register_add = "ADDXrs"
    costly_prefixes = ()

    def effects(self, opcode: Opcode, prefixes: tuple[str, ...] = ()) -> Effects:
        from pyexegesis.arch.aarch64.effects import effects

        return effects(opcode, prefixes)


ARCH = AArch64()
