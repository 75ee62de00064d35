#!/usr/bin/env python3
"""Measure a file of blocks twice: how many run, how well they repeat, and what that costs.

The speed is set beside llvm-exegesis's, started once for each block. On x86-64, some values are also set
beside those of loops that a C program times, which shares no code with the harness.
"""

import argparse
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from sweeps import PYEXEGESIS, run_pinned

_GENERAL = ("rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16)))
_BODY, _TRIPS = 400, 50  # instructions, and times round them
# A fault ends only the child. The least of many timings is taken, of the loop and of a chain of additions.
_TIMER = r"""
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>
extern void (*const loops[])(void), chain(void);
extern char memory[];
static double least(void (*run)(void), double best) {
    unsigned long long start = __rdtsc();
    run();
    _mm_lfence();
    double took = __rdtsc() - start;
    return took < best ? took : best;
}
int main(void) {
    for (int n = 0; loops[n]; n++) {
        if (!fork()) {
            double loop = 1e18, unit = 1e18;
            for (int at = 0; at < 17 << 16; at += 64) ((volatile char *)memory)[at] = 0;
            _mm_setcsr(0x9fc0);
            /* Milliseconds of it alone, for a core that is rationed in current. */
            for (unsigned long long start = __rdtsc(); __rdtsc() - start < 10000000;) loops[n]();
            for (int turn = 0; turn < 400; turn++) loop = least(loops[n], loop), unit = least(chain, unit);
            printf("%d %f\n", n, loop / unit);
            return 0;
        }
        wait(0);
    }
}
"""


def sweep(blocks, core, output):
    spent = run_pinned([*PYEXEGESIS, "measure", "--blocks", blocks, "--format=jsonl", "-o", output], core)
    with open(output) as lines:
        return list(map(json.loads, lines)), spent


def exegesis_rate(records, program, core, folder):
    """Blocks a second, of those that reach no memory and so need no annotations for it."""
    plain = [
        each for each in records if each["value"] and not re.search(r"[(:]|push|pop", " ".join(each["asm"]))
    ]
    chosen, path = plain[:60], Path(folder, "block.s")
    options = ["--mode=inverse_throughput", f"--snippets-file={path}", "--use-dummy-perf-counters"]
    start = time.perf_counter()
    for record in chosen:
        path.write_text("\n".join(record["asm"]) + "\n")
        subprocess.run(["taskset", "-c", str(core), program, *options], capture_output=True)
    return len(chosen) / (time.perf_counter() - start)


def function(name, code, pointers, copies):
    """A register that is no pointer starts as 0. The loop counts in memory, and sets moved pointers back."""
    saved = ("rbx", "rbp", "r12", "r13", "r14", "r15")
    places = {each: f"memory+{(n << 16) + 0x8000 + 448 * n}" for n, each in enumerate(_GENERAL)}
    setting = [f"mov ${places[each] if each in pointers else 0}, %{each}" for each in _GENERAL]
    again = [f"and $0, %{each}; or ${places[each]}, %{each}" for each, moves in pointers.items() if moves]
    start = [*(f"push %{each}" for each in saved), "mov %rsp, stack", f"movl ${_TRIPS}, count", *setting]
    body = [".balign 64", "1:", f".rept {copies}", code, ".endr", *again, "decl count", "jnz 1b"]
    end = ["mov stack, %rsp", *(f"pop %{each}" for each in saved[::-1]), "ret"]
    return "\n".join([f".globl {name}", f"{name}:", *start, *body, *end])


def independent_values(records, core, folder):
    """By index, for the blocks that run with nothing but a pointer in each base register."""
    functions, copies = [function("chain", "add %rbx, %rax", {}, _BODY)], []
    for number, record in enumerate(records):
        text = "\n".join(record["asm"])
        bases = {*re.findall(r"\(%(\w+)", text), "rsp"} & {*_GENERAL}
        written = {*re.findall(r"%(\w+)$", text, re.M), *["rsp"] * bool(re.search("push|pop", text))}
        code = ".byte " + ",".join(map(str, bytes.fromhex(record["name"])))
        copies.append(max(_BODY // len(record["asm"]), 1))
        functions.append(function(f"loop{number}", code, {b: b in written for b in bases}, copies[-1]))
    table = [".data", ".globl loops, memory", "loops:", *(f".quad loop{n}" for n in range(len(records)))]
    data = [".quad 0", ".balign 4096", ".skip 0xf00", "stack: .quad 0", "count: .quad 0"]
    data += [".bss", ".balign 4096", "memory: .skip 17 << 16", '.section .note.GNU-stack, ""', ""]
    Path(folder, "loops.s").write_text("\n".join([*functions, *table, *data]))
    Path(folder, "timer.c").write_text(_TIMER)
    subprocess.run(["gcc", "-O1", "-no-pie", "timer.c", "loops.s", "-o", "timer"], cwd=folder, check=True)
    output = subprocess.check_output(["taskset", "-c", str(core), Path(folder, "timer")], text=True)
    return {int(n): float(ratio) * _BODY / copies[int(n)] for n, ratio in map(str.split, output.splitlines())}


def compare_independently(records, count, core, folder):
    unfit = r"%rip|%[fg]s|cpuid|rdtsc|mxcsr|\bf[a-z]+"
    fit = [each for each in records if each["status"] == "ok" and not re.search(unfit, str(each["asm"]))]
    chosen = random.Random(0).sample(fit, min(count, len(fit)))
    theirs = independent_values(chosen, core, folder)
    errors = sorted((abs(chosen[n]["value"] / value - 1), n) for n, value in theirs.items())
    shares = [f"{share(error <= limit for error, _ in errors)} within {limit:.0%}" for limit in (0.05, 0.1)]
    median = statistics.median(error for error, _ in errors)
    print(f"a C program runs {len(errors)} of {len(chosen)}: {', '.join(shares)}; median {median:.1%}")
    for _, n in errors[:-11:-1]:
        print(f"  {chosen[n]['value']:7.2f} against {theirs[n]:7.2f}  {'; '.join(chosen[n]['asm'])[:150]}")


def share(truths):
    truths = list(truths)
    return f"{sum(truths) / len(truths):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("blocks", help="a file for --blocks, such as a sample of BHive")
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--llvm-exegesis", default=shutil.which("llvm-exegesis"), metavar="PROGRAM")
    parser.add_argument("--independent", type=int, default=400, metavar="N", help="blocks for the C program")
    parser.add_argument("--keep", metavar="FILE", help="store the first sweep here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = options.keep or Path(folder, "first"), Path(folder, "second")
        (first, cost), (second, again) = (sweep(options.blocks, options.core, path) for path in paths)
        print(f"{len(first):,} blocks, {share(each['value'] is not None for each in first)} run")
        for (status, reason), count in Counter((e["status"], e["reason"]) for e in first).most_common(8):
            print(f"  {count:6,} {status} {reason or ''}")
        pairs = [(a, b) for a, b in zip(first, second, strict=True) if a["value"] and b["value"]]
        gaps = [(abs(a["value"] - b["value"]), a) for a, b in pairs]
        print(f"{share(gap <= 0.05 * a['value'] for gap, a in gaps)} repeat within 5%, and", end=" ")
        print(f"{share(gap <= a['uncertainty'] for gap, a in gaps)} within the first run's uncertainty")
        doubted = sum("cannot be ruled out" in str(each["notes"]) for each in first)
        print(f"{doubted} may have a false dependency")
        rate = len(first) / min(cost.seconds, again.seconds)
        print(f"{rate:.0f} blocks a second in the quicker run, {max(cost.megabytes, again.megabytes):.0f} MB")
        if options.llvm_exegesis:
            theirs = exegesis_rate(first, options.llvm_exegesis, options.core, folder)
            print(f"llvm-exegesis: {theirs:.0f} blocks a second, so {rate / theirs:.1f} times as many")
        if options.independent and first[0]["arch"] == "x86_64":
            compare_independently(first, options.independent, options.core, folder)


if __name__ == "__main__":
    main()
