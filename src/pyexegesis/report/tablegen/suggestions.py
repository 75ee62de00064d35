"""TableGen to append to a model, so as to try the fitted values of the opcodes that have findings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pyexegesis.analysis.causes import limited_fit
from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.definitions import classes_of
from pyexegesis.analysis.fitting.fit import Fit, Freedom
from pyexegesis.analysis.ranking import impact_of
from pyexegesis.errors import InputError
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.model.types import Resource
from pyexegesis.patch import syntax
from pyexegesis.patch.syntax import comment
from pyexegesis.report.tablegen.rules import Cases, Rules, cases_of, in_model
from pyexegesis.report.wording import finding_text
from pyexegesis.validate.results import Results
from pyexegesis.validate.review import Review

_MOST_EVIDENCE = 3  # an opcode's further paths mostly repeat the first ones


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
    model = processor.require_model()
    title = f"Changes to {model.name} ({processor.model_id}) that fit measurements on {processor.id}"
    findings = [
        check for check, _ in review.findings if check.key.cpu == processor.id and check.verdict == "differs"
    ]
    if not model.machine.has_classes or not findings:
        is_itineraries = model.machine.has_itineraries and not model.machine.has_classes
        yield from [*comment(f"{title}: {'it has only itineraries' if is_itineraries else 'none'}."), ""]
        return
    causes = [cause for cause in review.causes if cause.cpu == processor.id]
    fit = (
        limited_fit(causes, Freedom())
        if review.is_narrowed
        else next((each.fit for each in causes if each.fit), None)
    )
    fit = fit or Fit(
        processor, [check for check in review.checks if check.key.cpu == processor.id], Freedom()
    )
    yield from comment(
        f"{title}, the most important first. Append them to the model to try them. `pyexegesis model patch` "
        "puts the same values in the model's own lines, which is what reviewers want."
    )
    cpus = processor.models.cpus
    if sharers := [name for name in cpus if cpus[name].model == model.name and name != processor.name]:
        yield from comment(f"It also serves {', '.join(sharers)}. --like CPU makes a separate model.")
    for each in fit.core.parameters:
        yield from comment(
            f"At {each.location}, make the {each.check.key.subject.replace('_', ' ')} {each.value}."
        )
    yield from [*in_model(model.name, _definitions(fit, findings)), ""]


def _definitions(fit: Fit, findings: Sequence[Check]) -> list[str]:
    by_opcode = defaultdict(list)
    for check in sorted(findings, key=lambda each: -impact_of(each)):
        if check.key.subject in fit.model.rules and not check.observation.is_fact:
            by_opcode[check.key.subject].append(check)
    changed = {name: each for name, each in fit.resources.items() if each != fit.model.resources.get(name)}
    instrws = {opcode: place for place, opcodes in fit.instrws.items() for opcode in opcodes}
    groups: defaultdict[tuple[Cases, str, str], list[str]] = defaultdict(list)
    left = []
    for opcode in by_opcode:
        classes = classes_of(fit.model.rules[opcode].tree)
        old = [fit.definitions.old_totals(fit.definitions.operands(each)).sorted() for each in classes]
        new = [fit.totals(opcode, each) for each in classes]
        if old != new or any(name in changed for totals in new for name, _ in totals.cycles):
            groups[*cases_of(fit, opcode), instrws.get(opcode, "")].append(opcode)
        else:
            left.append(opcode)
    prefix = syntax.prefix_of(fit.model) + "Measured"
    renames = {
        name: prefix + fit.layout.renames.get(name, name).removeprefix(syntax.prefix_of(fit.model))
        for name in changed
    }
    rules, lines = Rules(fit, prefix, renames), []
    if resources := _needed(
        changed, {name for cases, _, _ in groups for _, each in cases for name, _ in each.cycles}
    ):
        lines += [
            *comment("These stand in for the model's own resources, which lack some of the ports."),
            *rules.resources(resources),
            "",
        ]
    for (cases, remark, place), opcodes in groups.items():
        lines += [
            line
            for check in by_opcode[opcodes[0]][:_MOST_EVIDENCE]
            for line in comment(f"{opcodes[0]} {finding_text(check)}")
        ]
        definitions = rules.mapping(cases, opcodes)
        if place:
            # TableGen allows an opcode one InstRW in a model.
            start = next(at for at, line in enumerate(definitions) if line.startswith("def : InstRW"))
            advice = comment(f"To use this, first take the opcodes out of the InstRW at {place}.")
            definitions[start:] = [
                *advice,
                *(f"// {each}" for line in definitions[start:] for each in line.split("\n")),
            ]
        if not fit.unfitted.isdisjoint(opcodes):
            remark += " No values fit all that was measured, so some findings will stay."
        lines += [*comment(remark), *definitions, ""]
    return (
        lines + comment(f"No values of this model fit {', '.join(left)} any better.") if left else lines[:-1]
    )


def _needed(changed: Mapping[str, Resource], used: set[str]) -> list[Resource]:
    """With any, all groups: TableGen wants one round those that overlap. Queues are the model's own."""
    return [each._replace(buffer_size=-1) for each in changed.values()] if used & changed.keys() else []
