"""Decoding what compilers and hand-written libraries really contain."""

import os
import platform
import re
import subprocess

import psutil
import pytest
from elftools.elf.elffile import ELFFile

from generators.codec import verify
from generators.codec.probing import disassemble, run_probings

LINE = re.compile(r"^ *([0-9a-f]+):\s+(\S+)(.*)", re.MULTILINE)
# llvm-objdump puts these on a line of their own.
LONE_PREFIXES = {"lock", "xacquire", "xrelease", "data16", "rex64"}
SOURCE = """
extern __thread int shared;
int bump(int *counter) { return __atomic_add_fetch(counter, 3, __ATOMIC_SEQ_CST) + shared; }
long masks(unsigned x, long y) { return (x & 0x7f80007f) ^ (x | 0xff00ff00) ^ (y & 0xfff0) >> 7; }
void scale(float *restrict a, const double *restrict b, const int *restrict at, long n) {
  for (long i = 0; i < n; i++) a[i] = a[i] > 0 ? a[i] * b[at[i]] + 1.5f : -a[i];
}
long choose(int key, long (*other)(long), signed char *bytes) {
  switch (key) { case 0: return other(1); case 1: return bytes[key] / key; case 2: return other(7) + 1;
                 case 3: return 0x123456789abc; case 4: return other(other(3)); default: return -1; }
}
"""
COMPILER_OPTIONS = {
    "x86_64": ["-march=x86-64 -fcf-protection", "-march=znver5", "-march=diamondrapids"],
    "aarch64": ["-march=armv8-a -mbranch-protection=standard", "-mcpu=neoverse-v2"],
}


def check_file(llvm, path):
    """The number of instructions. Each starts where llvm-objdump says, and is what the disassembler says."""
    with open(path, "rb") as file:
        section = ELFFile(file).get_section_by_name(".text")
        data, base = section.data(), section["sh_addr"]
    command = ["llvm-objdump-22", "-d", "-z", "--section=.text", "--no-show-raw-insn", path]
    command += ["--no-debuginfod", f"--debug-file-directory={os.devnull}"]  # a debug file holds no code
    starts, follows_prefix = [], False
    for address, mnemonic, operands in LINE.findall(subprocess.check_output(command, text=True)):
        if not follows_prefix:
            starts.append(int(address, 16) - base)
        follows_prefix = mnemonic in LONE_PREFIXES and not operands.strip()
    codes = [data[start:stop] for start, stop in zip(starts, [*starts[1:], len(data)], strict=True)]
    decoded = [llvm.codec.decode(data, start) for start in starts]
    assert [
        code.hex() for code, it in zip(codes, decoded, strict=True) if not it or it.size != len(code)
    ] == []
    unlocked = {code.removeprefix(b"\xf0") if llvm.arch == "x86_64" else code for code in codes}
    [texts] = run_probings(llvm.exporter, [disassemble(unlocked)])
    pairs = zip(unlocked, texts, strict=True)
    assert [pair for pair in pairs if not verify.decodes_alike(llvm.codec, llvm.target, *pair)] == []
    return len(starts)


@pytest.mark.parametrize("llvm", [platform.machine()], indirect=True)
def test_the_c_library(llvm):
    path = next(mapped.path for mapped in psutil.Process().memory_maps() if "/libc.so" in mapped.path)
    assert check_file(llvm, path) > 100_000


def test_compiler_output(llvm, tmp_path):
    for options in COMPILER_OPTIONS[llvm.arch]:
        command = [
            "clang-22",
            f"--target={llvm.arch}-linux-gnu",
            *options.split(),
            "-O3",
            "-fPIC",
            "-c",
            "-xc",
        ]
        subprocess.run([*command, "-", "-o", tmp_path / "code.o"], input=SOURCE, text=True, check=True)
        assert check_file(llvm, tmp_path / "code.o") > 60
