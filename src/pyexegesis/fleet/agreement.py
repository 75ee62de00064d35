"""Machines of one CPU type must read the same values before a sweep is split among them."""

from collections.abc import Iterable, Mapping
from statistics import median_low

from pyexegesis.analysis.checks import Result, apart
from pyexegesis.analysis.ranking import per_million
from pyexegesis.core.keys import Key
from pyexegesis.isa import ArchName
from pyexegesis.measure.tasks import OpcodeTask

# In fresh processes, since a few instructions keep one of two speeds for the life of a process.
SAMPLE_RUNS = 3
# Enough to show a machine that is broadly off, in under a second.
_SAMPLE_OPCODES = 80
# Sound machines differ by chance in a value or two, so it takes this share of them, and this many.
_MOST_APART_SHARE, _FEWEST_APART = 0.03, 4

Readings = dict[Key, float]


def sample_tasks(arch: ArchName) -> list[OpcodeTask]:
    """The opcodes that compilers emit most."""
    shares = per_million(arch)
    commonest = sorted(shares, key=shares.__getitem__)[-_SAMPLE_OPCODES:]
    return [OpcodeTask(name, mode) for name in commonest for mode in ("latency", "inverse_throughput")]


def readings_of(records: Iterable[Result]) -> Readings:
    """Values that settled, and were the same in every run."""
    values: dict[Key, list[float]] = {}
    for record in records:
        for check in record.checks:
            values.setdefault(check.key, []).append(check.value)
    return {key: median_low(each) for key, each in values.items() if len(each) > 1 and not _differ(*each)}


def outliers(machines: Mapping[str, Readings]) -> dict[str, str]:
    """The machines that disagree with the others, each with the evidence.

    The median decides. Where the vote is tied it is the lower value, since faults add time.
    """
    usual = {
        key: median_low([readings[key] for readings in machines.values() if key in readings])
        for key in {key for readings in machines.values() for key in readings}
    }
    odd = {
        name: [key for key, value in readings.items() if _differ(value, usual[key])]
        for name, readings in machines.items()
    }
    soundest = min(
        sorted(machines), key=lambda name: len(odd[name]) / max(len(machines[name]), 1), default=None
    )
    found = {}
    for name, keys in odd.items():
        readings = machines[name]
        if name != soundest and len(keys) >= max(_FEWEST_APART, _MOST_APART_SHARE * len(readings)):
            cpu, opcode, mode, _ = worst = max(keys, key=lambda key: abs(readings[key] - usual[key]))
            found[name] = (
                f"it disagrees with the other {cpu} machines on {len(keys)} of {len(readings)} sample values "
                f"(the {mode} of {opcode} is {readings[worst]:.2f}, against {usual[worst]:.2f})"
            )
    return found


def _differ(*values: float) -> bool:
    return apart(min(values), max(values), 0.0)
