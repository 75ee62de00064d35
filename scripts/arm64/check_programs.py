"""On an AArch64 host, real or emulated: every generated program runs, and keeps its operands valid."""

import argparse
import math
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from pyexegesis.arch import layout
from pyexegesis.arch.aarch64.assembly import op
from pyexegesis.arch.aarch64.helpers import PREDICATE, VECTOR
from pyexegesis.arch.aarch64.values import element_bits
from pyexegesis.arch.target import FLAGS, GENERAL, MEMORY, Probe, Slot, Unsupported, Usage
from pyexegesis.code.generate.chains import Chain
from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.generate.draft import Plan
from pyexegesis.code.generate.generator import Built, Generator
from pyexegesis.code.snippet import Snippet
from pyexegesis.isa import Line
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.runner import Runner
from pyexegesis.model.processor import resolve

# The generator leaves the frame pointer alone, so it can point at the place where operands are noted.
_NOTES, _NOTE_BYTES = layout.STACK.start, 256
_BYTES = {GENERAL: 8, VECTOR: 16, PREDICATE: 2}
_ITERATIONS = 3
# More than a window holds of the quickest division.
_DIVISIONS = 6000
_COPIES_OPTIONS = [*[(cut,) for cut in Cut], (Cut.ALL, 1), (Cut.SHARED, None, 2)]
_FLOATS = {16: ("e", 2.0**-14), 32: ("f", 2.0**-126), 64: ("d", 2.0**-1022)}


def plans(generator: Generator, usage: Usage) -> Iterator[Plan]:
    """All that an experiment may ask for."""
    requests = [partial(generator.copies, usage, *options) for options in _COPIES_OPTIONS]
    found = []
    chains = generator.chains(usage)
    for chain in () if usage.no_latency else (*chains.found, *chains.write_only):
        requests += [partial(generator.chain, usage, chain.source, chain.output, n) for n in (0, 1)]
    for request in requests:
        with suppress(Unsupported):
            made = request()
            found.append(made.plan if isinstance(made, Chain) else made)
    return iter({plan.steps: plan for plan in found}.values())


class Checker:
    def __init__(self, generator: Generator) -> None:
        self._generator = generator
        self._runner = Runner(generator.target.harness)
        self.programs = self.operands = 0

    def fault_in(self, built: Built) -> str | None:
        self.programs += 1
        usage = built.plan.usage
        divides = usage.case and built.instruction.opcode.mnemonic.startswith("f")
        watched = [
            slot
            for slot in usage.slots
            if slot.source
            and slot.file not in (FLAGS, MEMORY)
            and (slot.pinned or divides)
            and not slot.walks
        ]
        if usage.wrapper or not watched:
            return self._run(built.snippet, _ITERATIONS)
        snippet, notes = self._noting(built, watched)
        if fault := self._run(snippet, _DIVISIONS // (2 * built.plan.copies) if divides else _ITERATIONS):
            return fault
        for place, (slot, register) in enumerate(notes):
            self.operands += 1
            content = self._runner.read(_NOTES + place * _NOTE_BYTES, _BYTES[slot.file])
            value = int.from_bytes(content, "little")
            if slot.pinned:
                valid = value - slot.value in range(0, usage.most_copies * slot.step + 1, slot.step or 1)
            else:
                letter, least = _FLOATS[element_bits(built.instruction.opcode)]
                [number] = struct.unpack_from(letter, content)
                is_power_of_two = math.frexp(number)[0] == 0.5
                # A divider finishes early with a power of two.
                valid = least <= number < math.inf and is_power_of_two == (usage.case == "fast")
            if not valid:
                return f"{slot.source} in {register} ends as {value:#x}, from {slot.value:#x}"
        return None

    def _noting(self, built: Built, watched: list[Slot]) -> tuple[Snippet, list[tuple[Slot, str]]]:
        """The snippet with stores before each copy, which note what that copy is given."""
        generator = self._generator
        lines: list[Line] = []
        notes: list[tuple[Slot, str]] = []
        for step, line in zip(built.plan.steps, built.snippet.lines, strict=True):
            for slot in () if isinstance(step, Line) else watched:
                root = generator.isa.registers[step[slot.operands[0]]].root
                name = {GENERAL: "STRXui", VECTOR: "STRQui", PREDICATE: "STR_PXI"}[slot.file]
                store = op(name, root.replace("Z", "Q"), "FP", 0)
                lines += map(generator.line, [store, op("ADDXri", "FP", "FP", _NOTE_BYTES, 0)])
                notes.append((slot, root))
            lines.append(line)
        start = generator.line(op("MOVZXi", "FP", _NOTES >> 16, 16))
        return built.snippet._replace(lines=(start, *lines)), notes

    def _run(self, snippet: Snippet, iterations: int) -> str | None:
        try:
            self._runner.run([(self._runner.load(snippet, 2).entry, iterations)], Probe())
        except Failed as error:
            return str(error)
        return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--short", action="store_true", help="all plans for one opcode of each shape, and one for the rest"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth opcode")
    options = parser.parse_args()
    generator = Generator(resolve(), options.seed)
    checker = Checker(generator)
    seen: set[Usage] = set()
    faults = opcodes = 0
    for opcode in map(generator.isa.opcode, generator.isa.opcode_names[:: options.every]):
        try:
            usages = generator.usages(opcode)
        except Unsupported:
            continue
        opcodes += 1
        for usage in usages:
            is_known = options.short and usage in seen
            seen.add(usage)
            for plan in [generator.copies(usage, Cut.ALL, 1)] if is_known else plans(generator, usage):
                built = generator.build(plan, opcode)
                if fault := checker.fault_in(built):
                    faults += 1
                    print(f"{opcode.name}: {fault}: {'; '.join(built.snippet.asm[:6])}")
    print(
        f"{opcodes} opcodes, {checker.programs} programs, {checker.operands} operands read, {faults} faults"
    )
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
