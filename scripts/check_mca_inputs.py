"""Read llvm-mca's own test inputs, and see that they give the regions that llvm-mca finds in them.

scripts/check_mca_inputs.py $(scripts/fetch_llvm_source.sh) [GLOB]
"""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pyexegesis.code.listing import region_lines
from pyexegesis.code.regions import read_regions
from pyexegesis.code.source import Source
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName

TARGETS: dict[str, ArchName] = {"X86": "x86_64", "AArch64": "aarch64"}
Regions = list[tuple[str, int]] | str  # the name and the instructions of each, or an error


def inputs(source: Path, glob: str) -> Iterator[tuple[Path, ArchName]]:
    """Those for 64-bit code."""
    for folder, arch in TARGETS.items():
        for path in sorted((source / "llvm/test/tools/llvm-mca" / folder).rglob(glob)):
            if not re.search(r"triple[= ]i[36]86", path.read_text()):
                yield path, arch


def theirs(path: Path, arch: ArchName) -> Regions:
    first_run = re.search(r"RUN:(?:.*\\\n)*.*", path.read_text())
    options = re.findall(r"-(mcpu|mattr|mtriple)[= ](\S+)", first_run[0] if first_run else "")
    flags = [f"-{name}={value}" for name, value in ({"mtriple": arch} | dict(options)).items()]
    views = ["-instruction-tables", "-resource-pressure=false", "-json"]  # its simulation of some never ends
    done = subprocess.run(["llvm-mca-22", *flags, *views, path], capture_output=True, text=True)
    if done.returncode or "error:" in done.stderr:
        return done.stderr
    regions = json.loads(done.stdout)["CodeRegions"]
    return [(" ".join(each["Name"].split()), len(each["Instructions"])) for each in regions]


def ours(path: Path, arch: ArchName) -> Regions:
    try:
        return [
            (re.sub(r"^region \d+$", "", region.name) * region.is_marked, len(region_lines(region)))
            for region in read_regions(Source.of(path), arch)
        ]
    except InputError as error:
        return str(error)


def outcome(expected: Regions, found: Regions) -> str:
    if isinstance(expected, str):
        return "refused by both" if isinstance(found, str) else "refused by llvm-mca alone"
    if isinstance(found, str):
        return "REFUSED"
    if [name for name, _ in expected] != [name for name, _ in found]:
        return "OTHER REGIONS"
    return "the same" if expected == found else "other counts"


def main(source: str, glob: str = "*.s") -> int:
    counts = Counter[str]()
    for path, arch in inputs(Path(source), glob):
        expected, found = theirs(path, arch), ours(path, arch)
        counts[result := outcome(expected, found)] += 1
        if result not in ("the same", "refused by both"):
            print(f"{path.parent.name}/{path.name}: {result}: {str(expected)[:120]!r}; {str(found)[:200]!r}")
    print(", ".join(f"{count} {result}" for result, count in counts.items()))
    return int(any(result.isupper() for result in counts))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
