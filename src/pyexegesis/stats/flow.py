"""A function's basic blocks, and the edges between them."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyexegesis.stats.code import ENDS_PATH, Code, Referent
from pyexegesis.stats.effects import Flow, Machine
from pyexegesis.stats.image import Image
from pyexegesis.stats.jump_tables import JumpTables
from pyexegesis.stats.landing_pads import call_sites

_NEVER_RETURNS = re.compile(
    r"abort|_{0,2}exit|_Exit|quick_exit|pthread_exit|v?errx?|_?(sig)?longjmp|__longjmp_chk|__assert(_perror)?_fail"
    r"|__(stack_)?chk_fail(_local)?|_Unwind_Resume|__cxa_(re)?throw\w*|__cxa_bad_\w+|__cxa_call_\w+"
    r"|__clang_call_terminate|_ZSt9terminatev|_ZSt\d+__(throw|glibcxx_assert_fail)\w*|__[a-z]+san_\w+_abort"
    r"|__asan_report_(load|store)(\d+|_n)"
)


class Graph(NamedTuple):
    """Block 0 is the entry. An empty block joins the indirect jumps that share their targets."""

    blocks: Sequence[range]  # of instructions
    successors: Sequence[Sequence[int]]
    predecessors: Sequence[Sequence[int]]
    tail_calls: frozenset[int]  # instructions
    guessed_jumps: Sequence[int]  # indirect ones whose table was not found


class FlowFinder:
    def __init__(self, image: Image, machine: Machine, functions: Sequence[Code]) -> None:
        self._image = image
        self._machine = machine
        self._sites = call_sites(image)
        self._site_starts = [site.start for site in self._sites]
        self._never_return = _never_returning(functions)

    def graph(self, code: Code) -> Graph:
        jumps: dict[int, tuple[int, ...]] = {}  # the instructions that end a block, with where they go
        stops = {first - 1 for first in code.firsts} | {len(code.lines) - 1}
        tail_calls, indirect = set(), []
        for index, effect in enumerate(code.effects):
            flow = effect.flow
            if flow is Flow.NEXT:
                continue
            if flow in ENDS_PATH or (flow is Flow.CALL and code.referents.get(index) in self._never_return):
                stops.add(index)
            if flow is Flow.INDIRECT_JUMP:
                indirect.append(index)
            elif flow is Flow.CALL:
                if (pad := self._landing_pad(code, index)) is not None:
                    jumps[index] = (pad,)
            elif flow in (Flow.BRANCH, Flow.JUMP):
                target = code.target(index)
                jumps[index] = () if target is None else (target,)
                if target is None:
                    tail_calls.add(index)
        unresolved = self._resolve_tables(code, indirect, jumps, stops)
        orphans = _orphans(code, jumps, stops) if unresolved else ()
        jumps |= dict.fromkeys(unresolved, orphans)
        tail_calls.update(() if orphans else unresolved)
        blocks, successors = _blocks(len(code.lines), jumps, stops)
        predecessors: list[list[int]] = [[] for _ in blocks]
        for block, following in enumerate(successors):
            for successor in following:
                predecessors[successor].append(block)
        return Graph(blocks, successors, predecessors, frozenset(tail_calls), unresolved if orphans else ())

    def _landing_pad(self, code: Code, call: int) -> int | None:
        address = code.lines[call].address
        site = bisect_right(self._site_starts, address) - 1
        if site < 0 or address >= self._sites[site].end:
            return None
        return code.index_at.get(self._sites[site].landing_pad)

    def _resolve_tables(
        self, code: Code, indirect: list[int], jumps: dict[int, tuple[int, ...]], stops: set[int]
    ) -> list[int]:
        """Add the edges of each jump whose table is found, and give the others."""
        if not indirect:
            return []
        sources: defaultdict[int, list[int]] = defaultdict(list)
        for source, targets in jumps.items():
            for target in targets:
                sources[target].append(source)

        def predecessors(index: int) -> Iterator[int]:
            if index - 1 not in stops:
                yield index - 1
            yield from sources.get(index, ())

        # An inner switch may take its table's address before the outer one, whose edges must be known first.
        while True:
            tables = JumpTables(code, self._image, self._machine, predecessors)
            for jump in indirect:
                if targets := tables.targets(jump):
                    jumps[jump] = targets
                    for target in targets:
                        sources[target].append(jump)
            unresolved = [jump for jump in indirect if jump not in jumps]
            if len(unresolved) in (0, len(indirect)):
                return unresolved
            indirect = unresolved


def _never_returning(functions: Sequence[Code]) -> set[Referent]:
    """Callees that are known by name, that end some function's code, or that hold no way out."""
    found: set[Referent] = set()
    names: set[Referent] = set()
    for code in functions:
        names.update(code.referents.values())
        for end in (*code.firsts[1:], len(code.lines)):
            is_last_call = end and code.effects[end - 1].flow is Flow.CALL and end - 1 in code.referents
            if is_last_call and code.spans[0].is_declared and not code.effects[end - 1].load_bytes:
                found.add(code.referents[end - 1])
        leaves = any(
            effect.flow in (Flow.RETURN, Flow.INDIRECT_JUMP)
            or (effect.flow in (Flow.JUMP, Flow.BRANCH) and code.target(index) is None)
            for index, effect in enumerate(code.effects)
        )
        if not leaves and code.spans[0].is_declared:
            found.add(code.spans[0].start)
    return found | {name for name in names if isinstance(name, str) and _NEVER_RETURNS.fullmatch(name)}


def _orphans(code: Code, jumps: dict[int, tuple[int, ...]], stops: set[int]) -> tuple[int, ...]:
    """Instructions that nothing is known to reach: the best guess at the targets of a jump with no table."""
    reached = {target for targets in jumps.values() for target in targets}
    starts = {stop + 1 for stop in stops if 0 <= stop < len(code.lines) - 1}
    return tuple(sorted(start for start in starts - reached if code.effects[start].flow is not Flow.TRAP))


def _blocks(
    count: int, jumps: dict[int, tuple[int, ...]], stops: set[int]
) -> tuple[list[range], list[Sequence[int]]]:
    leaders = {0, *(end + 1 for end in (*jumps, *stops))}.union(*set(jumps.values()))
    starts = sorted(leaders - {count})
    number = {start: block for block, start in enumerate(starts)}
    blocks = [range(start, end) for start, end in zip(starts, [*starts[1:], count], strict=True)]
    sharing: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
    successors: list[Sequence[int]] = []
    for block, instructions in enumerate(blocks):
        targets = jumps.get(instructions[-1], ())
        if len(targets) > 1:
            sharing[targets].append(block)
            successors.append(())
        else:
            falls = [] if instructions[-1] in stops else [block + 1]
            successors.append(falls + [number[target] for target in targets])
    # A threaded interpreter copies its dispatch into every handler. Joined again, the copies are one loop.
    for targets, sources in sharing.items():
        following = [number[target] for target in targets]
        if len(sources) > 1:
            blocks.append(range(0))
            successors.append(following)
            following = [len(blocks) - 1]
        for source in sources:
            successors[source] = following
    return blocks, successors
