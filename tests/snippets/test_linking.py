"""Data that a straight-line text names, and what cannot be repeated back to back."""

import pickle
import struct

import pytest

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.arch import layout, load_arch
from pyexegesis.code.listing import Disassembler
from pyexegesis.code.regions import read_regions
from pyexegesis.code.source import Source
from pyexegesis.code.user.snippet import read_snippet
from pyexegesis.errors import InputError
from pyexegesis.model.processor import resolve

CPUS = {"x86_64": "skylake", "aarch64": "neoverse-n1"}


def read(text, arch="x86_64"):
    return read_snippet(*read_regions(Source(text, "x"), arch), resolve(CPUS[arch]))


def loaded(snippet, arch, address):
    """The four bytes that the last line names, when the code lies at `address`."""
    named = None
    for line in snippet.lines:
        code = snippet.references[line](address) if line in snippet.references else line.code
        named = load_arch(arch).abi().address_in(*Disassembler(arch).lines(code, address), named)
        address += len(code)
    start, content = max(each for each in snippet.memory if each.address <= named)
    return content[named - start : named - start + 4]


@pytest.mark.parametrize(
    ("arch", "text", "number"),
    [
        ("x86_64", ".LC0:\n.long 0\n.long 1069547520\nmulss .LC0+4(%rip), %xmm0", 1.5),
        ("x86_64", "mulss xmm0, DWORD PTR k\nk: .float 1.5", 1.5),
        ("x86_64", "default rel\nk dd 1.5\nmulss xmm0, [k]", 1.5),
        ("x86_64", "mulss xmm0, DWORD PTR .LC0[rip]", 1),
        ("x86_64", " 12d5:\tmulss  0x2d64(%rip),%xmm0   # 4044 <g>", 1),
        ("x86_64", "f30f590500100000", 1),
        ("aarch64", ".LC0: .float 0, 1.5\nadrp x0, .LC0+4\nldr s0, [x0, :lo12:.LC0+4]", 1.5),
        ("aarch64", "k: .float 1.5\nldr s0, k", 1.5),
    ],
)
def test_every_copy_reaches_its_constant(arch, text, number):
    user = pickle.loads(pickle.dumps(read(text, arch)))
    for address in (layout.CODE.start + 0x10000, layout.CODE.start + 0x23FFC):
        assert loaded(user.snippet, arch, address) == struct.pack("<f", number)
    assert any("not in the text" in note for note in user.notes) == (number == 1)


def test_a_functions_last_return_is_left_out():
    user = read("square(int):\n  imul edi, edi\n  ret\n  nop")
    assert user.snippet.asm == ("imull %edi, %edi",) and "return" in user.notes[-1]
    assert len(read("lea 1f(%rip),%rax; push %rax; ret; 1: nop").snippet.lines) == 4


@pytest.mark.parametrize(
    ("arch", "text", "message"),
    [
        ("x86_64", "nop\n" * 5 + "jne 1780", "x:6: this branches to the address 0x1780"),
        ("x86_64", "add rax, 1\njne 17a0", "x:2: this branches to the address 0x17a0"),
        ("aarch64", "nop\nb.ne 1780", "x:2: this branches to code that the text lacks"),
        ("x86_64", "1: nop\n# OSACA-BEGIN\nnop\njne 1b", "x:4: this branches to code outside the region"),
        ("x86_64", "nop\nadd rax, rbxx", "x:2: the symbol 'rbxx' is not defined"),
        ("x86_64", "nop\nret\ninc eax", "x:2: this returns"),
        ("x86_64", "t: .zero 3000000\nmov t(%rip), %eax", "x:2: the data exceeds the limit"),
    ],
)
def test_what_cannot_be_repeated_is_refused_at_its_line(arch, text, message):
    with pytest.raises(InputError, match=message):
        read(text, arch)


@pytest.mark.timing
def test_the_data_is_there_when_the_code_runs():
    check = {
        "x86_64": "mov p@GOTPCREL(%rip),%rax; mov (%rax),%rax; cmpq $9,(%rax); je 1f; ud2; 1:",
        "aarch64": "adrp x0,:got:p; ldr x0,[x0,:got_lo12:p]; ldr x0,[x0]; ldr x0,[x0]; "
        "cmp x0,#9; b.eq 1f; udf #0; 1:",
    }[host.ARCH]
    (record,) = measure(asm=f"p: .quad q\nq: .quad 9\n{check}")
    assert record.value, record.reason


@pytest.mark.timing
@pytest.mark.parametrize("address", [0x100000, 0x2_0000_0000])
def test_pops_that_walk_out_of_their_mapping_get_a_value(address):
    stack, pop = {"x86_64": ("RSP", "pop %rax"), "aarch64": ("SP", "ldr x0, [sp], #16")}[host.ARCH]
    notes = ["MEM-DEF stack 8192 0", f"MEM-MAP stack {address}", f"DEFREG {stack} {address:x}"]
    (record,) = measure(asm="".join(f"# LLVM-EXEGESIS-{each}\n" for each in notes) + pop)
    assert record.value and any("left its memory" in note for note in record.notes), record.reason
