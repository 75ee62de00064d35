"""What an edit does to the model's error on measured blocks and loops."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import starmap

from pyexegesis.analysis.causes.edited import EditedModel
from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.code_error import relative_error
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.analysis.verdicts.snippets import instructions_of
from pyexegesis.model.model import Model, Prediction
from pyexegesis.model.sequence import steady_state
from pyexegesis.tables import InstructionSet


class Code:
    def __init__(self, checks: Sequence[Check], model: Model, isa: InstructionSet) -> None:
        self.checks, self._model, self._isa = checks, model, isa
        self._unedited: dict[int, float] = {}
        self._instructions = [instructions_of(check.observation, isa) for check in checks]
        self._predictions: dict[tuple[int, str], Prediction] = {}
        self._users: dict[tuple[int, str], set[int]] = defaultdict(set)
        for at, instructions in enumerate(self._instructions):
            for each in instructions:
                if isinstance(prediction := model.predict(each), Prediction):
                    self._predictions[id(prediction), each.opcode.name] = prediction
                    self._users[id(prediction), each.opcode.name].add(at)

    def cycles(self, edited: EditedModel) -> dict[int, float]:
        """The predictions that the edit may move, by the position of each piece."""
        touched: set[int] = set()
        for key, before in self._predictions.items():
            if edited.edited(before, key[1]) is not before:
                touched |= self._users[key]
        return {at: steady_state(edited, self._instructions[at], self._isa).cycles for at in sorted(touched)}

    def gain(self, at: int, cycles: float) -> float:
        """A saved prediction may be another release's, so both sides are predicted here."""
        if at not in self._unedited:
            self._unedited[at] = steady_state(self._model, self._instructions[at], self._isa).cycles
        return relative_error(self.checks[at], self._unedited[at]) - relative_error(self.checks[at], cycles)

    def mean_gain(self, cycles: Mapping[int, float]) -> float | None:
        return sum(starmap(self.gain, cycles.items())) / len(self.checks) if self.checks else None

    def differs(self, at: int, cycles: float) -> bool:
        check = self.checks[at]
        return verdict_of(check.value, cycles, check.uncertainty, check.bound) == "differs"
