"""The AArch64 instruction set."""

from __future__ import annotations

from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING

from pyexegesis.arch import Arch
from pyexegesis.arch.effects import Effects
from pyexegesis.isa import Opcode

if TYPE_CHECKING:
    from pyexegesis.arch.abi import Abi
    from pyexegesis.arch.core_probes import CoreProbes
    from pyexegesis.arch.cpp_names import CppNames
    from pyexegesis.arch.detection import Host, Native
    from pyexegesis.arch.framing import Framing
    from pyexegesis.arch.known_code import KnownSet
    from pyexegesis.arch.loops import LoopRules
    from pyexegesis.arch.notation import Notation
    from pyexegesis.arch.pipeline import PipelineRules
    from pyexegesis.arch.syntax import Syntax
    from pyexegesis.arch.target import Encode, Target
    from pyexegesis.arch.tracing import Tracing
    from pyexegesis.arch.user_code import UserCode
    from pyexegesis.tables.exporter import Exporter
    from pyexegesis.tables.exporter.description import Description

_CRYPTO_FEATURES = ("aes", "sha2", "sha3", "sm4", "crypto", "sve-aes", "sve-sha3", "sve-sm4")


class AArch64(Arch):
    name = "aarch64"
    title = "AArch64"
    other_names = ("arm64", "arm64e")
    llvm_target = "AArch64"
    elf_machine = "EM_AARCH64"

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

    syscalls = MappingProxyType({"mmap": 222, "mprotect": 226, "perf_event_open": 241, "seccomp": 277})
    counter_access_bit = 1 << 1

    instruction_alignment = 4
    constant_registers = frozenset({"XZR", "WZR"})
    flags_register = "NZCV"
    costly_prefixes = ()
    register_add = "ADDXrs"
    fused_opcode = "STRXui"
    examples = MappingProxyType(
        {
            "opcode": "MADDXrrr",
            "glob": "FMLAv*f32",
            "mnemonic": "madd",
            "asm": "mul x0, x0, x1; add x1, x1, x0",
            "cpus": "cortex-a57,neoverse-v2",
        }
    )

    def effects(self, opcode: Opcode, prefixes: tuple[str, ...] = ()) -> Effects:
        from pyexegesis.arch.aarch64.effects import effects

        return effects(opcode, prefixes)

    def framing(self) -> Framing:
        from pyexegesis.arch.framing import Framing

        # The top bits choose the class of an instruction, and bits 10 to 15 often the opcode in it.
        return Framing(max_bytes=4, bucket_mask=0xFFE00000, selector_mask=0xFFE0FC00)

    def syntax(self) -> Syntax:
        from pyexegesis.arch.aarch64.syntax import AArch64Syntax

        return AArch64Syntax()

    def notation(self) -> Notation:
        from pyexegesis.arch.aarch64.notation import AArch64Notation

        return AArch64Notation()

    def abi(self) -> Abi:
        from pyexegesis.arch.aarch64.abi import AArch64Abi

        return AArch64Abi()

    @cache  # noqa: B019
    def pipeline(self) -> PipelineRules:
        from pyexegesis.arch.aarch64.pipeline import AArch64Pipeline

        return AArch64Pipeline()

    def loops(self, encode: Encode) -> LoopRules:
        from pyexegesis.arch.aarch64.loops import AArch64LoopRules

        return AArch64LoopRules(encode)

    @cache  # noqa: B019
    def user_code(self) -> UserCode:
        from pyexegesis.arch.aarch64.user_code import AArch64UserCode

        return AArch64UserCode()

    def known_set(self, cpu: str) -> KnownSet:
        from pyexegesis.arch.aarch64.known_code import known_set

        return known_set()

    def tracing(self, encode: Encode) -> Tracing:
        from pyexegesis.arch.aarch64.tracing import AArch64Tracing

        return AArch64Tracing(encode)

    def target(self, cpu: str, features: frozenset[str], encode: Encode) -> Target:
        from pyexegesis.arch.aarch64.target import target

        return target(cpu, features, encode)

    def core_probes(self, cpu: str, features: frozenset[str]) -> CoreProbes:
        from pyexegesis.arch.aarch64.core_probes import core_probes

        return core_probes(features)

    def detect(self, native: Native) -> Host:
        from pyexegesis.arch.aarch64.detection import detect

        return detect(native)

    def has_shadow_stack(self, native: Native) -> bool:
        from pyexegesis.arch.aarch64.detection import has_shadow_stack

        return has_shadow_stack(native)

    def cache_flush(self) -> bytes:
        from pyexegesis.arch.aarch64.harness import CACHE_FLUSH

        return CACHE_FLUSH

    def add_descriptor_facts(self, isa: Description, exporter: Exporter) -> None:
        from pyexegesis.arch.aarch64.descriptors import add_descriptor_facts

        add_descriptor_facts(isa)

    def cpp_names(self) -> CppNames:
        from pyexegesis.arch.aarch64.cpp_names import CPP_NAMES

        return CPP_NAMES


ARCH = AArch64()
