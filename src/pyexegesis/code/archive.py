"""The members of a static library, in the format of GNU ar and llvm-ar."""

import os
from collections.abc import Callable, Iterator

from pyexegesis.errors import InputError

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60
_NAME, _SIZE, _END = slice(0, 16), slice(48, 58), slice(58, 60)
_SYMBOL_INDEXES, _LONG_NAMES = (b"/", b"/SYM64/"), b"//"


def members(data: bytes, path: str, read: Callable[[str], bytes]) -> Iterator[tuple[str, bytes]]:
    """Each one's name and bytes. A thin archive has only the names of files, which `read` gets."""
    offset, long_names = len(MAGIC), b""
    while offset < len(data):
        header, start = data[offset : offset + _HEADER_BYTES], offset + _HEADER_BYTES
        name, size = header[_NAME].rstrip(), header[_SIZE].strip()
        is_member = name not in (*_SYMBOL_INDEXES, _LONG_NAMES)
        is_outside = is_member and data.startswith(THIN_MAGIC)
        end = start if is_outside or not size.isdigit() else start + int(size)
        if header[_END] != b"`\n" or not size.isdigit() or end > len(data):
            raise InputError(f"{path}: a damaged archive, at byte {offset}; build it again")
        if name == _LONG_NAMES:
            long_names = data[start:end]
        elif is_member:
            if name.startswith(b"/") and name[1:].isdigit():
                name = long_names[int(name[1:]) : long_names.find(b"\n", int(name[1:]))]
            text = os.fsdecode(name.removesuffix(b"/"))
            yield text, read(os.path.join(os.path.dirname(path), text)) if is_outside else data[start:end]
        offset = end + end % 2
