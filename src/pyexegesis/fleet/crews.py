"""For each CPU type, the workers that are fit to share its sweep."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from pyexegesis.core.files import StrPath
from pyexegesis.core.findings import Machine
from pyexegesis.core.measurement import Measurement
from pyexegesis.core.target_ids import TargetId, compatible, parse
from pyexegesis.errors import InputError, PyexegesisError, Warn
from pyexegesis.fleet import bench, twins
from pyexegesis.fleet.absences import ORIGIN
from pyexegesis.fleet.bench import Announcement, Order, Readiness
from pyexegesis.fleet.roster import Roster
from pyexegesis.measure.session import Task
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.tables import load_isa

Addresses = tuple[str, ...]


class _Kind(NamedTuple):
    """What must be equal, beyond the target ID, for two workers' records to stand for each other's."""

    is_performance_core: bool
    has_counters: bool

    @classmethod
    def of(cls, ready: Readiness) -> "_Kind":
        return cls(not ready.is_efficiency_core, ready.meter == "counters")


class Crew:
    """With no `--cpu` in the order, its processor is what its first workers say that they are."""

    def __init__(self, target: TargetId, order: Order, model: StrPath | None, warn: Warn) -> None:
        self.order = order._replace(key=bench.new_name())
        self.processor = resolve(order.cpu, order.arch, model) if order.cpu else None
        self.machines: dict[str, Machine] = {}
        self.refusals: dict[str, PyexegesisError] = {}  # by machine
        self.is_discredited = False  # a machine that may have had work has been outvoted since
        self.tickets: dict[str, str] = {}  # of its members, present or not, by address
        self.target, self._model, self._warn = target, model, warn
        self._members: dict[str, Readiness] = {}
        self._asked: set[str] = set()
        self._kind: _Kind | None = None
        self._samples: dict[str, twins.Readings] = {}

    def accepts(self, worker: Announcement) -> bool:
        own = parse(worker.target)
        # A user's model may spell a CPU's name in another case.
        return compatible(
            self.target._replace(processor=self.target.processor.lower()),
            own._replace(processor=own.processor.lower()),
        )

    def members(self, roster: Roster) -> Addresses:
        return tuple(address for address in self._members if address in roster.workers)

    def admit(self, roster: Roster) -> None:
        """Look at the workers that have come since the last time."""
        new = {address: roster.workers[address] for address in sorted(roster.workers.keys() - self._asked)}
        self._asked.update(new)
        calls = {
            address: roster.submit([address], bench.prepare, self.order, worker.release, worker.name)
            for address, worker in new.items()
            if self.accepts(worker)
        }
        ready: dict[str, Readiness] = {}
        for address, answer in roster.gather(calls).items():
            if isinstance(answer, PyexegesisError):
                self.refusals[new[address].name] = answer
            elif answer is not None:
                ready[address] = answer
        if not ready:
            if calls and self.processor is None:
                # The type is known, so its lack of workers is an error. A user's model may not list it.
                with suppress(InputError):
                    self.processor = resolve(str(self.target), self.order.arch, self._model)
            return
        self._kind = self._kind or max(map(_Kind.of, ready.values()))
        elders = set(self._members)
        for address, answer in ready.items():
            answer.machine.metadata[ORIGIN] = roster.origin(new[address].ticket)
            self._enlist(address, answer)
        if self.processor is None:
            first = next(iter(ready.values()))
            features = frozenset().union(*(each.features for each in ready.values()))
            self.processor = Processor(parse(first.machine.cpu), first.arch, features, self._model)
        self._compare_twins(roster)
        self.is_discredited |= not elders <= self._members.keys()
        self.tickets = {each: self.tickets.get(each) or new[each].ticket for each in self._members}

    def has_set_aside(self, name: str) -> bool:
        return name in self.machines and "set_aside" in self.machines[name].metadata

    def _enlist(self, address: str, ready: Readiness) -> None:
        assert self._kind
        name, kind = ready.machine.name, _Kind.of(ready)
        self.machines.setdefault(name, ready.machine)
        for warning in ready.warnings:
            self._warn(f"{name}: {warning}")
        if kind.is_performance_core != self._kind.is_performance_core:
            self._warn(f"a worker of {name} is set aside: its kind of core is not the others'")
        elif kind != self._kind:
            self._set_aside(name, f"its meter is the {ready.meter}, unlike the others'; try --source clock")
        elif not self.has_set_aside(name):
            self._members[address] = ready

    def _set_aside(self, name: str, reason: str) -> None:
        self.machines[name].metadata["set_aside"] = reason
        self._members = {
            address: each for address, each in self._members.items() if each.machine.name != name
        }
        self._warn(f"{name} is set aside: {reason}")

    def _compare_twins(self, roster: Roster) -> None:
        assert self.processor
        by_name: dict[str, list[str]] = {}
        for address in self.members(roster):
            by_name.setdefault(self._members[address].machine.name, []).append(address)
        # A job may have ended by the time that its twin starts.
        if len(by_name.keys() | self._samples.keys()) < 2 and not roster.connection.is_queued:
            return
        tasks, seed = twins.sample_tasks(self.processor.arch), self.order.settings.seed
        calls = {
            (name, run): roster.submit(
                by_name[name], bench.measure, self.order.key, tasks, seed + run, bench.new_name()
            )
            for name in by_name.keys() - self._samples.keys()
            for run in range(twins.SAMPLE_RUNS)
        }
        records: dict[str, list[Measurement]] = {}
        lost = set()  # such a machine is sampled again if it comes back
        for (name, _), answer in roster.gather(calls).items():
            if isinstance(answer, PyexegesisError):
                self._set_aside(name, str(answer))
            if isinstance(answer, list):
                records.setdefault(name, []).extend(answer)
            else:
                lost.add(name)
        self._samples |= {name: twins.readings_of(records[name]) for name in records.keys() - lost}
        for name, reason in sorted(twins.dissenters(self._samples).items()):
            self._set_aside(name, reason)

    def route(self, tasks: Iterable[Task]) -> dict[frozenset[str], list[Task]]:
        """Tasks by the features that a worker needs for them.

        A hypervisor may hide a feature from one twin, which would then call its opcodes unsupported.
        """
        kinds = {each.features for each in self._members.values()}
        if len(kinds) < 2:
            return {frozenset().union(*kinds): list(tasks)}
        assert self.processor
        isa = load_isa(self.processor.arch)
        hosts = [
            Processor(self.target, self.processor.arch, features)
            for features in sorted(kinds, key=len, reverse=True)
        ]
        routed: dict[frozenset[str], list[Task]] = {}
        for task in tasks:
            able = (
                [each for each in hosts if not each.missing(isa.opcode(task.opcode))] if task.opcode else []
            )
            features = [each.features for each in able or (hosts if task.opcode else hosts[:1])]
            routed.setdefault(frozenset.intersection(*features), []).append(task)
        return routed

    def having(self, features: frozenset[str], roster: Roster) -> Addresses:
        return tuple(each for each in self.members(roster) if features <= self._members[each].features)


def report_refusals(crews: Sequence[Crew], more_may_come: bool, warn: Warn) -> None:
    """What every worker refuses is the run's error, as it would be on one machine."""
    for crew in crews:
        while crew.refusals:
            name, refusal = crew.refusals.popitem()
            is_final = isinstance(refusal, InputError) or not more_may_come
            if is_final and not any(each.machines for each in crews):
                raise refusal
            warn(f"{name} is set aside: {refusal}")
