"""What running a compiled loop by itself asks of an instruction set."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

from pyexegesis.arch.arithmetic import Machine, Sum
from pyexegesis.isa import Line

NOTE_WORDS = 3  # in a trace: what is noted, and up to two registers


class LoopRules(ABC):
    """The code that these methods give may change any general register and the flags, unless they say not."""

    trap: bytes  # the shortest instruction that raises SIGTRAP
    segments: Collection[str] = ()  # registers that are no general ones, and may be part of an address
    clear_status: Mapping[str, int]  # register values with which no floating-point exception is flagged
    status_bytes: int

    @abstractmethod
    def execute(self, line: Line, machine: Machine, reference: Sum | None, vector_bytes: int) -> Sum | None:
        """Do to `machine` what the instruction does. A conditional branch gives the condition to take it.

        `reference` is the address that it names, in place of the one in its bytes. `vector_bytes` is the
        length of a scalable vector.
        """

    @abstractmethod
    def retarget(self, line: Line, address: int, target: int) -> bytes | None:
        """The instruction as it must be at `address` to name `target`. None if that is out of its reach."""

    @abstractmethod
    def jump(self, address: int, target: int) -> bytes:
        """It changes nothing, and always has the same size."""

    @abstractmethod
    def fence(self) -> bytes:
        """Nothing after it starts until all before it is done, stores included. It changes nothing."""

    def forget_registers(self, lines: Sequence[Line]) -> bytes:
        """Undo what these lines may leave that setting a register does not replace."""
        return b""

    @abstractmethod
    def copy(self, destination: int, source: int, words: int) -> bytes: ...

    @abstractmethod
    def load(self, address: int, size: int) -> tuple[str, bytes]:
        """The register that it fills, with no sign, and the code."""

    @abstractmethod
    def trap_unless(self, register: str, value: int) -> bytes:
        """Compares the low 32 bits."""

    @abstractmethod
    def note(self, number: int, registers: Sequence[str]) -> bytes:
        """Add the number and the registers to the trace at layout.NEXT_NOTE. It changes nothing else."""

    @abstractmethod
    def store_status(self, address: int) -> bytes: ...

    @abstractmethod
    def met_denormals(self, status: bytes) -> bool: ...
