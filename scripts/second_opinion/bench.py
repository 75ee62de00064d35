"""Times loops that are given as text, on this core and in llvm-mca."""

import math
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

BASE, COUNTER, ZERO, SCRATCH = "%r14", "%r15", "%r13", "%r12"
_SAVED = ("%rbx", "%rbp", "%r12", "%r13", "%r14", "%r15")
_TRIES = 6
_QUIET = 1.06  # NOPs that are slower than their best by more than this had a busy sibling thread
_MCA_INSTRUCTIONS = 1000


class CannotCheck(Exception):
    pass


class Loop(NamedTuple):
    lines: tuple[str, ...]
    setup: tuple[str, ...] = ()
    copies: int = 1  # of the instruction, in `lines`


def _function(name, loop, instructions):
    """The stack is moved into the data, and put back in each iteration. Counting leaves the flags alone."""
    text = " ".join(loop.lines)
    repeats = max(instructions // len(loop.lines), 1)
    stack = [f"lea 16384({BASE}), %rsp"] * bool(re.search(r"\b(push|pop[qw]|call|ret|leave)|%rsp", text))
    count = [f"dec {COUNTER}", "jnz 8b"]
    if re.search(r"\b(cmov|set|adc|adox|sbb|rc[lr]|cmc|j[^m])", text):
        swap = f"xchg {COUNTER}, %rcx"
        count = [f"lea -1({COUNTER}), {COUNTER}", swap, "jrcxz 9f", swap, "jmp 8b", "9:"]
    lines = [
        f".globl {name}\n{name}:",
        *[f"push {each}" for each in _SAVED],
        f"mov %rsp, saved(%rip)\nmov %rdi, {COUNTER}\nmov %rsi, {BASE}\nxor {ZERO}, {ZERO}",
        *loop.setup,
        ".p2align 6\n8:",
        *stack,
        *loop.lines * repeats,
        *count,
        "mov saved(%rip), %rsp\nemms\nvzeroupper\ncld",
        *[f"pop {each}" for each in reversed(_SAVED)],
        "ret\n",
    ]
    return "\n".join(lines), repeats * loop.copies


def _run(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise CannotCheck(f"{command[0]}: {done.stderr.strip()[:300]}")
    return done.stdout


class Bench:
    def __init__(self, folder, cpu, mca):
        self._timer, self._library = Path(folder, "timer"), Path(folder, "loops.so")
        self._mca, self._best_nops, self._timed = [mca, f"-mcpu={cpu}"], math.inf, {}
        self.log = []
        _run("cc", "-O2", Path(__file__).with_name("timer.c"), "-o", self._timer, "-ldl", "-lm")
        self.cycles(Loop(("nop",)), [200] * 30)

    def cycles(self, loop, sizes=(300,)):
        """Of a copy, in the quickest of the bodies with about so many instructions."""
        if (loop, key := tuple(sizes)) not in self._timed:
            self._timed[loop, key] = self._time(loop, sizes)
        self.log.append(f"{self._timed[loop, key]:8.3f} here      {_shown(loop)}")
        return self._timed[loop, key]

    def _time(self, loop, sizes):
        bodies = {f"loop{at}": _function(f"loop{at}", loop, size) for at, size in enumerate(sizes)}
        own = [_function("cycle", Loop(("add %rbx, %rax",)), 100), _function("width", Loop(("nop",)), 200)]
        source = "".join(text for text, _ in [*own, *bodies.values()]) + ".lcomm saved, 8\n"
        _run(
            "cc",
            "-shared",
            "-nostdlib",
            "-znoexecstack",
            "-xassembler",
            "-",
            "-o",
            self._library,
            text=source,
        )
        for _ in range(_TRIES):
            read = [
                [*map(float, row.split())] for row in _run(self._timer, self._library, *bodies).splitlines()
            ]
            if any(math.isnan(cycles) for cycles, _ in read):
                raise CannotCheck(f"this faults: {_shown(loop)}")
            self._best_nops = min(self._best_nops, max(nops for _, nops in read))
            quiet = [
                cycles / copies
                for (cycles, nops), (_, copies) in zip(read, bodies.values(), strict=True)
                if nops < _QUIET * self._best_nops
            ]
            if len(quiet) == len(read):
                break
        if not quiet:
            raise CannotCheck("another thread kept using this core")
        return min(quiet)

    def modelled(self, loop, *options):
        """The cycles of a copy in llvm-mca. Two lengths are run, so that filling the pipeline cancels."""
        text, rounds = "\n".join(loop.lines), max(_MCA_INSTRUCTIONS // len(loop.lines), 4)
        few, many = [
            int(re.search(r"Total Cycles: *(\d+)", self._simulate(text, count, options))[1])
            for count in (rounds, 2 * rounds)
        ]
        cycles = (many - few) / rounds / loop.copies
        self.log.append(f"{cycles:8.3f} llvm-mca  {_shown(loop)}")
        return cycles

    def modelled_uops(self, line):
        return int(re.search(r"Total uOps: *(\d+)", self._simulate(line, 1, ()))[1])

    def modelled_latency(self, line):
        return int(re.search(r"^ *\d+ +(\d+) ", self._simulate(line, 1, ["-instruction-info"]), re.M)[1])

    def _simulate(self, text, iterations, options):
        quiet = ["-all-views=false", "-summary-view", "-call-latency=1"]
        return _run(*self._mca, *quiet, f"-iterations={iterations}", *options, text=text)


def _shown(loop):
    return "; ".join(loop.lines[:6]) + " ..." * (len(loop.lines) > 6)
