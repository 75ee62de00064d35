#!/usr/bin/env python3
"""Run the product on an emulated AArch64 machine. It needs apt, pip, cpio, qemu-user and qemu-system-arm.

With no command it runs `programs` on several CPUs, and then `pmu`.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from arm64.machines import BEST_CPU, boot, user_mode_python
from arm64.system import REPOSITORY, System, default_cache, fetch

_TOOLS = {
    "apt-get": "apt",
    "cpio": "cpio",
    "qemu-aarch64": "qemu-user",
    "qemu-system-aarch64": "qemu-system-arm",
}
_PMU_CPU = "neoverse-n1"
_PROGRAM_CPUS = (
    *(f"{BEST_CPU},sve-default-vector-length={size}" for size in (16, 32, 64, 256)),
    _PMU_CPU,
    "cortex-a53",
)
_COMMANDS = {
    "programs": "run every generated program under qemu-user, and check its addresses and divisors",
    "pmu": "boot a kernel, and check the installed product's counts against those that -icount implies",
    "python": "run arm64 Python with these arguments under qemu-user",
    "shell": "boot a kernel with two cores, and run this shell command in a copy of the checkout",
}


def emulate(system: System, command: str, cpu: str | None, arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if command == "pmu":
            check = " ".join(["python3 scripts/arm64/check_pmu.py", *arguments])
            return boot(
                system, work, cpu or _PMU_CPU, check, counted=True, assembler="--short" not in arguments
            )
        if command == "shell":
            return boot(system, work, cpu or _PMU_CPU, " ".join(arguments), counted=False, assembler=True)
        python = user_mode_python(system, work, cpu or BEST_CPU, REPOSITORY / "src")
        script = [REPOSITORY / "scripts/arm64/check_programs.py"] if command == "programs" else []
        return subprocess.call([python, *script, *arguments])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name}: {meaning}" for name, meaning in _COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--cache", type=Path, default=default_cache(), help="where the arm64 system is kept")
    parser.add_argument("--cpu", help="QEMU's name for the CPU, with its properties")
    parser.add_argument("command", nargs="?", choices=_COMMANDS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if missing := [package for tool, package in _TOOLS.items() if not shutil.which(tool)]:
        parser.error(f"some tools are missing; run `apt-get install {' '.join(missing)}`")
    system = fetch(options.cache.resolve())
    if options.command:
        return emulate(system, options.command, options.cpu, options.arguments)
    steps = [
        *(("programs", cpu) for cpu in ([options.cpu] if options.cpu else _PROGRAM_CPUS)),
        ("pmu", options.cpu),
    ]
    failures = 0
    for command, cpu in steps:
        print(f"{command} on {cpu or _PMU_CPU}", flush=True)
        failures += bool(emulate(system, command, cpu, []))
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
