"""Linear equations in whole numbers, solved as they come."""

from collections.abc import Callable
from typing import Any

from pyexegesis.arch.arithmetic import Atom, Sum


class Equations:
    def __init__(self) -> None:
        self.solved: dict[Atom, Sum] = {}  # each in terms of the atoms that are still free

    def fix(self, atom: Atom, value: int) -> None:
        self.add(Sum.of(atom) - value, lambda _: 0)

    def add(self, zero: Sum, rank: Callable[[Atom], Any]) -> bool:
        """Make a sum zero, or as near as can be, by the free atom of least rank. False if there is none.

        An atom whose rank is None is left free.
        """
        zero = zero.replacing(self.solved)
        choices = [
            atom
            for atom, factor in zero.factors.items()
            if rank(atom) is not None and not any(other % factor for other in zero.factors.values())
        ]
        if not choices:
            return False
        atom = min(choices, key=rank)
        factor = -zero.factors[atom]
        value = Sum(
            zero.constant // factor, {each: n // factor for each, n in zero.factors.items() if each != atom}
        )
        self.solved = {each: known.replacing({atom: value}) for each, known in self.solved.items()}
        self.solved[atom] = value
        return True
