"""What each raw event counts, by the vendors' definitions. An encoding is umask << 8 | event.

The sources are Intel's perfmon lists, AMD's Processor Programming Reference for family 19h model 01h,
and Arm's list for Neoverse V2, as they stand in Linux under tools/perf/pmu-events.
"""

from rehearsal.core import Pmu

HARDWARE, CACHE = 0, 3
_CYCLES, _INSTRUCTIONS, _BRANCHES, _BRANCH_MISSES = [(HARDWARE, config) for config in (0, 1, 4, 5)]
_L1D_MISSES, _L1I_MISSES, _DTLB_MISSES, _ITLB_MISSES = [(CACHE, 0x10000 + cache) for cache in (0, 1, 3, 4)]

_INTEL = {0x3C: "cycles", 0xC0: "instructions", 0xC4: "branches", 0xC5: "mispredictions"}
_INTEL_GENERIC = {_CYCLES: 0x3C, _INSTRUCTIONS: 0xC0, _BRANCHES: 0xC4, _BRANCH_MISSES: 0xC5}
_INTEL_LOADS = {0x81D0: "loads load_stores", 0x82D0: "stores load_stores", 0x08D1: "misses"}

SKYLAKE = Pmu(
    counters=4,  # with two threads to a core
    counts_ports=True,
    events={
        **_INTEL,
        **_INTEL_LOADS,
        0x010E: "slots",  # UOPS_ISSUED.ANY
        0x02C2: "slots",  # UOPS_RETIRED.RETIRE_SLOTS
        0x01B1: "0 1 2 3 4 5 6 7",  # UOPS_EXECUTED.THREAD
        **{0xA1 | 0x100 << port: str(port) for port in range(8)},  # UOPS_DISPATCHED_PORT
        0x0108: "misses",  # DTLB_LOAD_MISSES.MISS_CAUSES_A_WALK
        0x0151: "misses",  # L1D.REPLACEMENT
    },
    generic={**_INTEL_GENERIC, _L1D_MISSES: 0x151, _L1I_MISSES: 0x283, _DTLB_MISSES: 0x108},
    fixed=(0x3C, 0xC0),
)

GOLDEN_COVE = Pmu(
    counters=8,
    counts_ports=True,
    events={
        **_INTEL,
        **_INTEL_LOADS,
        0x01AE: "slots",  # UOPS_ISSUED.ANY
        0x02C2: "slots",  # UOPS_RETIRED.SLOTS
        0x01B1: "0 1 2 3 4 5 6 7 8 9 A B",  # UOPS_EXECUTED.THREAD
        # UOPS_DISPATCHED. The third load port is A, and the fifth integer port B.
        0x01B2: "0",
        0x02B2: "1",
        0x04B2: "2 3 A",
        0x10B2: "4 9",
        0x20B2: "5 B",
        0x40B2: "6",
        0x80B2: "7 8",
        0x0E12: "misses",  # DTLB_LOAD_MISSES.WALK_COMPLETED
    },
    generic={**_INTEL_GENERIC, _L1D_MISSES: 0x8D1, _L1I_MISSES: 0xE124, _DTLB_MISSES: 0xE12},
    fixed=(0x3C, 0xC0),
    low_only=(*range(0x01, 0x2E), *range(0x40, 0x90), *range(0xD0, 0xE0)),
)

GRACEMONT = Pmu(
    counters=6,
    events={
        **_INTEL,
        0x81D0: "loads load_stores",
        0x82D0: "stores load_stores",
        0x0E: "slots",
        0xC2: "slots",
    },
    generic={**_INTEL_GENERIC, _L1I_MISSES: 0x280, _DTLB_MISSES: 0xE08, _ITLB_MISSES: 0x481},
    fixed=(0x3C, 0xC0),
)


def _unit_masks(event: int, bits: dict[int, str], mode: int = 0) -> dict[int, str]:
    """Each combination of the bits counts the sum."""
    masks = range(1, 2 * max(bits))
    return {event | (mode | mask) << 8: " ".join(bits[bit] for bit in bits if bit & mask) for mask in masks}


_DISPATCHED = {0x04: "vector_slots", 0x08: "slots -vector_slots"}
ZEN3 = Pmu(
    counters=6,
    events={
        0x76: "cycles",
        0xC0: "instructions",
        0xC2: "branches",
        0xC3: "mispredictions",
        0xC1: "slots",  # ExRetOps: macro-ops
        0xD4: "divisions",  # ExDivCount
        **_unit_masks(0x29, {0x01: "loads", 0x02: "stores", 0x04: "load_stores"}),  # LsDispatch
        # DeDisOpsFromDecoder counts at dispatch, and so also what needs no pipe.
        **_unit_masks(0xAB, _DISPATCHED),
        **_unit_masks(0xAB, _DISPATCHED, mode=0x80),
        **_unit_masks(0x00, {0x01: "A", 0x02: "B", 0x04: "C", 0x08: "D"}),  # FpuPipeAssignment
        0xC860: "misses",
        0xF045: "misses",
    },
    generic={
        _CYCLES: 0x76,
        _INSTRUCTIONS: 0xC0,
        _BRANCHES: 0xC2,
        _BRANCH_MISSES: 0xC3,
        _L1D_MISSES: 0xC860,
        _L1I_MISSES: 0x81,
        _DTLB_MISSES: 0xF045,
        _ITLB_MISSES: 0xFF85,
    },
)

NEOVERSE_V2 = Pmu(
    counters=6,
    events={
        0x11: "cycles",
        0x08: "instructions",
        0x1B: "instructions",
        0x21: "branches",
        0x10: "mispredictions",
        0x22: "mispredictions",
        0x3A: "slots",
        0x3B: "slots",  # OP_RETIRED and OP_SPEC
        0x70: "loads load_stores",
        0x71: "stores load_stores",  # LD_SPEC and ST_SPEC
        0x03: "misses",
        0x05: "misses",
        0x34: "misses",
        0x42: "misses",
    },
    generic={_CYCLES: 0x11, _INSTRUCTIONS: 0x08, _BRANCHES: 0x21, _BRANCH_MISSES: 0x10, _L1D_MISSES: 0x03},
    fixed=(0x11,),
    bits=64,
    allows_rdpmc=False,  # kernel.perf_user_access is 0 unless somebody sets it
)
