"""Reading users' files and writing ours, with errors that name the file."""

import errno
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TextIO

from pyexegesis.errors import InputError

StrPath = str | os.PathLike[str]
MIB = 1 << 20
SQLITE_MAGIC = b"SQLite format 3\0"
# How the files start that people give in place of text. Some of them are valid UTF-8.
_NOT_TEXT = {
    rb"\x1f\x8b": "not text, but compressed with gzip; unpack it with `gunzip`",
    rb"\xfd7zXZ\0": "not text, but compressed with xz; unpack it with `unxz`",
    rb"\x28\xb5\x2f\xfd": "not text, but compressed with zstd; unpack it with `unzstd`",
    rb"BZh[1-9]1AY&SY": "not text, but compressed with bzip2; unpack it with `bunzip2`",
    rb"PK\x03\x04": "not text, but a zip archive or a spreadsheet; unpack it, or save it as CSV",
    rb"(?s).{257}ustar[\0 ][0 ][0\0]": "not text, but a tar archive; unpack it with `tar xf`",
    rb"\x7fELF": "not text, but an ELF file; `objdump -d` shows its code",
    rb"!<arch>\n": "not text, but an archive; take its members out with `ar x`",
    rb"!<thin>\n": "not text, but a thin archive; give the members that `ar t` lists",
    rb"BC\xc0\xde": "not text, but LLVM bitcode; compile it with `llc`",
    SQLITE_MAGIC: "not text, but an SQLite database; a history goes with --db, `report` or `compare`",
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "not UTF-8 text, but UTF-32; save the file as UTF-8",
    rb"\xff\xfe|\xfe\xff|\0?(?:[\t-~]\0){3}": "not UTF-8 text, but UTF-16; save the file as UTF-8",
}


def user_directory(variable: str, default: str) -> str:
    """Ours under an XDG base directory. By the specification, a relative one is ignored."""
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(default), "pyexegesis")


def cache_directory() -> str:
    return user_directory("XDG_CACHE_HOME", "~/.cache")


def read_bytes(path: StrPath, limit: int) -> bytes:
    """The whole file, or standard input for `-`. More than `limit` bytes is refused."""
    data = io.BytesIO()
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            too_large = path != "-" and os.fstat(file.fileno()).st_size > limit
            # In pieces, since one read would reserve memory for the whole limit.
            while not too_large and data.write(file.read(MIB)):
                too_large = data.tell() > limit
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if too_large:
        raise InputError(f"{path}: larger than the limit of {limit / MIB:g} MiB for this kind of file")
    return data.getvalue()


def decode_text(data: bytes, path: StrPath) -> str:
    """UTF-8 text with every kind of line end as a newline."""
    for start, cause in _NOT_TEXT.items():
        if re.match(start, data):
            raise InputError(f"{path}:1: {cause}")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: StrPath, limit: int) -> str:
    return decode_text(read_bytes(path, limit), path)


@contextmanager
def output_path(path: StrPath) -> Iterator[str]:
    """Where to write `path`, so that a run that fails leaves an existing file as it was.

    What such a run had written stays beside the file, with the suffix `.partial`.
    """
    target = os.path.realpath(path)
    replacing = os.path.isfile(target)
    written = f"{target}.{os.getpid()}.partial" if replacing else os.fspath(path)
    try:
        if replacing:
            os.close(os.open(target, os.O_WRONLY))
            os.close(os.open(written, os.O_CREAT | os.O_EXCL, os.stat(target).st_mode & 0o777))
        yield written
        if replacing:
            os.replace(written, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if replacing and os.path.exists(written) and not os.path.getsize(written):
            os.unlink(written)


@contextmanager
def open_output(path: StrPath | None) -> Iterator[TextIO]:
    """A text stream to `path`, or standard output for None and `-`."""
    if path is None or path == "-":
        if sys.stdout is None:
            raise InputError("standard output is closed; give --output FILE")
        try:
            yield sys.stdout
            sys.stdout.flush()
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            # What is still buffered would fail again when the interpreter exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if error.errno == errno.EPIPE:
                raise
            raise InputError(f"cannot write standard output: {error.strerror}") from error
    else:
        with output_path(path) as written, open(written, "w", encoding="utf-8", newline="") as stream:
            yield stream
