"""Each inner loop's cycles, and comparisons that rank builds rightly."""

import json
import subprocess

import pytest

from pyexegesis.api.stats import compare_stats, stats

SAXPY = """
void saxpy(float *restrict y, const float *restrict x, float a, int n) {
    for (int i = 0; i < n; i++) y[i] += a * x[i];
}
int twice(int x) { return 2 * x; }
"""


@pytest.mark.parametrize(("arch", "cpu"), [("x86_64", "znver4"), ("aarch64", "neoverse-v2")])
def test_a_vectorised_loop_compares_as_faster(tmp_path, arch, cpu):
    (tmp_path / "saxpy.c").write_text(SAXPY)
    build = f"for n in 2 3; do {arch}-linux-gnu-gcc -O$n -c saxpy.c -o o$n.o; done; ar rc both.a o2.o o3.o"
    subprocess.run(build, shell=True, check=True, cwd=tmp_path)
    records = stats(tmp_path / "both.a", function="sax*", cpu=cpu)
    assert [(each["member"], each["inner_loops"][0]["stride_bytes"]) for each in records] == [
        ("o2.o", 4),
        ("o3.o", 16),
    ]
    for name, record in zip(("old", "new"), records, strict=True):
        (tmp_path / name).write_text(json.dumps(record))
    rows = compare_stats(tmp_path / "old", tmp_path / "new")
    assert [row["percent"] < -50 for row in rows if "cycles" in row["field"]] == [True]


@pytest.mark.parametrize(
    ("cpu", "body", "stride"),
    [
        ("skylake", "movslq %eax,%rdx; add (%rdi,%rdx,8),%rbx; inc %eax; jne 1b", 8),
        ("skylake", "mov (%rsi),%rdx; mov %bl,(%rdx,%rax); lea -3(%rax),%rcx; mov %rcx,%rax; jne 1b", 3),
        ("skylake", "mov (%rax),%rax; test %rax,%rax; jne 1b", None),
        ("skylake", "mov (%rdi),%eax; add %rsi,%rdi; jne 1b", None),
        ("neoverse-v2", "ldp q0,q1,[x0],#32; b.ne 1b", 32),
        ("neoverse-v2", "ld2 {v0.4s,v1.4s},[x0],#32; b.ne 1b", 32),
        ("neoverse-v2", "mov v1.16b,v0.16b; ldr q0,[x0],#16; b.ne 1b", 16),
        ("neoverse-v2", "sbfiz x3,x2,#3,#32; ldr d0,[x0,x3]; add w2,w2,#2; b.ne 1b", 16),
    ],
)
def test_the_stride_is_that_of_the_addresses(tmp_path, cpu, body, stride):
    (tmp_path / "f.s").write_text(f"f: 1: {body}; ret")
    ((loop,),) = [each["inner_loops"] for each in stats(tmp_path / "f.s", cpu=cpu)]
    assert loop["stride_bytes"] == stride
