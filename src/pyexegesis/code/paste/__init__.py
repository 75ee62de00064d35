"""Text as other tools print it and people paste it, made into assembly on the same lines."""

import re

from pyexegesis.arch import load_arch
from pyexegesis.code.paste.hexadecimal import from_hex
from pyexegesis.code.paste.names import with_named_addresses, with_plain_names
from pyexegesis.code.paste.rows import is_disassembly
from pyexegesis.code.paste.semicolons import with_semicolon_comments
from pyexegesis.code.source import Source
from pyexegesis.isa import ArchName

# A terminal's colours, a web page's zero-width spaces, and the fences of Markdown.
_DECORATION = r"(?m)\x1b\[[\d;]*[mK]|\u200b|^```[\w+-]*$"
# Where these stand, the text was made for GNU as, and its semicolons and numbers are that assembler's.
_GENERATED = r'(?m)^[ \t]*(?:\.ident[ \t]|\.cfi_endproc|# \d+ "<)'


def as_assembly(source: Source, arch: ArchName, is_snippet: bool) -> Source:
    """A text that has been rewritten already is left alone."""
    if source.written is not None:
        return source
    if "\0" in source.text:
        raise source.error(source.line_at(source.text.find("\0")), "a NUL byte; save the file as UTF-8 text")
    text = source.text
    if not text.isascii() or "\x1b" in text or "```" in text:
        text = re.sub(_DECORATION, "", text).replace("\xa0", " ")
    source = source.rewritten(text, is_original=True)
    if as_bytes := from_hex(source, arch):
        return as_bytes
    if is_disassembly(text, arch):
        from pyexegesis.code.paste.disassembly import from_disassembly

        return from_disassembly(source, arch, is_snippet)
    source = with_plain_names(source, arch)
    if re.search(_GENERATED, text):
        return source
    source = with_named_addresses(with_semicolon_comments(source, arch), arch)
    return source.rewritten(load_arch(arch).syntax().from_other_assembler(source.text))
