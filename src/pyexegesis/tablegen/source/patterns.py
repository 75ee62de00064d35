"""Short `instregex` patterns that match just the given names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

# A name is cut only where a reader would cut it: where the kind of character changes, among the small
# letters that tell the operands, and before the last capitals of a word, which tell the type and the width.
_CUT = re.compile(
    r"(?<=[A-Z])(?=\d)|(?<=\d)(?=\D)|(?<=[^_])(?=[a-z_])(?<!_[A-Z])(?<!_[A-Z][a-z])|(?<=[a-z])(?=[A-Z\d])"
    r"|(?<=[A-Z\d]{3})(?=[A-Z]{1,3}(?![A-Z]))|(?<=^V)(?=[A-Z]{3})"
)
_MOST_CHARACTERS = 100  # of one pattern


def patterns_for(names: Collection[str]) -> list[str]:
    """Each is anchored at both ends."""
    return [f"^{each}$" for each in sorted(_wrapped(frozenset(names)), key=lambda text: text.lstrip("(V?"))]


def _wrapped(names: frozenset[str]) -> Iterable[str]:
    for heads, tails in _products(names):
        text = _product_text(heads, tails)
        if len(text) <= _MOST_CHARACTERS or len(heads) == len(tails) == 1:
            yield text
        elif len(_text(heads)) >= len(_text(tails)):
            yield from (part + _text(tails) for part in _in_lines(heads, len(_text(tails))))
        else:
            yield from (_text(heads) + part for part in _in_lines(tails, len(_text(heads))))


def _in_lines(names: frozenset[str], taken: int) -> list[str]:
    """Alternatives, so many to a group as leave `taken` characters of a line."""
    groups: list[list[str]] = [[]]
    for choice in sorted(_wrapped(names)):
        if groups[-1] and len("|".join([*groups[-1], choice])) + taken > _MOST_CHARACTERS:
            groups.append([])
        groups[-1].append(choice)
    return [_either(group) for group in groups]


def _product_text(heads: frozenset[str], tails: frozenset[str]) -> str:
    return _text(heads) + _text(tails)


@lru_cache(maxsize=4096)
def _text(names: frozenset[str]) -> str:
    if len(names) == 1:
        return next(iter(names))
    choices = [_product_text(*each) for each in _products(names - {""})]
    plain = sorted(names - {""})
    empty = [""] * ("" in names)
    return min(_either(plain + empty), _either(sorted(choices) + empty), key=len)


def _either(choices: list[str]) -> str:
    given = [each for each in choices if each]
    if len(choices) > 1 and all(each.isalnum() for each in choices):
        # (PDZ|PSZ) is P[DS]Z.
        if len({each[-1] for each in choices}) == 1 and min(map(len, choices)) > 1:
            return _either([each[:-1] for each in choices]) + choices[0][-1]
        if len({each[:-1] for each in choices}) == 1 and len(choices[0]) > 1:
            return choices[0][:-1] + _either([each[-1] for each in choices])
    optional = "?" * (0 < len(given) < len(choices))
    if len(given) > 1 and all(len(each) == 1 for each in given):
        return f"[{''.join(given)}]{optional}"
    is_whole = len(given) <= 1 and (not optional or re.fullmatch(r"\w|\[\w+\]", given[0]))
    return ("".join(given) if is_whole else f"({'|'.join(given)})") + optional


@lru_cache(maxsize=65536)
def _cuts(name: str) -> tuple[tuple[str, str], ...]:
    places = {0, len(name), *(each.start() for each in _CUT.finditer(name))}
    return tuple((name[:at], name[at:]) for at in sorted(places))


def _products(names: frozenset[str]) -> list[tuple[frozenset[str], frozenset[str]]]:
    """Sets of heads and of tails, all of whose pairs are names. The one that saves most comes first."""
    found: list[tuple[frozenset[str], frozenset[str]]] = []
    left = set(names)
    while left:
        tails_of: dict[str, set[str]] = defaultdict(set)
        heads_of: dict[str, set[str]] = defaultdict(set)
        for name in left:
            for head, tail in _cuts(name):
                tails_of[head].add(tail)
                heads_of[tail].add(head)
        pairs = {
            (frozenset(set.intersection(*map(heads_of.__getitem__, tails))), tails)
            for tails in _sets(tails_of)
        }
        pairs |= {
            (heads, frozenset(set.intersection(*map(tails_of.__getitem__, heads))))
            for heads in _sets(heads_of)
        }
        useful = [
            pair for pair in pairs if _saving(pair) > 0 and frozenset({""}) not in pair and names not in pair
        ]
        if not useful:
            return found + [(frozenset([name]), frozenset([""])) for name in sorted(left)]
        heads, tails = max(useful, key=lambda pair: (_saving(pair), *map(sorted, pair)))
        found.append((heads, tails))
        left -= {head + tail for head in heads for tail in tails}
    return found


def _sets(table: dict[str, set[str]]) -> set[frozenset[str]]:
    return {frozenset(each) for key, each in table.items() if key and len(each) > 1}


def _saving(pair: tuple[frozenset[str], frozenset[str]]) -> int:
    heads, tails = pair
    return (len(tails) - 1) * sum(map(len, heads)) + (len(heads) - 1) * sum(map(len, tails))
