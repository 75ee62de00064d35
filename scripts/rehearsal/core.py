"""What is known of a simulated core, apart from the costs of its instructions."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyexegesis.isa import ArchName

PORTS = "0123456789ABCDEFGHIJ"
# Units behind a port that are not pipelined: two dividers, and the write port of the cache.
UNITS = "dfgs"


@dataclass(frozen=True, eq=False)
class Pmu:
    """Events are by their raw encoding. Each is a sum of the counts of a `Pace`, some with a minus sign."""

    counters: int  # general ones
    events: Mapping[int, str]
    generic: Mapping[tuple[int, int], int]  # the encoding that Linux gives a generic event's type and config
    fixed: tuple[int, ...] = ()  # the events that have a counter of their own
    low_only: tuple[int, ...] = ()  # event numbers that only the first four counters can count
    bits: int = 48
    counts_ports: bool = False  # every one, under its own number
    allows_rdpmc: bool = True


@dataclass(frozen=True, eq=False)
class Core:
    name: str  # of its column in the table of costs
    cpu: str  # LLVM's name
    arch: ArchName
    pmu: Pmu
    sets: Mapping[str, str]  # ports, by the names that the table of costs uses
    resources: Mapping[str, str]  # ports, by the names that LLVM and the counter tables use

    dispatch_width: int
    retire_width: int
    decode_width: int  # for a loop that outgrows the uop cache
    uop_cache: int
    reorder_buffer: int
    scheduler: int
    load_queue: int
    store_queue: int
    integer_registers: int
    vector_registers: int
    mask_registers: int
    committed_registers: tuple[int, int, int]  # of those three files, what the architectural state holds

    load_latency: int
    vector_load_latency: Mapping[int, int]  # by the register's bits
    store_forwarding: int  # from a store's data to a load's result
    vector_store_forwarding: int
    mispredict_penalty: int
    taken_branches: int = 1  # in a cycle
    miss_cycles: int = 300
    bypass_delay: int = 1  # between the integer and floating-point vector units

    # Those of LLVM's resources that are no ports: their units, and whether they count `loads` or `stores`.
    counted_resources: Mapping[str, tuple[int, str]] = field(default_factory=dict)
    deals_by_cycle: bool = False  # see `deal` in pipeline.c
    deals_in_turn: int = 0  # so many uops go round their set's ports before one goes to the least busy
    wide_sets: Mapping[str, str] = field(default_factory=dict)  # where `sets` differ for 512 bits
    # Of a store's two uops, that whose ports never set the pace, so that no timing can find them. Where
    # there are two, each hides the other.
    hidden_sets: tuple[str, ...] = ()
    closed_when_wide: str = ""  # ports that take no vector uop while 512-bit ones are in flight
    slots_for_update: int = 1  # of an instruction that loads, computes and stores
    unlaminates: bool = False  # an indexed load takes its own slot, unless the destination is also a source
    most_decoded: int = 4  # slots; an instruction with more comes from microcode
    microcode_switch: int = 2  # cycles
    folds_constants: bool = False  # the renamer adds small constants to 64-bit registers

    # Patterns of mnemonics.
    zero_idioms: str = ""  # with both sources in one register, these need no port
    dependency_breakers: str = ""  # these need a port, but do not wait
    false_dependencies: str = ""  # these wait for the old value of their destination
    fusions: tuple[tuple[str, str], ...] = ()  # pairs that share a slot

    threads: int = 2
    gigahertz: float = 3.0
    timer_gigahertz: float = 2.5
    timer_step: int = 1  # ticks
