"""Target IDs, such as `gfx908:sramecc+:xnack-`: their syntax, and how two of them relate.

`processor.check_id` checks one against the known processors.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pyexegesis.errors import InputError

MAX_LENGTH = 16384  # several times that of an ID that sets every feature of a CPU


class TargetId(NamedTuple):
    processor: str
    features: Mapping[str, bool] = {}  # a feature left out may be either on or off

    def __str__(self) -> str:
        settings = (name + "-+"[on] for name, on in sorted(self.features.items()))
        return ":".join([self.processor, *settings])


def invalid(text: object, cause: str) -> InputError:
    return InputError(f"invalid target ID {str(text)[:80]!r}: {cause}")


def parse(text: str) -> TargetId:
    """Checks the syntax only. Like clang, it allows one colon at the end."""
    if len(text) > MAX_LENGTH:
        raise invalid(text, f"longer than the limit of {MAX_LENGTH} characters")
    processor, *settings = text.removesuffix(":").split(":")
    if not processor:
        raise invalid(text, "it must start with a processor, as in gfx908:xnack-")
    features: dict[str, bool] = {}
    for setting in settings:
        name, sign = setting[:-1], setting[-1:]
        if not name or sign not in "+-":
            example = word if (word := setting.strip("+-")[:40]).isprintable() and word else "xnack"
            raise invalid(text, f"a feature is a name and then a sign, as in {example}+ or {example}-")
        if name in features:
            raise invalid(text, f"it gives {name[:40]!r} twice")
        features[name] = sign == "+"
    return TargetId(processor, features)


def incompatibility(provided: TargetId, requested: TargetId) -> str | None:
    """Why what was made for `provided` does not suit a machine that is `requested`."""
    if provided.processor != requested.processor:
        return f"the processors differ: {provided.processor} and {requested.processor}"
    for name, on in sorted(provided.features.items()):
        if requested.features.get(name) != on:
            state = "has the opposite" if name in requested.features else "leaves it open"
            return f"the provided ID needs {name}{'-+'[on]}, and the requested one {state}"
    return None


def compatible(provided: TargetId, requested: TargetId) -> bool:
    return incompatibility(provided, requested) is None


def conflicts(ids: Iterable[TargetId]) -> list[tuple[TargetId, TargetId]]:
    """For one processor, a feature must be in every ID or in none, or two IDs could match one machine.

    Each ID that breaks the rule is paired with the first ID of its processor.
    """
    firsts: dict[str, TargetId] = {}
    pairs = []
    for target in {str(target): target for target in ids}.values():
        first = firsts.setdefault(target.processor, target)
        if first.features.keys() != target.features.keys():
            pairs.append((first, target))
    return pairs
