"""The simulator of pipeline.c, which is compiled on first use: in Python a sweep would take hours."""

import ctypes
import struct
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rehearsal.core import PORTS, UNITS, Core

Flag = IntFlag("Flag", "TAKEN SLOT LOAD STORE FENCE MICROCODE VECTOR BRANCH PREDICTED SHARES_ENTRY")
Operation = IntEnum("Operation", "SUM SUBTRACT AND OR XOR MULTIPLY LEFT RIGHT")
QUEUES = {"": 0, "store": 2, "integer": 3, "vector": 4, "mask": 5}
DOMAINS = ("", "int", "fp")
# The simulator counts the first itself, as fusion changes it.
TALLIES = ("slots", "instructions", "loads", "stores", "load_stores", "vector_slots", "divisions", "branches")
_REGISTERS, _MOST_TALLIES = 256, 16
_UOP = struct.Struct("qI4H14B14s10s0q")
_CORE = struct.Struct("18i")
_PACE = struct.Struct(f"{4 + len(PORTS + UNITS) + _MOST_TALLIES}d")
_numbers = {"": 0}


class Value(NamedTuple):
    """result = left OPERATION (right << shift) + constant. For an access, all but `result` is the address."""

    operation: int = 0
    result: str = ""
    left: str = ""
    right: str = ""
    shift: int = 0
    constant: int = 0
    size: int = 8
    addend: str = ""  # to a product


@dataclass
class Uop:
    ports: str = ""
    latency: int = 0
    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    flags: int = 0
    early: int = 0  # cycles by which the first of `reads` may come late
    unit: str = ""
    hold: int = 0  # cycles for which it keeps `unit`
    stall: int = 0  # cycles until the next dispatch
    domain: str = ""
    queue: str = ""
    leads: int = 0  # it fuses with a next uop whose `follows` shares a bit with this
    follows: int = 0
    value: Value = field(default_factory=Value)
    tallies: frozenset[str] = frozenset()

    def packed(self) -> bytes:
        value = self.value
        return _UOP.pack(
            (value.constant + (1 << 63)) % (1 << 64) - (1 << 63),
            _mask(self.ports),
            sum(1 << TALLIES.index(name) for name in self.tallies),
            *(self.flags, self.latency, self.stall, (PORTS + UNITS).find(self.unit), self.hold),
            *(DOMAINS.index(self.domain), QUEUES[self.queue], self.leads, self.follows, self.early),
            *(value.operation, *map(_number, value[1:4]), value.shift, min(value.size, 64)),
            _number(value.addend),
            bytes(map(_number, self.reads))[:13],
            bytes(map(_number, self.writes))[:9],
        )


class Pace(NamedTuple):
    start: float  # cycles that filling and draining the pipeline add
    counts: Mapping[str, float]  # for a trip: `cycles`, `misses`, `mispredictions`, TALLIES and ports


class _Region(ctypes.Structure):
    _fields_ = (("address", ctypes.c_uint64), ("size", ctypes.c_uint64), ("content", ctypes.c_char_p))


def _number(register: str) -> int:
    return _numbers.setdefault(register, len(_numbers))


def _mask(ports: str) -> int:
    return sum(1 << PORTS.index(port) for port in ports)


@cache
def simulator() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as directory:
        built = f"{directory}/pipeline.so"
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", built, source], check=True)
        return ctypes.CDLL(built)


def count_uops(packed: bytes) -> int:
    return len(packed) // _UOP.size


def simulate(
    core: Core,
    packed: bytes,
    width: int,
    closed_ports: str,
    values: Sequence[tuple[str, int]],
    memory: Sequence[tuple[int, bytes]],
) -> Pace:
    """A loop of the packed uops, from the registers' `values`, with a front end of that `width`."""
    registers = [core.integer_registers, core.vector_registers, core.mask_registers]
    design = _CORE.pack(
        *(width, core.taken_branches, core.retire_width, core.scheduler),
        *(core.reorder_buffer, core.load_queue, core.store_queue),
        *[max(total - held, 1) for total, held in zip(registers, core.committed_registers, strict=True)],
        *(core.deals_by_cycle, core.deals_in_turn, _mask(closed_ports), core.bypass_delay),
        *(core.store_forwarding, core.vector_store_forwarding, core.miss_cycles, core.mispredict_penalty),
    )
    start = (ctypes.c_uint64 * _REGISTERS)()
    for register, value in values:
        start[_number(register)] = value
    regions = (_Region * (len(memory) + 1))(*[(address, len(each), each) for address, each in memory if each])
    result = ctypes.create_string_buffer(_PACE.size)
    simulator().simulate(design, packed, count_uops(packed), start, regions, result)
    first, *counts = _PACE.unpack(result.raw)
    names = ("cycles", "misses", "mispredictions", *PORTS, *UNITS, *TALLIES)
    return Pace(first, dict(zip(names, counts, strict=False)))
