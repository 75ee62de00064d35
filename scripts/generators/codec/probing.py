"""Running many small conversations with the exporter in few round trips."""

from collections.abc import Generator, Iterable, Sequence
from itertools import chain, islice
from typing import TypeVar

from pyexegesis.isa import Instruction
from pyexegesis.tables.exporter import Exporter

T = TypeVar("T")

Probing = Generator[Sequence[str], list[str], T]
"""Yields requests, is sent their answers, and returns what it has learned."""

# What one group learns about shared operands spares later groups the probes.
_GROUP_SIZE = 200


class LearningError(RuntimeError):
    """LLVM does something that the codec's tables cannot express."""


def run_probings(exporter: Exporter, probings: Iterable[Probing[T]]) -> list[T]:
    """The result of each, in order."""
    results: list[T] = []
    remaining = iter(probings)
    while group := list(islice(remaining, _GROUP_SIZE)):
        results += _run_together(exporter, group)
    return results


def _run_together(exporter: Exporter, group: list[Probing[T]]) -> list[T]:
    results: dict[int, T] = {}
    replies: dict[int, list[str] | None] = dict.fromkeys(range(len(group)))
    while replies:
        requests = {}
        for number, reply in replies.items():
            try:
                requests[number] = next(group[number]) if reply is None else group[number].send(reply)
            except StopIteration as finished:
                results[number] = finished.value
        answers = iter(exporter.ask(chain.from_iterable(requests.values())))
        replies = {number: list(islice(answers, len(asked))) for number, asked in requests.items()}
    return [results[number] for number in range(len(group))]


def encode(instructions: Iterable[Instruction]) -> Probing[list[bytes]]:
    """The bytes of each, empty where LLVM refuses."""
    answers = yield [f"encode {instruction}" for instruction in instructions]
    return [b"" if answer.startswith("!") else bytes.fromhex(answer) for answer in answers]


def disassemble(codes: Iterable[bytes]) -> Probing[list[str]]:
    """The spelling of the instruction that takes up exactly each code, or an empty string."""
    codes = list(codes)
    answers = yield [f"disassemble {code.hex()}" for code in codes]
    sized = (answer.partition(" ") for answer in answers)
    return [
        text if size == str(len(code)) else "" for code, (size, _, text) in zip(codes, sized, strict=True)
    ]


def print_text(instructions: Iterable[Instruction]) -> Probing[list[str]]:
    """LLVM's text for each, as one statement with single spaces."""
    answers = yield [f"print {instruction}" for instruction in instructions]
    return [" ".join(answer.replace(";", " ").split()) for answer in answers]
