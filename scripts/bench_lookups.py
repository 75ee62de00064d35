"""Time the counters and target commands against `python -c "import click"`, by processor time."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 15
MOST_TIMES_CLICK = 4
LARGE_TABLES = 5000


def best_ms(*arguments: str, runs: int = RUNS) -> float:
    def seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    times = []
    for _ in range(runs):
        start = seconds()
        subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
        times.append(seconds() - start)
    return 1000 * min(times)


def large_tables(path: Path, tables: int) -> str:
    rows = (
        f'[counters.T{n}]\ncpus = ["cpu{n}"]\ncycles = "r{n:x}"\n'
        + "".join(f'issue.P{port} = "r{n:x}{port}"\n' for port in range(8))
        for n in range(tables)
    )
    path.write_text('target = "Toy"\n' + "".join(rows))
    return str(path)


def main() -> int:
    floor = best_ms("-c", "import click")
    print(f"{floor:7.1f} ms        import click")
    worst = 0.0
    for command in (
        "counters",
        "counters znver3",
        "counters neoverse-v2 --format json",
        "counters --list",
        "counters --check",
        "target canonical gfx908:xnack+",
        "target compatible skx skylake-avx512:avx2-",
    ):
        ms = best_ms("-m", "pyexegesis", *command.split())
        worst = max(worst, ms / floor)
        print(f"{ms:7.1f} ms {ms / floor:5.2f}x {command}")
    with tempfile.TemporaryDirectory() as directory:
        for tables in (LARGE_TABLES // 10, LARGE_TABLES):
            path = large_tables(Path(directory, "large.toml"), tables)
            ms = best_ms("-m", "pyexegesis", "counters", "--list", "--tables", path, "--format=json", runs=2)
            print(f"{ms:7.1f} ms        counters --list --tables, with {tables} tables")
    return worst > MOST_TIMES_CLICK


if __name__ == "__main__":
    sys.exit(main())
