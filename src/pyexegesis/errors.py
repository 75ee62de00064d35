"""Errors that a user can act on. Any other exception is a bug."""

from collections.abc import Callable, Iterable

Warn = Callable[[str], None]
_LONGEST_NAME = 80  # anything longer is no typo, and would make difflib slow


class PyexegesisError(Exception):
    """The message names the cause and the remedy; the command line exits with `exit_code`."""

    exit_code = 2


class InputError(PyexegesisError):
    """Bad usage or bad input."""


class MeasurementError(PyexegesisError):
    """This host cannot measure as asked."""

    exit_code = 3


def unknown_name(kind: str, name: str, known: Iterable[str], remedy: str = "") -> InputError:
    """The error for a mistyped name, with the nearest known ones."""
    import difflib

    spellings = {candidate.lower(): candidate for candidate in known}
    name = name[:_LONGEST_NAME]
    nearest = [spellings[match] for match in difflib.get_close_matches(name.lower(), spellings, n=5)]
    advice = [f"did you mean {', '.join(nearest)}?" if nearest else "", remedy]
    return InputError(" ".join([f"unknown {kind} {name!r};", *filter(None, advice)]).rstrip(";"))


def foreign_character(line: str) -> str:
    """Advice to end a message with, for what a web page or a word processor leaves in code."""
    import unicodedata

    names = (unicodedata.name(each, "") for each in line if not each.isascii() and not each.isalnum())
    return next((f"; it has the character {name}, so type it again in ASCII" for name in names if name), "")


def printable(text: str) -> str:
    """Users' text must not reach a terminal as control sequences."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
