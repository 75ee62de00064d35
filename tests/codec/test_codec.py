"""Known encodings, refusals and prefixes. These need no LLVM."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.isa import ARCHES, Instruction
from pyexegesis.tables import load_isa

X86 = load_codec("x86_64")


def x86(name, *operands):
    return Instruction(load_isa("x86_64").opcode(name), operands)


def arm(name, *operands):
    return Instruction(load_isa("aarch64").opcode(name), operands)


def address(base="RAX", scale=1, index=None, displacement=0, segment=None):
    return base, scale, index, displacement, segment


@pytest.mark.parametrize(
    ("instruction", "code", "text"),
    [
        (x86("ADD64rr", "RAX", "RAX", "RCX"), "4801c8", "addq %rcx, %rax"),
        (x86("MOV8rr", "AH", "BL"), "88dc", "movb %bl, %ah"),
        (x86("MOV8rr", "SPL", "BL"), "4088dc", "movb %bl, %spl"),
        (x86("MOV32rr", "R16D", "EAX"), "d51089c0", "movl %eax, %r16d"),
        (x86("VADDPSrr", "XMM0", "XMM8", "XMM1"), "c5b858c1", "vaddps %xmm1, %xmm8, %xmm0"),
        (x86("VADDPSrr", "XMM0", "XMM1", "XMM8"), "c4c17058c0", "{vex3} vaddps %xmm8, %xmm1, %xmm0"),
        (x86("VADDPSZ128rr", "XMM0", "XMM1", "XMM2"), "62f1740858c2", "{evex} vaddps %xmm2, %xmm1, %xmm0"),
        (x86("VMOVAPSZrm", "ZMM0", *address(displacement=128)), "62f17c48284002", "vmovaps 128(%rax), %zmm0"),
        (x86("MOV32rm", "EAX", *address("R13")), "418b4500", "movl (%r13), %eax"),
        (x86("MOV32rm", "EAX", *address("RIP", displacement=16)), "8b0510000000", "movl 16(%rip), %eax"),
        (
            x86("MOV32rm", "EAX", *address("ESP", 4, "ECX", -1, "FS")),
            "64678b448cff",
            "movl %fs:-1(%esp,%ecx,4), %eax",
        ),
        (x86("MOVSW", "EDI", "ESI", "FS"), "676466a5", "movsw %fs:(%esi), %es:(%edi)"),
        (x86("JCC_1", -2, 5), "75fe", "jne .+0"),
        (x86("JMP_4", 0), "e900000000", "{disp32} jmp .+5"),
        (arm("ADDXri", "SP", "SP", 1, 12), "ff074091", "add sp, sp, #1, lsl #12"),
        (arm("LDRXroX", "X0", "X1", "X2", 0, 0), "206862f8", "ldr x0, [x1, x2]"),
        (arm("LDRXroX", "X0", "X1", "X2", 0, 1), "207862f8", "ldr x0, [x1, x2, lsl #3]"),
        (arm("ANDWri", "W6", "W9", 0x24F), "263d0912", "and w6, w9, #0xff80007f"),
        (arm("CBNZX", "X3", -2), "c3ffffb5", "cbnz x3, .-8"),
    ],
    ids=str,
)
def test_known_instructions(instruction, code, text):
    codec = X86 if instruction.opcode.encoding == "legacy" or "%" in text else load_codec("aarch64")
    assert codec.encode(instruction).hex() == code
    assert codec.text(instruction) == text
    assert codec.decode(b"\0" + bytes.fromhex(code) + b"\xff" * 16, 1) == (instruction, len(code) // 2, ())


def test_an_immediate_may_have_either_sign():
    assert X86.encode(x86("MOV32ri", "EAX", -1)) == X86.encode(x86("MOV32ri", "EAX", 0xFFFFFFFF))


@pytest.mark.parametrize(
    ("instruction", "reason"),
    [
        (x86("MOV32r0", "EAX"), "has no encoding"),
        (x86("ADD64rr", "RAX", "RAX"), "takes 3 operands"),
        (x86("ADD64rr", "RAX", "RBX", "RCX"), "must be the same register"),
        (x86("ADD64rr", "RAX", "RAX", "XMM0"), "operand 2 cannot be XMM0"),
        (x86("ADD8ri", "AL", "AL", 256), "not a number from -128 to 255"),
        (x86("ADD8ri", "AL", "AL", "BL"), "not a number"),
        (x86("MOV8rr", "AH", "R8B"), "REX"),
        (x86("MOV8rm", "AH", *address("R8")), "REX"),
        (x86("VMOVAPSrm", "XMM0", *address("R16")), "cannot reach"),
        (x86("PSHUFBrm", "XMM0", "XMM0", *address("R16")), "cannot reach"),
        (x86("MOV32rm", "EAX", *address(index="RSP")), "cannot be the index"),
        (x86("MOV32rm", "EAX", *address(index="ECX")), "differ in width"),
        (x86("MOV32rm", "EAX", *address("RIP", index="RAX")), "with an index"),
        (x86("MOV32rm", "EAX", *address("BX")), "cannot be the base"),
        (x86("MOV32rm", "EAX", *address(scale=3, index="RCX")), "scale"),
        (x86("MOV32rm", "EAX", *address(displacement=1 << 31)), "displacement"),
        (x86("MOV32rm", "EAX", *address(segment="RAX")), "not a segment"),
        (x86("ADD32mi_NF", *address("ESP", 1, None, 4096, "FS"), 4096), "limit is 15"),
    ],
    ids=str,
)
def test_refusals_name_the_cause(instruction, reason):
    with pytest.raises(EncodingError, match=reason):
        X86.encode(instruction)


def test_text_refuses_what_it_cannot_spell():
    with pytest.raises(EncodingError, match="operand 2 cannot be XMM0"):
        X86.text(x86("ADD64rr", "RAX", "RAX", "XMM0"))


@pytest.mark.parametrize(
    ("code", "name", "prefixes"),
    [
        ("f00103", "ADD32mr", ("lock",)),
        ("66f00103", "ADD16mr", ("lock",)),
        ("f2f00103", "ADD32mr", ("lock", "repne")),
        ("f28703", "XCHG32rm", ("repne",)),
        ("f3c3", "RET64", ("rep",)),
        ("f348a5", "MOVSQ", ("rep",)),
        ("3ea4", "MOVSB", ()),
        ("f390", "PAUSE", ()),
        ("4190", "XCHG32ar", ()),
        ("f30f1efa", "ENDBR64", ()),
        ("3effe0", "JMP64r", ("notrack",)),
        ("3e7500", "JCC_1", ("ds",)),
        ("67e800000000", "CALL64pcrel32", ("addr32",)),
        ("66662e0f1f840000000000", "NOOPW", ()),
        ("66488d3d00000000", "LEA64r", ("data16",)),
        ("666648e800000000", "CALL64pcrel32", ("data16",)),
        ("4001c8", "ADD32rr", ()),
        ("486601c8", "ADD16rr", ()),  # a REX counts only directly before the opcode
        ("c4e1f858c1", "VADDPSrr", ()),  # the long form, with an ignored W
    ],
)
def test_prefixes_belong_to_their_instruction(code, name, prefixes):
    decoded = X86.decode(bytes.fromhex(code) + b"\x90" * 16)
    assert (decoded.instruction.opcode.name, decoded.size, decoded.prefixes) == (
        name,
        len(code) // 2,
        prefixes,
    )


@pytest.mark.parametrize("code", ["", "06", "f0", "0f04", "66" * 15 + "90"])
def test_invalid_bytes_decode_to_nothing(code):
    assert X86.decode(bytes.fromhex(code)) is None


@pytest.mark.parametrize("arch", ARCHES)
@given(random=st.randoms(use_true_random=True))
def test_any_bytes_decode_or_not_and_never_when_cut_short(arch, random):
    codec, data = load_codec(arch), random.randbytes(200)
    for offset in range(len(data) + 2):
        if decoded := codec.decode(data, offset):
            code = data[offset : offset + decoded.size]
            assert codec.decode(memoryview(code)) == decoded
            assert all(codec.decode(code[:size]) is None for size in range(len(code)))
            assert codec.text(decoded.instruction)
