"""The events that a user names, as perf, libpfm or the host's table spells them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pyexegesis.counters.events import GENERIC_EVENTS, Encoding, builtin_encoding, terms
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.errors import InputError, unknown_name

_TIMES = (
    *("cycles", "ref-cycles", "bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend"),
    *("cpu-clock", "task-clock"),
)
# The scheduler raises these, so at user level they would always read zero.
_IN_KERNEL = ("context-switches", "cpu-migrations")
_OTHER_LEVELS = {"k", "h", "uk", "ku", "k=1", "h=1", "u=0"}


class NamedEvents(NamedTuple):
    encodings: Mapping[str, Encoding]
    times: frozenset[str]  # those that count time, which a loop's own instructions overlap and do not add to


def named_events(names: Iterable[str], table: CpuCounters) -> NamedEvents:
    """For the host whose table this is. Raises InputError for a name that nothing can encode."""
    encodings = {name: _encoding(name, table) for name in names}
    cycles = [table.encodings[event] for event in terms(table.cycles or "") if event in table.encodings]
    times = {*map(GENERIC_EVENTS.get, _TIMES), *[each[:2] for each in cycles]}
    return NamedEvents(encodings, frozenset([name for name, each in encodings.items() if each[:2] in times]))


def _encoding(typed: str, table: CpuCounters) -> Encoding:
    from pyexegesis.counters import libpfm

    name = typed.strip().removesuffix(":u")
    known = {_plain(event): encoding for event, encoding in table.encodings.items()}
    if table.uops and table.uops in table.encodings:
        known.setdefault("uops", table.encodings[table.uops])
    encoding = (
        known.get(_plain(name))
        or builtin_encoding(name)
        or (libpfm.encode(f"{table.pmu}::{name}") if table.pmu and "::" not in name else None)
        or libpfm.encode(name)
    )
    is_in_kernel = encoding and encoding[:2] in map(GENERIC_EVENTS.get, _IN_KERNEL)
    if is_in_kernel or _OTHER_LEVELS.intersection(name.lower().split(":")[1:]):
        raise InputError(f"the event {typed!r} is the kernel's work, and only the code's own is counted")
    if encoding is None:
        remedy = "Give a generic event, a name that libpfm4 knows for this CPU, or a raw number such as r01c2"
        raise unknown_name("event", typed, [*GENERIC_EVENTS, *table.encodings], remedy)
    return encoding


def _plain(event: str) -> str:
    """Where libpfm has a colon before a unit mask, perf and the vendors have a dot."""
    return event.lower().replace(".", ":")
