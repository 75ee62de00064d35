#!/usr/bin/env python3
"""How near `measure --code` comes to a timing of the real function, and how many of a library's loops run."""

import argparse
import json
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from pyexegesis.api.measure import measure
from pyexegesis.core.measurement import Measurement

KERNELS = Path(__file__).parent / "kernels"
_FORMS = ("s", "o", "exe")
_CLOSE, _FAR = 0.05, 0.20
_QUIET = 0.93  # of the most NOPs a cycle that any timing had beside it
_PROCESSES = 3  # of which the median counts: a real function may have another pace in each
_TRIES = 4  # for a timing on a quiet core


class Real(NamedTuple):
    offset: int  # of an instruction of the loop that does the work
    cycles: float
    nops: float


def build(name: str, compiler: str, flags: str, folder: Path, shift: int) -> dict[str, Path]:
    """The same code as text, as an object and in a program."""
    files = {form: folder / f"{name}-{compiler}{flags.replace(' ', '')}.{form}" for form in _FORMS}
    for form, option in (("s", "-S"), ("o", "-c")):
        subprocess.run(
            [compiler, *flags.split(), option, KERNELS / f"{name}.c", "-o", files[form]], check=True
        )
    driver = ["-include", KERNELS / f"{name}.h", KERNELS / "driver.c"]
    (padding := folder / "padding.s").write_text(f'.balign 64; .org {shift}; .section .note.GNU-stack, ""\n')
    subprocess.run(["cc", "-O2", padding, files["o"], *driver, "-Wl,-z,now", "-o", files["exe"]], check=True)
    return files


def real_timings(program: Path) -> dict[str, Real]:
    runs = [quiet_timings(program) for _ in range(_PROCESSES)]
    return {name: sorted(run[name] for run in runs)[_PROCESSES // 2] for name in runs[0]}


def quiet_timings(program: Path) -> dict[str, Real]:
    found: dict[str, Real] = {}
    names: list[str] = []
    for _ in range(_TRIES):
        for line in subprocess.check_output([program, *names], text=True).splitlines():
            name, offset, cycles, nops = line.split()
            if name not in found or float(nops) > found[name].nops:
                found[name] = Real(int(offset), float(cycles), float(nops))
        best = max(each.nops for each in found.values())
        if not (names := [name for name, each in found.items() if each.nops < _QUIET * best]):
            break
    return found


def main_loop(records: list[Measurement], name: str, real: Real) -> Measurement | None:
    """The loop in which the hottest code starts a block."""
    starts = {
        int(place, 16): each
        for each in records
        if each.function == name and each.value is not None
        for place in each.details["loop"]["path"]
    }
    return starts.get(real.offset)


def write_lines(path: Path, records: Iterable[object]) -> None:
    path.write_text("".join(json.dumps(each) + "\n" for each in records))


def kernels(options: argparse.Namespace) -> None:
    rows, loops, ran = [], 0, 0
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for compiler, flags in product(
            options.compiler or ("gcc", "clang-22"), options.flags or ("-O2", "-O3")
        ):
            files = build(options.set, compiler, flags, folder, options.shift)
            real = real_timings(files["exe"])
            for form in options.form or files:
                records = list(measure(code=files[form], function=list(real), core=options.core))
                loops, ran = loops + len(records), ran + sum(each.value is not None for each in records)
                for name, timing in real.items():
                    loop = main_loop(records, name, timing)
                    rows.append(
                        {"kernel": name, "build": f"{compiler} {flags}", "form": form, **timing._asdict()}
                        | {key: loop and getattr(loop, key) for key in ("value", "uncertainty", "status")}
                        | {"error": loop and loop.value / timing.cycles - 1}
                    )
                write_lines(Path(f"{files[form]}.jsonl"), [each.as_record() for each in records])
                write_lines(folder / f"{options.set}-rows.jsonl", rows)
    missed = [row for row in rows if row["error"] is None or abs(row["error"]) > _CLOSE]
    print(tabulate(missed, "keys", floatfmt=".3f"))
    print(f"{ran} of {loops} loops ran; of the {len(rows)} that do the kernels' work:")
    print(f"  {1 - len(missed) / len(rows):.1%} are within {_CLOSE:.0%} of the real function")
    print(f"  {sum(row['status'] == 'ok' for row in rows)} are ok")
    far = [row for row in missed if row["status"] == "ok" and abs(row["error"]) > _FAR]
    print(f"  {len(far)} of those are off by over {_FAR:.0%}")
    nops = sorted(row["nops"] for row in rows)
    print(f"NOPs a cycle beside the real timings: {nops[0]} to {nops[-1]}")


def cause(reason: str) -> str:
    """Without what is particular to one loop."""
    reason = re.sub(r"^it calls .*", "it calls a function", reason)
    return re.sub(r",? at (address )?\+?0x\w+,?|: .*| of `.*`", "", re.sub(r"\b\d+\b", "N", reason))


def libraries(options: argparse.Namespace) -> None:
    for library in options.files:
        started = time.monotonic()
        records = list(measure(code=library, core=options.core))
        ran = [each for each in records if each.value is not None]
        print(
            f"{library}: {len(ran)} of {len(records)} inner loops ran, in {time.monotonic() - started:.0f} s"
        )
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            write_lines(options.keep / f"{library.name}.jsonl", [each.as_record() for each in records])
        settled, bounds = sum(each.status == "ok" for each in ran), sum(each.bound == "upper" for each in ran)
        print(f"  {settled} are ok, and {bounds} are only bounds")
        for reason, count in Counter(
            cause(each.reason or "") for each in records if each.value is None
        ).most_common():
            print(f"{count:7} {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", type=int)
    commands = parser.add_subparsers(required=True)
    own = commands.add_parser("kernels", help="twenty kernels, against a timing of the real functions")
    own.add_argument("--set", choices=("kernels", "more"), default="kernels", help="which twenty")
    own.add_argument("--compiler", action="append", help="by default gcc and clang-22")
    own.add_argument(
        "--flags", action="append", help="as in --flags='-O3 -march=native'; by default -O2 and -O3"
    )
    own.add_argument("--shift", type=int, default=0, help="bytes into a cache line to link the kernels at")
    own.add_argument("--form", action="append", choices=_FORMS)
    own.add_argument("--keep", type=Path, help="a folder for what is built, its results and every comparison")
    own.set_defaults(run=kernels)
    others = commands.add_parser("libraries", help="how many of these files' inner loops run")
    others.add_argument("files", nargs="+", type=Path)
    others.add_argument("--keep", type=Path, help="a folder for the results")
    others.set_defaults(run=libraries)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
