#!/usr/bin/env python3
"""Group a whole validation's findings by cause, and test what the first causes claim to remove.

RESULTS are what `report` takes: a whole `validate`, and measured blocks if you have some. With --llvm, each
cause's line is looked up in that source tree.
"""

import re
import sys
import time
from collections import Counter
from pathlib import Path

import click

from pyexegesis.analysis.causes import Cause
from pyexegesis.analysis.causes.edited import Editor
from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.judge import judge
from pyexegesis.api.report import load_results
from pyexegesis.core.keys import record_key
from pyexegesis.model.processor import resolve

MOST_CAUSES, FIRST, LEAST_SHARE = 500, 100, 0.8


def removed(cause: Cause) -> int:
    """By judging its records again. Repeats are left out: many are bounds that suit only the old model."""
    processor = resolve(cause.cpu, cause.findings[0].observation.arch)
    processor.model = Editor(cause.fit).edited(cause.values)
    records = {record_key(check.observation): check.observation for check in cause.findings}
    again: list[Result] = [judge(seen._replace(repeats={}), processor) for seen in records.values()]
    left = {check.key for result in again for check in result.checks if check.verdict == "differs"}
    return sum(check.key not in left for check in cause.findings)


def is_at_its_line(cause: Cause, files: dict[str, list[str]]) -> bool:
    kind, name, location = cause.definition
    file, _, line = location.partition(":")
    text = " ".join(files[file][int(line) - 1 : int(line) + 1]) if file in files else ""
    if kind in ("write", "resource", "read"):
        return name.removesuffix("Ld") in text
    return bool(re.search(r"\bdefm?\b|SchedVar", text))


@click.command(help=__doc__)
@click.argument("results", nargs=-1, required=True)
@click.option("--llvm", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(results: tuple[str, ...], llvm: Path | None) -> None:
    review = load_results(results).review
    start = time.process_time()
    causes = review.causes
    seconds = time.process_time() - start
    findings = sum(check.verdict == "differs" for check, _ in review.findings)
    share = sum(len(cause.findings) for cause in causes[:FIRST]) / findings
    kinds = Counter(cause.definition.kind for cause in causes)
    print(
        f"{findings:,} findings have {len(causes)} causes (at most {MOST_CAUSES}), found in {seconds:.1f} s"
    )
    print("  " + ", ".join(f"{kind} {count}" for kind, count in kinds.most_common()))
    print(f"the first {FIRST} have {share:.1%} of the findings (at least {LEAST_SHARE:.0%})")
    print(f"their edits, each alone, remove {sum(cause.removes for cause in causes) / findings:.1%}")
    counts = [(cause.removes, removed(cause)) for cause in causes[:FIRST] if not cause.values.is_empty]
    claimed, judged = map(sum, zip(*counts, strict=True))
    apart = sum(abs(one - other) for one, other in counts)
    print(
        f"{len(counts)} of the first claim {claimed:,}; judged again, {judged:,} go ({apart:,} apart in all)"
    )
    if llvm:
        files = {each.name: each.read_text().splitlines() for each in llvm.glob("llvm/lib/Target/*/*.td")}
        astray = [cause.name for cause in causes if not is_at_its_line(cause, files)]
        print(f"{len(causes) - len(astray)} are at their lines", *astray, sep="\n  not ")
    sys.exit(len(causes) > MOST_CAUSES or share < LEAST_SHARE)


if __name__ == "__main__":
    main()
