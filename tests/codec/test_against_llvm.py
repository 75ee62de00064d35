"""Every opcode of both targets, with random operands, against LLVM itself."""

import re

import pytest

from generators.codec import verify

PER_OPCODE = 4

# Opcodes whose bytes no syntax asks for, when a shorter or more usual encoding does the same.
OTHER_BYTES = {
    "x86_64": r"""
        # A shorter immediate or displacement, or the short form for the accumulator
        (LOCK_)?(ADD|ADC|SUB|SBB|AND|OR|XOR|CMP|TEST|IMUL|IMULZU)\d+(r|m|rr|rm)?i.* | CCMP\d+[rm]i.*
        | (RCL|RCR|ROL|ROR|SHL|SHR|SAR)\d+[rm]i.* | INT | PUSH(16i|64i32) | MOV\d+(ri|[ao]\d*[ao]\d*).*
        | JMP_1 | JCC_1 | XBEGIN_2
        # The same operands in other fields, or under another opcode byte
        | .*_REV.* | .*_alt | XCHG.* | .*_F(rST0|ST0r) | (PUSH|POP)\d+rmr | MOV16sr | NOOP.*
        | V?MOV(64toPQIZ?rm|PQIto64Z?mr|PQI2QIrr|ZP[DW]ILo2P[DW]IZ(rm|mr)) | MMX_MOVD64(to64rm|from64mr)
        # Prefixes in another order, or that the text does not show
        | .*_NT | JMP64[rm]_REX | REP_.*_32
    """,
    "aarch64": r"(ANDS?|ORR|EOR)[WX]ri | (AND|ORR|EOR|DUPM)_ZI  # a bit mask has spare rotation bits",
}
# Opcodes that LLVM's assembler does not know, or that it knows only with certain operands.
NEVER_ASSEMBLED = {
    "x86_64": r"""
        BSWAP16r_BAD | MOV[SZ]X(16r[rm](16|32)|32r[rm]32) | VMINMAXS[SDH]r[rm]i
        | (ENQCMDS?|MOVDIR64B)32.*  # need a 32-bit address
    """,
    "aarch64": r"SYSPxt_XZR | STSHH",
}


@pytest.fixture(scope="module")
def answers(llvm):
    return verify.random_answers(llvm.target, llvm.exporter, PER_OPCODE, seed=1)


@pytest.fixture(scope="module")
def valid(llvm, answers):
    return list(verify.valid_answers(llvm.codec, answers))


def test_can_encode_exactly_what_llvm_emits(llvm, answers):
    isa = llvm.target.isa
    emitted = {answer.instruction.opcode.name for answer in answers if answer.code}
    ours = {name for name in isa.opcode_names if llvm.codec.can_encode(isa.opcode(name))}
    assert emitted <= ours
    assert len(ours) - 20 < len(emitted) > 7000  # the few had only AH beside a REX prefix
    assert not any("pseudo" in isa.opcode(name).traits for name in ours)


def test_bytes_equal_the_emitters(llvm, answers, valid):
    assert list(verify.encoding_mismatches(llvm.codec, llvm.target, answers)) == []
    assert len(valid) > 0.95 * len(answers)


def test_decoding_equals_the_disassemblers(llvm, answers):
    assert list(verify.decoding_mismatches(llvm.codec, llvm.target, answers)) == []


def test_decoded_instructions_encode_back(llvm, valid):
    changed = []
    for answer in valid:
        decoded = llvm.codec.decode(answer.code)
        # The disassembler drops a zero index that stands alone, and with it the address's width.
        if (
            decoded
            and decoded.instruction.opcode is answer.instruction.opcode
            and "EIZ" not in answer.instruction.operands
        ):
            changed += [answer] if llvm.codec.encode(decoded.instruction) != answer.code else []
    assert changed == []


def test_text_means_what_llvms_does(llvm, answers):
    assert list(verify.text_mismatches(llvm.codec, llvm.assembler, answers)) == []


def test_text_assembles_to_the_same_bytes(llvm, valid):
    runnable = [answer for answer in valid if "not_64_bit" not in answer.instruction.opcode.traits]
    made = llvm.assembler.assemble([llvm.codec.text(answer.instruction) for answer in runnable])
    other = {
        answer.instruction.opcode.name
        for answer, code in zip(runnable, made, strict=True)
        if code not in (None, answer.code)
    }
    assert sorted(name for name in other if not re.fullmatch(OTHER_BYTES[llvm.arch], name, re.VERBOSE)) == []
    assert len(other) < 800
    assert made.count(None) < 0.01 * len(made)  # such as a load pair with one register twice


def test_every_opcodes_text_assembles(llvm):
    """With registers that differ, since the assembler rejects some repeats."""
    opcodes = [opcode for opcode in llvm.target.opcodes() if "not_64_bit" not in opcode.traits]
    examples = [
        llvm.target.distinct_instruction(opcode) for opcode in opcodes if llvm.codec.can_encode(opcode)
    ]
    made = llvm.assembler.assemble([llvm.codec.text(example) for example in examples])
    rejected = [example.opcode.name for example, code in zip(examples, made, strict=True) if code is None]
    assert [name for name in rejected if not re.fullmatch(NEVER_ASSEMBLED[llvm.arch], name, re.VERBOSE)] == []


def test_checks_notice_a_difference(llvm, valid):
    first = next(answer for answer in valid if answer.disassembled and answer.instruction.operands)
    wrong = [first._replace(code=valid[-1].code, text=valid[-1].text)]
    assert len(list(verify.encoding_mismatches(llvm.codec, llvm.target, wrong))) == 1
    assert len(list(verify.decoding_mismatches(llvm.codec, llvm.target, wrong))) == 1
    assert len(list(verify.text_mismatches(llvm.codec, llvm.assembler, wrong))) == 1
