"""What an instruction asks of a core, whatever came before it. Each kind of model says so in its own way."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.model.fitted import Timing
from pyexegesis.model.pressure import Demands
from pyexegesis.model.types import RegisterFile

PASSED_ON = -1  # the kind of a result that a move leaves where it was made


class Read(NamedTuple):
    name: str
    places: tuple[str, ...]  # the registers, or groups of flags, whose values it needs
    advance: float = 0  # cycles by which it may come after the start
    advances: Mapping[int, float] | None = None  # in its place, after particular kinds of write


class Write(NamedTuple):
    name: str
    places: tuple[str, ...]  # all that then hold this value
    cycles: float  # from the start
    kind: int = 0  # or PASSED_ON
    merged_into: str = ""  # a wider register that must be ready a cycle before this is


class Part(NamedTuple):
    """Results that wait for the same inputs. An instruction has one part in LLVM's models."""

    reads: Sequence[Read]
    writes: Sequence[Write]
    cycles: float  # its longest path
    loaded: float | None = None  # cycles from the loaded data to its end, if it uses them
    is_stored: bool = False


class Operation(NamedTuple):
    parts: Sequence[Part]
    uops: float
    demands: Demands
    # Cycles for which it holds something that is no port, such as a divider.
    holds: Mapping[str, float] = {}
    is_modelled: bool = True
    is_zero: bool = False  # its results are known to be zero
    eliminated_by: RegisterFile | None = None  # for a move or a swap that the renamer may carry out
    # In llvm-mca nothing starts before the instructions that feed it have, however late it reads them.
    starts_in_order: bool = False
    # What only a measured model tells.
    timing: Timing | None = None
    loads: bool = False
    stores: bool = False
    is_vector: bool = False
    moves_stack: bool = False  # a push or a pop
    is_fused: bool = False  # into the next
