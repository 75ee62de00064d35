#!/usr/bin/env python3
"""How far the intervals of users' code can be trusted, over many runs of x86-64 code of several kinds.

Each run has three variants: some code, the same again, and one that does 3% more work.
"""

import argparse
import statistics
from collections import defaultdict
from itertools import cycle, islice, pairwise

from pyexegesis.api.measure import measure

_SIZES = (33, 33, 34)
_KINDS = {
    "a chain": ".rept N; imul %rax, %rax; .endr",
    "busy ports": ".rept N; vpermps %ymm1, %ymm2, %ymm0; .endr",
    "stores": ".rept N; mov %rax, (%rdi); .endr",
    "a loop": "1: .rept N; add (%rdi), %rax; .endr; add $8, %rdi; cmp %rdi, %rsi; jne 1b",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    runs = defaultdict(list)
    for seed, kind in enumerate(islice(cycle(_KINDS), options.runs)):
        runs[kind].append(list(measure(asm=_KINDS[kind], param={"N": _SIZES}, seed=seed)))
    print(
        "code        runs  unstable  1 within  3% told apart  median width  next run within the uncertainty"
    )
    for kind, own in runs.items():
        unstable = sum(any(record.status != "ok" for record in run) for run in own)
        within = sum(same.relative["low"] <= 1 <= same.relative["high"] for _, same, _ in own)
        apart = sum(more.relative["low"] > 1 for _, _, more in own)
        width = statistics.median(same.relative["high"] - same.relative["low"] for _, same, _ in own)
        covered = sum(abs(a.value - b.value) <= a.uncertainty for a, b in pairwise(run[0] for run in own))
        print(f"{kind:11} {len(own):4} {unstable:9} {within:9} {apart:14} {width:13.1%}", end="  ")
        print(f"{covered} of {len(own) - 1}")


if __name__ == "__main__":
    main()
