"""Choosing registers that do not overlap, in an order that the seed fixes."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from functools import cache
from typing import NamedTuple

from pyexegesis.arch.target import Unsupported
from pyexegesis.isa import Register

Choices = tuple[str, ...]
# Multiplying the names' hashes modulo a prime shuffles them, differently for each seed.
_PRIME = 65521
_NONE_FREE = "too few registers are free"


class RegisterOrder(NamedTuple):
    roots: Callable[[str], tuple[str, ...]]  # of a register: several for a pair or tuple
    by_root: Callable[[Choices], dict[str, str]]  # each choice under its first root, in the seed's order

    def without(self, taken: Set[str]) -> "RegisterOrder":
        def by_root(choices: Choices) -> dict[str, str]:
            views = self.by_root(choices).items()
            return {root: name for root, name in views if taken.isdisjoint(self.roots(name))}

        return RegisterOrder(self.roots, cache(by_root))


def register_order(registers: Mapping[str, Register], seed: int) -> RegisterOrder:
    @cache
    def roots(name: str) -> tuple[str, ...]:
        return tuple(registers[part].root for part in registers[name].parts or (name,))

    def by_root(choices: Choices) -> dict[str, str]:
        views = {roots(name)[0]: name for name in choices}
        ranked = sorted(views, key=lambda root: zlib.crc32(root.encode()) * (2 * seed + 1) % _PRIME)
        return {root: views[root] for root in ranked}

    return RegisterOrder(roots, by_root)


class Allocation:
    """The registers that one snippet has taken."""

    def __init__(self, order: RegisterOrder, reserved: Iterable[str]) -> None:
        self._order = order
        self._taken = {root for name in reserved for root in order.roots(name)}
        self._untried: dict[Choices, Iterator[tuple[str, str]]] = {}

    def take(self, choices: Choices) -> str:
        taken, roots = self._taken, self._order.roots
        # What is taken stays taken, so a search goes on from where the last one ended.
        if (untried := self._untried.get(choices)) is None:
            untried = self._untried[choices] = iter(self._order.by_root(choices).items())
        for root, name in untried:
            if root not in taken and taken.isdisjoint(roots(name)):
                taken.update(roots(name))
                return name
        raise Unsupported(_NONE_FREE)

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
        raise Unsupported(_NONE_FREE)
