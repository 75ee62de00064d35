"""The worst blocks and loops, cut down by measuring to the fewest instructions that still show the error.

A part is measured as a block of its own. All the searches go on side by side, so that a step of each of
them takes one fresh process between them.
"""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import combinations, count

from pyexegesis.analysis.checks import Check, Result, apart
from pyexegesis.analysis.code_error import code_errors, shows_error
from pyexegesis.arch import load_arch
from pyexegesis.arch.abi import flow_of
from pyexegesis.code.assembler import assemble_each
from pyexegesis.code.basic_blocks import Mover
from pyexegesis.code.listing import Disassembler
from pyexegesis.core.observation import Observation, Reduced
from pyexegesis.core.scope import Scope
from pyexegesis.isa import Line
from pyexegesis.measure.blocks.code import MAY_ALIAS
from pyexegesis.measure.tasks import make_tasks
from pyexegesis.validate.measurer import Measurer

_FEW = 8  # instructions, all of whose 254 parts are tried
_MOST_RUNS = 64  # that a piece is split into, so that a step of a very long one is bounded
_MOST_CONFIRMED = 4  # of a step's parts, the best of which is taken if a second process reads the same

_Part = tuple[int, ...]  # positions among the piece's instructions
_Search = Generator[Sequence[str], dict[str, Result], Result | None]
"""Yields the hex of blocks, is sent their results, and returns that of the part that it found."""


def reduce_worst(results: Sequence[Result], measurer: Measurer, seed: int) -> list[Result]:
    """Those of the results for which a part was found, each with it."""
    worst = [each.check for error in code_errors(results) for each in error.worst]
    owners = {id(each.observation): each for each in results}
    searches = {id(check.observation): (check.key.cpu, _Cutter(check).search()) for check in worst}
    wanted: dict[int, Sequence[str]] = {}
    reduced = []
    for step in count():
        if not searches:
            break
        measured = _measure(
            [(searches[key][0], each) for key in wanted for each in wanted[key]], measurer, seed + step
        )
        wanted = {}
        for key, (cpu, search) in list(searches.items()):
            try:
                wanted[key] = search.send(measured.get(cpu, {})) if step else next(search)
            except StopIteration as end:
                del searches[key]
                if end.value:
                    reduced.append(_with_part(owners[key], end.value))
    return reduced


def _measure(
    blocks: Sequence[tuple[str, str]], measurer: Measurer, seed: int
) -> dict[str, dict[str, Result]]:
    """From CPUs and hex, the results by those."""
    work = {
        processor.id: make_tasks(processor, Scope(blocks=own))[0]
        for processor in measurer.processors
        if (own := [code for cpu, code in dict.fromkeys(blocks) if cpu == processor.id])
    }
    measured: dict[str, dict[str, Result]] = {}
    if work:
        with closing(measurer.measure(work, seed)) as results:
            for result in results:
                measured.setdefault(result.observation.cpu, {})[result.observation.name or ""] = result
    return measured


def _with_part(whole: Result, part: Result) -> Result:
    seen = part.observation
    reduced = Reduced(seen.name or "", seen.asm, seen.instructions, seen.value or 0, seen.uncertainty or 0)
    return replace(
        whole,
        observation=whole.observation._replace(reduced=reduced),
        assessment=whole.assessment._replace(reduced_model=part.assessment.model),
    )


class _Cutter:
    """Delta debugging, and then every part of what is left."""

    def __init__(self, whole: Check) -> None:
        self._whole = whole
        self._mover = Mover(whole.observation.arch)
        self._lines = [(line, self._mover.target(line)) for line in _straight_lines(whole.observation)]

    def search(self) -> _Search:
        part, best = tuple(range(len(self._lines))), None
        if part and not self._whole.observation.is_block:
            # Without its branches and its own data, a loop may be held up by something else.
            found = yield from self._smallest([part])
            if not found or not self._takes_as_long(found[1].observation):
                return None
            best = found[1]
        while len(part) > 1:
            for parts in _steps(part):
                if found := (yield from self._smallest(parts)):
                    break
            if not found:
                break
            is_exhausted = len(part) <= _FEW
            part, best = found
            if is_exhausted:
                break
        return best

    def _smallest(
        self, parts: Iterable[_Part]
    ) -> Generator[Sequence[str], dict[str, Result], tuple[_Part, Result] | None]:
        """Among hundreds of readings one may be disturbed, so the error must show in two processes."""
        codes = {self._mover.joined(map(self._lines.__getitem__, part)).hex(): part for part in parts}
        first = yield list(codes)
        showing = [code for code in codes if self._shows(first.get(code))]
        showing.sort(key=lambda code: (len(codes[code]), -first[code].checks[0].error))
        if not showing:
            return None
        second = yield showing[:_MOST_CONFIRMED]
        for code in showing[:_MOST_CONFIRMED]:
            if self._shows(second.get(code)):
                readings = sorted([first[code], second[code]], key=lambda each: each.checks[0].value)
                low, high = (each.checks[0] for each in readings)
                if not apart(low.value, high.value, low.uncertainty):
                    return codes[code], readings[0]
        return None

    def _shows(self, result: Result | None) -> bool:
        if not (result and result.checks) or any(MAY_ALIAS in note for note in result.observation.notes):
            return False
        part = result.checks[0]
        return (
            part.bound == "exact"
            and part.model is not None
            and shows_error(self._whole, len(part.observation.asm), part.value, part.uncertainty, part.model)
        )

    def _takes_as_long(self, body: Observation) -> bool:
        low, high = sorted([body.value or 0, self._whole.value])
        return not apart(low, high, self._whole.uncertainty)


def _steps(part: _Part) -> Iterator[list[_Part]]:
    """The parts to try together. A later lot is needed only if the earlier ones hold none."""
    if len(part) <= _FEW:
        yield [each for size in range(1, len(part)) for each in combinations(part, size)]
        return
    parts: list[_Part] = [(position,) for position in part]
    size = len(part)
    while size > 1 and len(part) / size < _MOST_RUNS:
        size = -(-size // 2)
        for start in range(0, len(part), size):
            parts += [part[start : start + size], part[:start] + part[start + size :]]
        if len(part) / size >= _FEW:
            yield parts
            parts = []


def _straight_lines(seen: Observation) -> list[Line]:
    """Without its branches. Empty if its bytes are not to be had."""
    code = b""
    if seen.is_block:
        code = bytes.fromhex(seen.name or "")
    else:
        codes = assemble_each(seen.asm, seen.arch, load_arch(seen.arch).syntax().listing_prelude)
        with suppress(KeyError):
            code = b"".join([codes[text] for text in seen.asm])
    lines = Disassembler(seen.arch).lines(code)
    return [line for line in lines if line.instruction and flow_of(line.instruction.opcode.traits) == "next"]
