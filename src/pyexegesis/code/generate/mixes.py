"""Copies of one instruction among other instructions, with which they share no register and no memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from itertools import chain, cycle, islice
from operator import add
from typing import NamedTuple

from pyexegesis.arch import layout, load_arch
from pyexegesis.arch.effects import implicit_registers
from pyexegesis.arch.target import GENERAL, Unsupported
from pyexegesis.code.generate.copies import Cut, copies
from pyexegesis.code.generate.draft import Plan
from pyexegesis.code.generate.generator import Generator
from pyexegesis.code.snippet import Lines, Memory, Snippet, code_of
from pyexegesis.core.memo import Memo
from pyexegesis.isa import Instruction, Line, Opcode

# Each stream of a mix has its memory this far beyond the last one's: never a multiple of 4 KiB away,
# where loads alias stores.
_LANE_BYTES = 0x3300
# A sweep asks for the same blockers beside opcodes of one shape, but meets too many shapes to keep all.
_CACHED_STREAMS = 1024
_Registers = Mapping[str, int]
# By the identity of the parts, which are kept so that no others get their ids.
_merged_registers: dict[tuple[int, int], tuple[_Registers, _Registers, _Registers]] = {}


class Stream(NamedTuple):
    """Code that may be cut between its units, such as the copies of an instruction with their helpers."""

    snippet: Snippet
    units: Sequence[Sequence[Line]]
    taken: frozenset[str]  # the root registers that it uses
    bits: int  # in the widest register or vector that it works on
    codes: Sequence[bytes]  # of the units
    portions: Mapping[tuple[int, int], list[bytes]]  # of so many runs of so many lines, going round

    def lines(self, units: int) -> list[Line]:
        """Those of so many units, going round as often as it takes."""
        return list(chain.from_iterable(islice(cycle(self.units), units)))


class Mixer:
    """Each method that is told what is `taken` gives None when too few registers are left."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self._probes = generator.target.uop_probes
        self._order = generator.context.order
        self.copies = lru_cache(_CACHED_STREAMS)(self._copies)
        self._roots_and_bits = lru_cache(_CACHED_STREAMS)(self._registers_among)
        self.fillers = cache(self._fillers)
        self.slow_chain = cache(self._slow_chain)

    def stream(self, snippet: Snippet, units: int = 1) -> Stream:
        lines, size = snippet.lines, len(snippet.lines) // units
        instructions = [line.instruction for line in lines if line.instruction]
        names = {*snippet.registers, snippet.counter, *chain.from_iterable(each[1] for each in instructions)}
        for opcode in {each.opcode for each in instructions}:
            effects = load_arch(self.generator.isa.arch).effects(opcode)
            names.update(implicit_registers(effects.reads + effects.writes))
        taken, bits = self._roots_and_bits(frozenset(names))
        bits = max([bits, *[self._probes.vector_length(line.code) for line in lines]])
        parts = [lines[first : first + size] for first in range(0, len(lines), size)]
        return Stream(snippet, parts, taken, bits, [*map(code_of, parts)], Memo(partial(_portions, lines)))

    def _registers_among(self, operands: frozenset[object]) -> tuple[frozenset[str], int]:
        """Their roots, and the bits of the widest."""
        known = self.generator.isa.registers
        registers = [known[name] for name in operands if isinstance(name, str) and name in known]
        roots = frozenset(root for register in registers for root in self._order.roots(register.name))
        return roots, max([register.bits for register in registers], default=0)

    def _copies(self, opcode: Opcode, taken: frozenset[str], most: int, lane: int = 1) -> Stream | None:
        """Up to `most` independent copies of an opcode that has no implicit register but the flags."""
        plan = self._plan(opcode, taken, most)
        if plan is None:
            return None
        snippet, shift = self.generator.build(plan, opcode).snippet, lane * _LANE_BYTES
        registers = {
            name: value + shift * (value == layout.DATA) for name, value in snippet.registers.items()
        }
        memory = tuple(Memory(address + shift, content) for address, content in snippet.memory)
        return self.stream(snippet._replace(registers=registers, memory=memory), plan.copies)

    def _fillers(self, taken: frozenset[str], keeps_flags: bool = False) -> Sequence[Line | None]:
        """One for each kind that the target has."""
        generator = self.generator
        usages = generator.target.usages(generator.target.one_cycle_chain.opcode)
        general = generator.target.helpers(usages[0].dialect).registers(GENERAL)
        spare = next((name for name in general if name not in taken), None)
        lines: list[Line | None] = []
        for filler in self._probes.fillers(spare or general[0]):
            lacks_register = not spare and any(operand.is_def for operand in filler.opcode.operands)
            is_harmful = lacks_register or (keeps_flags and filler.opcode.flags_written)
            lines.append(None if is_harmful else generator.line(filler))
        return lines

    def _slow_chain(self, taken: frozenset[str], links: int) -> Stream | None:
        """Slow instructions that each wait for the last, while the first waits for nothing."""
        generator = self.generator
        opcodes = map(generator.isa.opcode, self._probes.slow)
        opcode = next((each for each in opcodes if not generator.processor.missing(each)), None)
        start = opcode and self.copies(opcode, taken, 1)
        if not start:
            return None
        first = start.snippet.lines[-1]
        assert first.instruction
        result = first.instruction.operands[0]
        link = generator.line(Instruction(first.instruction.opcode, (result, result)))
        return self.stream(start.snippet._replace(lines=(first, *[link] * (links - 1))))

    def _plan(self, opcode: Opcode, taken: frozenset[str], most: int) -> Plan | None:
        context = self.generator.context._replace(order=self._order.without(taken))
        try:
            return copies(context, self.generator.usages(opcode)[0], Cut.NEEDED, most)
        except Unsupported:
            return None


def joined(lines: Iterable[Line], first: Stream, *others: Stream) -> Snippet:
    """These lines, with the state that all the streams need. The first decides a control register."""
    own = first.snippet
    registers, memory, references = own.registers, own.memory, own.references
    for stream in reversed(others):
        other = stream.snippet
        registers, memory = _merged(other.registers, registers), other.memory + memory
        if other.references:
            references = {**other.references, **references}
    lines = lines if type(lines) is Lines else tuple(lines)
    return own._replace(lines=lines, registers=registers, memory=memory, references=references)


def _merged(under: _Registers, over: _Registers) -> _Registers:
    """The same object for the same parts, since the code that sets registers is kept by their identity."""
    key = id(under), id(over)
    if key not in _merged_registers:
        if len(_merged_registers) >= _CACHED_STREAMS:
            _merged_registers.clear()
        _merged_registers[key] = {**under, **over}, under, over
    return _merged_registers[key][0]


def padded(subject: Stream, filler: Line, fillers: int) -> Snippet:
    """Each unit, followed by so many fillers."""
    codes = [filler.code * fillers] * len(subject.units)
    return joined(_alternating(subject, (filler,), fillers, codes), subject)


def interleaved(subject: Stream, other: Stream, others: int) -> Snippet:
    """Each of the subject's units, followed by so many lines of the other stream."""
    codes = other.portions[len(subject.units), others]
    return joined(_alternating(subject, other.snippet.lines, others, codes), subject, other)


def _portions(lines: Sequence[Line], shape: tuple[int, int]) -> list[bytes]:
    supply, (count, size) = cycle([line.code for line in lines]), shape
    return [b"".join(islice(supply, size)) for _ in range(count)]


def _alternating(subject: Stream, others: Sequence[Line], size: int, codes: Sequence[bytes]) -> Lines:
    """`codes` are the bytes of the `size` other lines after each unit."""

    def lines() -> Iterator[Line]:
        supply = cycle(others)
        for unit in subject.units:
            yield from chain(unit, islice(supply, size))

    code = b"".join(map(add, subject.codes, codes))
    return Lines(code, len(subject.snippet.lines) + size * len(codes), lines)


def mixed(shares: Sequence[tuple[Stream, int]]) -> Snippet:
    """So many lines of each stream, spread evenly."""
    places = [
        ((number + 0.5) / count, line)
        for stream, count in shares
        for number, line in enumerate(islice(cycle(stream.snippet.lines), count))
    ]
    places.sort(key=lambda place: place[0])
    return joined([line for _, line in places], *[stream for stream, _ in shares])
