"""The part of a review that is about some causes, scheduling classes or opcodes."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from pyexegesis.analysis.causes import chosen
from pyexegesis.errors import unknown_name
from pyexegesis.validate.review import Review

Patterns = str | Iterable[str]


def filtered(review: Review, causes: Patterns, classes: Patterns, opcodes: Patterns) -> Review:
    """A record must match one pattern of each kind that is given."""
    results = review.checked
    if patterns := _split(classes):
        names = _matching("class", patterns, {each.sched_class for each in review.checked})
        results = [each for each in results if each.sched_class in names]
    if patterns := _split(opcodes):
        names = _matching("opcode", patterns, {each.observation.subject for each in review.checked})
        results = [each for each in results if each.observation.subject in names]
    patterns = _split(causes)
    return review.narrowed(results, chosen(review.causes, patterns) if patterns else None)


def _split(patterns: Patterns) -> list[str]:
    texts = [patterns] if isinstance(patterns, str) else patterns
    return [word for text in texts for word in map(str.strip, text.split(",")) if word]


def _matching(kind: str, patterns: Iterable[str], names: Collection[str]) -> set[str]:
    matched: set[str] = set()
    for pattern in patterns:
        found = {name for name in names if fnmatchcase(name.lower(), pattern.lower())}
        if not found:
            raise unknown_name(kind, pattern, names, "these results have no record of it")
        matched |= found
    return matched
