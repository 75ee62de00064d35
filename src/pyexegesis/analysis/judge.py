"""A measurement beside what a scheduling model says of the same code, with a verdict."""

from pyexegesis.analysis.verdicts import cycles, foreign, snippets, uops
from pyexegesis.analysis.verdicts.opinion import Opinion, no_opinion
from pyexegesis.analysis.verdicts.port_names import with_model_names
from pyexegesis.core.measurement import FOREIGN, Measurement
from pyexegesis.core.ports import VALUES
from pyexegesis.model.model import Model, NoPrediction
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa
from pyexegesis.tables.example import example_instruction

_NOTE_MARK = "model: "
_DETAILS = frozenset({"sched_class", "bottleneck", "count_verdict", "port_model", "port_verdicts", VALUES})


def judge(measurement: Measurement, processor: Processor | None) -> Measurement:
    """Fill in `model`, `verdict` and `model_id`, in place of any earlier judgement."""
    model = processor.model if processor else None
    if processor is None or model is None or model.is_default or measurement.status == "unsupported":
        opinion = Opinion(None, None)
    else:
        if measurement.ports or "port_kind" in measurement.details:
            measurement = with_model_names(measurement, model, processor)
        opinion = _opinion(measurement, model, processor)

    verdict, paths = opinion.verdict, opinion.paths
    if measurement.value is None and not measurement.ports:
        verdict = None
    elif measurement.status != "ok":
        verdict = verdict and "inconclusive"
    if paths is None and measurement.paths is not None:
        paths = tuple([path._replace(model=None, verdict=None) for path in measurement.paths])
    notes = [note for note in measurement.notes if not note.startswith(_NOTE_MARK)]
    details = {key: value for key, value in measurement.details.items() if key not in _DETAILS}
    details.update(opinion.details)
    return measurement._replace(
        bound=opinion.bound or measurement.bound,
        model=opinion.model,
        verdict=verdict,
        paths=paths,
        model_id=processor.model_id if processor else None,
        notes=(*notes, *[_NOTE_MARK + note for note in opinion.notes]),
        details=details,
    )


def _opinion(measurement: Measurement, model: Model, processor: Processor) -> Opinion:
    isa = load_isa(processor.arch)
    if measurement.opcode is None:
        return snippets.judge_snippet(measurement, model, isa)
    if measurement.instructions:
        instruction = isa.parse_instruction(measurement.instructions[0])
    elif measurement.value is None and not measurement.ports:
        return Opinion(None, None)
    else:
        instruction = example_instruction(isa.opcode(measurement.opcode), isa.register_classes, isa.registers)
    prediction = model.predict(instruction)
    if isinstance(prediction, NoPrediction):
        return no_opinion(prediction)

    is_foreign = measurement.details.get("origin") == FOREIGN
    if measurement.mode == "uops":
        opinion = uops.judge_uops(measurement, instruction, prediction, model, isa)
    elif measurement.mode == "inverse_throughput":
        opinion = cycles.judge_throughput(measurement, prediction, model)
        if is_foreign and opinion.verdict == "differs":
            opinion = foreign.excuse_hidden_chain(opinion, measurement, instruction, prediction, isa)
    elif measurement.paths:
        opinion = cycles.judge_paths(measurement.paths, instruction, model, isa)
    elif is_foreign:
        opinion = foreign.judge_chain(measurement, instruction, prediction, model, isa)
    else:
        opinion = cycles.judge_latency(measurement, prediction.latency, prediction, model)
    return opinion._replace(details={"sched_class": prediction.sched_class, **opinion.details})
