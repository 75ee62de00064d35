"""The partition of instructions into scheduling classes, which all of a target's models share."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from pyexegesis.tablegen.instregex import NameIndex
from pyexegesis.tablegen.operands import Selection
from pyexegesis.tablegen.problems import Problems
from pyexegesis.tablegen.records import Record
from pyexegesis.tablegen.sets import expand

NO_ITINERARY = "NoItinerary"


@dataclass(eq=False)
class InstructionClass:
    name: str
    itinerary: Record
    selection: Selection  # for the models that have no InstRW for it
    instrws: dict[Record, Record] = field(default_factory=dict)  # by model
    contested: frozenset[Record] = frozenset()  # the models in which two InstRWs claim it
    size: int = 0


class Partition:
    """`classes` includes those that InstRWs have emptied: LLVM still requires values for them."""

    def __init__(
        self, instructions: Mapping[str, Record], instrws: Iterable[Record], problems: Problems
    ) -> None:
        self._instructions = instructions
        self._problems = problems
        self._index = NameIndex(list(instructions))
        declared: dict[tuple[Record, Selection], InstructionClass] = {}
        self.class_of: dict[str, InstructionClass] = {}
        for name, instruction in instructions.items():
            key = instruction.record("Itinerary"), Selection.of(instruction, "SchedRW")
            if key not in declared:
                declared[key] = InstructionClass(_declared_name(*key), *key)
            self.class_of[name] = declared[key]
        self.classes = list(declared.values())
        for instrw in instrws:
            self._apply(instrw)

    def _apply(self, instrw: Record) -> None:
        model = instrw.record("SchedModel")
        groups: dict[InstructionClass, list[str]] = {}
        for name in self._members(instrw, model):
            groups.setdefault(self.class_of[name], []).append(name)
        for old, names in groups.items():
            whole = bool(old.instrws) and old.size == len(names)
            new = old if whole else self._split(old, names)
            earlier = new.instrws.setdefault(model, instrw)
            if earlier is not instrw and (not whole or model.flag("FullInstRWOverlapCheck")):
                new.contested |= {model}
                for name in names:
                    message = f"{name} is also matched by the {earlier.mention}; keep it in only one"
                    self._problems.add(
                        model.name, "overlapping-instrw", self._instructions[name], message, instrw
                    )

    def _split(self, old: InstructionClass, names: list[str]) -> InstructionClass:
        new = InstructionClass(
            "_".join(names), old.itinerary, old.selection, dict(old.instrws), old.contested, len(names)
        )
        old.size -= len(names)
        self.classes.append(new)
        self.class_of.update(dict.fromkeys(names, new))
        return new

    def _members(self, instrw: Record, model: Record) -> list[str]:
        known = len(self._problems)
        report = partial(self._problems.add, model.name, "unmatched-instrw", instrw)

        def matching(pattern: str) -> list[str]:
            try:
                names = self._index.matching(pattern)
            except (re.error, OverflowError) as error:
                report(f'instregex "{pattern}" is not a valid pattern: {getattr(error, "msg", error)}')
                return []
            if not names:
                report(f'instregex "{pattern}" matches no instruction; correct or remove it')
            return names

        listed = expand(instrw, "Instrs", matching)
        for name in listed:
            if name not in self._instructions:
                report(f"{name} is not an instruction; remove it")
        if not listed and len(self._problems) == known:
            report("this InstRW lists no instruction; remove it")
        return [name for name in listed if name in self._instructions]


def _declared_name(itinerary: Record, selection: Selection) -> str:
    leading = () if itinerary.name == NO_ITINERARY else ((itinerary,),)
    return selection._replace(writes=leading + selection.writes).name or "NoInstrModel"
