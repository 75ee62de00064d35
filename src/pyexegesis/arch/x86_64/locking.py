"""The names of the opcodes that have a lock prefix built in."""

import re

_FORMS = {
    r"(ADD|SUB|AND|OR|XOR|INC|DEC)\d+m(r|i|i8|i32)?": r"LOCK_\g<0>",
    r"(BT[CRS])(\d+)mi8": r"LOCK_\1\2m",
    r"(BT[CRS])(\d+)mr": r"LOCK_\1_RM\2rm",
    r"((?:XADD|CMPXCHG)\d+)rm": r"L\1",
    r"CMPXCHG\d+B": r"L\g<0>",
}


def locked_form(opcode: str) -> str | None:
    matches = ((re.fullmatch(pattern, opcode), form) for pattern, form in _FORMS.items())
    return next((match.expand(form) for match, form in matches if match), None)
