"""An instruction as a simulated core sees it."""

from typing import NamedTuple

from rehearsal.pipeline import Value


class Decoded(NamedTuple):
    """Registers have the names of their widest forms, and flags are registers too."""

    size: int
    mnemonic: str
    form: str  # what the table of costs tells its variants by
    sources: tuple[str, ...]  # without those of the address
    results: tuple[str, ...]  # without a base that is written back
    file: str  # of its first result: integer, vector, mask, or none
    bits: int = 0  # of its widest vector
    address: Value | None = None  # with the general register that is loaded or stored, if any
    address_sources: tuple[str, ...] = ()
    loads: bool = False
    stores: bool = False
    value: Value | None = None  # of a conditional branch, what it tests for zero
    accumulator: str = ""
    repeated: str = ""  # the register that all its explicit sources are, if there are several
    is_whole_move: bool = False  # the renamer could make it
    adds_constant: bool = False  # a small one, to a 64-bit register
    unlaminates: bool = False
    pointer: Value | None = None  # what becomes of a base register or the stack pointer
    pointer_is_free: bool = False  # the front end updates it
    jump: int | None = None  # from its own start, for a direct branch
    flow: str = ""  # branch (on a condition), jump, call, return or indirect

    @property
    def is_taken(self) -> bool:
        """Of conditional branches, only a loop's is."""
        return (self.jump or 0) < 0 if self.flow == "branch" else bool(self.flow)


LOADED, TESTED = "(loaded)", "(tested)"
