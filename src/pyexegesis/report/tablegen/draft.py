"""A whole model for a CPU that has none, from measurements and the nearest model."""

import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence

from pyexegesis.analysis.checks import Check, checks_of
from pyexegesis.analysis.fitting.classes import Fitter
from pyexegesis.analysis.fitting.resources import supers_of
from pyexegesis.analysis.rejudge import rejudge
from pyexegesis.errors import InputError
from pyexegesis.model.model import Model
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.model.types import Machine, ModelData, Resource
from pyexegesis.report.tablegen import syntax
from pyexegesis.report.tablegen.rules import cases_of, checks_by_opcode, new_resources_of, remarks_of
from pyexegesis.tables import load_isa
from pyexegesis.validate.results import Results, merge_results

_FASTEST_OPCODES = 3  # one or two may have been misread
_WIDEST = 16  # no core is wider
_NEARLY_WHOLE = 0.3  # noise only slows a rate, so 5.7 instructions a cycle show a width of 6
_PLACEHOLDERS = """\
// TableGen wants values for each of the target's own writes and reads, though the InstRWs below leave
// them only to opcodes that have none. !instances needs LLVM 21 or later.
foreach write = !instances<SchedWrite>() in
  if !not(!or(!isa<SchedWriteRes>(write), !isa<SchedVariant>(write), !isa<WriteSequence>(write))) then
    def : WriteRes<write, []> { let Unsupported = 1; }
foreach read = !instances<SchedRead>() in
  if !not(!or(!isa<SchedReadAdvance>(read), !isa<SchedVariant>(read))) then
    def : ReadAdvance<read, 0>;"""


def draft_text(results: Results, like: str) -> str:
    records, file = results.review.checked, results.options.get("model")
    if len(cpus := list(results.review.counts)) != 1:
        raise InputError(
            f"--like drafts a model for one CPU, and these results are of {', '.join(cpus) or 'none'}"
        )
    nearest = resolve(like, records[0].observation.arch, file)
    if nearest.model is None or not nearest.model.machine.has_classes:
        raise InputError(f"{nearest.id} has no scheduling classes to start from; give --like another CPU")
    checked = merge_results(rejudge(records, warnings.warn, like, nearest.arch, file))
    return _draft(checks_of(checked), cpus[0], nearest, nearest.model)


def _draft(checks: Sequence[Check], cpu: str, like: Processor, template: Model) -> str:
    """`checks` are of measurements on `cpu`, judged against `template`, which is the model of `like`."""
    words = re.findall("[A-Za-z0-9]+", cpu.partition(":")[0])
    prefix = "".join(word.capitalize() for word in words)
    if f"{prefix}Model" in like.models.model_names or not prefix[:1].isalpha():
        prefix = f"Draft{prefix}"
    machine = template.machine._replace(name=f"{prefix}Model", issue_width=_issue_width(checks, template))
    isa = load_isa(like.arch)
    fitter = Fitter(Model(ModelData(machine, template.rules), template.arch), isa)
    measured = checks_by_opcode(checks, like.id)
    groups: dict[tuple[syntax.Cases, bool], list[str]] = {}
    for opcode, rule in template.rules.items():
        fitted = fitter.fit(isa.opcode(opcode), measured[opcode]) if opcode in measured else {}
        if cases := cases_of(rule.tree, fitted, fitter):
            groups.setdefault((cases, opcode in measured), []).append(opcode)

    # TableGen wants a resource defined before those that name it.
    own = sorted(
        machine.resources, key=lambda each: (bool(each.members), len(supers_of(each.name, template)))
    )
    resources = [*own, *new_resources_of(cases for cases, _ in groups)]
    names = _new_names([each.name for each in machine.resources], resources, prefix)
    lines = [syntax.resource_definition(_renamed_resource(resource, names)) for resource in resources]
    lines += ["", *_PLACEHOLDERS.split("\n")]
    for (cases, is_measured), opcodes in sorted(groups.items(), key=lambda item: not item[0][1]):
        name = syntax.identifier(f"{prefix}Write_{opcodes[0]}")
        notes = [
            "Fits the measurements." if is_measured else f"Not measured: as in {template.name}.",
            *remarks_of(cases),
        ]
        lines += ["", *(line for note in notes for line in syntax.comment(note))]
        lines += syntax.mapping(name, _renamed_cases(cases, names), opcodes)
    header = syntax.comment(
        f"A draft model for {cpu}: {template.name} ({like.model_id}), fitted to {len(measured)} measured "
        f"opcodes. Give {machine.name} to the CPU's ProcessorModel. Buffer sizes and penalties are copied, "
        "not measured; register files, queues and dependency-breaking idioms are left to add."
    )
    return "\n".join([*header, *_machine_lines(machine), "", *syntax.in_model(machine.name, lines), ""])


def _issue_width(checks: Iterable[Check], template: Model) -> int:
    """The template's, unless several opcodes ran faster than it allows."""
    rates = sorted(check.value for check in checks if check.key.mode == "inverse_throughput")
    if len(rates) < _FASTEST_OPCODES:
        return template.issue_width
    seen = math.floor(1 / max(rates[_FASTEST_OPCODES - 1], 1 / _WIDEST) + _NEARLY_WHOLE)
    return max(template.issue_width, seen)


def _machine_lines(machine: Machine) -> list[str]:
    fields = {
        "IssueWidth": machine.issue_width,
        "MicroOpBufferSize": machine.uop_buffer_size,
        "LoopMicroOpBufferSize": machine.loop_buffer_size,
        "LoadLatency": machine.load_latency,
        "HighLatency": machine.high_latency,
        "MispredictPenalty": machine.mispredict_penalty,
        "PostRAScheduler": int(machine.post_ra_scheduler),
        "CompleteModel": 0,
    }
    return [
        f"def {machine.name} : SchedMachineModel {{",
        *(f"  let {name} = {value};" for name, value in fields.items()),
        "}",
    ]


def _new_names(own: Sequence[str], resources: Iterable[Resource], prefix: str) -> dict[str, str]:
    """Zn4ALU becomes Znver5ALU. The old prefix ends where a word does."""
    starts = [{name[: word.start()] for word in re.finditer("[A-Z]", name)} for name in own]
    shared = max(set.intersection(*starts) if starts else (), key=len, default="")
    return {each.name: prefix + each.name.removeprefix(prefix).removeprefix(shared) for each in resources}


def _renamed_resource(resource: Resource, names: Mapping[str, str]) -> Resource:
    return resource._replace(
        name=names[resource.name],
        members=tuple(names[member] for member in resource.members),
        super_resource=names.get(resource.super_resource or ""),
    )


def _renamed_cases(cases: syntax.Cases, names: Mapping[str, str]) -> syntax.Cases:
    return tuple(
        (predicate, values._replace(cycles=tuple((names[name], held) for name, held in values.cycles)))
        for predicate, values in cases
    )
