"""A whole scheduling class that fits all that was measured of one opcode."""

import math
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

from pyexegesis.analysis.assessment import ExpectedPort
from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.latencies import Latencies, WantedPath, fit_latencies
from pyexegesis.analysis.fitting.resources import Band, ResourceFitter, WantedUse
from pyexegesis.analysis.tolerance import RELATIVE, verdict_of
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.keys import PORT
from pyexegesis.core.observation import ObservedPath
from pyexegesis.isa import Instruction, Opcode
from pyexegesis.model import arithmetic
from pyexegesis.model.model import Model, Prediction, def_count, def_index, use_index
from pyexegesis.model.types import Resource, SchedClass
from pyexegesis.tables import InstructionSet

# A chain this fast shows only how quickly copies can be renamed.
_NO_LATENCY_BELOW = 0.75
# An upper bound is rounded down, unless noise alone can have put it below the next whole number.
_NEARLY_WHOLE = 0.2
_ROUNDING = 1e-9  # a sum of loads may miss the model's own value by this


class ClassValues(NamedTuple):
    """What a list of SchedWriteRes and SchedReadAdvance declares."""

    writes: tuple[int, ...]  # latencies, by def index
    advances: tuple[int, ...]  # by use index
    uops: int
    cycles: tuple[tuple[str, int], ...]
    flags: tuple[str, ...] = ()  # such as BeginGroup
    new_resources: tuple[Resource, ...] = ()
    remarks: tuple[str, ...] = ()  # what does not fit, or is lost


class Fitter:
    def __init__(self, model: Model, isa: InstructionSet) -> None:
        self.model = model
        self._isa = isa
        self._resources = ResourceFitter(model)
        self._spellings = {name.lower(): name for name in model.resources}
        self.values_of = cache(self._values_of)

    def _values_of(self, entry: SchedClass) -> ClassValues:
        """The class as it is."""
        uses = range(max([advance.use_index + 1 for advance in entry.advances], default=0))
        flags = {
            "BeginGroup": entry.begin_group,
            "EndGroup": entry.end_group,
            "RetireOOO": entry.retire_out_of_order,
        }
        lost = {
            "its ReadAdvances for particular writes": any(advance.write_id for advance in entry.advances),
            "its AcquireAtCycles": any(use.acquire for use in entry.uses),
        }
        return ClassValues(
            tuple(write.cycles for write in entry.writes) or (0,),
            _trimmed([arithmetic.read_advance(entry, use, 0) for use in uses]),
            entry.uops,
            self._resources.declared(entry),
            tuple(name for name, is_set in flags.items() if is_set),
            remarks=tuple(f"Carry over {what} by hand." for what, has in lost.items() if has),
        )

    def fit(self, opcode: Opcode, checks: Iterable[Check]) -> dict[int | None, ClassValues]:
        """New values for each class that was measured, by its id; under None where the model has none."""
        by_class: dict[int | None, tuple[SchedClass, list[Check]]] = {}
        for check in checks:
            prediction = self.model.predict(self._instruction(opcode, check))
            if isinstance(prediction, Prediction):
                by_class.setdefault(id(prediction.entry), (prediction.entry, []))[1].append(check)
            elif not prediction.opaque:
                by_class.setdefault(None, (self.model.assume(opcode).entry, []))[1].append(check)
        return {
            number: self._fitted(opcode, self.values_of(entry), own, is_blank=number is None)
            for number, (entry, own) in by_class.items()
            if number is None or any(check.verdict == "differs" for check in own)
        }

    def _instruction(self, opcode: Opcode, check: Check) -> Instruction:
        text = (check.path and check.path.instruction) or "".join(check.observation.instructions[:1])
        isa = self._isa
        return isa.parse_instruction(text) if text else example_instruction(opcode, isa)

    def _fitted(
        self, opcode: Opcode, values: ClassValues, checks: Sequence[Check], is_blank: bool
    ) -> ClassValues:
        if is_blank:
            checks = [check._replace(verdict="differs") for check in checks]
        # What differed only once is on the edge: the model's value may stay, but must not move away.
        checks = [check._replace(verdict="agrees") if _is_borderline(check) else check for check in checks]
        # What the model was not judged on may still bound it.
        checks = [
            check for check in checks if check.verdict in ("agrees", "differs") or check.bound == "upper"
        ]
        values = _with_latencies(opcode, values, [check for check in checks if check.key.mode == "latency"])
        return self._with_resources(values, [check for check in checks if check.key.mode != "latency"])

    def _with_resources(self, values: ClassValues, checks: Sequence[Check]) -> ClassValues:
        if not any(check.verdict == "differs" for check in checks):
            return values
        rate = next((check for check in checks if check.key.mode == "inverse_throughput"), None)
        count = next(
            (check for check in checks if check.key.is_uop_count and check.verdict != "inconclusive"),
            None,
        )
        ports = [
            (self._spellings[name], check)
            for check in chain.from_iterable(map(_by_resource, checks))
            if check.key.path and (name := check.model_key.path.removeprefix(PORT).lower()) in self._spellings
        ]
        width, uops, remarks = self.model.issue_width, values.uops, list(values.remarks)
        if count and count.verdict == "differs":
            uops = _whole(count)
        elif rate and not count:
            uops = min(uops, max(math.floor(rate.value * width * (1 + RELATIVE)), 1))
        if rate and verdict_of(rate.value, uops / width, rate.uncertainty, "upper") == "differs":
            remarks.append(f"This rate needs an IssueWidth above {width}.")
        wanted = WantedUse(
            rate and _band(rate),
            tuple((name, _band(check)) for name, check in ports),
            any(check.observation.are_ports_sets for _, check in ports),
            uops,
        )
        usage = self._resources.fit(values.cycles, wanted)
        if not usage.fits_ports:
            remarks.append("No use of the model's resources gives both the measured ports and this rate.")
        elif not ports and dict(usage.cycles).keys() - dict(values.cycles).keys() and not usage.new_resources:
            remarks.append("No ports were measured, so the resources are chosen for the rate alone.")
        return values._replace(
            uops=uops, cycles=usage.cycles, new_resources=usage.new_resources, remarks=tuple(remarks)
        )


def _with_latencies(opcode: Opcode, values: ClassValues, checks: Sequence[Check]) -> ClassValues:
    if not any(check.verdict == "differs" for check in checks):
        return values
    checks = [check.as_compared() for check in checks if not check.path or _is_modelled(check.path)]
    # llvm-exegesis does not say which path it timed, and LLVM lists no operand for a register stack.
    whole = [check for check in checks if not _ends(opcode, check) and check.verdict != "inconclusive"]
    if any(check.verdict == "differs" for check in whole):
        latency = _whole(max(whole, key=lambda check: (check.bound == "exact", check.value)))
        unfitted = [c.key.path for c in whole if verdict_of(c.value, latency, None, c.bound) == "differs"]
        return _remarking(values._replace(writes=(latency,)), unfitted)
    defs = def_count(opcode) + len(opcode.implicit_writes)
    uses = len(opcode.operands) - def_count(opcode) + len(opcode.implicit_reads)
    start = Latencies(
        (*values.writes, *[max(values.writes)] * (defs - len(values.writes))),
        (*values.advances, *[0] * (uses - len(values.advances))),
    )
    paths = {check.key.path: wanted for check in checks if (wanted := _wanted_path(opcode, check, start))}
    fit = fit_latencies(start, tuple(paths.values()))
    writes = list(fit.writes)
    # A result that was not measured follows the longest that was, if it did so before.
    measured = {path.write for path in paths.values()}
    for index in set(range(len(writes))) - measured if measured else ():
        if start.writes[index] == max(start.writes):
            writes[index] = max(writes[each] for each in measured)
    while len(writes) > len(values.writes) and writes[-1] == max(writes[:-1]):
        writes.pop()
    unfitted = [name for name, path in paths.items() if fit.of(path) not in path.fitting]
    return _remarking(values._replace(writes=tuple(writes), advances=_trimmed(fit.advances)), unfitted)


def _remarking(values: ClassValues, unfitted: Sequence[str]) -> ClassValues:
    remark = f"No whole latencies and read advances fit {', '.join(unfitted) or 'the value'} as well."
    return values._replace(remarks=(*values.remarks, remark)) if unfitted else values


def _by_resource(check: Check) -> list[Check]:
    """The one check of an opcode's ports, as a check for each resource whose cycles the ports tell."""
    if not check.key.is_port_usage:
        return [check]
    seen, said = check.observation, check.assessment
    if seen.are_ports_sets:
        named = {
            said.port_names[name]: uops for name, uops in seen.port_uops.items() if name in said.port_names
        }
        ports = {name: ExpectedPort(uops, None, "differs") for name, uops in named.items()}
        # A set that no resource fits is left to the throughput, with the resources that stand in for it.
        is_whole = len(named) == len(seen.port_uops)
        ports = {name: each for name, each in said.resources.items() if is_whole or each.value} | ports
    else:
        ports = dict(said.ports)
    return [
        check._replace(name=PORT + name, value=value, model=model, verdict=verdict)
        for name, (value, model, verdict) in ports.items()
        if verdict in ("agrees", "differs")
    ]


def _is_borderline(check: Check) -> bool:
    return check.attempts > 1 and check.verdict == "inconclusive" and check.bound == "exact"


def _is_modelled(path: ObservedPath) -> bool:
    is_through_memory = "memory" in (path.source, path.destination)
    return path.case != "fast" and path.kind != "false_dependency" and not is_through_memory


def _ends(opcode: Opcode, check: Check) -> tuple[int, int] | None:
    """The use and def indices of its path."""
    try:
        return check.path and (
            use_index(opcode, check.path.source),
            def_index(opcode, check.path.destination),
        )
    except (ValueError, IndexError):
        return None


def _wanted_path(opcode: Opcode, check: Check, start: Latencies) -> WantedPath | None:
    if (indices := _ends(opcode, check)) is None:
        return None
    ends = WantedPath(*indices, 0, range(0))
    present, best = start.of(ends), _whole(check)
    if check.bound == "upper":
        return ends._replace(
            best=min(present, best),
            fitting=range(max(best, 0 if check.verdict == "differs" else present) + 1),
        )
    fitting = _fitting_values(round(check.value, 1)) | ({0} if best == 0 else set())
    if check.verdict == "differs":
        return ends._replace(best=best, fitting=fitting - {present} | ({best} & fitting))
    return ends._replace(best=present, fitting=fitting | {present})


@lru_cache(maxsize=1024)
def _fitting_values(value: float) -> frozenset[int]:
    """The nearest whole value if it agrees, and others only if they agree by a good margin."""
    near = range(math.ceil(value * (1 - RELATIVE / 2)), math.floor(value * (1 + RELATIVE / 2)) + 1)
    return frozenset(whole for whole in (*near, round(value)) if verdict_of(value, whole) == "agrees")


def _whole(check: Check) -> int:
    if check.key.mode == "latency" and check.value < _NO_LATENCY_BELOW:
        return 0
    return math.floor(check.value + (_NEARLY_WHOLE if check.bound == "upper" else 0.5))


def _band(check: Check) -> Band:
    """A model's value that agreed stays good enough."""
    band = Band.around(check.value, check.bound == "upper")
    if check.verdict == "agrees" and check.model is not None:
        return band._replace(
            low=min(band.low, check.model - _ROUNDING), high=max(band.high, check.model + _ROUNDING)
        )
    return band


def _trimmed(advances: Sequence[int]) -> tuple[int, ...]:
    last = max([index for index, cycles in enumerate(advances) if cycles], default=-1)
    return tuple(advances[: last + 1])
