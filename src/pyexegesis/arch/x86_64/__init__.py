"""The x86-64 instruction set."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING

from pyexegesis.arch import Arch, Configuration
from pyexegesis.arch.effects import Effects
from pyexegesis.isa import Opcode

if TYPE_CHECKING:
    from pyexegesis.arch.abi import Abi
    from pyexegesis.arch.core_probes import CoreProbes
    from pyexegesis.arch.cpp_names import CppNames
    from pyexegesis.arch.detection import CoreKind, Host, Native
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


class X86_64(Arch):
    name = "x86_64"
    title = "x86-64"
    other_names = ("amd64", "x86", "x86-64", "x86_64h")
    llvm_target = "X86"
    elf_machine = "EM_X86_64"

    baseline_cpu = "x86-64"
    cpu_aliases = (
        "amdfam10:barcelona arrowlake-s:arrowlake_s athlon:athlon-tbird athlon-xp:athlon-4,athlon-mp "
        "bonnell:atom broadwell:core_5th_gen_avx,core_5th_gen_avx_tsx core2:core_2_duo_ssse3 "
        "goldmont:atom_sse4_2_movbe goldmont-plus:goldmont_plus graniterapids-d:graniterapids_d "
        "haswell:core-avx2,core_4th_gen_avx,core_4th_gen_avx_tsx icelake-client:icelake_client "
        "icelake-server:icelake_server ivybridge:core-avx-i,core_3rd_gen_avx k8:athlon-fx,athlon64,opteron "
        "k8-sse3:athlon64-sse3,opteron-sse3 knl:mic_avx512 nehalem:corei7,core_i7_sse4_2 "
        "penryn:core_2_duo_sse4_1 pentium-m:pentium_m pentium-mmx:pentium_mmx pentium2:pentium_ii "
        "pentium3:pentium3m,pentium_iii,pentium_iii_no_xmm_regs pentium4:pentium4m,pentium_4 "
        "pentiumpro:pentium_pro prescott:pentium_4_sse3 sandybridge:corei7-avx,core_2nd_gen_avx "
        "silvermont:slm,atom_sse4_2 skylake-avx512:skx,skylake_avx512 westmere:core_aes_pclmulqdq"
    )
    optional_features = ()
    signature_pattern = r"(?!arm-)[a-z]{3,12}-\d{1,3}-\d{1,3}"
    names_each_core_type = False

    syscalls = MappingProxyType(
        {"mmap": 9, "mprotect": 10, "arch_prctl": 158, "perf_event_open": 298, "seccomp": 317}
    )

    instruction_alignment = 1
    constant_registers = frozenset({"RIP", "EIP"})
    flags_register = "EFLAGS"
    costly_prefixes = ("lock", "rep", "repne")
    register_add = "ADD64rr"
    fused_opcode = "ADD64rm"
    examples = MappingProxyType(
        {
            "opcode": "IMUL64rr",
            "glob": "VFMADD231PS*r",
            "mnemonic": "imulq",
            "asm": "imul %rbx, %rax; add %rax, %rbx",
            "cpus": "haswell,znver4",
        }
    )

    def effects(self, opcode: Opcode, prefixes: tuple[str, ...] = ()) -> Effects:
        from pyexegesis.arch.x86_64.effects import effects

        return effects(opcode, prefixes)

    def address_registers(self, opcode: Opcode) -> Mapping[int, str | None]:
        from pyexegesis.arch.x86_64.assembly import address_registers

        return address_registers(opcode)

    def false_dependency_feature(self, opcode: Opcode) -> str | None:
        from pyexegesis.arch.x86_64.effects import false_dependency_feature

        return false_dependency_feature(opcode)

    def locked_form(self, opcode: str) -> str | None:
        from pyexegesis.arch.x86_64.locking import locked_form

        return locked_form(opcode)

    def has_unlisted_operands(self, opcode: Opcode) -> bool:
        return "FPSW" in opcode.implicit_writes  # the x87 stack

    def configurations(self, opcode: Opcode, is_chain: bool) -> list[Configuration]:
        from pyexegesis.arch.x86_64.configurations import configurations

        return configurations(opcode, is_chain)

    def framing(self) -> Framing:
        from pyexegesis.arch.x86_64.encoding.framing import X86Framing

        return X86Framing()

    def syntax(self) -> Syntax:
        from pyexegesis.arch.x86_64.syntax import X86Syntax

        return X86Syntax()

    def notation(self) -> Notation:
        from pyexegesis.arch.x86_64.notation import X86Notation

        return X86Notation()

    def abi(self) -> Abi:
        from pyexegesis.arch.x86_64.abi import X86Abi

        return X86Abi()

    @cache  # noqa: B019
    def pipeline(self) -> PipelineRules:
        from pyexegesis.arch.x86_64.pipeline import X86Pipeline

        return X86Pipeline()

    def loops(self, encode: Encode) -> LoopRules:
        from pyexegesis.arch.x86_64.loops import X86LoopRules

        return X86LoopRules(encode)

    @cache  # noqa: B019
    def user_code(self) -> UserCode:
        from pyexegesis.arch.x86_64.user_code import X86UserCode

        return X86UserCode()

    def known_set(self, cpu: str) -> KnownSet:
        from pyexegesis.arch.x86_64.known_code import known_set

        return known_set(cpu)

    def tracing(self, encode: Encode) -> Tracing:
        from pyexegesis.arch.x86_64.tracing import X86Tracing

        return X86Tracing(encode)

    def target(self, cpu: str, features: frozenset[str], encode: Encode) -> Target:
        from pyexegesis.arch.x86_64.target import target

        return target(cpu, features, encode)

    def core_probes(self, cpu: str, features: frozenset[str]) -> CoreProbes:
        from pyexegesis.arch.x86_64.core_probes import core_probes

        return core_probes(cpu, features)

    def detect(self, native: Native) -> Host:
        from pyexegesis.arch.x86_64.detection import detect

        return detect(native)

    def core_kind(self, native: Native) -> CoreKind | None:
        from pyexegesis.arch.x86_64.detection import core_kind

        return core_kind(native)

    def has_shadow_stack(self, native: Native) -> bool:
        from pyexegesis.arch.x86_64.detection import has_shadow_stack

        return has_shadow_stack(native)

    def add_descriptor_facts(self, isa: Description, exporter: Exporter) -> None:
        from pyexegesis.arch.x86_64.descriptors import add_descriptor_facts

        add_descriptor_facts(isa, exporter)

    def cpp_names(self) -> CppNames:
        from pyexegesis.arch.x86_64.cpp_names import CPP_NAMES

        return CPP_NAMES


ARCH = X86_64()
