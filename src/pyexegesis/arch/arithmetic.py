"""What instructions compute, as sums of the values that they start from.

Pointers, indexes and bounds come out as plain sums, which can be solved for. A 32-bit result is taken for a
whole number that does not wrap, which holds for any index of an array that fits in a cache.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pyexegesis.isa import Register

WORD_BITS = 64
INDEX_BITS = 32  # from this width on, extending a value leaves it as it is
Relation = Literal["equal", "below", "below_or_equal", "less", "less_or_equal", "negative", "other"]
"""What a condition asks of the flags. `below` is unsigned and `less` signed."""


def signed(number: int, bits: int = WORD_BITS) -> int:
    return (number + (1 << bits - 1) & (1 << bits) - 1) - (1 << bits - 1)


def _unsigned(operation: Callable[[int, int], int]) -> Callable[..., int]:
    return lambda bits, a, b: int(operation(a & (1 << bits) - 1, b & (1 << bits) - 1))


def _signed(operation: Callable[[int, int], int]) -> Callable[..., int]:
    return lambda bits, a, b: int(operation(signed(a, bits), signed(b, bits)))


COMPARISONS: Mapping[str, Callable[..., int]] = {
    "equal": _unsigned(operator.eq),
    "below": _unsigned(operator.lt),
    "below_or_equal": _unsigned(operator.le),
    "less": _signed(operator.lt),
    "less_or_equal": _signed(operator.le),
}
OPERATIONS: Mapping[str, Callable[..., int]] = {
    **COMPARISONS,
    "and": _unsigned(operator.and_),
    "or": _unsigned(operator.or_),
    "xor": _unsigned(operator.xor),
    "multiply": _unsigned(operator.mul),
    "multiply_high": lambda bits, a, b: _unsigned(operator.mul)(bits, a, b) >> bits,
    "multiply_high_signed": lambda bits, a, b: signed(a, bits) * signed(b, bits) >> bits,
    "divide": _unsigned(lambda a, b: a // b if b else 0),
    "shift_left": lambda bits, a, b: a << b % max(bits, INDEX_BITS) & (1 << bits) - 1,
    "shift_right": lambda bits, a, b: (a & (1 << bits) - 1) >> b % max(bits, INDEX_BITS),
    "shift_right_signed": lambda bits, a, b: signed(a, bits) >> b % max(bits, INDEX_BITS),
    "extend_sign": lambda bits, a: signed(a, bits),
    "select": lambda bits, condition, a, b: a if condition else b,
}
"""Each takes the width in bits, and then its arguments."""


@dataclass(eq=False, repr=False, slots=True)
class Term:
    """A value that is no sum: one of OPERATIONS, a `load` from its one argument, or `unknown`."""

    kind: str
    arguments: tuple["Sum", ...]
    bits: int
    number: int  # higher than those of the terms in its arguments
    leaves: frozenset["Atom"]  # the inputs and loads that its arguments hold; none for a load
    is_signed: bool = False  # of a load

    def __repr__(self) -> str:
        """Terms sort by it in the order in which they were made."""
        return f"term {self.number:6} ({self.kind})"


Atom = str | Term
"""A name stands for an input: a root register, or the address of a symbol."""


class Sum:
    """A constant plus multiples of atoms, modulo 2**64. It never changes."""

    __slots__ = ("constant", "factors")

    def __init__(self, constant: int = 0, factors: Mapping[Atom, int] | None = None) -> None:
        self.constant = signed(constant)
        self.factors = {atom: signed(factor) for atom, factor in (factors or {}).items() if signed(factor)}

    @classmethod
    def of(cls, atom: Atom) -> "Sum":
        return cls(0, {atom: 1})

    def __add__(self, other: "Sum | int") -> "Sum":
        if isinstance(other, int):
            return Sum(self.constant + other, self.factors)
        both = {atom: self.factors.get(atom, 0) + factor for atom, factor in other.factors.items()}
        return Sum(self.constant + other.constant, self.factors | both)

    def __sub__(self, other: "Sum | int") -> "Sum":
        return self + other * -1

    def __mul__(self, times: int) -> "Sum":
        return Sum(self.constant * times, {atom: factor * times for atom, factor in self.factors.items()})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sum) and (self.constant, self.factors) == (other.constant, other.factors)

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.factors.items())))

    def __repr__(self) -> str:
        return " + ".join([*(f"{n}*{atom}" for atom, n in self.factors.items()), str(self.constant)])

    @property
    def atom(self) -> Atom | None:
        """The one atom that it is, if so."""
        is_one = not self.constant and list(self.factors.values()) == [1]
        return next(iter(self.factors)) if is_one else None

    @property
    def leaves(self) -> frozenset[Atom]:
        """The inputs and loads that it is computed from."""
        each = [a.leaves if isinstance(a, Term) and a.kind != "load" else {a} for a in self.factors]
        return frozenset[Atom]().union(*each)

    def replacing(self, values: Mapping[Atom, "Sum"]) -> "Sum":
        total = Sum(self.constant, {atom: n for atom, n in self.factors.items() if atom not in values})
        for atom, factor in self.factors.items():
            if atom in values:
                total += values[atom] * factor
        return total

    def value(self, values: Mapping[Atom, int | None]) -> int | None:
        """None if that of an atom is not known."""
        total = self.constant
        for atom, factor in self.factors.items():
            if (known := values.get(atom)) is None:
                return None
            total += factor * known
        return total


def negation(condition: Sum) -> Sum:
    """A condition is 1 where it holds, and else 0."""
    return Sum(1) - condition


class Access(NamedTuple):
    address: Sum
    size: int
    value: Sum  # loaded or stored
    is_store: bool
    alignment: int = 1  # that its instruction faults without


class Machine:
    """Registers, flags and memory, as instructions leave them."""

    def __init__(
        self,
        registers: Mapping[str, Register],
        initial: Callable[[str], Sum] = Sum.of,
        constant: Callable[[int, int], bytes | None] = lambda address, size: None,
    ) -> None:
        """`initial` gives a root register's first value, and `constant` the bytes of read-only memory."""
        self._known = registers
        self._initial = initial
        self._constant = constant
        self._terms: dict[object, Term] = {}
        self.elements: dict[Atom, str] = {}  # the type that first used an input or a load, such as f32
        self.restart()

    def restart(self) -> None:
        """From the first values again. What is computed in the same way is then the same term."""
        self.written: dict[str, Sum] = {}
        self.stored: dict[Sum, tuple[int, Sum]] = {}  # by address: the size and the value
        self.accesses: list[Access] = []
        self.flags: Callable[[Relation], Sum] = lambda _: self.unknown([])

    def read(self, name: str) -> Sum:
        """All of its root: whoever uses a narrower part says how many bits."""
        register = self._known[name]
        if register.parts:
            return self.unknown(map(self.read, register.parts))
        return self.written.get(register.root) or self._initial(register.root)

    def write(self, name: str, value: Sum, bits: int = WORD_BITS) -> None:
        register = self._known[name]
        if bits < WORD_BITS:
            low = signed(value.constant, bits) if value.factors else value.constant % (1 << bits)
            value = Sum(low, {atom: signed(factor, bits) or factor for atom, factor in value.factors.items()})
        for part in register.parts or (name,):
            self.written[self._known[part].root] = value

    def load(self, address: Sum, size: int, is_signed: bool = False, alignment: int = 1) -> Sum:
        is_signed |= 8 * size >= INDEX_BITS
        stored_size, stored = self.stored.get(address, (0, Sum()))
        if stored_size:
            is_whole = size <= stored_size and 8 * size <= WORD_BITS
            value = self.extend(stored, 8 * size, is_signed) if is_whole else self.unknown([stored])
        elif (
            not address.factors and 8 * size <= WORD_BITS and (data := self._constant(address.constant, size))
        ):
            value = Sum(int.from_bytes(data, "little", signed=is_signed))
        else:
            value = self._term("load", 8 * size, (address,), is_signed)
        self.accesses.append(Access(address, size, value, False, alignment))
        return value

    def store(self, address: Sum, size: int, value: Sum, alignment: int = 1) -> None:
        self.stored[address] = size, value
        self.accesses.append(Access(address, size, value, True, alignment))

    def apply(self, kind: str, bits: int, *arguments: Sum) -> Sum:
        """One of OPERATIONS."""
        if not any(each.factors for each in arguments):
            return Sum(OPERATIONS[kind](bits, *[each.constant for each in arguments]))
        first, last = arguments[0], arguments[-1]
        if kind == "multiply" and not (first.factors and last.factors):
            by, other = (last, first) if first.factors else (first, last)
            return other * signed(by.constant, bits)
        if kind == "shift_left" and not last.factors:
            return first * (1 << last.constant % max(bits, INDEX_BITS))
        if kind in ("and", "or", "xor") and first == last:
            return Sum() if kind == "xor" else first
        if kind in ("or", "xor") and Sum() in arguments:
            return first + last
        if kind == "and" and last == Sum((1 << INDEX_BITS) - 1):
            return first
        if kind == "select" and not first.factors:
            return arguments[1] if first.constant else last
        return self._term(kind, bits, arguments)

    def extend(self, value: Sum, bits: int, is_signed: bool) -> Sum:
        """From its low `bits`."""
        load = value.atom
        is_extended = isinstance(load, Term) and load.kind == "load" and load.is_signed == is_signed
        if value.factors and (
            bits >= INDEX_BITS or (is_extended and isinstance(load, Term) and load.bits <= bits)
        ):
            return value
        if is_signed:
            return self.apply("extend_sign", bits, value)
        return self.apply("and", WORD_BITS, value, Sum((1 << bits) - 1))

    def unknown(self, arguments: Iterable[Sum], element: str = "") -> Sum:
        """The result of an operation that is not followed, on numbers of the type `element`."""
        value = self._term("unknown", WORD_BITS, tuple(arguments), key=len(self._terms))
        for leaf in value.leaves if element else ():
            self.elements.setdefault(leaf, element)
        return value

    def compare(self, left: Sum, right: Sum, bits: int) -> None:
        """Set the flags as a subtraction does."""

        def flags(relation: Relation) -> Sum:
            if relation == "negative":
                return self.apply("less", bits, left - right, Sum())
            if relation == "other":
                return self.unknown([left, right])
            return self.apply(relation, bits, left, right)

        self.flags = flags

    def carry(self, first: Sum, second: Sum, bits: int) -> Sum:
        """Out of their sum, as a comparison in which neither side wraps."""
        return self.apply("below", bits, Sum(-1) - second, first)

    def set_unknown_flags(self, arguments: Sequence[Sum]) -> None:
        self.flags = lambda _: self.unknown(arguments)

    def _term(
        self, kind: str, bits: int, arguments: tuple[Sum, ...], is_signed: bool = False, key: object = None
    ) -> Sum:
        key = (kind, bits, arguments, is_signed) if key is None else key
        if key not in self._terms:
            leaves = frozenset[Atom]().union(*[each.leaves for each in arguments if kind != "load"])
            self._terms[key] = Term(kind, arguments, bits, len(self._terms), leaves, is_signed)
        return Sum.of(self._terms[key])
