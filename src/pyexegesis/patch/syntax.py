"""New definitions as TableGen text."""

import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import count

from pyexegesis.analysis.fitting.definitions import Values
from pyexegesis.analysis.fitting.ports import shared_start
from pyexegesis.model.model import Model
from pyexegesis.model.types import Resource
from pyexegesis.tablegen.source.document import WIDTH, filled
from pyexegesis.tablegen.source.patterns import patterns_for

_MOST_LISTED = 8  # so few names are easier to read than any pattern


def identifier(text: str) -> str:
    """Names come from users' files, and must not become TableGen code."""
    return re.sub(r"\W", "_", text, flags=re.ASCII)


def comment(text: str, width: int = WIDTH) -> list[str]:
    return textwrap.wrap(
        " ".join(text.split()),
        width,
        initial_indent="// ",
        subsequent_indent="// ",
        break_on_hyphens=False,
        break_long_words=False,
    )


def listed(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def definition(name: str, kind: str, fields: Sequence[str] = ()) -> list[str]:
    head = f"def {name} : {kind}" if name else f"def : {kind}"
    if len(fields) == 1 and len(line := f"{head} {{ let {fields[0]}; }}") <= WIDTH:
        return [line]
    return [f"{head} {{", *(f"  let {field};" for field in fields), "}"] if fields else [f"{head};"]


def resource_definition(resource: Resource) -> list[str]:
    kind = (
        f"ProcResGroup<{listed(resource.members)}>" if resource.members else f"ProcResource<{resource.units}>"
    )
    fields = [f"Super = {resource.super_resource}"] if resource.super_resource else []
    fields += [f"BufferSize = {resource.buffer_size}"] if resource.buffer_size != -1 else []
    return definition(resource.name, kind, fields)


def write_definition(name: str, values: Values, is_shared: bool = False) -> list[str]:
    """With `is_shared` it gives values to the target's write of that name. Defaults are left out."""
    resources, held = listed(name for name, _ in values.cycles), [cycles for _, cycles in values.cycles]
    fields = [f"Latency = {values.latency}"]
    fields += [f"ReleaseAtCycles = {listed(held)}"] * (max(held, default=1) > 1)
    fields += [f"NumMicroOps = {values.uops}"] * (values.uops != 1)
    if is_shared:
        return definition("", f"WriteRes<{name}, {resources}>", fields)
    return definition(name, f"SchedWriteRes<{resources}>", fields)


def variant(name: str, cases: Sequence[tuple[str, Sequence[str]]]) -> list[str]:
    """Each case is a predicate and its writes."""
    choices = [f"  SchedVar<{when}, {listed(writes)}>," for when, writes in cases]
    end = "]> { let Variadic = 1; }" if any(len(writes) > 1 for _, writes in cases) else "]>;"
    return [f"def {name} : SchedWriteVariant<[", *choices, end]


def opcode_list(opcodes: Collection[str]) -> tuple[str, list[str]]:
    """The operator and its items: names, or patterns if they are shorter."""
    names = sorted(opcodes)
    patterns = [f'"{each}"' for each in patterns_for(names)] if len(names) > 1 else names
    share = 0.5 if len(names) <= _MOST_LISTED else 1
    is_shorter = len(", ".join(patterns)) < share * len(", ".join(names))
    return ("instregex", patterns) if is_shorter else ("instrs", names)


def instrw(operands: Sequence[str], opcodes: Collection[str]) -> list[str]:
    operator, items = opcode_list(opcodes)
    head = f"def : InstRW<{listed(operands)},"
    if len(line := f"{head} ({operator} {', '.join(items)})>;") <= WIDTH:
        return [line]
    return f"{head} ({operator}\n    {filled(items, 4)})>;".split("\n")


def prefix_of(model: Model) -> str:
    """With which its names start: Zn4 of Zn4ALU0, and V2 of V2UnitB."""
    shared = shared_start(model.resources) if len(model.resources) > 1 else ""
    return re.sub(r"(Unit|Port|Pipe).*|_$", "", shared) or identifier(model.name.removesuffix("Model"))


def title_of(cpu: str, is_taken: Callable[[str], bool]) -> str:
    """With which a new model's names start. A CPU that has a model may still get another."""
    title = "".join(word.capitalize() for word in re.findall("[A-Za-z0-9]+", cpu))
    return f"Measured{title}" if is_taken(f"{title}Model") or not title[:1].isalpha() else title


class Names:
    """For new writes and reads, which say their values as many of LLVM's do: V2Write_4c_1L_1V."""

    def __init__(self, model: Model, is_taken: Callable[[str], bool], prefix: str = "") -> None:
        self._prefix = prefix or prefix_of(model)
        self._stem = re.compile(rf"^({re.escape(self._prefix)}|{re.escape(prefix_of(model))})_?(Unit)?")
        self._is_taken = is_taken
        self._given: set[str] = set()

    def of_write(self, values: Values, renames: Mapping[str, str]) -> str:
        parts = [f"{held}{self._stem.sub('', renames.get(name, name))}" for name, held in values.cycles]
        ending = "_".join([f"Write_{values.latency}c", *parts])
        is_plain = values.uops in (1, len(parts) or 1) and self._is_free(self._prefix + ending)
        return self.free(ending if is_plain else f"{ending}_{values.uops}uop{'s' * (values.uops != 1)}")

    def _is_free(self, name: str) -> bool:
        return name not in self._given and not self._is_taken(name)

    def of_read(self, cycles: int) -> str:
        return self.free(f"ReadAdvance{cycles}".replace("-", "Minus"))

    def free(self, ending: str) -> str:
        name = identifier(self._prefix + ending)
        names = (name + f"_{number}" * (number > 1) for number in count(1))
        self._given.add(found := next(filter(self._is_free, names)))
        return found
