"""A SchedWriteRes and an InstRW for the opcodes that have findings."""

from collections.abc import Iterator
from typing import NamedTuple

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.classes import Fitter
from pyexegesis.errors import InputError
from pyexegesis.model.model import Model
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.model.types import ClassTree, SchedClass, Variant
from pyexegesis.report.tablegen import syntax
from pyexegesis.report.tablegen.rules import cases_of, checks_by_opcode, new_resources_of, remarks_of
from pyexegesis.report.wording import finding_text
from pyexegesis.tables import load_isa
from pyexegesis.validate.results import Results
from pyexegesis.validate.review import Review

_MOST_EVIDENCE = 4  # an opcode's further paths mostly repeat the first ones
_NEW_RESOURCES = (
    "For some rates, no resource of the model has the right number of units. Each of these stands in for "
    "the one that it is named after; if that one's own units or members are wrong, change it instead."
)


class Suggestion(NamedTuple):
    """New values for those opcodes of one class that behave alike."""

    sched_class: str
    cases: syntax.Cases
    opcodes: list[str]
    evidence: list[Check]  # the first opcode's findings
    replaces: str  # where their InstRW is, if they are known to have one

    def lines(self, model: Model) -> list[str]:
        notes = [f"Class {self.sched_class[:80]}, as measured on {self.opcodes[0]}:"]
        notes += [f"- {finding_text(check)}" for check in self.evidence[:_MOST_EVIDENCE]]
        notes += remarks_of(self.cases)
        notes += [f"First take these opcodes out of the InstRW at {self.replaces}."] if self.replaces else []
        name = syntax.identifier(f"{model.name.removesuffix('Model')}Measured_{self.opcodes[0]}")
        return [line for note in notes for line in syntax.comment(note)] + syntax.mapping(
            name, self.cases, self.opcodes
        )


def suggest(review: Review, processor: Processor) -> list[Suggestion]:
    """In the order of the classes' rank."""
    model, isa = processor.model, load_isa(processor.arch)
    if model is None or not model.machine.has_classes:
        return []
    fitter = Fitter(model, isa)
    checks = checks_by_opcode(review.checks, processor.id)
    ranked = [opcode for group in review.groups if group.cpu == processor.id for opcode in group.opcodes]
    suggestions: dict[tuple[str, syntax.Cases, str], Suggestion] = {}
    for opcode in dict.fromkeys(ranked):
        if opcode not in checks or (rule := model.rule(opcode)) is None:
            continue
        if cases := cases_of(rule.tree, fitter.fit(isa.opcode(opcode), checks[opcode]), fitter):
            findings = [check for check in checks[opcode] if check.verdict == "differs"]
            name, replaces = findings[0].sched_class, _instrw_place(rule.tree)
            suggestion = suggestions.setdefault(
                (name, cases, replaces), Suggestion(name, cases, [], findings, replaces)
            )
            suggestion.opcodes.append(opcode)
    return list(suggestions.values())


def _instrw_place(tree: ClassTree) -> str:
    origins = tree.origins if isinstance(tree, SchedClass | Variant) else ()
    return next((origin.location for origin in origins if origin.kind == "InstRW"), "")


def judging_processors(results: Results) -> dict[str, Processor]:
    """The processors whose models gave the verdicts, by target ID."""
    judged = {
        (each.observation.cpu, each.observation.arch, each.assessment.model_id)
        for each in results.review.checked
        if each.assessment.model is not None
    }
    processors = {}
    for cpu, arch, model_id in sorted(judged, key=str):
        try:
            processor = resolve(cpu, arch, results.options.get("model"))
            problem = f"and not {processor.model_id}" if model_id not in (None, processor.model_id) else ""
        except InputError as error:
            problem = f"which is not at hand ({error})"
        if problem:
            raise InputError(
                f"{cpu} was judged by {model_id}, {problem}; give that file, or another, with --model"
            )
        processors[cpu] = processor
    return processors


def suggestions_text(results: Results) -> str:
    review, processors = results.review, judging_processors(results)
    if not processors:
        cpus = ", ".join(review.counts) or "these results"
        raise InputError(f"no model judged {cpus}; draft one from the nearest with --like CPU")
    return "\n".join(line for processor in processors.values() for line in _file_lines(review, processor))


def _file_lines(review: Review, processor: Processor) -> Iterator[str]:
    model, suggestions = processor.model, suggest(review, processor)
    title = (
        f"Changes to {model and model.name} ({processor.model_id}) that fit measurements on {processor.id}"
    )
    if model is None or not suggestions:
        is_itineraries = model and model.machine.has_itineraries and not model.machine.has_classes
        yield from syntax.comment(f"{title}: {'it has only itineraries' if is_itineraries else 'none'}.")
        yield ""
        return
    yield from syntax.comment(f"{title}, the most important first.")
    yield from syntax.comment(
        "An opcode can have one InstRW in a model, so take it out of any that lists it already."
    )
    sharers = [
        name
        for name, cpu in processor.models.cpus.items()
        if cpu.model == model.name and name != processor.name
    ]
    if sharers:
        yield from syntax.comment(
            f"It also serves {', '.join(sharers)}. `report --tablegen --like CPU` drafts a separate model."
        )
    lines = []
    if resources := new_resources_of(suggestion.cases for suggestion in suggestions):
        lines += ["", *syntax.comment(_NEW_RESOURCES), *map(syntax.resource_definition, resources)]
    for suggestion in suggestions:
        lines += ["", *suggestion.lines(model)]
    yield from syntax.in_model(model.name, lines[1:])
    yield ""
