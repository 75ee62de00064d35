"""Checks a validation's top findings, and as many at random, with loops written apart from the product's.

The top findings are those that lead the first causes, or the first classes. It exits with 1 if under 97% are
borne out, or if 5% of the latency paths are inconclusive. It needs x86-64, a C compiler and llvm-mca.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter

from second_opinion.bench import Bench, CannotCheck
from second_opinion.reviews import review
from tabulate import tabulate

from pyexegesis.api.report import load_results

LEAST_BORNE_OUT, MOST_INCONCLUSIVE = 0.97, 0.05


def drawn(groups, count, seed):
    lists = [[check for check in group.findings if not check.observation.is_fact] for group in groups]
    lists = list(filter(None, lists))
    top = [findings[0] for findings in lists[:count]]
    rest = [check for at, findings in enumerate(lists) for check in findings[at < count :]]
    rest.sort(key=lambda check: check.key)
    return top + random.Random(seed).sample(rest, min(count, len(rest)))


def row_of(check, bench, shows_loops):
    bench.log.clear()
    try:
        here, modelled, objection = review(check, bench)
    except CannotCheck as reason:
        here, modelled, objection = None, None, f"not checked: {reason}"
    if shows_loops or objection:
        print(*check.model_key[1:], objection, *bench.log, sep="\n  ", file=sys.stderr)
    return [*check.model_key[1:], check.as_compared().value, check.model, here, modelled, objection]


def inconclusive_share(results):
    paths = [path for result in results for path in result.final_assessment.paths]
    reasons = Counter(path.reason for path in paths if path.verdict == "inconclusive")
    print(f"{reasons.total():,} of {len(paths):,} paths are inconclusive, {reasons[None]} with no reason")
    print(tabulate([(count, reason) for reason, count in reasons.most_common(10)], tablefmt="plain"))
    return reasons.total() / max(len(paths), 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", help="of a whole validation on this machine, as `report` takes them")
    parser.add_argument("--count", type=int, default=50, help="from the top, and again at random")
    parser.add_argument("--top", choices=("causes", "classes"), default="causes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--mca", default="llvm-mca-22")
    parser.add_argument("--loops", action="store_true", help="show the loops of findings that hold too")
    options = parser.parse_args()

    found = load_results([options.results]).review
    checks = drawn(found.causes if options.top == "causes" else found.groups, options.count, options.seed)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder, checks[0].key.cpu, options.mca)
        rows = [row_of(check, bench, options.loops) for check in checks]
    heads = ["opcode", "mode", "path", "value", "model", "this loop", "in llvm-mca", "objection"]
    print(tabulate(rows, heads, floatfmt=".2f"))
    borne_out = sum(not row[-1] for row in rows)
    print(f"{borne_out} of {len(rows)} findings are borne out")
    is_vague = inconclusive_share(found.checked) >= MOST_INCONCLUSIVE
    return int(borne_out < LEAST_BORNE_OUT * len(rows) or is_vague)


if __name__ == "__main__":
    sys.exit(main())
