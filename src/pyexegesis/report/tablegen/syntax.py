"""Values and predicates as TableGen text."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from pyexegesis.analysis.fitting.classes import ClassValues
from pyexegesis.model import predicates as p
from pyexegesis.model.types import Resource

Cases = tuple[tuple[str | None, ClassValues], ...]
"""Values under MCInstPredicates, of which the first that holds decides. None always holds."""
_WIDTH = 100  # of a line


class NotPortable(Exception):
    """The predicate exists only as C++."""


def identifier(text: str) -> str:
    """Names come from users' files, and must not become TableGen code."""
    return re.sub(r"\W", "_", text, flags=re.ASCII)


def comment(text: str) -> list[str]:
    plain = " ".join(text.split())
    return (
        [f"// {plain}"]
        if len(plain) < _WIDTH
        else textwrap.wrap(plain, _WIDTH, initial_indent="// ", subsequent_indent="//   ")
    )


def in_model(model: str, lines: Iterable[str]) -> list[str]:
    return [f"let SchedModel = {identifier(model)} in {{", *(line and f"  {line}" for line in lines), "}"]


def resource_definition(resource: Resource) -> str:
    kind = (
        f"ProcResGroup<[{', '.join(resource.members)}]>"
        if resource.members
        else f"ProcResource<{resource.units}>"
    )
    fields = [f"Super = {resource.super_resource}"] if resource.super_resource else []
    fields += [f"BufferSize = {resource.buffer_size}"] if resource.buffer_size != -1 else []
    return definition(resource.name, kind, fields)


def definition(name: str, kind: str, fields: Sequence[str] = ()) -> str:
    body = "".join(f" let {field};" for field in fields)
    return f"def {identifier(name)} : {kind}" + (f" {{{body} }}" if body else ";")


def mapping(name: str, cases: Cases, opcodes: Sequence[str]) -> list[str]:
    """The writes and reads, and the InstRW that gives them to the opcodes. Reads are the last case's."""
    if len(cases) == 1:
        operands, lines = _writes(name, cases[0][1])
    else:
        operands, lines, choices = [name], [], []
        for number, (predicate, values) in enumerate(cases):
            writes, definitions = _writes(f"{name}_Case{number}", values)
            lines += definitions
            condition = f"MCSchedPredicate<{predicate}>" if predicate else "NoSchedPred"
            choices.append(f"  SchedVar<{condition}, [{', '.join(writes)}]>,")
        variadic = " { let Variadic = 1; }" if any(len(values.writes) > 1 for _, values in cases) else ";"
        lines += [
            f"def {name} : SchedWriteVariant<[",
            *choices[:-1],
            choices[-1].rstrip(","),
            "]>" + variadic,
        ]
    reads = {cycles: f"{name}_Read{cycles}".replace("-", "Minus") for cycles in cases[-1][1].advances}
    lines += [definition(read, f"SchedReadAdvance<{cycles}>") for cycles, read in reads.items()]
    return lines + _instrw([*operands, *(reads[cycles] for cycles in cases[-1][1].advances)], opcodes)


def _instrw(operands: Sequence[str], opcodes: Sequence[str]) -> list[str]:
    text = f"def : InstRW<[{', '.join(operands)}], (instrs {', '.join(opcodes)})>;"
    return (
        [text]
        if len(text) <= _WIDTH
        else textwrap.wrap(text, _WIDTH, subsequent_indent="  ", break_long_words=False)
    )


def _writes(name: str, values: ClassValues) -> tuple[list[str], list[str]]:
    """The first write holds the resources, and each other one only a result's latency."""
    held = ", ".join(identifier(resource) for resource, _ in values.cycles)
    lines = [f"def {name} : SchedWriteRes<[{held}]> {{", f"  let Latency = {values.writes[0]};"]
    if values.cycles:
        lines.append(f"  let ReleaseAtCycles = [{', '.join(str(cycles) for _, cycles in values.cycles)}];")
    lines += [f"  let NumMicroOps = {values.uops};", *(f"  let {flag} = 1;" for flag in values.flags), "}"]
    names = [name]
    for index, latency in enumerate(values.writes[1:], 1):
        names.append(f"{name}_Def{index}")
        lines.append(definition(names[-1], "SchedWriteRes<[]>", [f"Latency = {latency}", "NumMicroOps = 0"]))
    return names, lines


def predicate_text(predicate: p.Predicate) -> str:
    match predicate:
        case p.Same(first, second):
            return f"CheckSameRegOperand<{first}, {second}>"
        case p.RegisterIn(index, registers):
            return _joined("CheckAny", _register_checks(index, registers))
        case p.ImmediateIn(index, ranges):
            return _joined("CheckAny", (_range_check(index, low, high) for low, high in ranges))
        case p.IsRegister(index):
            return f"CheckIsRegOperand<{index}>"
        case p.OperandCount(count):
            return f"CheckNumOperands<{count}>"
        case p.OpcodeIn(names):
            return f"CheckOpcode<[{', '.join(sorted(names))}]>"
        case p.Not(term):
            return f"CheckNot<{predicate_text(term)}>"
        case p.AllOf(terms) | p.AnyOf(terms):
            return _joined(
                "CheckAll" if isinstance(predicate, p.AllOf) else "CheckAny", map(predicate_text, terms)
            )
        case p.Opaque(reason):
            raise NotPortable(reason)
    return "TruePred" if predicate else "FalsePred"


def _joined(kind: str, terms: Iterable[str]) -> str:
    listed = list(terms)
    return listed[0] if len(listed) == 1 else f"{kind}<[{', '.join(listed)}]>"


def _register_checks(index: int, registers: frozenset[str | None]) -> Iterator[str]:
    for name in sorted(registers, key=str):
        yield f"CheckRegOperand<{index}, {name}>" if name else f"CheckInvalidRegOperand<{index}>"


def _range_check(index: int, low: int, high: int) -> str:
    return (
        f"CheckImmOperand<{index}, {low}>" if low == high else f"CheckImmOperandRange<{index}, {low}, {high}>"
    )
