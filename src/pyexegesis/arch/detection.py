"""What detecting the host's CPU needs, and what it finds."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

from pyexegesis.isa import ArchName

CoreType = Literal["performance", "efficiency", "low-power"]  # the fastest first
SHORTEST_VECTOR_BYTES = 16


class CoreKind(NamedTuple):
    """Cores of one kind give the same values."""

    type: CoreType
    model: str  # it tells two designs of one type apart


class Native(Protocol):
    """The means to run code and make system calls on the host."""

    @property
    def libc(self) -> Any: ...

    def function(self, code: bytes, arguments: int = 0) -> Callable[..., int]: ...

    def syscall(self, name: str, *arguments: int) -> int: ...


class Host(NamedTuple):
    arch: ArchName
    name: str | None  # LLVM's name for the CPU, None when it has none
    signature: str  # vendor, family and model, or implementer and part
    brand: str
    core_type: CoreType | None  # None when all cores are alike
    features: frozenset[str]  # LLVM features that user code can use here
    lacks: frozenset[str]  # those that it cannot. The CPU reports nothing about any others
    emulated: frozenset[str] = frozenset()  # opcodes that leave the virtual machine, if this is one
    vector_bytes: int = SHORTEST_VECTOR_BYTES  # of a scalable vector

    @property
    def is_small_core(self) -> bool:
        return self.core_type not in (None, "performance")

    @property
    def label(self) -> str:
        """The CPU as a record's `host` names it."""
        name = self.name or self.signature
        return f"{name} ({self.core_type} core)" if self.core_type else name
