"""The texts of `--snippet` and `--asm`, each with every value of `--param` filled in."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from pyexegesis.code.regions import Region, distinct_names, read_regions
from pyexegesis.code.source import Source
from pyexegesis.core.scope import Scope, listed
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName

MAX_VARIANTS = 1000  # each is assembled, and then measured in several processes
_LONGEST_NAME = 200  # characters of an --asm text that stand for it
_NAME = r"[A-Za-z_]\w*"
_SEVERAL_NUMBERS = re.compile(r"\d+(?:(?:\.\.+|[-:; ]+)\d+)+")  # the assembler would read 1-4 as -3


class Variant(NamedTuple):
    name: str
    source: Source


def read_variants(scope: Scope) -> list[Variant]:
    """In the order given, and the last parameter varies fastest."""
    paths, texts = listed(scope.snippet), listed(scope.asm)
    written = [Variant((source := Source.of(snippet=path)).name, source) for path in paths]
    written += [Variant(_in_one_line(text), Source.of(asm=text)) for text in texts]
    params = _parse_params(scope.param)
    if len(written) * math.prod(map(len, params.values())) > MAX_VARIANTS:
        raise InputError(f"that makes more than the limit of {MAX_VARIANTS:,} variants")
    for name in params:
        if not any(re.search(_uses([name]), each.source.text) for each in written):
            raise InputError(f"--param {name}: the code has no {name}; write it where the value belongs")
    return [
        _filled(each, dict(zip(params, values, strict=True)), is_alone=len(written) == 1)
        for each in written
        for values in product(*params.values())
    ]


def regions_of(variants: Sequence[Variant], arch: ArchName) -> list[Region]:
    """A marked region keeps its own name, after its variant's if there are several. No two are alike."""
    regions, names = [], []
    for name, source in variants:
        for region in read_regions(source, arch):
            own = f"{name}: {region.name}" if variants[1:] else region.name
            regions.append(region)
            names.append(own if region.is_marked else name)
    return [replace(region, name=name) for region, name in zip(regions, distinct_names(names), strict=True)]


def _in_one_line(text: str) -> str:
    name = "; ".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "..."


def _parse_params(options: Sequence[str]) -> dict[str, list[str]]:
    params: dict[str, list[str]] = {}
    for option in options:
        name, _, text = map(str.strip, option.partition("="))
        values = [value for word in text.split(",") if (value := word.strip())]
        if not re.fullmatch(_NAME, name, re.ASCII) or not values or "\n" in text:
            raise InputError(f"--param {option[:80]!r}: write a name and its values, as in N=1,2,4")
        if any(map(_SEVERAL_NUMBERS.fullmatch, values)):
            raise InputError(f"--param {option[:80]!r}: list each value, with commas, as in {name}=1,2,4")
        if name in params:
            raise InputError(f"--param {name} is given twice; list its values once, with commas")
        params[name] = values
    return params


def _uses(names: Sequence[str]) -> str:
    """A whole word, or one in braces, which may then touch other letters, as in `%xmm{N}`."""
    either = "|".join(names)
    return rf"\{{({either})\}}|(?<![\w.])({either})(?!\w)"


def _filled(variant: Variant, values: dict[str, str], is_alone: bool) -> Variant:
    if not values:
        return variant
    text = re.sub(_uses(list(values)), lambda use: values[use[1] or use[2]], variant.source.text)
    name = " ".join(f"{name}={value}" for name, value in values.items())
    return Variant(name if is_alone else f"{variant.name} {name}", variant.source._replace(text=text))
