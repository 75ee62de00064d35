#!/usr/bin/env python3
"""Time the instruction tables from a cold start, and the `opcodes` command beside `import click`."""

import subprocess
import sys
import time

RUNS = 9
PRELUDE = "import time; from pyexegesis.tables import load_isa; start = time.process_time()"
SAMPLE = "VADDPSZrmk ZMM0 ZMM0 K1 ZMM2 RAX i_0x1 %noreg i_0x40 %noreg"
STATEMENTS = {
    "one x86 opcode": "load_isa('x86_64').opcode('ADD64rr')",
    "one AArch64 opcode": "load_isa('aarch64').opcode('ADDXri')",
    "CPUs and features": "isa = load_isa('x86_64'); isa.cpus, isa.features",
    "every x86 opcode": "isa = load_isa('x86_64'); list(map(isa.opcode, isa.opcode_names))",
    "parse 100,000 instructions": f"list(map(load_isa('x86_64').parse_instruction, [{SAMPLE!r}] * 100_000))",
}
PATTERNS = ["ADD64rr", "imul", "VFMADD231PS*", "add rax, [rbx]", "ADD64rx", "*"]


def statement_ms(statement: str) -> float:
    command = [sys.executable, "-c", f"{PRELUDE}; {statement}; print(time.process_time() - start)"]
    return 1000 * min(float(subprocess.check_output(command)) for _ in range(RUNS))


def process_ms(*arguments: str) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], capture_output=True, check=False)
        return time.perf_counter() - start

    return 1000 * min(once() for _ in range(RUNS))


def main() -> None:
    for name, statement in STATEMENTS.items():
        print(f"{name:32}{statement_ms(statement):8.1f} ms")
    baseline = process_ms("-c", "import click")
    print(f"{'import click':32}{baseline:8.1f} ms")
    for pattern in PATTERNS:
        elapsed = process_ms("-m", "pyexegesis", "opcodes", pattern)
        print(f"{f'opcodes {pattern!r}':32}{elapsed:8.1f} ms  {elapsed / baseline:.1f}x")


if __name__ == "__main__":
    main()
