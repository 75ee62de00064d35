"""NASM's numbers, operands and commonest directives, as LLVM's assembler spells them."""

import re
from collections.abc import Callable

from pyexegesis.arch.syntax import STRING

_NAME = r"[a-z_.][\w.]*"
_LABEL = rf"^(?P<label>[ \t]*(?:{_NAME}(?::[ \t]*|[ \t]+))??)"
_SIZES = {"b": 1, "w": 2, "d": 4, "q": 8}
_INTEGERS = {1: ".byte", 2: ".short", 4: ".long", 8: ".quad"}
_FLOATS = {4: ".float", 8: ".double"}
_WIDTHS = {"oword": "xmmword", "yword": "ymmword", "zword": "zmmword", "tword": "tbyte"}
_UNSIZED = r"\b(byte|[dqoyzt]?word)[ \t]*(?=\[)"
_HEX = r"(?<![\w.\\])(\d[\da-f_]*)h\b"
# What no other assembler that we read has.
SIGNS = (
    rf"(?im)^[^#\n\"]*?(?:{_HEX}|{_UNSIZED}|\[rel\s)|{_LABEL}(?:d[bwdq]|res[bwdq]|equ|times)[ \t]+[-\w'\"]"
    r"|^[ \t]*(?:\[?bits[ \t]+64|default[ \t]+rel|se(?:ction|gment)[ \t]+\.|global[ \t]+\w|%(?:rep|define)\b)"
)
_Replacement = str | Callable[[re.Match[str]], str]


def from_nasm(text: str, register: str) -> str:
    """Comments start with `#` by now."""
    is_att = "%r" in text.replace("%rep", "") or "%e" in text.replace("%endrep", "")
    numbered = set(re.findall(r"\b(\d+):", text))
    rules: list[tuple[str, _Replacement]] = [
        (_HEX, lambda found: "0x" + found[1].replace("_", "")),
        (
            r"(?<![\w.])([01][01_]{2,})b\b",
            lambda f: f[0] if f[1] in numbered else "0b" + f[1].replace("_", ""),
        ),
    ]
    if not is_att and re.search(SIGNS, text):
        data = "|".join(
            map(re.escape, re.findall(rf"(?im)^[ \t]*({_NAME}):?\s+(?:times|d[bwdq]|res[bwdq]|equ)\b", text))
        )
        rules = [(r"(?<![\w.])0+(\d+)\b(?!\.)", r"\1"), *rules, *_RULES]  # a leading zero makes no octal
        if data:
            # A bare name is an address, where Intel's syntax has the value there.
            rules.append((rf"(,[ \t]*)((?:{data})\b(?!\w*\]))(?=[^\]\n]*$)", r"\1offset \2"))
        if data and re.search(r"(?im)^[ \t]*default[ \t]+rel", text):
            rules.append((rf"\[(?![^\]\n]*{register})(?=[ \t]*(?:{data})\b)", "[rip + "))
    for pattern, new in rules:
        text = _replace_in_code(pattern, new, text)
    return text


def _replace_in_code(pattern: str, new: _Replacement, text: str) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found["skipped"]:
            return found[0]
        return found.expand(new) if isinstance(new, str) else new(found)

    return re.sub(rf"(?im)(?:{pattern})|(?P<skipped>{STRING}|#.*)", replacement, text)


def _label(found: re.Match[str]) -> str:
    name = found["label"].strip().rstrip(":")
    return f"{name}: " if name else ""


def _data(found: re.Match[str]) -> str:
    size = _SIZES[found["size"].lower()]
    directives = []
    for value in re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", found["values"]):
        if (value := value.strip())[:1] in "\"'":
            directives.append(f".byte {','.join(map(str, value[1:-1].encode()))}")
        else:
            is_float = size in _FLOATS and re.fullmatch(r"[-+]?\d+\.\d*(?:e[-+]?\d+)?", value)
            directives.append(f"{(_FLOATS if is_float else _INTEGERS)[size]} {value}")
    return ";".join(directives)


_RULES: list[tuple[str, _Replacement]] = [
    (r"(?<![\w.])(?:0x[\da-f]+|\d+)(?:_[\da-f]+)+\b", lambda found: found[0].replace("_", "")),
    (r"(?<![\w.])([0-7]+)[qo]\b", r"0\1"),
    (r"(?<![\w.])(\d+)d\b", r"\1"),
    (_UNSIZED, lambda found: f"{_WIDTHS.get(found[1].lower(), found[1])} ptr "),
    (r"\[rel[ \t]+", "[rip + "),
    (r"\bst([0-7])\b", r"st(\1)"),
    (r"(?<=\w)[ \t]+(?:short|near)(?=[ \t]+[\w.])", ""),
    (r"^[ \t]*(?:\[?bits[ \t]+64\]?|default[ \t]+rel|extern[ \t].*|cpu[ \t].*)", ""),
    (r"^[ \t]*se(?:ction|gment)[ \t]+(\.[\w.-]+)[^#\n]*", r".section \1"),
    (r"^[ \t]*global[ \t]+([\w., ]+)(?::\w+)?", r".globl \1"),
    (r"^[ \t]*align[ \t]+(\d+)", r".balign \1"),
    (r"^[ \t]*%rep\b", ".rept"),
    (r"^[ \t]*%endrep\b", ".endr"),
    (rf"^[ \t]*(?:%(?:define|assign)[ \t]+({_NAME})|({_NAME}):?[ \t]+equ)[ \t]+", r".set \1\2, "),
    (r"\$(?=[ \t]*-[ \t]*[a-z_.])", "."),
    (rf"{_LABEL}times[ \t]+(\w+)[ \t]+([^#\n]*)", lambda f: f"{_label(f)}.rept {f[2]};{f[3]};.endr"),
    (rf"{_LABEL}res([bwdq])[ \t]+(\w+)", lambda f: f"{_label(f)}.zero {_SIZES[f[2].lower()]}*{f[3]}"),
    (
        rf"""(?:{_LABEL}|(?<=;))d(?P<size>[bwdq])[ \t]+(?P<values>(?:"[^"\n]*"|'[^'\n]*'|[^#;\n])+)""",
        lambda found: (_label(found) if found["label"] else "") + _data(found),
    ),
]
