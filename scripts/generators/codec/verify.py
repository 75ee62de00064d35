"""Comparing a codec with LLVM on random instructions."""

from collections.abc import Iterable, Iterator
from random import Random
from typing import NamedTuple

from generators.codec.assembler import Assembler
from generators.codec.probing import Probing, disassemble, encode, print_text, run_probings
from generators.codec.target import LearningTarget
from pyexegesis.codec import Codec, EncodingError
from pyexegesis.isa import Instruction
from pyexegesis.tables.exporter import Exporter


class Answer(NamedTuple):
    """What LLVM makes of an instruction."""

    instruction: Instruction
    code: bytes  # empty if the emitter refuses
    disassembled: str  # empty if the disassembler refuses
    text: str


def random_answers(target: LearningTarget, exporter: Exporter, per_opcode: int, seed: int) -> list[Answer]:
    random = Random(seed)
    groups = (
        [target.random_instruction(opcode, random) for _ in range(per_opcode)] for opcode in target.opcodes()
    )
    return [answer for answers in run_probings(exporter, map(ask_llvm, groups)) for answer in answers]


def ask_llvm(instructions: list[Instruction]) -> Probing[list[Answer]]:
    codes = yield from encode(instructions)
    disassembled = yield from disassemble(codes)
    texts = yield from print_text(instructions)
    return list(map(Answer, instructions, codes, disassembled, texts))


def encoding_mismatches(codec: Codec, target: LearningTarget, answers: Iterable[Answer]) -> Iterator[str]:
    """The codec may refuse only operands that do not survive LLVM's own emitter and disassembler."""
    for instruction, code, disassembled, _ in answers:
        try:
            ours = codec.encode(instruction)
        except EncodingError as error:
            survives = disassembled and disassembled.split()[1:] == str(instruction).split()[1:]
            if survives and not target.is_illegal(code):
                yield f"{error}; LLVM gives {code.hex()}"
        else:
            if ours != code:
                yield f"{instruction} encodes as {ours.hex()}; LLVM gives {code.hex()}"


def decoding_mismatches(codec: Codec, target: LearningTarget, answers: Iterable[Answer]) -> Iterator[str]:
    for _, code, disassembled, _ in valid_answers(codec, answers):
        if not decodes_alike(codec, target, code, disassembled):
            yield f"{code.hex()} decodes as {codec.decode(code)}; LLVM gives {disassembled}"


def decodes_alike(codec: Codec, target: LearningTarget, code: bytes, disassembled: str) -> bool:
    """Whether the codec agrees with what the disassembler made of `code`, if anything.

    Two habits of LLVM are not copied: it calls a lone x86 prefix an instruction, and it names Q registers
    for the D operands of AArch64's vector immediates.
    """
    if not disassembled:
        return True
    theirs = target.isa.opcode(disassembled.partition(" ")[0])
    decoded = codec.decode(code)
    if decoded is None or "prefix" in theirs.traits:
        return "prefix" in theirs.traits
    if theirs.operands and theirs.operands[0].register_class == "FPR64" and disassembled.split()[1][0] == "Q":
        disassembled = disassembled.replace(" Q", " D")
    return (str(decoded.instruction), decoded.size) == (disassembled, len(code))


def text_mismatches(codec: Codec, assembler: Assembler, answers: Iterable[Answer]) -> Iterator[str]:
    """Text that is not LLVM's must assemble to the right bytes, or else fare just as LLVM's does."""
    texts = ((answer, codec.text(answer.instruction)) for answer in valid_answers(codec, answers))
    differing = [(answer, text) for answer, text in texts if text != answer.text]
    ours = assembler.assemble([text for _, text in differing])
    wrong = [
        (answer, text, code)
        for (answer, text), code in zip(differing, ours, strict=True)
        if code != answer.code
    ]
    for (answer, text, code), theirs in zip(
        wrong, assembler.assemble([item[0].text for item in wrong]), strict=True
    ):
        is_branch = any(operand.kind == "pcrel" for operand in answer.instruction.opcode.operands)
        if code != theirs and not (is_branch and code):
            yield f"{answer.instruction} prints as {text!r}; LLVM gives {answer.text!r}"


def valid_answers(codec: Codec, answers: Iterable[Answer]) -> Iterator[Answer]:
    for answer in answers:
        try:
            codec.encode(answer.instruction)
        except EncodingError:
            continue
        yield answer
