"""TableGen's set expressions, which list an InstRW's instructions and a register class's members."""

import re
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from pyexegesis.tablegen.records import Dag, Record

_LONGEST_SEQUENCE = 1 << 16  # LLVM numbers registers in 16 bits


def expand(owner: Record, field: str, match_pattern: Callable[[str], list[str]] | None = None) -> list[str]:
    """The names in the set that a field describes, in order and each once."""

    def names(expression: Any) -> list[str]:
        if isinstance(expression, list):
            return list(dict.fromkeys(name for item in expression for name in names(item)))
        if isinstance(expression, Record):
            if expression.is_a("RegisterTuples"):
                return tuple_names(expression)
            inner = expression.value("MemberList") or expression.value("Instrs")
            return names(inner) if isinstance(inner, Dag) else [expression.name]
        if isinstance(expression, Dag):
            return list(dict.fromkeys(apply(expression.operator.name, expression.arguments)))
        raise owner.error(f"{field} holds {expression!r}, where a record or a set is needed")

    def tuple_names(tuples: Record) -> list[str]:
        columns = [names(column) for column in tuples.value("SubRegs") or ()]
        return ["_".join(row) for row in zip(*columns, strict=False)]

    def apply(operator: str, arguments: list[Any]) -> list[str]:
        match operator, arguments:
            case ("add" | "instrs", _):
                return names(arguments)
            case ("instregex", _) if match_pattern and all(isinstance(item, str) for item in arguments):
                return [name for pattern in arguments for name in match_pattern(pattern)]
            case ("sub" | "and", [first, *rest]):
                others = set(names(rest))
                return [name for name in names(first) if (name in others) == (operator == "and")]
            case ("shl", [first, int(count)]):
                return names(first)[count:]
            case ("trunc", [first, int(count)]):
                return names(first)[:count]
            case ("decimate", [first, int(step)]) if step > 0:
                return names(first)[::step]
            case ("rotl" | "rotr", [first, int(count)]):
                members = names(first)
                cut = (count if operator == "rotl" else -count) % max(len(members), 1)
                return members[cut:] + members[:cut]
            case ("interleave", _):
                return [name for row in zip_longest(*map(names, arguments)) for name in row if name]
            case ("sequence", [str(form), int(first), int(last), *stride]) if abs(
                last - first
            ) < _LONGEST_SEQUENCE and stride[:1] != [0]:
                direction = 1 if first <= last else -1
                step = abs(stride[0]) if stride and isinstance(stride[0], int) else 1
                numbers = range(first, last + direction, step * direction)
                return [re.sub("%[ud]", str(number), form) for number in numbers]
        raise owner.error(
            f"cannot evaluate ({operator} ...) in {field}; check the operator and its arguments"
        )

    return names(owner.dag(field))
