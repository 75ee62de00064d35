"""Event names, what events count, and those that need no table: raw numbers and the kernel's own."""

import re
from typing import Any, NamedTuple

# perf_event_attr.type
HARDWARE, SOFTWARE, CACHE, RAW = 0, 1, 3, 4

# In the order of LLVM's event numbers: our spelling, which is llvm-exegesis's, and TableGen's.
VALIDATION_KINDS = {
    "instructions-retired": "InstructionRetired",
    "l1d-cache-load-misses": "L1DCacheLoadMiss",
    "l1d-cache-store-misses": "L1DCacheStoreMiss",
    "l1i-cache-load-misses": "L1ICacheLoadMiss",
    "data-tlb-load-misses": "DataTLBLoadMiss",
    "data-tlb-store-misses": "DataTLBStoreMiss",
    "instruction-tlb-load-misses": "InstructionTLBLoadMiss",
    "branch-prediction-misses": "BranchPredictionMiss",
}

# What an event may count. docs/counters.md defines each, and says how it is judged.
EXECUTED_UOPS, PIPE_OPS = "executed-uops", "pipe-ops"
QUANTITIES = (
    *("cycles", "instructions", "misses", "busy-cycles"),
    *("dispatched-uops", EXECUTED_UOPS, "uops", PIPE_OPS, "integer-ops", "vector-ops"),
    *("loads", "stores", "pure-loads", "pure-stores", "load-stores", "divisions", "jumps", "shifts"),
)
_GENERIC_SOURCE = "Linux generic event"

# The names of each event, in the order of its enum in linux/perf_event.h.
_GENERIC = {
    HARDWARE: "cycles,cpu-cycles instructions cache-references cache-misses branches,branch-instructions "
    "branch-misses bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles,ref-cpu-cycles",
    SOFTWARE: "cpu-clock task-clock page-faults,faults context-switches,cs cpu-migrations,migrations "
    "minor-faults,page-faults-min major-faults,page-faults-maj alignment-faults emulation-faults dummy",
}
_CACHES = ("l1-dcache", "l1-icache", "llc", "dtlb", "itlb", "branch", "node")
_ACCESSES = (("loads", "load-misses"), ("stores", "store-misses"), ("prefetches", "prefetch-misses"))
GENERIC_EVENTS = {
    name: (kind, config)
    for kind, events in _GENERIC.items()
    for config, names in enumerate(events.split())
    for name in names.split(",")
} | {
    f"{cache_name}-{name}": (CACHE, cache | access << 8 | result << 16)
    for cache, cache_name in enumerate(_CACHES)
    for access, names in enumerate(_ACCESSES)
    for result, name in enumerate(names)
}


class Encoding(NamedTuple):
    """What perf_event_open takes. A RAW event belongs to the PMU of the core that runs it."""

    type: int
    config: int
    config1: int = 0
    source: str = ""

    def as_record(self) -> dict[str, Any]:
        return self._asdict() | {"config": hex(self.config), "config1": hex(self.config1)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Encoding":
        return cls(record["type"], int(record["config"], 16), int(record["config1"], 16), record["source"])


class Meaning(NamedTuple):
    """What an event counts, by its vendor's definition."""

    counts: str  # one of QUANTITIES
    ports: tuple[int, ...] = ()  # as the vendor numbers them
    omits: str = ""
    source: str = ""
    note: str = ""

    def as_record(self) -> dict[str, Any]:
        return self._asdict() | {"ports": list(self.ports)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Meaning":
        return cls(**record)._replace(ports=tuple(record["ports"]))


class Claim(NamedTuple):
    """What an issue counter counts, all its events together."""

    counts: str  # one of QUANTITIES, or several as `a + b`
    ports: tuple[int, ...] = ()  # only if it sees every uop that runs on them
    is_numbered: bool = False  # those are the vendor's numbers, and do not merely tell ports apart


def terms(counter: str) -> list[str]:
    """The events whose counts add up to a counter written as `a + b`."""
    return [term.strip() for term in counter.split("+")]


def builtin_encoding(event: str) -> Encoding | None:
    """For perf's `r01c2`, a plain `0x1c2`, or a generic event as perf or libpfm spells it."""
    name = event.lower().removeprefix("perf::")
    if raw := re.fullmatch(r"(?:r|0x|r0x)([0-9a-f]{1,16})", name):
        return Encoding(RAW, int(raw[1], 16), source="raw number")
    if name.startswith(("perf_count_hw_", "perf_count_sw_")):
        name = name[len("perf_count_hw_") :].replace("_", "-")
    if name in GENERIC_EVENTS:
        return Encoding(*GENERIC_EVENTS[name], source=_GENERIC_SOURCE)
    return None


def builtin_meaning(encoding: Encoding) -> Meaning | None:
    """For those of the kernel's generic events that a table has a use for."""
    names = [name for name, known in GENERIC_EVENTS.items() if known == encoding[:2]]
    counts = names[0].rpartition("-")[2] if names and names[0] not in ("bus-cycles", "ref-cycles") else ""
    if counts not in QUANTITIES:
        return None
    return Meaning(counts, source=f"{_GENERIC_SOURCE}, for which the kernel chooses the CPU's own")
