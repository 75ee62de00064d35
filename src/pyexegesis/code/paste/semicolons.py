"""A semicolon separates statements for GNU as and LLVM, and starts a comment for NASM and MASM."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.syntax import STRING
from pyexegesis.code.paste.words import Kind, kind_of
from pyexegesis.code.source import Source
from pyexegesis.isa import ArchName

_LABEL = r"[\w.$\\@]+:(?!:)"
_NO_INSTRUCTION = r"(?i)\.[a-z]\w*(?:\s|$)|\\\w|[\w.]+\s*=\s*\d+$"  # a directive, an argument, a constant
_LONGEST_STATEMENT = 400  # characters; no more are needed to tell what it is


class _Semicolon(NamedTuple):
    position: int
    kind: Kind  # of what follows it
    starts_line: bool
    is_spaced: bool  # from the code before it


def with_semicolon_comments(source: Source, arch: ArchName) -> Source:
    """Those that start comments become the assembler's own. One that could be either is an error."""
    if ";" not in source.text:
        return source
    syntax, text = load_arch(arch).syntax(), source.text
    is_other = bool(re.search(syntax.other_assembler, text))
    found = list(_semicolons(source, arch, is_other))
    may_comment = syntax.may_comment_with_semicolons(text)
    separates = any(each.kind == "instruction" and not (each.starts_line or each.is_spaced) for each in found)
    has_comments = any(each.kind == "prose" or each.starts_line for each in found)
    is_one_line = "\n" not in text.strip()
    comments, line_end = [], -1
    for position, kind, starts_line, is_spaced in found:
        if position < line_end:
            continue
        is_comment: bool | None
        if kind == "prose":
            is_comment = True
        elif starts_line:
            is_comment = True if may_comment or kind != "instruction" else None
        elif kind == "word" or (kind == "named" and may_comment and not is_one_line):
            is_comment = is_spaced and not separates if has_comments or is_spaced else False
        elif not may_comment:
            is_comment = False
        elif is_spaced and has_comments and not separates:
            is_comment = True
        else:
            is_set_off = is_spaced and (not is_one_line or text[position - 2 : position].isspace())
            is_comment = None if is_set_off or (has_comments and not is_one_line) else False
        if is_comment is None:
            raise source.error(
                source.line_at(position),
                f"`;` may start a comment here, or an instruction; write {syntax.comment} before a comment, "
                "or give the instruction its own line",
            )
        if is_comment:
            comments.append((range(position, position + 1), f"{syntax.comment} "))
            line_end = _line_end(text, position)
    return source.edited(comments)


def _semicolons(source: Source, arch: ArchName, all_are_comments: bool) -> Iterator[_Semicolon]:
    """Those that have something after them, and are not plainly in a comment or a string."""
    text, comment = source.text, load_arch(arch).syntax().comment_start
    tokens = re.compile(rf"{STRING}|';'|/\*(?s:.*?)(?:\*/|\Z)|(?:{comment}).*|;+", re.MULTILINE)
    statement = re.compile(rf"[ \t]*((?:{_LABEL}[ \t]*)*)(.*?)(?:;|{comment}|/\*|$)", re.MULTILINE)
    macros = set(re.findall(r"\.macro\s+(\w+)", text.lower()))
    position = 0
    while token := tokens.search(text, position):
        start, position = token.span()
        if token[0][0] != ";" or not (
            after := statement.match(text, position, position + _LONGEST_STATEMENT)
        ):
            continue
        labels, words = after[1], after[2].strip()
        if not labels and not words:
            continue
        kind: Kind = "prose"
        if not all_are_comments:
            is_code = not words or re.match(_NO_INSTRUCTION, words) or words.split()[0].lower() in macros
            kind = "instruction" if is_code else kind_of(words, arch)
        before = text[max(start - _LONGEST_STATEMENT, 0) : start].rpartition("\n")[2]
        if re.search(rf"(?i)(?:^|[\s:;])(?:{load_arch(arch).syntax().prefix_words})\s*$", before):
            continue  # as in `rep ; movsb`
        yield _Semicolon(start, kind, not before.strip(), before[-1:].isspace())
        if kind == "prose" or not before.strip():
            position = _line_end(text, position)


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end
