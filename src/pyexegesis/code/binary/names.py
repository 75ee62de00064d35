"""Functions' names as their source spells them, and the choice of functions by name."""

import difflib
import fnmatch
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pyexegesis.errors import InputError, printable

_MANGLED = ("_Z", "_R")  # C++ and Rust. The demangler would also take the C function `f` for `float`
_BRACKETED = r"<[^<>()]*>|\([^()]*\)|\[abi:\w+\]|::h[\da-f]{16}$"


def demangled(symbol: str) -> str:
    if symbol.startswith(_MANGLED):
        from pycxxfilt import demangle

        with suppress(ValueError):
            return demangle(symbol) or symbol
    return symbol


class Chooser:
    """The globs of `--function`. With none, every function is chosen."""

    def __init__(self, globs: Sequence[str]) -> None:
        # A name such as `operator[]` or `f(int*)` also stands for itself.
        self._patterns = {glob: re.compile(f"{re.escape(glob)}$|{fnmatch.translate(glob)}") for glob in globs}
        self.is_choosy = bool(globs)
        self._unmatched = dict.fromkeys(globs)
        self._passed_over: set[str] = set()

    def takes(self, symbols: Iterable[str]) -> bool:
        """Whether a glob matches one of a function's symbols, in any of its spellings."""
        if not self.is_choosy:
            return True
        spellings = {spelling for symbol in symbols for spelling in _spellings(symbol)}
        matching = [glob for glob, pattern in self._patterns.items() if any(map(pattern.match, spellings))]
        for glob in matching:
            self._unmatched.pop(glob, None)
        self._passed_over |= spellings
        return bool(matching)

    def check_all_matched(self, file: str) -> None:
        for glob in self._unmatched:
            near = ", ".join(difflib.get_close_matches(glob, sorted(self._passed_over)))
            remedy = f"did you mean {near}?" if near else "it may have been inlined, or its symbol stripped"
            raise InputError(printable(f"{file} has no function that matches {glob!r}; {remedy}"))


def _spellings(symbol: str) -> set[str]:
    """As linked, as declared, and without its parameters, its type, its scope or a clone's suffix."""
    bare = full = demangled(symbol)
    while (shorter := re.sub(_BRACKETED, "", bare)) != bare:
        bare = shorter
    bare = (re.sub(r"(?: (?:const|volatile|&+))* *$", "", bare).split() or [bare])[-1]
    return {symbol, full, bare, bare.rpartition("::")[2], re.split("[.@]", symbol)[0] or symbol}
