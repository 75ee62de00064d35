"""The values of a class without variants: the sum of its writes, and its read advances."""

from collections.abc import Iterable
from itertools import chain, repeat, takewhile

from pyexegesis.model.types import Invalid, ReadAdvance, ResourceUse, SchedClass, WriteLatency
from pyexegesis.tablegen.operands import Selection, Steps, WriteTable, flatten
from pyexegesis.tablegen.problems import Fault
from pyexegesis.tablegen.records import Record
from pyexegesis.tablegen.resources import ResourceTable, Uses
from pyexegesis.tablegen.scope import ModelScope

# LLVM counts uops in 13 bits and marks an invalid class by setting them all.
_INVALID_UOPS = (1 << 13) - 1


class Summer:
    def __init__(
        self, scope: ModelScope, resources: ResourceTable, writes: WriteTable, advances: Iterable[Record]
    ) -> None:
        self._scope = scope
        self._resources = resources
        self._numbers = writes.numbers
        self._uses: dict[Record, Uses] = {}
        self._awaited: set[Record] = set()
        for advance in advances:
            for write in advance.records("ValidWrites"):
                self._awaited.add(write)
                if write not in self._numbers:
                    message = f"no instruction uses {write.label}; remove it from this ReadAdvance"
                    scope.report("unused-write", write, message, advance)

    def total(self, selection: Selection) -> SchedClass | Invalid:
        """Reports every fault of the selection, and not only the first."""
        faults: list[Fault] = []
        writes = [self._definitions(steps, faults) for steps in selection.writes]
        reads = [self._definitions(steps, faults) for steps in selection.reads]
        for fault in faults:
            self._scope.report_fault(fault)
        if faults:
            return Invalid(selection.name, faults[0].message)
        if not writes:
            return Invalid(selection.name, f"{self._scope.name} gives it no SchedWrite")
        uops, latencies, counted = 0, [], []
        for operand in writes:
            supported = _before_unsupported(operand)
            counted += supported
            uops += sum(each.integer("NumMicroOps") for each in supported)
            if len(supported) < len(operand):
                # A later operand's uops wrap this mark round, and LLVM then takes the class as valid.
                uops = _INVALID_UOPS
            last = operand[-1][0]
            number = self._numbers.get(last, 0) if last in self._awaited else 0
            latencies.append(WriteLatency(sum(each.integer("Latency") for each in supported), number))
        if uops & _INVALID_UOPS == _INVALID_UOPS or any(len(_before_unsupported(r)) < len(r) for r in reads):
            marked = [
                step for each in writes + reads for step, definition in each if definition.flag("Unsupported")
            ]
            cause = f"marks {marked[0].label} as unsupported" if marked else "gives no uop count"
            return Invalid(selection.name, f"{self._scope.name} {cause}")
        return SchedClass(
            name=selection.name,
            uops=uops & _INVALID_UOPS,
            writes=tuple(latencies),
            uses=self._merged_uses(counted),
            advances=tuple(
                advance
                for index, read in enumerate(reads)
                for _, each in read
                for advance in self._advances(index, each)
            ),
            begin_group=any(each.flag("BeginGroup") or each.flag("SingleIssue") for each in counted),
            end_group=any(each.flag("EndGroup") or each.flag("SingleIssue") for each in counted),
            retire_out_of_order=any(each.flag("RetireOOO") for each in counted),
            declared=tuple(dict.fromkeys(name for each in counted for name in self._uses[each].declared)),
        )

    def _definitions(self, steps: Steps, faults: list[Fault]) -> list[tuple[Record, Record]]:
        """Each plain read or write of one operand, with its WriteRes or ReadAdvance."""
        found = []
        if steps[0].is_a("SchedWrite"):
            steps = tuple(plain for step in steps for plain in flatten(step, self._scope.alias))
        elif len(steps) > 1:
            raise Fault(
                "bad-sequence", steps[0], "a SchedReadVariant selects several reads; make it Variadic"
            )
        for step in steps:
            try:
                if definition := self._scope.definition(step):
                    if definition not in self._uses:
                        self._uses[definition] = (
                            Uses() if definition.flag("Unsupported") else self._resources.uses(definition)
                        )
                    found.append((step, definition))
            except Fault as fault:
                faults.append(fault)
        return found

    def _merged_uses(self, writes: Iterable[Record]) -> tuple[ResourceUse, ...]:
        """Writes that share a resource hold it one after another."""
        merged: dict[str, ResourceUse] = {}
        for write in writes:
            for use in self._uses[write].entries:
                first = merged.get(use.resource)
                merged[use.resource] = first._replace(release=first.release + use.release) if first else use
        return tuple(sorted(merged.values(), key=lambda use: self._resources.order[use.resource]))

    def _advances(self, index: int, advance: Record) -> list[ReadAdvance]:
        cycles = advance.integer("Cycles")
        producers = advance.records("ValidWrites")
        if not producers:
            return [ReadAdvance(index, 0, cycles)]
        tuned = zip(producers, chain(advance.integers("CycleTunables"), repeat(0)), strict=False)
        return sorted(
            ReadAdvance(index, self._numbers[write], cycles + extra)
            for write, extra in tuned
            if write in self._numbers
        )


def _before_unsupported(operand: list[tuple[Record, Record]]) -> list[Record]:
    return list(
        takewhile(
            lambda definition: not definition.flag("Unsupported"), (definition for _, definition in operand)
        )
    )
