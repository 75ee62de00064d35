"""What the names of C++ code mean in one target's TableGen files."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from pyexegesis.isa import Role


class CppNames(NamedTuple):
    constants: Mapping[str, int]
    # Functions that unpack an immediate, each with all the values that it can be given.
    decoders: Mapping[str, tuple[Callable[[int], int], range]] = {}
    # Functions that ask whether any operand is one of these registers.
    register_tests: Mapping[str, frozenset[str]] = {}
    # Functions that ask for a prefix of a store, each with the prefix and its flag in an MCInst.
    prefix_tests: Mapping[str, tuple[str, int]] = {}
    # The classes of operands that are addresses, with the role of each part.
    addresses: Mapping[str, tuple[Role, ...]] = {}
