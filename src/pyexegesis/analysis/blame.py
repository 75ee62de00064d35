"""Which opcodes a model's error on measured code is put down to.

The commonest opcodes are in most wrong pieces, and in most right ones too. So each opcode is given the
cycles by which one instruction of it is off, fitted over all the pieces at once, and a piece's error is
split among its instructions in that proportion. It needs no model, only the saved values.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from pyexegesis.analysis.checks import Check
from pyexegesis.arch import load_arch

_ROUNDS = 40  # of the fit; the order of the leading opcodes has settled by then

_Weights = Mapping[str, float]


class Blame(NamedTuple):
    opcode: str
    pieces: int  # that have it
    error: float  # its part of the mean error
    too_slow: float  # of that, what is in pieces for which the model has too many cycles


def shares_of(
    checks: Sequence[Check], amounts: Sequence[float], cut: Container[str] = ()
) -> list[dict[str, float]]:
    """Each piece's amount, which is relative to its cycles, split among its opcodes.

    The two signs are fitted apart, as they have different causes. Of the subjects in `cut`, only the part
    that was seen to keep the error is to blame.
    """
    rates = [
        {name: count / each.value for name, count in opcodes_of(each, each.key.subject in cut).items()}
        for each in checks
    ]
    exposure: defaultdict[str, float] = defaultdict(float)
    for own in rates:
        for name, rate in own.items():
            exposure[name] += rate
    pieces = list(zip(rates, amounts, strict=True))
    cycles = {
        sign: _fitted([(own, sign * amount) for own, amount in pieces if sign * amount > 0], exposure)
        for sign in (1, -1)
    }
    return [_split(own, amount, cycles[1 if amount > 0 else -1]) if amount else {} for own, amount in pieces]


def blame_of(checks: Sequence[Check], shares: Sequence[_Weights]) -> list[Blame]:
    """The most to blame first."""
    pieces = Counter(name for check in checks for name in opcodes_of(check))
    errors: defaultdict[str, float] = defaultdict(float)
    slow: defaultdict[str, float] = defaultdict(float)
    for own in shares:
        for name, share in own.items():
            errors[name] += abs(share) / len(checks)
            slow[name] += max(share, 0) / len(checks)
    blamed = [Blame(name, pieces[name], error, slow[name]) for name, error in errors.items() if error]
    return sorted(blamed, key=lambda each: (-each.error, each.opcode))


def opcodes_of(check: Check, is_cut: bool = False) -> Counter[str]:
    """A prefix that costs far more than its instruction stands in its place."""
    seen = (is_cut and check.observation.reduced) or check.observation
    names, prefixes = (
        [text.partition(" ")[0] for text in seen.instructions],
        load_arch(check.observation.arch).costly_prefixes,
    )
    for position, line in enumerate(seen.asm if len(seen.asm) == len(names) else ()):
        if line.startswith(prefixes):
            names[position] = line.split()[0]
    return Counter(names)


def _fitted(pieces: Sequence[tuple[_Weights, float]], exposure: _Weights) -> _Weights:
    """Non-negative regression, by the multiplicative updates of Richardson and Lucy."""
    cycles = dict.fromkeys(exposure, 1.0)
    for _ in range(_ROUNDS):
        pull = dict.fromkeys(exposure, 0.0)
        for rates, amount in pieces:
            scale = amount / (sum([rate * cycles[name] for name, rate in rates.items()]) or 1)
            for name, rate in rates.items():
                pull[name] += rate * scale
        cycles = {name: each * pull[name] / exposure[name] for name, each in cycles.items()}
    return cycles


def _split(rates: _Weights, amount: float, cycles: _Weights) -> dict[str, float]:
    total = sum([rate * cycles[name] for name, rate in rates.items()])
    return {name: amount * rate * cycles[name] / total for name, rate in rates.items()} if total else {}
