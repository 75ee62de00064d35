"""Text as tools print it and people paste it."""

import re
import subprocess
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis import host
from pyexegesis.api.stats import stats
from pyexegesis.arch import load_arch
from pyexegesis.code.binary.image import Image
from pyexegesis.code.listing import Disassembler, read_listing
from pyexegesis.code.paste import as_assembly
from pyexegesis.code.regions import read_regions
from pyexegesis.code.source import Source
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES

KERNELS = Path(__file__).parent / "sources" / "kernels.c"


def run(command, folder="."):
    return subprocess.check_output(command, shell=True, text=True, cwd=folder)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with `lib.so` and `lib.o`."""

    @cache
    def build(arch):
        folder, gcc = tmp_path_factory.mktemp(arch), f"{arch}-linux-gnu-gcc"
        run(f"{gcc} -O2 -g -fPIC -c {KERNELS} -o lib.o && {gcc} -shared -nostdlib lib.o -o lib.so", folder)
        return folder

    return build


def shape(text, arch):
    """Each instruction's opcode, with the number of the one that it branches to."""
    (region,) = read_regions(Source(text), arch)
    lines = Disassembler(arch).lines(region.code)
    numbers = {line.address: number for number, line in enumerate(lines)}
    return [
        (
            re.sub("NOOP.*|XCHG16ar", "NOP", line.instruction.opcode.name),
            "branch" in line.instruction.opcode.traits
            and numbers[load_arch(arch).abi().address_in(line, None)],
        )
        for line in lines
    ]


@cache
def true_shape(folder, arch):
    run("llvm-objcopy-22 -O binary -j .text lib.o code", folder)
    return shape((folder / "code").read_bytes().hex(" "), arch)


GNU, LLVM = "{arch}-linux-gnu-objdump --disassemble=look", "llvm-objdump-22 --disassemble-symbols=look"
DISASSEMBLERS = [
    f"{GNU} -rSl lib.o",
    f"{GNU} -r --no-show-raw-insn --visualize-jumps lib.o",
    f"{GNU} --no-addresses --no-show-raw-insn lib.so",
    f"{GNU} --prefix-addresses lib.so | expand",
    f"{LLVM} -rS lib.o",
    f"{LLVM} --no-show-raw-insn --symbolize-operands lib.so",
]
INTEL = [f"{GNU} -Mintel --no-show-raw-insn lib.so", f"{LLVM} -Mintel -r lib.o"]


@pytest.mark.parametrize(
    ("arch", "command"),
    [*((arch, each) for arch in ARCHES for each in DISASSEMBLERS), *(("x86_64", each) for each in INTEL)],
)
def test_a_disassembly_gives_the_code_that_it_shows(built, arch, command):
    expected = true_shape(built(arch), arch)
    assert any(target is not False for _, target in expected)
    assert shape(run(command.format(arch=arch), built(arch)), arch) == expected


@pytest.mark.parametrize("arch", ARCHES)
def test_stats_of_a_disassembly_are_those_of_its_object(built, arch, tmp_path):
    (tmp_path / "look.txt").write_text(run(f"{GNU.format(arch=arch)} -r lib.o", built(arch)))
    cpu = {"x86_64": "skylake", "aarch64": "neoverse-n1"}[arch]
    pasted, whole = (stats(path, cpu=cpu)[0] for path in (tmp_path / "look.txt", built(arch) / "lib.o"))
    for key in ("name", "instructions", "inner_loops", "has_calls", "static_cycles"):
        assert pasted[key] == whole[key]


def test_bytes_that_only_a_long_branch_reaches_stay_code():
    text = "0: 48 01 d8\tadd %rbx,%rax\n3: 48 ff c9\tdec %rcx\n6: 0f 85 f7 ff ff ff\tjne 3 <f+0x3>"
    assert shape(text, "x86_64") == [("ADD64rr", False), ("DEC64r", False), ("JCC_4", 1)]


@pytest.mark.parametrize("arch", ARCHES)
def test_the_raw_bytes_in_clangs_comments_are_no_error(arch, tmp_path):
    (tmp_path / "f.c").write_text("float f(float *x) { float s = 0; while (*x) s += *x++; return s; }")
    run(f"clang-22 --target={arch}-linux-gnu -O2 -g -S f.c", tmp_path)
    assert b" \0\n" in (tmp_path / "f.s").read_bytes()
    assert [each["name"] for each in stats(tmp_path / "f.s", warn=print)] == ["f"]
    assert read_listing(Source.of(snippet=tmp_path / "f.s"), arch)


@pytest.mark.parametrize("flags", ["", "-masm=intel"])
@pytest.mark.parametrize("compiler", ["x86_64-linux-gnu-gcc", "clang-22 --target=x86_64-linux-gnu"])
def test_any_lines_cut_from_a_compilers_output_are_read(compiler, flags):
    lines = run(f"{compiler} {flags} -O2 -g -S {KERNELS} -o -").split("\n")
    is_instruction = [bool(re.match(r"\t[a-z]", line)) for line in lines]
    first = is_instruction.index(True) + 3
    for cut in (
        slice(first, first + 40),
        slice(first + 40, len(lines) - is_instruction[::-1].index(True) + 6),
    ):
        found = read_listing(Source("\n".join(lines[cut])), "x86_64")
        assert sum("nop" not in line.text for line in found) == sum(is_instruction[cut])


LOOP = "f30f1007 4883c704 75f6"
# What these tools printed for that loop.
RECORDED = {
    "gdb /s": "Dump of assembler code for function scale:\nk.c:\n12\t    a[i] = a[i] * 1.5f;\n"
    "=> 0x00000000000012b0 <+0>:\tmovss  (%rdi),%xmm0\n\n11\t  for (long i = 0; i < n; i++)\n"
    "   0x00000000000012b4 <+4>:\tadd    $0x4,%rdi\n   0x00000000000012b8 <+8>:\tjne    0x12b0 <scale>\n"
    "End of assembler dump.\n",
    "gdb /mr": "11\t  for (long i = 0; i < n; i++)\n   0x00000000000012b4 <+36>:\t48 83 c7 04\t"
    "add    $0x4,%rdi\n"
    "   0x00000000000012b8 <+40>:\t75 f6\tjne    0x12b0 <scale+32>\n\n12\t    a[i] = a[i] * 1.5f;\n"
    "   0x00000000000012b0 <+32>:\tf3 0f 10 07\tmovss  (%rdi),%xmm0\n",
    "gdb x/i": "(gdb) x/3i $pc\n=> 0x5555555552b0 <scale+32>:\tmovss  xmm0,DWORD PTR [rdi]\n"
    "   0x5555555552b4 <scale+36>:\tadd    rdi,0x4\n   0x5555555552b8 <scale+40>:\t"
    "jne    0x5555555552b0 <scale+32>",
    "perf --stdio -l": "   99.76 hot.c:7\n    0.00 :   12b0:   movss  (%rdi),%xmm0\n"
    "   50.00 :   12b4:   add    $0x4,%rdi // hot.c:7\n   50.00 :   12b8:   jne    12b0 <scale+0x20>\n",
    "perf --stdio": "         : 11   a[i] = a[i] * 1.5f;\n    0.00 :   12b0:   movss  (%rdi),%xmm0\n"
    "         : 10   for (long i = 0; i < n; i++)\n   50.00 :   12b4:   add    $0x4,%rdi\n"
    "   50.00 :   12b8:   jne    12b0 <scale+0x20>\n",
    "perf --stdio2": "Percent\n            int s = 0;\n        20:   movss (%rdi),%xmm0\n"
    "            for (long i = 0; i < n; i++)\n  3.57        add   $0x4,%rdi\n            ↑ jne   20      \n"
    "            }\n",
    "perf's screen": "  0,12 │20:┌─→movss (%rdi),%xmm0  ▒\n       │   │  add   $0x4,%rdi  ▒\n"
    " 94,29 │   └──jne   20  ◆",
    "addresses alone": "  1780:\tmovss  (%rdi),%xmm0\n  1784:\tadd    $0x4,%rdi\n  1788:\tjne    1780\n",
    "a line added": "  1780:\tmovss  (%rdi),%xmm0\nadd $4, %rdi\n# 1784:\tnop\n  1788:\t"
    "jne    1780 <f+0x20>\n",
    "hex": "F3 0F 10 07  # movss\n4883c704\n75f6",
    "a C array": "{0xf3, 0x0f, 0x10, 0x07, 0x48, 0x83, 0xc7, 0x4,\n 0x75, 0xf6};",
    "a C string": r'"\xf3\x0f\x10\x07\x48\x83\xc7\x04\x75\xf6"',
    "NASM": "bits 64\nsection .text\nstep equ 04h\n.top: movss xmm0, dword [rdi] ; load; it's one\n"
    "; imul rax, rax\n  add rdi, 100b ; dec rcx\n  jnz short .top\n",
    "a web page": "```asm\n.L2:\n\xa0\xa0movss\xa0xmm0, DWORD PTR [rdi]\n add rdi, 4\n jne .L2\n```\n",
    "a constant above": ".LC0:\n .long 1069547520\n.L2: movss (%rdi),%xmm0\nadd $4,%rdi\njne .L2\nt: .zero 8",
    "no .text": '.section .rodata.cst4,"aM",@progbits,4\n.LCPI0_0:\n.long 1\n.LBB0_1:\nmovss (%rdi),%xmm0\n'
    "add $4,%rdi\njne .LBB0_1",
}


@pytest.mark.parametrize("tool", RECORDED)
def test_one_loop_in_many_forms(tool):
    (region,) = read_regions(Source(RECORDED[tool]), "x86_64")
    assert region.code == bytes.fromhex(LOOP)


def test_a_disassembly_tells_where_the_code_lay():
    assert 0x5555555552B0 in Image(read_regions(Source(RECORDED["gdb x/i"]), "x86_64")[0].elf).listed.values()


@pytest.mark.parametrize(
    ("arch", "text", "names"),
    [
        (
            "x86_64",
            "sum(float const*, int) [clone .cold]:\n  addss xmm0, DWORD PTR sum(float const*, int)::k[rip]\n"
            "  mov edi, OFFSET FLAT:vtable for X+16\n  call std::foo<int>(int)@PLT\n"
            "  jmp operator delete(void*, unsigned long) # TAILCALL\n",
            "sum(float const*, int) [clone .cold];sum(float const*, int)::k;vtable for X;std::foo<int>(int);"
            "operator delete(void*, unsigned long)",
        ),
        ("x86_64", "a::b():\n  movq n::x(%rip), %rax\n  movl $n::y, %edi\n  retq", "a::b();n::x;n::y"),
        (
            "aarch64",
            "f(int):\n  adrp x1, n::k\n  ldr w0, [x1, #:lo12:n::k]\n  b g(int)",
            "f(int);n::k;g(int)",
        ),
    ],
)
def test_compiler_explorers_names(arch, text, names):
    assert {each.name for each in read_regions(Source(text), arch)[0].elf.symbols} >= set(names.split(";"))


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("and eax, 0ffh", "25ff000000"),
        ("and eax, 0FFh ; inc eax", "25ff000000"),
        ("inc eax; inc ecx", "ffc0ffc1"),
        ("inc eax ; inc ecx", "ffc0ffc1"),
        ("inc eax\n; inc ecx\n", "ffc0"),
        ("inc eax ; count it up\ninc ecx ; inc edx\n", "ffc0ffc1"),
        ("inc eax ; loop counter\nnop", "ffc090"),
        ("incl %eax ; incl %ecx\nnop ; the end of it\n", "ffc0ffc190"),
        ("rep ; movsb\ninc eax", "f3a4ffc0"),
        ("db 90h\nmov eax, 010", "90b80a000000"),
        ("1: dec %ecx\n2: jnz 1b", "ffc975fc"),
        ("top: .byte 0x90\njnz top", "9075fd"),
        ("jmp 1f; k: .quad -1; 1: nop", "eb08ffffffffffffffff90"),
        ("fadd", "dec1"),
    ],
)
def test_numbers_comments_and_what_only_looks_like_them(text, code):
    assert read_regions(Source(text), "x86_64")[0].code.hex() == code


@pytest.mark.parametrize("text", ["0x8b010000", "00 00 01 8b", "add x0, x0, x1 ; add the two up"])
def test_aarch64_words_and_bytes(text):
    assert read_regions(Source(text), "aarch64")[0].code.hex() == "0000018b"


@pytest.mark.parametrize(
    ("arch", "text", "message"),
    [
        ("x86_64", "nop\ninc eax ; inc ecx\n", "x:2: `;` may start a comment"),
        ("x86_64", "incl %eax\n; incl %ecx\n", "x:2: `;` may start a comment"),
        ("x86_64", "inc eax; imull eax, eax", "x:1: invalid instruction mnemonic 'imull'"),
        ("x86_64", "4801d8\n480fafc", "x:2: an odd number"),
        ("x86_64", "nop\n.byte 6", r"x:2: the bytes .*\(06\) are no instruction"),
        ("x86_64", ".loc 1 5 3 view .LVU5\nnop\nfrob %rax", "x:3: .*'frob'"),
        ("x86_64", "  1d:\t90\tnop\n  1e:\t48 01 d8\tsub %rbx,%rax", "x:2: its bytes are those of `addq"),
        ("x86_64", "  1d:\tnop\n\n  1e:\tfrob %rbx,%rax", r"x:3: .*'frob'\n +1e: frob"),
        ("x86_64", "add x0, x0, x1", "this is AArch64 code"),
        ("aarch64", "8b010000", "x:1: .*both as a word and as bytes"),
    ],
)
def test_an_error_names_the_line_and_the_cause(arch, text, message):
    with pytest.raises(InputError, match=message):
        read_listing(Source(text, "x"), arch)


PIECES = [*'\n\t ;:<>#,"│↑', "1f", "12a0", "0x10", "48 ", "jne ", "b ", "f", "+0x4", "(", "::", "db ", "0.5 "]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_paste_keeps_its_lines_or_is_refused(text):
    try:
        assert as_assembly(Source(text, "x"), host.ARCH, False).text.count("\n") == text.count("\n")
    except InputError as error:
        assert re.match(r"x:\d+: ", str(error))
