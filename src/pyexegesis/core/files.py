"""Reading users' files and writing ours, with errors that name the file."""

import errno
import io
import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Literal, TextIO

from pyexegesis.core.window import shown_on
from pyexegesis.errors import InputError

StrPath = str | os.PathLike[str]
MIB = 1 << 20
SQLITE_MAGIC = b"SQLite format 3\0"
SQLITE_SIDE_FILES = ("-journal", "-wal", "-shm")
# Names of descriptors. Behind one may be a log that the shell has opened for appending.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_PIECE_BYTES = 1 << 18  # few enough to stay in the cache while they are parsed
_HEAD_BYTES = 256  # binary data shows a control code this early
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
    rb"pyexegesis pack \d": "not text, but a model file, which goes with --model",
    rb"version https://git-lfs": "not the file, but Git LFS's pointer to it; fetch it with `git lfs pull`",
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


def default_history() -> str:
    return os.path.join(user_directory("XDG_DATA_HOME", "~/.local/share"), "history.db")


def is_database(path: StrPath) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC


# An update is an output that keeps what the file held, so the same file may be an input too.
Use = Literal["input", "history", "output", "update"]
_uses: ContextVar[dict[object, Use] | None] = ContextVar("uses", default=None)


@contextmanager
def protecting(inputs: Iterable[StrPath | None] = ()) -> Iterator[None]:
    """Within this, no output replaces one of `inputs`, or any other file that is read."""
    outer = _uses.get()
    token = _uses.set({} if outer is None else outer)
    try:
        for path in filter(None, inputs):
            declare_input(path)
        yield
    finally:
        _uses.reset(token)


def declare_input(path: StrPath) -> None:
    _declare("/dev/stdin" if path == "-" else path, "input")


def declare_history(path: StrPath) -> None:
    """It may not exist yet, so that its content cannot tell what it is."""
    for suffix in ("", *SQLITE_SIDE_FILES):
        _declare(os.path.realpath(path) + suffix, "history")


def declare_output(path: StrPath, use: Use = "output") -> None:
    """Refuse now what could not be written at the end, after a night's measuring."""
    if path == "-":
        return
    if (_uses.get() or {}).get(_identity(path)) in ("output", "update"):
        raise InputError(f"{path} is given to two options; give each its own file")
    _refuse_history(path)
    _declare(path, use)
    with _write_errors(path):
        if _is_stream(path):
            if not os.access(path, os.W_OK):
                raise InputError(f"cannot write {path}: {os.strerror(errno.EACCES)}")
        else:
            trial = _create_partial(path)
            try:
                with open(trial, "wb") as file:
                    file.write(b"\n")  # a full disk still has room for an empty file
            finally:
                os.unlink(trial)


def _declare(path: StrPath, use: Use) -> None:
    uses, identity = _uses.get(), _identity(path)
    if uses is None or identity is None:
        return
    both = {uses.get(identity, use), use}
    if both == {"input", "output"}:
        raise _would_replace(path, "an input")
    if "history" in both and both & {"output", "update"}:
        raise _would_replace(path, "the history")
    uses[identity] = "update" if "update" in both else use


def _identity(path: StrPath) -> object:
    """Equal for all names of one file. A device or a pipe, which has nothing to lose, has None."""
    if os.path.isfile(path):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None if os.path.exists(path) else os.path.realpath(path)


def _refuse_history(path: StrPath) -> None:
    for name in (os.path.realpath(path), os.path.abspath(path)):
        for database in {name.removesuffix(suffix) for suffix in ("", *SQLITE_SIDE_FILES)}:
            if is_database(database) or database == os.path.realpath(default_history()):
                what = "a history" if database == name else f"a part of the history {database}"
                raise _would_replace(path, what)


def _would_replace(path: StrPath, what: str) -> InputError:
    return InputError(f"{path} is {what}, and an output would overwrite it; write to another file")


def read_bytes(path: StrPath, limit: int) -> bytes:
    """The whole file, or standard input for `-`. More than `limit` bytes is refused."""
    data = io.BytesIO()
    data.writelines(_pieces(path, limit))
    return data.getvalue()


def _pieces(path: StrPath, limit: int) -> Iterator[bytes]:
    """Each ends with a line. One read would reserve memory for the whole limit."""
    if path == "-" and sys.stdin is None:
        raise InputError("standard input is closed; give a file's name")
    declare_input(path)
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            room = -1 if path != "-" and os.fstat(file.fileno()).st_size > limit else limit
            while room >= 0 and (piece := file.read(_PIECE_BYTES)):
                piece += file.readline(max(room + 1 - len(piece), 0))
                if (room := room - len(piece)) >= 0:
                    yield piece
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if room < 0:
        raise InputError(f"{path}: larger than the limit of {limit / MIB:g} MiB for this kind of file")


def decode_text(data: bytes, path: StrPath) -> str:
    """UTF-8 text with every kind of line end as a newline."""
    return "".join(_decoded([data], path))


def why_not_text(data: bytes) -> str:
    """As `not text, but WHAT; REMEDY`, if it starts as a known kind of file does."""
    return next((cause for start, cause in _NOT_TEXT.items() if re.match(start, data)), "")


def _decoded(pieces: Iterable[bytes], path: StrPath) -> Iterator[str]:
    line = 1
    for data in pieces:
        if line == 1 and (cause := why_not_text(data)):
            raise InputError(f"{path}:1: {cause}")
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            if re.search(rb"[\0-\x08\x0e-\x19]", data[:_HEAD_BYTES]):  # control codes, which no text has
                raise InputError(f"{path}:{line}: not text, but binary data") from error
            line += data.count(b"\n", 0, error.start)
            raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from error
        yield text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        line += data.count(b"\n")


def read_text(path: StrPath, limit: int) -> str:
    return "".join(read_text_in_pieces(path, limit))


def read_text_in_pieces(path: StrPath, limit: int) -> Iterator[str]:
    """Whole lines, so that a sweep is never in memory as text."""
    return _decoded(_pieces(path, limit), path)


def _is_stream(path: StrPath) -> bool:
    is_special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return is_special or os.path.abspath(path).startswith(_DESCRIPTORS)


def _create_partial(path: StrPath) -> str:
    """A new file beside `path`, fit to take its place."""
    target = os.path.realpath(path)
    if os.path.isdir(target) or not os.path.isdir(os.path.dirname(path) or "."):
        raise InputError(f"cannot write {path}: give a file's name in a directory that exists")
    mode = 0o600
    if os.path.exists(target):
        os.close(os.open(target, os.O_WRONLY))
        mode = os.stat(target).st_mode & 0o777 | 0o200
    # In a container every run may have the same process ID.
    numbers = itertools.count(os.getpid())
    while True:
        with suppress(FileExistsError):
            partial = f"{target}.{next(numbers)}.partial"
            os.close(os.open(partial, os.O_CREAT | os.O_EXCL, mode))
            with suppress(OSError):  # some file systems have no modes
                os.chmod(partial, mode)  # which the umask has narrowed
            return partial


@contextmanager
def _write_errors(path: StrPath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def output_path(path: StrPath) -> Iterator[str]:
    """Where to write `path`, so that a run that fails leaves an existing file as it was.

    What such a run had written stays beside the file, with the suffix `.partial`.
    """
    _refuse_history(path)
    _declare(path, "output")
    identity, target = _identity(path), os.path.realpath(path)
    if _is_stream(path) or not os.path.exists(path):
        with _write_errors(path):
            yield os.fspath(path)
    else:
        with _write_errors(path):
            partial = _create_partial(path)
        try:
            with _write_errors(path):
                yield partial
                os.replace(partial, target)
        except BaseException as error:
            if os.path.isfile(partial) and os.path.getsize(partial):
                error.add_note(f"{path} is left as it was; what this run wrote is in {partial}")
            else:
                with suppress(OSError):
                    os.unlink(partial)
            raise
    # It may be read back now.
    (_uses.get() or {}).pop(identity, None)


@contextmanager
def open_output(path: StrPath | None) -> Iterator[TextIO]:
    """A text stream to `path`, or standard output for None and `-`."""
    if path is None or path == "-":
        if sys.stdout is None:
            raise InputError("standard output is closed; give --output FILE")
        try:
            with shown_on(sys.stdout):
                yield sys.stdout
            sys.stdout.flush()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise InputError(f"cannot write standard output: {error.strerror}") from error
    else:
        with output_path(path) as written, open(written, "a", encoding="utf-8", newline="") as stream:
            yield stream
