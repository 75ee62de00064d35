"""Arguments for a model's own multiclasses that give wanted values.

No multiclass is known by name. What each parameter does is found by changing it and evaluating the result.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pyexegesis.analysis.fitting.definitions import Values
from pyexegesis.analysis.fitting.ports import shared_start
from pyexegesis.patch.source import are_alike, writes_of
from pyexegesis.patch.syntax import listed
from pyexegesis.tablegen.source.evaluation import Evaluator
from pyexegesis.tablegen.source.parser import Statement, parse

_PROBE = 7919  # no model has this value
Spell = Callable[[str, str, Any], str]
"""The text for a field's new value, given the field and the argument's present text."""


class Call:
    """A `defm` of one multiclass, with a text for every argument, whether given or not."""

    def __init__(
        self, evaluator: Evaluator, template: Statement, given: Sequence[str], place: Statement
    ) -> None:
        self._evaluator, self._place = evaluator, place
        self.template = template
        self._given = len(given)
        self._defaults = [self._text_of(evaluator.value(each.value, {})) for each in template.parameters]
        self.arguments = [*given, *self._defaults[len(given) :]]

    @staticmethod
    def _text_of(value: Any) -> str:
        return listed(value) if isinstance(value, list) else "?" if value is None else str(value)

    def fields(self, changes: Mapping[int, str]) -> list[dict[str, Any]]:
        arguments = [changes.get(at, each) for at, each in enumerate(self.arguments)]
        (statement,) = parse(f"defm : {self.template.title}<{', '.join(arguments)}>;")
        return [each.fields for each in self._evaluator.defined(statement, self._place)]

    def writes(self) -> dict[str, Values]:
        (statement,) = parse(f"defm : {self.template.title}<{', '.join(self.arguments)}>;")
        return writes_of(self._evaluator.defined(statement, self._place))

    def roles(self) -> dict[str, int]:
        """By field of the first write, the argument that it is."""
        found: dict[str, int] = {}
        for at in range(len(self.arguments)):
            for text, value in ((str(_PROBE), _PROBE), (f"[{_PROBE}]", [_PROBE])):
                for first in self.fields({at: text})[:1]:
                    found |= {field: at for field, own in first.items() if own == value}
        return found

    def give(self, wanted: Mapping[str, Values], spell: Spell) -> bool:
        """Whether there are arguments that give these writes their values."""
        roles, names = self.roles(), [each.get("WriteType") for each in self.fields({})]
        if not names or not {"ProcResources", "Latency"} <= roles.keys():
            return False
        if first := wanted.get(names[0] or ""):
            old = self.fields({})[0]
            for field, value in fields_of(first, old).items():
                if field in roles and value != old[field]:
                    self.arguments[roles[field]] = spell(field, self.arguments[roles[field]], value)
        for at in sorted(set(range(len(self.arguments))) - set(roles.values())):
            self._adjust(at, wanted)
        found = self.writes()
        return all(are_alike(found.get(name), values) for name, values in wanted.items())

    def _adjust(self, at: int, wanted: Mapping[str, Values]) -> None:
        """For a number that adds to a value of the form with a load."""
        if not self.arguments[at].lstrip("-").isdecimal():
            return
        number, before = int(self.arguments[at]), self.writes()
        self.arguments[at] = str(number + 1)
        after = self.writes()
        for name in before.keys() & after.keys() & wanted.keys():
            old, new, goal = (_numbers(each[name]) for each in (before, after, wanted))
            number += next(
                (goal[key] - old[key] for key in old if key in goal and new.get(key) == old[key] + 1), 0
            )
        self.arguments[at] = str(max(number, 0))  # a load takes nothing away

    def needed(self) -> list[str]:
        """Without the defaults at the end. Those past the usual five are named, as LLVM's style has it."""
        last = max(
            [at + 1 for at, each in enumerate(self.arguments) if each != self._defaults[at]] + [self._given]
        )
        named = set(range(len(self.arguments))) - set(self.roles().values())
        return [
            f"/*{self.template.parameters[at].name}=*/" * (at in named and at >= self._given) + each
            for at, each in enumerate(self.arguments[:last])
        ]


def _numbers(values: Values) -> dict[str, int]:
    return {" latency": values.latency, " uops": values.uops, **dict(values.cycles)}


def fields_of(values: Values, old: Mapping[str, Any]) -> dict[str, Any]:
    """Resources keep their old order, and cycles of one stay unsaid where they were."""
    order = old.get("ProcResources") or []
    cycles = values.cycles
    if {name for name, _ in cycles} == set(order):
        cycles = tuple(sorted(cycles, key=lambda each: order.index(each[0])))
    held = [count for _, count in cycles]
    is_unsaid = old.get("ReleaseAtCycles") == [] and set(held) <= {1}
    return {
        "ProcResources": [name for name, _ in cycles],
        "Latency": values.latency,
        "ReleaseAtCycles": [] if is_unsaid else held,
        "NumMicroOps": values.uops,
    }


def single_call(evaluator: Evaluator, name: str, values: Values, like: Statement, spell: Spell) -> str | None:
    """A `defm` for one write alone, of the multiclass whose name is most like that of `like`'s."""
    templates = [each for each in evaluator.templates.values() if each.kind == "multiclass"]
    templates.sort(key=lambda each: (-len(shared_start([each.title, like.base])), each.title.startswith("_")))
    for template in templates:
        call = Call(evaluator, template, [name], like)
        if (
            len(call.fields({})) == 1
            and len(call.roles()) == len(template.parameters)
            and call.give({name: values}, spell)
        ):
            return f"defm : {template.title}<{', '.join(call.arguments)}>;"
    return None
