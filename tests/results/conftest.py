import os
import subprocess
from pathlib import Path

import pytest

from pyexegesis import host

# Over llvm-exegesis's 10,000 instructions, by the names in its table for Haswell.
COUNTS = {
    "unhalted_core_cycles": 10012,
    "uops_issued:any": 10021,
    "uops_executed_port:port_5": 2498,
    "INSTRUCTIONS_RETIRED": 10019,
    "BRANCH-MISSES": 2,
}
NEGATIVE = "# LLVM-EXEGESIS-LIVEIN RDI\n# LLVM-EXEGESIS-DEFREG RAX 2a\naddq $-5, %rax\naddq 8(%rdi), %rax\n"
ADD = "--opcode-name=ADD64rr"
RUNS = {
    "14": (14, "latency", ADD, "--dump-object-to-disk=0"),
    "19": (19, "inverse_throughput", ADD),
    "uops": (22, "uops", ADD),
    "crash": (22, "latency", "--snippets-file=crash.s"),
    "negative": (22, "latency", "--snippets-file=negative.s"),
    "validation": (22, "latency", ADD, "--validation-counter=instructions-retired,branch-prediction-misses"),
}


@pytest.fixture(scope="session")
def exegesis_files(tmp_path_factory):
    """Results that the real llvm-exegesis wrote, by their names in RUNS."""
    if host.ARCH != "x86_64":
        pytest.skip("llvm-exegesis needs an x86-64 host to run x86-64 code")
    folder = tmp_path_factory.mktemp("exegesis")
    counters = folder / "counters.so"
    source = Path(__file__).with_name("fixed_counters.c")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", counters], check=True)
    (folder / "negative.s").write_text(NEGATIVE)
    zeros = "".join(f"# LLVM-EXEGESIS-DEFREG {name} 0\n" for name in ("RAX", "RDX", "RCX"))
    (folder / "crash.s").write_text(zeros + "divq %rcx\n")
    environment = os.environ | {event: str(count) for event, count in COUNTS.items()}
    for name, (version, mode, *flags) in RUNS.items():
        command = [f"llvm-exegesis-{version}", "--mcpu=haswell", f"--mode={mode}", *flags]
        subprocess.run(
            [*command, f"--benchmarks-file={name}.yaml"],
            cwd=folder,
            env=environment | {"LD_PRELOAD": str(counters)},
            check=True,
        )
    return {name: folder / f"{name}.yaml" for name in RUNS}
