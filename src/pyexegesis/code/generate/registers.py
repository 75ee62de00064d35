"""Choosing registers that do not overlap, in an order that the seed fixes."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Set
from functools import cache

from pyexegesis.arch.target import Unsupported
from pyexegesis.isa import Register

Choices = tuple[str, ...]
# Multiplying the names' hashes modulo a prime shuffles them, differently for each seed.
_PRIME = 65521


def roots_of(registers: Mapping[str, Register], name: str) -> tuple[str, ...]:
    """Several for a pair or tuple of registers."""
    return tuple(registers[part].root for part in registers[name].parts or (name,))


class RegisterOrder:
    def __init__(self, roots: Callable[[str], tuple[str, ...]], seed: int, avoided: Set[str]) -> None:
        self.roots = roots
        self._avoided = avoided
        self._seed = seed
        self.by_root = cache(self._by_root)

    def without(self, roots: Set[str]) -> "RegisterOrder":
        return RegisterOrder(self.roots, self._seed, self._avoided | roots)

    def _by_root(self, choices: Choices) -> dict[str, str]:
        """Each choice under its first root, in the seed's order."""
        views = {self.roots(name)[0]: name for name in choices if self._avoided.isdisjoint(self.roots(name))}
        ranked = sorted(views, key=lambda root: zlib.crc32(root.encode()) * (2 * self._seed + 1) % _PRIME)
        return {root: views[root] for root in ranked}


class Allocation:
    """The registers that one snippet has taken."""

    def __init__(self, order: RegisterOrder, reserved: Iterable[str]) -> None:
        self._order = order
        self._taken = {root for name in reserved for root in order.roots(name)}

    def take(self, choices: Choices) -> str:
        return self.take_alike(choices)[0]

    def take_alike(self, *kinds: Choices) -> tuple[str, ...]:
        """One register as each kind names it, such as EAX and RAX."""
        views = [self._order.by_root(choices) for choices in kinds]
        for root in views[0]:
            if root not in self._taken and all(root in view for view in views):
                names = tuple(view[root] for view in views)
                covered = {part for name in names for part in self._order.roots(name)}
                if self._taken.isdisjoint(covered):
                    self._taken |= covered
                    return names
        raise Unsupported("too few registers are free")
