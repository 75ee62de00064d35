"""Judged values in groups that every edit of a model treats alike, and their verdicts after an edit."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache

from pyexegesis.analysis.assessment import Assessment
from pyexegesis.analysis.checks import Check, error_of
from pyexegesis.analysis.ranking import per_million
from pyexegesis.analysis.tolerance import path_verdict, verdict_of
from pyexegesis.analysis.verdicts.counted import Modelled
from pyexegesis.analysis.verdicts.cycles import judge_throughput
from pyexegesis.analysis.verdicts.port_names import naming_of
from pyexegesis.analysis.verdicts.uops import with_ports
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.observation import Ports
from pyexegesis.isa import Instruction, Opcode
from pyexegesis.model import arithmetic
from pyexegesis.model.definitions import Parts, Read, Write
from pyexegesis.model.edits import NO_READ, Edit, EditedModel, Source
from pyexegesis.model.model import Model, Prediction, def_index, use_index
from pyexegesis.model.processor import Processor
from pyexegesis.model.types import Variant
from pyexegesis.tables import load_isa

_STEPS_PER_DOUBLING = 50  # values within 1.4% of each other are alike: a seventh of the tolerance


@dataclass(slots=True, eq=False)
class Values:
    """Checks of one class that have the same path, verdict and value. The first stands for all."""

    opcode: Opcode
    prediction: Prediction
    parts: Parts
    write: int | None  # of a latency: its def index, if it has one
    use: int | None  # and its use index
    is_address: bool
    ports: object  # equal for ports that were measured alike
    checks: list[Check] = field(default_factory=list)
    weight: float = 0.0  # a check counts 1, and more by the square root of its opcode's frequency
    writes: list[Write] = field(default_factory=list)  # that it depends on; first the one with most of it

    def add(self, check: Check, weight: float) -> None:
        self.checks.append(check)
        self.weight += weight
        self.writes = self.writes or self._writes()

    @property
    def check(self) -> Check:
        return self.checks[0]

    @property
    def differs(self) -> bool:
        return self.check.verdict == "differs"

    @property
    def measured(self) -> float:
        """Where a long chain is slower than a short one, the latency is the short one's."""
        check = self.check
        short_chain = check.path and check.path.short_chain
        return (short_chain or check.value) - (check.offset or 0)

    @property
    def excess(self) -> float:
        """Of the measured value over the model's."""
        return self.measured - (self.check.model or 0)

    @property
    def read(self) -> Read:
        reads = self.parts.reads
        return reads[self.use] if self.use is not None and self.use < len(reads) else NO_READ

    def _writes(self) -> list[Write]:
        check, operands = self.check, self.parts.writes
        if check.key.mode == "latency":
            longest = max(operands, key=lambda steps: sum(each.latency for each in steps), default=())
            steps = operands[self.write] if self.write is not None and self.write < len(operands) else longest
            return sorted(steps, key=lambda each: -each.latency)
        writes = [each for steps in operands for each in steps]
        if check.key.is_uop_count:
            return sorted(writes, key=lambda each: -each.uops)
        busiest = self.prediction.resources
        return sorted(
            writes, key=lambda each: -max([busiest.get(name, 0) for name, _ in each.cycles], default=0)
        )

    def latency(self, prediction: Prediction) -> int:
        entry = prediction.entry
        cycles, write_id = arithmetic.write_of(entry, len(entry.writes) if self.write is None else self.write)
        return (
            cycles
            if self.use is None
            else max(cycles - arithmetic.read_advance(entry, self.use, write_id), 0)
        )


class Judge:
    """Verdicts under an edit. A value that the edit does not move keeps the verdict that it has."""

    def __init__(self, source: Source, processor: Processor) -> None:
        self.source, self.model, self.processor = source, source.model, processor
        self._resized: dict[frozenset[tuple[str, int]], Model] = {frozenset(): source.model}
        self._ports: dict[object, bool] = {}  # the source keeps alive the resources whose ids are in its keys

    def edited(self, edit: Edit) -> EditedModel:
        return EditedModel(self.source, edit)

    def naming_model(self, edited: EditedModel) -> Model:
        """Sets of ports are matched to resources by many opcodes, so only new sizes are worth a new match."""
        sizes = edited.edit.sizes
        key = frozenset(sizes.items())
        if key not in self._resized:
            self._resized[key] = self.edited(Edit(sizes=sizes))
        return self._resized[key]

    def differs(self, values: Values, edited: EditedModel) -> bool:
        return self.outcome(values, edited)[0]

    def error(self, values: Values, edited: EditedModel) -> float:
        differs, model = self.outcome(values, edited)
        return error_of(values.measured, model) if differs else 0.0

    def outcome(self, values: Values, edited: EditedModel) -> tuple[bool, float]:
        """Whether it differs, and the model's value."""
        check, before = values.check, values.prediction
        after, model = edited.edited(before, values.opcode.name), check.model or 0
        if after is before:
            return values.differs, model
        if check.key.is_port:
            if after.demands == before.demands and edited.edit.sizes.keys().isdisjoint(after.resources):
                return values.differs, model
            return self._ports_differ(values, after, edited), model
        if check.key.mode == "latency":
            model += values.latency(after) - values.latency(before)
        elif check.key.mode == "uops":
            model += after.uops - before.uops
        else:
            model = judge_throughput(check.observation, after, edited).model or 0
        if math.isclose(model, check.model or 0):
            return values.differs, model
        if path := check.path:
            verdict = path_verdict(
                check.value, path.short_chain, check.offset, model, check.uncertainty, check.bound
            )
        else:
            verdict = verdict_of(check.value, model, check.uncertainty, check.bound)
        return verdict == "differs", model

    def _ports_differ(self, values: Values, after: Prediction, edited: EditedModel) -> bool:
        seen, model = values.check.observation, self.naming_model(edited)
        key = values.ports, id(after.resources), model
        if key not in self._ports:
            naming = naming_of(seen.ports, model, self.processor)
            modelled = Modelled(after.pressure, after.demands, values.opcode.traits)
            said = with_ports(Assessment(), seen, modelled, model, naming, after.resources)
            self._ports[key] = said.verdict == "differs"
        return self._ports[key]


def grouped(
    checks: Iterable[Check], source: Source, processor: Processor, places: Mapping[str, str]
) -> list[Values]:
    """Of opcodes' checks. Those of which the model predicts nothing are left out."""
    isa, model, shares = load_isa(processor.arch), source.model, per_million(processor.arch)

    @cache
    def fixed(name: str) -> tuple[Opcode, Prediction | None, float]:
        opcode, rule = isa.opcode(name), model.rule(name)
        found = None if rule and isinstance(rule.tree, Variant) else model.predict(Instruction(opcode))
        return opcode, found if isinstance(found, Prediction) else None, 1 + math.sqrt(shares.get(name, 0))

    groups: dict[object, Values] = {}
    for check in checks:
        name, path, seen = check.key.subject, check.path, check.observation
        if name not in isa:
            continue
        opcode, prediction, weight = fixed(name)
        if prediction is None:
            text = (path and path.instruction) or next(iter(seen.instructions), "")
            found = model.predict(isa.parse_instruction(text) if text else example_instruction(opcode, isa))
            if not isinstance(found, Prediction):
                continue
            prediction = found
        ends = _ends(opcode, path.source, path.destination) if path else (None, None, False)
        key: tuple[object, ...] = id(prediction), check.key.mode, check.verdict, check.model, ends
        if ports := check.key.is_port and _alike(seen.ports):
            key += check.name, ports
        else:
            key += (
                _step(check.value - (check.offset or 0)),
                check.bound == "exact" or check.offset is not None,
            )
            key += (path.short_chain, path.kind, "load" in opcode.traits and places.get(name)) if path else ()
        if key not in groups:
            groups[key] = Values(opcode, prediction, source.parts(prediction), *ends, ports)
        groups[key].add(check, weight)
    return list(groups.values())


def _step(value: float) -> int:
    return round(math.log2(max(value, 1 / _STEPS_PER_DOUBLING)) * _STEPS_PER_DOUBLING)


def _alike(ports: Ports | None) -> object:
    if ports is None:
        return None
    tables = ports.uops, ports.sets, ports.confined
    rounded = [
        (each and tuple((name, round(uops, 1)) for name, uops in each.items())) or None for each in tables
    ]
    return ports.map, _step(ports.cycles or 0) // 4, *rounded


@cache
def _ends(opcode: Opcode, source: str, destination: str) -> tuple[int | None, int | None, bool]:
    """A path's def index and use index, and whether it starts at an address."""
    try:
        write = None if destination == "memory" else def_index(opcode, destination)
        use = None if source == "memory" else use_index(opcode, source)
    except (ValueError, IndexError):
        return None, None, False
    return write, use, source.endswith((".base", ".index"))
