"""Judged values in groups that every edit of a model treats alike, and their verdicts after an edit."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial

from pyexegesis.analysis.assessment import Assessment
from pyexegesis.analysis.causes.edited import EditedModel, Editor
from pyexegesis.analysis.checks import Check, error_of
from pyexegesis.analysis.fitting.definitions import Definitions, Line, Operands
from pyexegesis.analysis.fitting.edit import Edit
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.analysis.tolerance import path_verdict, reading_verdict
from pyexegesis.analysis.verdicts.counted import Modelled
from pyexegesis.analysis.verdicts.cycles import judge_throughput
from pyexegesis.analysis.verdicts.paths import latency_of, offset_of
from pyexegesis.analysis.verdicts.port_names import naming_of
from pyexegesis.analysis.verdicts.uops import with_ports
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.observation import Ports
from pyexegesis.isa import Instruction, Opcode
from pyexegesis.model import arithmetic
from pyexegesis.model.model import Model, Prediction, def_index, use_index
from pyexegesis.model.processor import Processor
from pyexegesis.model.types import Variant

_STEPS_PER_DOUBLING = 50  # values within 1.4% of each other are alike: a seventh of the tolerance


@dataclass(slots=True, eq=False)
class Values:
    """Checks of one class that have the same path, verdict and value. The first stands for all."""

    opcode: Opcode
    prediction: Prediction
    operands: Operands
    write: int | None  # of a latency: its def index, if it has one
    use: int | None  # and its use index
    is_address: bool
    advances: tuple[int, ...]  # by use index
    ports: object  # equal for ports that were measured alike
    checks: list[Check] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)  # that it depends on; first the one with most of it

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
    def advance(self) -> int:
        return self.advances[self.use] if self.use is not None and self.use < len(self.advances) else 0

    def find_lines(self, definitions: Definitions) -> None:
        check, operands, old = self.check, self.operands.writes, definitions.old_writes
        if check.key.mode == "latency":
            longest = max(operands, key=lambda steps: sum(old[each].latency for each in steps), default=())
            steps = operands[self.write] if self.write is not None and self.write < len(operands) else longest
            self.lines = sorted(steps, key=lambda each: -old[each].latency)
        elif check.key.is_uop_count:
            self.lines = sorted(self.operands.lines, key=lambda each: -old[each].uops)
        else:
            held = self.prediction.resources
            self.lines = sorted(
                self.operands.lines,
                key=lambda each: -max([held.get(name, 0) for name, _ in old[each].cycles], default=0),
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

    def __init__(self, editor: Editor, processor: Processor) -> None:
        self._editor, self._processor = editor, processor
        self._ports: dict[object, bool] = {}  # the editor keeps alive the resources whose ids are in its keys
        self._reference = lru_cache(maxsize=2048)(partial(latency_of, isa=editor.fit.isa))
        self._naming = cache(self._naming_model)

    def _naming_model(self, resources: frozenset[str]) -> Model:
        """Sets of ports are matched to resources by many opcodes, so only new ones are worth a new match."""
        return self._editor.edited(Edit(resources=resources)) if resources else self._editor.fit.model

    def differs(self, values: Values, edited: EditedModel) -> bool:
        return self.outcome(values, edited)[0]

    def error(self, values: Values, edited: EditedModel) -> float:
        differs, model = self.outcome(values, edited)
        return error_of(values.measured, model) if differs else 0.0

    def outcome(self, values: Values, edited: EditedModel) -> tuple[bool, float]:
        """Whether it differs, and the model's value."""
        check, before = values.check, values.prediction
        after, model = edited.edited(before, values.opcode.name), check.model or 0
        offset = self._offset(check, edited)
        if after is before and offset == check.offset:
            return values.differs, model
        if check.key.is_port:
            if after.demands == before.demands and edited.resized.changed.isdisjoint(after.resources):
                return values.differs, model
            return self._ports_differ(values, after, edited), model
        if check.key.mode == "latency":
            model += values.latency(after) - values.latency(before)
        elif check.key.mode == "uops":
            model += after.uops - before.uops
        else:
            model = judge_throughput(check.observation, after, edited).model or 0
        if math.isclose(model, check.model or 0) and offset == check.offset:
            return values.differs, model
        if path := check.path:
            verdict = path_verdict(
                check.value, path.short_chain, offset, model, check.uncertainty, check.bound
            )
        else:
            verdict = reading_verdict(check.observation, check.value, model, check.uncertainty, check.bound)
        # It is set against the value as it was compared before.
        return verdict == "differs", model + (offset or 0) - (check.offset or 0)

    def moves_reference(self, names: tuple[str, ...], edited: EditedModel) -> bool:
        """Whether it changes the latency of these opcodes, from which some paths are measured."""
        return self._reference(names, edited) != self._reference(names, self._editor.fit.model)

    def _offset(self, check: Check, edited: EditedModel) -> float | None:
        path = check.path
        if (
            check.offset is None
            or not path
            or not path.reference
            or not self.moves_reference(path.reference, edited)
        ):
            return check.offset
        return offset_of(path, self._reference(path.reference, edited))

    def _ports_differ(self, values: Values, after: Prediction, edited: EditedModel) -> bool:
        seen, model = values.check.observation, self._naming(edited.edit.resources)
        key = values.ports, id(after.resources), model
        if key not in self._ports:
            naming = naming_of(seen.ports, model, self._processor)
            modelled = Modelled(after.pressure, after.demands, values.opcode.traits)
            said = with_ports(Assessment(), seen, modelled, model, naming, after.resources)
            self._ports[key] = said.verdict == "differs"
        return self._ports[key]


def grouped(checks: Iterable[Check], fit: Fit) -> list[Values]:
    """Of opcodes' checks. Those of which the model predicts nothing are left out."""
    isa, model, definitions, places = fit.isa, fit.model, fit.definitions, fit.models.opcode_locations

    @lru_cache(maxsize=1)  # an opcode's checks come together
    def fixed(name: str) -> tuple[Opcode, Prediction | None, int]:
        opcode, rule = isa.opcode(name), model.rule(name)
        found = None if rule and isinstance(rule.tree, Variant) else model.predict(Instruction(opcode))
        return opcode, found if isinstance(found, Prediction) else None, id(fit.moved.get(name))

    groups: dict[object, Values] = {}
    alike: dict[object, object] = {}
    for check in checks:
        name, path, seen = check.key.subject, check.path, check.observation
        if name not in isa:
            continue
        opcode, prediction, override = fixed(name)
        if prediction is None:
            text = (path and path.instruction) or next(iter(seen.instructions), "")
            found = model.predict(isa.parse_instruction(text) if text else example_instruction(opcode, isa))
            if not isinstance(found, Prediction):
                continue
            prediction = found
        ends = _ends(opcode, path.source, path.destination) if path else (None, None, False)
        key: tuple[object, ...] = id(prediction), override, check.key.mode, check.verdict, check.model, ends
        if ports := check.key.is_port and _alike(seen.ports):
            ports = alike.setdefault(ports, ports)
            key += check.name, ports
        else:
            key += (
                _step(check.value - (check.offset or 0)),
                check.bound == "exact" or check.offset is not None,
            )
            key += (
                (path.short_chain, path.kind, path.reference, "load" in opcode.traits and places.get(name))
                if path
                else ()
            )
        if key not in groups:
            operands = definitions.operands(prediction.entry)
            advances = tuple([definitions.old_reads[each] for each in operands.reads])
            groups[key] = Values(opcode, prediction, operands, *ends, advances, ports)
        groups[key].checks.append(check)
    for each in groups.values():
        each.find_lines(definitions)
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


def _ends(opcode: Opcode, source: str, destination: str) -> tuple[int | None, int | None, bool]:
    """A path's def index and use index, and whether it starts at an address."""
    try:
        write = None if destination == "memory" else def_index(opcode, destination)
        use = None if source == "memory" else use_index(opcode, source)
    except (ValueError, IndexError):
        return None, None, False
    return write, use, source.endswith((".base", ".index"))
