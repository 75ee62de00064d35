"""All that is particular to an instruction set, a folder for each. Other packages ask an `Arch`."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from pyexegesis.arch.effects import Effects
from pyexegesis.isa import ARCHES, ArchName, Instruction, Opcode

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


class Configuration(NamedTuple):
    """Code that shows an opcode with particular operands."""

    description: str
    instructions: list[Instruction]


class Arch(ABC):
    """Small facts are attributes. Larger parts are imported by their methods, so that look-ups stay quick."""

    # Its names.
    name: ArchName
    title: str  # as messages spell it
    other_names: tuple[str, ...]  # in triples, and as people type it
    llvm_target: str  # its directory under llvm/lib/Target
    elf_machine: str  # as pyelftools spells it

    # LLVM's CPUs.
    baseline_cpu: str  # the one with the features that every CPU has
    cpu_aliases: str  # names that LLVM's scheduling tables do not explain, as `cpu:alias,alias cpu:alias`
    optional_features: tuple[str, ...]  # those that a CPU may have though LLVM does not list them for it
    signature_pattern: str  # matches `Host.signature`, which stands for a CPU that LLVM does not know
    names_each_core_type: bool  # a hybrid CPU's efficiency cores have a name and a model of their own

    # Linux.
    syscalls: Mapping[str, int]  # the numbers of those that we make
    counter_access_bit = 0  # in a perf event's config1, where user code must ask to read its counter

    # Instructions.
    instruction_alignment: int  # in bytes; every instruction's size is a multiple of it
    constant_registers: frozenset[str]  # a read of one waits for nothing, and a write to one is dropped
    flags_register: str
    costly_prefixes: tuple[str, ...]  # those that make an instruction much slower
    register_add: str  # an opcode that takes one cycle on every core
    fused_opcode: str  # dispatched as one uop and executed as two, on every core
    examples: Mapping[str, str]  # for help texts: an opcode, a glob, a mnemonic, some asm and two cpus

    @abstractmethod
    def effects(self, opcode: Opcode, prefixes: tuple[str, ...] = ()) -> Effects:
        """What it reads and writes."""

    def address_registers(self, opcode: Opcode) -> Mapping[int, str | None]:
        """By operand, those that a plain address cannot choose. None is a register that it leaves out."""
        return {}

    def false_dependency_feature(self, opcode: Opcode) -> str | None:
        """The tuning feature by which LLVM knows that it waits for its output's old value."""
        return None

    def locked_form(self, opcode: str) -> str | None:
        """The code generator's opcode for it with a lock prefix, if there is one."""
        return None

    def has_unlisted_operands(self, opcode: Opcode) -> bool:
        """Whether it works on registers that LLVM does not list, so that a model has no path for them."""
        return False

    def configurations(self, opcode: Opcode, is_chain: bool) -> list[Configuration]:
        """Where its operands change its cost. In a chain, each iteration waits for the one before."""
        return []

    @abstractmethod
    def framing(self) -> Framing:
        """How the codec's words become bytes."""

    @abstractmethod
    def syntax(self) -> Syntax:
        """How its assembly text is written."""

    @abstractmethod
    def notation(self) -> Notation:
        """How its manuals write an instruction's form."""

    @abstractmethod
    def abi(self) -> Abi:
        """What is needed to follow compiled code."""

    @abstractmethod
    def pipeline(self) -> PipelineRules:
        """What is needed to predict from a measured model."""

    @abstractmethod
    def loops(self, encode: Encode) -> LoopRules:
        """What is needed to run a compiled loop by itself."""

    @abstractmethod
    def user_code(self) -> UserCode:
        """Its part in the starting state of a user's snippet."""

    @abstractmethod
    def tracing(self, encode: Encode) -> Tracing:
        """What is needed to check the addresses that a block reaches."""

    @abstractmethod
    def target(self, cpu: str, features: frozenset[str], encode: Encode) -> Target:
        """How to make and run snippets on one processor."""

    @abstractmethod
    def known_set(self, cpu: str) -> KnownSet:
        """Snippets whose counts are known, for the self-test."""

    @abstractmethod
    def core_probes(self, cpu: str, features: frozenset[str]) -> CoreProbes:
        """The code with which `machine` examines a core."""

    @abstractmethod
    def detect(self, native: Native) -> Host:
        """The core that the caller is pinned to."""

    def core_kind(self, native: Native) -> CoreKind | None:
        """What the core that the caller is pinned to says of itself, if it knows of other kinds."""
        return None

    @abstractmethod
    def has_shadow_stack(self, native: Native) -> bool:
        """Whether the calling thread's returns are checked against its calls."""

    def cache_flush(self) -> bytes:
        """A function of a start and an end address, to call after code is rewritten. Empty if needless."""
        return b""

    @abstractmethod
    def add_descriptor_facts(self, isa: Description, exporter: Exporter) -> None:
        """Add what an LLVM's descriptors say in this instruction set's own fields."""

    @abstractmethod
    def cpp_names(self) -> CppNames:
        """What the C++ in its scheduling models means."""


@cache
def load_arch(name: ArchName) -> Arch:
    arch: Arch = importlib.import_module(f"pyexegesis.arch.{name}").ARCH
    return arch


def arch_named(text: str) -> str:
    """Our name for an instruction set. One that we do not know keeps its own, in lower case."""
    return next((name for name in ARCHES if text.lower() in load_arch(name).other_names), text.lower())


def linux_triple(name: str) -> str:
    return f"{name}-unknown-linux-gnu"
