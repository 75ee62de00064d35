"""For each type of CPU, the workers that are fit to share its sweep."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from uuid import uuid4

from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import MODES
from pyexegesis.core.target_ids import TargetId, compatible, parse
from pyexegesis.errors import InputError, PyexegesisError, Warn
from pyexegesis.fleet import agreement, supervisor
from pyexegesis.fleet.membership import ORIGIN, Membership
from pyexegesis.fleet.supervisor import Announcement, Prepared, RunConfig
from pyexegesis.measure.session import Task
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.tables import load_isa
from pyexegesis.validate.history.runs import MachineInfo

Addresses = frozenset[str]


class WorkerPool:
    """With no CPU in its `config`, its processor is what its first workers say that they are."""

    def __init__(
        self, target: TargetId, config: RunConfig, model: StrPath | None, cluster: Membership, warn: Warn
    ) -> None:
        self.target, self.run_id = target, uuid4().hex
        self.processor = resolve(config.cpu, config.arch, model) if config.cpu else None
        self.machines: dict[str, MachineInfo] = {}
        self.refusals: dict[str, PyexegesisError] = {}  # by machine
        self.is_discredited = False  # a machine that may have had work has been outvoted since
        self._config, self._model, self._cluster, self._warn = config, model, cluster, warn
        self._members: dict[str, Prepared] = {}  # by address, present or not
        self._reference: Prepared | None = None  # whose meter and kind of core all members have
        self._samples: dict[str, agreement.Readings] = {}

    def accepts(self, worker: Announcement) -> bool:
        own = parse(worker.target)
        # A user's model may spell a CPU's name in another case.
        return compatible(
            self.target._replace(processor=self.target.processor.lower()),
            own._replace(processor=own.processor.lower()),
        )

    @property
    def present(self) -> Addresses:
        return frozenset(self._members.keys() & self._cluster.workers.keys())

    @property
    def lost_launches(self) -> set[str]:
        """Those that brought members, and have none left."""
        launches = {each.launch for each in self._members.values()}
        return launches - {self._members[address].launch for address in self.present}

    def admit(self, new: Mapping[str, Announcement]) -> bool:
        """Takes in those of the new workers that are fit, and says whether its members changed."""
        cluster = self._cluster
        calls = {
            address: cluster.submit([address], supervisor.prepare, self.run_id, self._config, worker.name)
            for address, worker in new.items()
            if self.accepts(worker)
        }
        ready: dict[str, Prepared] = {}
        for address, call in calls.items():
            if isinstance(answer := cluster.answer(call), PyexegesisError):
                self.refusals[new[address].name] = answer
            elif answer is not None:
                ready[address] = answer
        if not ready:
            if calls and self.processor is None:
                # The type is known, so its lack of workers is an error. A user's model may not list it.
                with suppress(InputError):
                    self.processor = resolve(str(self.target), self._config.arch, self._model)
            return False
        best = max(ready.values(), key=lambda each: (not each.is_efficiency_core, each.meter == "counters"))
        self._reference = self._reference or best
        before = set(self._members)
        for address, answer in ready.items():
            answer.machine.metadata[ORIGIN] = cluster.origin(answer.launch)
            self._add(address, answer, self._reference)
        if self.processor is None:
            features = frozenset().union(*(each.features for each in ready.values()))
            self.processor = Processor(parse(best.machine.cpu), best.arch, features, self._model)
        self._compare_machines(self.processor)
        self.is_discredited |= not before <= self._members.keys()
        return before != self._members.keys()

    def has_set_aside(self, name: str) -> bool:
        return name in self.machines and "set_aside" in self.machines[name].metadata

    def _add(self, address: str, ready: Prepared, reference: Prepared) -> None:
        name = ready.machine.name
        self.machines.setdefault(name, ready.machine)
        for warning in ready.warnings:
            self._warn(f"{name}: {warning}")
        if ready.is_efficiency_core != reference.is_efficiency_core:
            self._warn(f"a worker of {name} is set aside: its kind of core is not the others'")
        elif ready.meter != reference.meter:
            self._set_aside(name, f"its meter is the {ready.meter}, unlike the others'; try --source clock")
        elif not self.has_set_aside(name):
            self._members[address] = ready

    def _set_aside(self, name: str, reason: str) -> None:
        self.machines[name].metadata["set_aside"] = reason
        self._members = {
            address: each for address, each in self._members.items() if each.machine.name != name
        }
        self._warn(f"{name} is set aside: {reason}")

    def _compare_machines(self, processor: Processor) -> None:
        cluster = self._cluster
        by_name: dict[str, list[str]] = {}
        for address in self.present:
            by_name.setdefault(self._members[address].machine.name, []).append(address)
        # A job may have ended by the time that the next of its type starts.
        if len(by_name.keys() | self._samples.keys()) < 2 and not cluster.connection.is_queued:
            return
        tasks, seed = agreement.sample_tasks(processor.arch), self._config.settings.seed
        calls = {
            name: [
                cluster.submit(by_name[name], supervisor.measure, self.run_id, uuid4().hex, tasks, seed + run)
                for run in range(agreement.SAMPLE_RUNS)
            ]
            for name in by_name.keys() - self._samples.keys()
        }
        for name, runs in calls.items():
            answers = list(map(cluster.answer, runs))
            if errors := [each for each in answers if isinstance(each, PyexegesisError)]:
                self._set_aside(name, str(errors[0]))
            elif None not in answers:  # a machine that was lost is sampled again if it comes back
                self._samples[name] = agreement.readings_of(record for each in answers for record in each)
        for name, reason in sorted(agreement.outliers(self._samples).items()):
            self._set_aside(name, reason)

    def route(self, tasks: Sequence[Task]) -> dict[Addresses, list[Task]]:
        """The tasks, by the workers present that can run them.

        A hypervisor may hide a feature from one machine, which would then call its opcodes unsupported.
        """
        kinds: dict[frozenset[str], set[str]] = {}
        for address, member in self._members.items():
            kinds.setdefault(member.features, set()).add(address)
        present = self.present
        if len(kinds) < 2:
            return {present: list(tasks)}
        assert self.processor
        isa = load_isa(self.processor.arch)
        hosts = [Processor(self.target, self.processor.arch, features) for features in kinds]
        routed: dict[Addresses, list[Task]] = {}
        for task in tasks:
            if task.opcode and task.mode in MODES:
                able = [each.features for each in hosts if not each.missing(isa.opcode(task.opcode))]
            else:
                able = [max(kinds, key=len)]
            addresses = present & {address for features in able or kinds for address in kinds[features]}
            routed.setdefault(addresses, []).append(task)
        return routed
