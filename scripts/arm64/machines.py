"""The two ways to run arm64 code: one process under qemu-user, or a booted kernel."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from arm64.system import REPOSITORY, System, run

# QEMU's own signing algorithm is many times as quick as the architecture's.
BEST_CPU = "max,pauth-impdef=on"
_EXIT_MARK = "exit status: "
_INIT = f"""#!/bin/busybox sh
export PATH=/usr/bin:/bin:/tools PYTHONPATH=/product HOME=/tmp
/bin/busybox mkdir -p /tools /proc /sys /dev /tmp
/bin/busybox --install -s /tools
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
cd /checkout
sh /command
echo "{_EXIT_MARK}$?"
poweroff -f
"""
# LLVM's library is most of the system, and only users' snippets need it.
_ASSEMBLER = "llvmlite"
_CHECKOUT = ("scripts", "tests", "snippets", "counters", "pyproject.toml")


def install_product(work: Path) -> Path:
    """As pip installs it from the checkout. It is pure Python, so one wheel serves every host."""
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", work / "product", REPOSITORY)
    return work / "product"


def user_mode_python(system: System, work: Path, cpu: str, product: Path) -> Path:
    """A program that acts as arm64 Python. As its own `sys.executable`, it can start another."""
    program = work / "python"
    environment = ["-E", f"PYTHONHOME={system.root / 'usr'}", "-E", f"PYTHONPATH={product}"]
    # The loader is named, since QEMU's -L would also hide the host's /usr/bin and its tools.
    libraries = [system.root / prefix / "aarch64-linux-gnu" for prefix in ("lib", "usr/lib")]
    loader = [system.root / "lib/ld-linux-aarch64.so.1", "--library-path", ":".join(map(str, libraries))]
    python = ["--argv0", program, system.root / "usr/bin/python3"]
    command = shlex.join(map(str, ["qemu-aarch64", "-cpu", cpu, *environment, *loader, *python]))
    program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o755)
    return program


def boot(system: System, work: Path, cpu: str, command: str, *, counted: bool, assembler: bool) -> int:
    """Run a shell command as the guest's only task. If `counted`, each instruction takes one cycle."""
    overlay = work / "overlay"
    overlay.mkdir()
    install_product(overlay)
    for name in _CHECKOUT:
        (overlay / "checkout").mkdir(exist_ok=True)
        copy = shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy
        copy(REPOSITORY / name, overlay / "checkout" / name)
    (overlay / "command").write_text(command)
    (overlay / "init").write_text(_INIT)
    (overlay / "init").chmod(0o755)
    with (work / "initramfs").open("wb") as archive:
        for tree in (system.root, overlay):
            names = [str(path.relative_to(tree)) for path in tree.rglob("*")]
            kept = "\n".join(name for name in sorted(names) if assembler or _ASSEMBLER not in name)
            subprocess.run(
                ["cpio", "--create", "--format=newc", "--owner=0:0", "--quiet"],
                input=os.fsencode(kept),
                stdout=archive,
                cwd=tree,
                check=True,
            )
    machine = [
        *("qemu-system-aarch64", "-M", "virt", "-cpu", cpu, "-m", "2G", "-nic", "none", "-no-reboot"),
        *(("-icount", "shift=0,sleep=off") if counted else ("-smp", "2")),
        *("-display", "none", "-monitor", "none", "-serial", "stdio"),
        *("-kernel", system.kernel, "-initrd", work / "initramfs"),
        *("-append", "console=ttyAMA0 loglevel=0 panic=-1 cryptomgr.notests"),
    ]
    status = 1
    with subprocess.Popen(machine, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as guest:
        for line in guest.stdout:
            if line.startswith(_EXIT_MARK):
                status = int(line.removeprefix(_EXIT_MARK))
            else:
                print(line, end="", flush=True)
    return status
