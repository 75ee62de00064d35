"""A function's basic blocks, and the edges between them."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from pyexegesis.arch.abi import Action
from pyexegesis.code.binary.addresses import follow_addresses
from pyexegesis.code.binary.functions import ENDS_PATH, FunctionCode
from pyexegesis.code.binary.image import Image, Referent
from pyexegesis.code.binary.jump_tables import JumpTables
from pyexegesis.code.binary.unwinding import CallSite

_NEVER_RETURNS = re.compile(
    r"abort|_{0,2}exit|_Exit|quick_exit|pthread_exit|v?errx?|_?(sig)?longjmp|__longjmp_chk|__assert(_perror)?_fail"
    r"|__(stack_)?chk_fail(_local)?|_Unwind_Resume|__cxa_(re)?throw\w*|__cxa_bad_\w+|__cxa_call_\w+"
    r"|__clang_call_terminate|_ZSt9terminatev|_ZSt\d+__(throw|glibcxx_assert_fail)\w*|__[a-z]+san_\w+_abort"
    r"|__asan_report_(load|store)(\d+|_n)|thrd_exit|__assert|__fortify_fail|__libc_fatal|_ZSt17rethrow_exception\w+"
)
_CANARY_FAILURE = "__stack_chk_fail"
_TRANSFERS = ("call", "indirect_jump")


class Graph(NamedTuple):
    """Block 0 is the entry. An empty block joins the indirect jumps that share their targets."""

    blocks: Sequence[range]  # of instructions
    successors: Sequence[Sequence[int]]
    predecessors: Sequence[Sequence[int]]
    tail_calls: frozenset[int]  # instructions
    guessed_jumps: Sequence[int]  # indirect ones whose table was not found
    targets: Set[int]  # the instructions that a branch, a table or an exception leads to
    canary_checks: Sequence[int]  # the blocks that go on to the stack protector's failure


class FlowFinder:
    def __init__(self, image: Image, sites: Sequence[CallSite]) -> None:
        self._image = image
        self._sites = sites
        self._site_starts = [site.start for site in sites]

    def graphs(self, functions: Sequence[FunctionCode]) -> list[Graph]:
        """Each function also gains the referents that only its graph shows."""
        assumed = self._never_returning(functions)
        graphs = [self._graph(code, assumed) for code in functions]
        direct = [dict(code.referents) for code in functions]
        for code, graph in zip(functions, graphs, strict=True):
            code.referents.update(self._followed(code, graph))
        # Only now are the callees behind registers known, and the code that nothing but a return reaches.
        never_return = self._never_returning(functions, graphs)
        for number, (code, before) in enumerate(zip(functions, direct, strict=True)):
            if _path_ends(code, code.referents, never_return) != _path_ends(code, before, assumed):
                graph = graphs[number] = self._graph(code, never_return)
                code.referents.update(self._followed(code._replace(referents=before), graph))
        return graphs

    def _followed(self, code: FunctionCode, graph: Graph) -> dict[int, Referent]:
        is_linked = self._image.elf.is_linked
        if any(
            (is_linked and "page" in action.tags)
            or (action.flow in _TRANSFERS and not action.load_bytes and "relative" not in action.tags)
            for action in code.actions
        ):
            return follow_addresses(code, graph.blocks, graph.successors, self._image)
        return {}

    def _never_returning(
        self, functions: Sequence[FunctionCode], graphs: Sequence[Graph] = ()
    ) -> set[Referent]:
        """Callees that are known by name, that hold no way out, or that end some function's code."""
        certain: set[Referent] = set()
        likely: set[Referent] = set()
        for code in functions:
            if code.spans[0].is_declared:
                if not _has_way_out(code):
                    certain.add(code.spans[0].start)
                ends = {*code.firsts, len(code.lines)}
                likely.update(callee for index, callee in _calls(code) if index + 1 in ends)
        for callee in {callee for code in functions for _, callee in _calls(code)}:
            if _NEVER_RETURNS.fullmatch(self._image.name_of(callee)):
                (certain if isinstance(callee, str) else likely).add(callee)
        # A call may end a function though its callee returns elsewhere, as glibc's error() does.
        for code, graph in zip(functions, graphs, strict=False):
            reached = {*graph.targets, *code.firsts, len(code.lines)}
            for index, callee in _calls(code):
                if index + 1 not in reached and not _is_filler(code.actions[index + 1]):
                    likely.discard(callee)
        return certain | likely

    def _graph(self, code: FunctionCode, never_return: Set[Referent]) -> Graph:
        jumps: dict[int, tuple[int, ...]] = {}  # the instructions that end a block, with where they go
        stops = {first - 1 for first in code.firsts} | {len(code.lines) - 1}
        tail_calls, indirect = set(), []
        ends = _path_ends(code, code.referents, never_return)
        for index, action in enumerate(code.actions):
            flow = action.flow
            if flow == "next":
                continue
            if flow in ENDS_PATH or index in ends:
                stops.add(index)
            if flow == "indirect_jump" and index not in ends:
                indirect.append(index)
            elif flow == "call":
                if (pad := self._landing_pad(code, index)) is not None:
                    jumps[index] = (pad,)
            elif flow in ("branch", "jump", "indirect_jump"):
                target = code.target(index)
                jumps[index] = () if target is None else (target,)
                if target is None:
                    tail_calls.add(index)
        unresolved = self._resolve_tables(code, indirect, jumps, stops)
        targets = set[int]().union(*set(jumps.values()))
        orphans = _orphans(code, targets, stops) if unresolved else ()
        jumps |= dict.fromkeys(unresolved, orphans)
        tail_calls.update(() if orphans else unresolved)
        blocks, successors = _blocks(len(code.lines), jumps, stops)
        predecessors: list[list[int]] = [[] for _ in blocks]
        for block, following in enumerate(successors):
            for successor in following:
                predecessors[successor].append(block)
        failures = [
            index for index, callee in _calls(code) if self._image.name_of(callee).startswith(_CANARY_FAILURE)
        ]
        checks = [
            check
            for index in failures
            for block, sources in zip(blocks, predecessors, strict=True)
            if index in block
            for check in sources
        ]
        guessed = unresolved if orphans else ()
        return Graph(blocks, successors, predecessors, frozenset(tail_calls), guessed, targets, checks)

    def _landing_pad(self, code: FunctionCode, call: int) -> int | None:
        address = code.lines[call].address
        site = bisect_right(self._site_starts, address) - 1
        if site < 0 or address >= self._sites[site].end:
            return None
        return code.index_at.get(self._sites[site].landing_pad)

    def _resolve_tables(
        self, code: FunctionCode, indirect: list[int], jumps: dict[int, tuple[int, ...]], stops: set[int]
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
            tables = JumpTables(code, self._image, predecessors)
            for jump in indirect:
                if targets := tables.targets(jump):
                    jumps[jump] = targets
                    for target in targets:
                        sources[target].append(jump)
            unresolved = [jump for jump in indirect if jump not in jumps]
            if len(unresolved) in (0, len(indirect)):
                return unresolved
            indirect = unresolved


def _calls(code: FunctionCode) -> Iterator[tuple[int, Referent]]:
    for index, referent in code.referents.items():
        if code.actions[index].flow == "call" and _is_direct(code.actions[index]):
            yield index, referent


def _is_direct(transfer: Action) -> bool:
    """Whether its referent is where it goes, and not a table of such places."""
    return "relative" in transfer.tags or not transfer.load_bytes


def _is_filler(action: Action) -> bool:
    return action.flow == "trap" or "nop" in action.tags


def _path_ends(
    code: FunctionCode, referents: Mapping[int, Referent], never_return: Set[Referent]
) -> set[int]:
    """The calls that do not return, and the indirect jumps that have one known goal."""
    return {
        index
        for index, referent in referents.items()
        if (flow := code.actions[index].flow) in _TRANSFERS
        and _is_direct(code.actions[index])
        and (flow == "indirect_jump" or referent in never_return)
    }


def _has_way_out(code: FunctionCode) -> bool:
    return any(
        action.flow in ("return", "indirect_jump")
        or (action.flow in ("jump", "branch") and code.target(index) is None)
        for index, action in enumerate(code.actions)
    )


def _orphans(code: FunctionCode, reached: Set[int], stops: set[int]) -> tuple[int, ...]:
    """Instructions that nothing is known to reach: the best guess at the targets of a jump with no table."""
    starts = {stop + 1 for stop in stops if 0 <= stop < len(code.lines) - 1}
    return tuple(sorted(start for start in starts - reached if code.actions[start].flow != "trap"))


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
