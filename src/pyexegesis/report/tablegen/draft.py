"""A whole model for a CPU that has none, from measurements and the nearest model."""

import warnings
from collections import defaultdict

from pyexegesis.analysis.checks import checks_of
from pyexegesis.analysis.fitting.fit import Fit, Freedom
from pyexegesis.analysis.rejudge import rejudge
from pyexegesis.errors import InputError
from pyexegesis.model.processor import resolve
from pyexegesis.patch import syntax
from pyexegesis.report.tablegen.rules import Cases, Rules, cases_of, in_model
from pyexegesis.validate.results import Results, merge_results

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
    return _draft(Fit(nearest, checks_of(checked), _Copy()), cpus[0])


class _Copy(Freedom):
    is_new = True


def _draft(fit: Fit, cpu: str) -> str:
    prefix = syntax.title_of(cpu.partition(":")[0], fit.models.model_names.__contains__)
    old = syntax.prefix_of(fit.model)
    renames = {name: prefix + fit.layout.renames.get(name, name).removeprefix(old) for name in fit.resources}
    rules, measured = Rules(fit, prefix, renames), {opcode for opcode, _ in fit.measured}
    groups: defaultdict[tuple[Cases, str], list[str]] = defaultdict(list)
    for opcode in fit.model.rules:
        groups[cases_of(fit, opcode)].append(opcode)
    lines = [*rules.resources(fit.resources.values()), "", *_PLACEHOLDERS.split("\n")]
    for (cases, remark), opcodes in groups.items():
        note = f"{len(measured.intersection(opcodes))} of these {len(opcodes)} were measured. {remark}"
        lines += ["", *syntax.comment(note), *rules.mapping(cases, opcodes)] if cases else []
    header = syntax.comment(
        f"A draft model for {cpu}: {fit.model.name}, fitted to {len(measured)} measured opcodes. Give "
        f"{prefix}Model to the CPU's ProcessorModel. It has no register files, queues or idioms; with LLVM's "
        "source, `pyexegesis model patch --like` writes a whole model in that model's own style."
    )
    machine = syntax.definition(f"{prefix}Model", "SchedMachineModel", _fields(fit))
    return "\n".join([*header, *machine, "", *in_model(f"{prefix}Model", lines), ""])


def _fields(fit: Fit) -> list[str]:
    machine = fit.model.machine
    fields = {
        "IssueWidth": fit.core.issue_width,
        "MicroOpBufferSize": machine.uop_buffer_size,
        "LoopMicroOpBufferSize": machine.loop_buffer_size,
        "LoadLatency": machine.load_latency,
        "HighLatency": machine.high_latency,
        "MispredictPenalty": machine.mispredict_penalty,
        "PostRAScheduler": int(machine.post_ra_scheduler),
        "CompleteModel": 0,
    }
    measured = {each.field: each.value for each in fit.core.parameters}
    return [f"{name} = {measured.get(name, value)}" for name, value in fields.items()]
