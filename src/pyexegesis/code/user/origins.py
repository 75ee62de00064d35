"""Where the addresses of a block come from: which of its input registers, and which of its loads."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pyexegesis.arch.tracing import Access
from pyexegesis.code.user.needs import RegisterUses

Origin = str | int
"""A register's value as an iteration starts, by its root; or what an access loads, by its number."""
Links = Mapping[int, Iterable[int]]
"""For a load, the stores that it reads from."""
VOLATILE = "(volatile)"  # the origin of a time stamp or a random number
_NONE: frozenset[Origin] = frozenset()


class Step(NamedTuple):
    """What one instruction does."""

    uses: RegisterUses
    accesses: Sequence[Access]
    is_volatile: bool


class Origins:
    """Accesses are numbered in the order of the block."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.accesses: list[Access] = []
        self.positions: list[int] = []  # of each access's instruction
        self.of_address: list[frozenset[Origin]] = []
        self.of_inputs: list[frozenset[Origin]] = []  # by instruction
        self.written: dict[Origin, frozenset[Origin]] = {}  # what each register holds at the end
        for position, step in enumerate(steps):
            self._follow(position, step)

    def _follow(self, position: int, step: Step) -> None:
        uses, accesses, is_volatile = step
        inputs = self._of(uses.data_reads) | {VOLATILE} if is_volatile else self._of(uses.data_reads)
        results = dict.fromkeys([register.root for register in uses.writes], inputs)
        for number, access in enumerate(accesses, len(self.accesses)):
            self.accesses.append(access)
            self.positions.append(position)
            self.of_address.append(self._of(access.registers))
            if access.loads:
                inputs |= {number}
                for root in [access.into] if access.into in results else results:
                    results[root] |= {number}
        for root, *others in [access.moves for access in accesses if access.moves]:
            is_also_loaded = sum(register.root == root for register in uses.writes) > 1
            results[root] = self._of([root, *others]) | (inputs if is_also_loaded else _NONE)
        self.of_inputs.append(inputs)
        self.written.update(results)

    def _of(self, roots: Iterable[str]) -> frozenset[Origin]:
        return _NONE.union(*[self.written.get(root, (root,)) for root in roots])

    def behind(self, origins: Iterable[Origin], links: Links) -> dict[Origin, None]:
        """These, and all that they are computed from in earlier iterations, the nearest first."""
        queue = sorted(origins, key=str)
        found = dict.fromkeys(queue)
        for origin in queue:
            for source in sorted(self._sources(origin, links) - found.keys(), key=str):
                found[source] = None
                queue.append(source)
        return found

    def drifts(self, origin: Origin, links: Links) -> bool:
        """Whether it is computed from its own earlier value, and so may never come to rest."""
        return bool(sources := self._sources(origin, links)) and origin in self.behind(sources, links)

    def drifts_in_memory(self, load: int, links: Links) -> bool:
        """Whether it does so through loads and stores alone, so that setting registers back is not enough."""
        queue = [load]
        for each in queue:
            sources = self._sources(each, links)
            if load in sources:
                return True
            queue += [source for source in sources if isinstance(source, int) and source not in queue]
        return False

    def _sources(self, origin: Origin, links: Links) -> frozenset[Origin]:
        if isinstance(origin, str):
            return self.written.get(origin, _NONE)
        return _NONE.union(*[self.of_inputs[self.positions[store]] for store in links.get(origin, ())])
