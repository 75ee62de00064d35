"""Demangled names, as Compiler Explorer and c++filt print them, which no assembler takes."""

import re
from collections import Counter

from pyexegesis.arch import load_arch
from pyexegesis.arch.syntax import STRING
from pyexegesis.code.source import Source, symbol_for
from pyexegesis.isa import ArchName

# A scope, a list of parameters, a template, an operator, or such as "vtable for".
_SIGN = r"[\w>)\]]::[\w~<{(]|[A-Za-z_>]\((?![%,\d])|\w<\w|\boperator\b|\w (?:for|to) [A-Za-z_(]"
# Every sign has one of these. Each is found many times as fast as a choice is.
_HINTS = ("::", r"\((?![%,\d])", "<", "operator", " for ", " to ")
_LABEL = r'(?m)^(?![ \t#;"]|/[/*])(?P<name>[^\n#;"]*(?:#\d+[^\n#;"]*)*):[ \t]*(?:(?:#|//).*)?$'
_IN_DIRECTIVES = (
    r"^[ \t]*\.(?:quad|xword|long|word|globa?l|weak|hidden|local)[ \t]+(?P<name>[^\n]+?)(?:[-+]\d+)?{end}",
    r"^[ \t]*\.(?:type|comm)[ \t]+(?P<name>.+?)(?:, *[@%]\w+|,\d+,\d+){end}",
    r"^[ \t]*\.(?:section)[ \t]+\.\w+\.(?:unlikely\.|startup\.)?(?P<name>.+?),\"",
)
_ALIAS = r"(?P<alias>^[ \t]*\.set[ \t].*|^[^\s#].* = .*)"
_DECLARES = r"\.(?:type|globa?l|weak|hidden)[ \t]+$"  # the label that follows
_END = r"[ \t]*(?:(?:#(?!\d)|//).*)?$"


def with_plain_names(source: Source, arch: ArchName) -> Source:
    text = source.text
    lines = re.findall(rf'(?m)^[^\n#;"]*?(?:{_SIGN}).*', _lines_with_hints(text))
    if not lines:
        return source
    syntax, named = load_arch(arch).syntax(), "\n".join(lines)
    branch = rf"^[ \t]*{syntax.branch}(?P<name>(?![*%]|(?i:qword ptr))[^\[\n].*?)(?:@\w+)?{{end}}"
    places = [
        _LABEL,
        *(each.replace("{end}", _END) for each in (branch, *_IN_DIRECTIVES, *syntax.name_places)),
    ]
    names = {found["name"] for place in places for found in re.finditer(place, named, re.MULTILINE)}
    names = {name for name in names if re.search(_SIGN, name) and not re.search(r'["\\;]|\(%', name)}
    if not names:
        return source
    # Each is looked for only where its first word stands: a file may have thousands.
    by_start: dict[str, list[str]] = {}
    for name in sorted(names, key=len, reverse=True):
        by_start.setdefault(re.findall(r"\w+|.", name)[0], []).append(name)
    edits, position = [], 0
    defined: Counter[str] = Counter()  # a destructor has several symbols, which all demangle alike
    for token in re.finditer(rf"{STRING}|{_ALIAS}|\w+|[(<]", text, re.MULTILINE):
        start = token.start()
        if token["alias"]:
            edits += [(range(*token.span()), "")] * bool(re.search(_SIGN, token[0]))
        for name in by_start.get(token[0], ()) if start >= position else ():
            if text.startswith(name, start):
                position, before = start + len(name), text[max(start - 16, 0) : start]
                defined[name] += before[-1:] in "\n" and text.startswith(":", position)
                copy = defined[name] if re.search(_DECLARES, before) else max(defined[name] - 1, 0)
                edits.append((range(start, position), symbol_for(name, copy)))
                break
    return source.edited(edits)


def _lines_with_hints(text: str) -> str:
    ends = {
        text.rfind("\n", 0, found.start()) + 1: found.end()
        for hint in _HINTS
        for found in re.finditer(f"{hint}.*", text)
    }
    return "\n".join([text[start : ends[start]] for start in sorted(ends)])


def with_named_addresses(source: Source, arch: ArchName) -> Source:
    """A branch to a bare address, from a disassembly whose own addresses were cut off, gets a symbol."""
    syntax = load_arch(arch).syntax()
    # Where branches have one size, the assembler takes a plain number as a distance.
    number = r"(?:0x)?\d[\da-f]+|0x[\da-f]+" if syntax.short_branch_bytes else r"\d+[a-f][\da-f]*"
    branches = re.finditer(
        rf"(?m)(?:^|[;:])[ \t]*{syntax.branch}({number})(?=[ \t]*(?:$|[;#/]))", source.text
    )
    labels = set(re.findall(r"\b(\d+):", source.text))
    return source.edited(
        (range(*found.span(1)), symbol_for(f"0x{found[1].removeprefix('0x')}"))
        for found in branches
        if not re.fullmatch(r"\d[bf]", found[1]) and not (found[1][-1] in "bf" and found[1][:-1] in labels)
    )
