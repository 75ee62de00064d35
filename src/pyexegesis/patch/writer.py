"""All the edits of a fit, as the new texts of the target's files."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.model.types import Resource
from pyexegesis.patch import syntax
from pyexegesis.patch.borrowed import without_borrowed
from pyexegesis.patch.conditions import edit_conditions
from pyexegesis.patch.core import edit_idioms, edit_parameters
from pyexegesis.patch.evidence import MARK, Evidence, methods_text
from pyexegesis.patch.new_model import NewModel
from pyexegesis.patch.overrides import OverrideEditor
from pyexegesis.patch.resources import edit_resources
from pyexegesis.patch.source import Source
from pyexegesis.patch.unused import without_unused
from pyexegesis.patch.values import ValueEditor
from pyexegesis.patch.variants import measured_shapes
from pyexegesis.tablegen.source.document import with_names


class Written(NamedTuple):
    texts: Mapping[str, str]  # by file name
    file: str  # the model's
    rename: Callable[[str], str]  # from the fit's names to those of the texts


def write(source: Source, fit: Fit, checks: Sequence[Check], cpu: str, like: str | None) -> Written:
    methods = methods_text(cpu, checks)
    known = edit_conditions(source, fit, measured_shapes(source, checks) if fit.whole is fit else [])
    tree, renames = (
        source.tree,
        fit.layout.renames | _edit(source, fit, Evidence(fit.whole, known), "" if like else methods),
    )

    def renamed(name: str) -> str:
        return renames.get(name, name)

    others = {name: tree.read(name) for name in tree.names if name not in source.documents}
    # A counter's resource is only a string, and an old model keeps its own.
    users = [] if like else [text for name, text in others.items() if "Sched" in name or "Pfm" in name]
    texts = {name: document.edited() for name, document in source.documents.items()}
    texts = without_unused(
        texts,
        [each.text for each in source.documents.values()],
        {*re.findall(r"\w+", "\n".join(users)), *_holding_others(fit.resources)},
    )
    texts = {name: with_names(text, renamed) for name, text in texts.items()}
    if not like:
        for name, text in others.items():
            kept = without_borrowed(source, text)
            kept = with_names(kept, renamed) if any(old in text for old in renames) else kept
            texts |= {name: kept} if kept != text else {}
        return Written(texts, source.file, renamed)
    new = NewModel(source, like, cpu, texts)
    measured = len({opcode for opcode, _ in fit.measured})
    introduction = (
        f"This file defines the machine model for {cpu}. It is that of {like}, from {source.file}, fitted to "
        f"measurements of {measured:,} opcodes. {methods} A value without that mark is {like}'s, which the "
        f"measurements bore out or did not reach, and a comment that cites a document is about {like}."
    )
    texts = new.files(introduction) | new.wired(others, fit.models.cpus)
    return Written(texts, new.file, lambda name: new.rename(renamed(name)))


def _holding_others(resources: Mapping[str, Resource]) -> list[str]:
    """TableGen wants a group round any that overlap, whether or not a write lists it."""
    groups = {name: set(each.members) for name, each in resources.items() if each.members}
    widest = [name for name, units in groups.items() if not any(units < other for other in groups.values())]
    return [name for name in widest if sum(other < groups[name] for other in groups.values()) > 1]


def _edit(source: Source, fit: Fit, evidence: Evidence, methods: str) -> dict[str, str]:
    """The new names of writes."""
    edit_parameters(source, fit.core.parameters)
    edit_resources(source, fit)
    ValueEditor(source, fit, evidence).edit()
    overrides = OverrideEditor(source, fit, evidence)
    added = edit_idioms(source, fit.core.idioms) + overrides.edit()
    document, end = source.end
    if added and end == len(document.text):
        added = ["", f"let SchedModel = {source.machine.statement.title} in {{", *added, "", "}"]
    if added:
        is_apart = document.text[: document.line_start(end)].endswith("\n\n")
        document.replace(end, end, "\n".join([*added[is_apart:], "", ""]))
    is_edited = any(each.edited() != each.text for each in source.documents.values())
    if methods and is_edited and f'"{MARK}" in a comment' not in document.text:
        machine = source.machine.statement
        start = min([machine.start, *[each.start for each in document.comments_above(machine.start)]])
        document.insert_above(start, [*syntax.comment(methods, 80), ""])
    return overrides.renames
