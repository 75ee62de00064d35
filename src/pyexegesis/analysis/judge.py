"""An observation judged by a scheduling model."""

from pyexegesis.analysis.assessment import Assessment, inconclusive
from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.verdicts import cycles, foreign, snippets, uops
from pyexegesis.analysis.verdicts.port_names import Names, port_names
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.observation import Observation
from pyexegesis.model.model import Model, NoPrediction
from pyexegesis.model.processor import Processor
from pyexegesis.tables import InstructionSet, load_isa


def judge(seen: Observation, processor: Processor | None) -> Result:
    """It depends on nothing but its arguments, so a saved observation is judged as a fresh one is."""
    if processor is None:
        return Result(seen)
    model = processor.model
    if model is None or model.is_default or seen.status == "unsupported":
        return Result(seen, Assessment(model_id=processor.model_id))
    names, keys = port_names(seen.ports, model, processor)
    sched_class, said = _assess(seen, model, names, load_isa(processor.arch))
    verdict = said.verdict if seen.status == "ok" else said.verdict and "inconclusive"
    return Result(
        seen,
        said._replace(
            verdict=verdict if seen.has_value else None,
            model_id=processor.model_id,
            sched_class=sched_class,
            port_names=names,
            port_keys=keys,
        ),
    )


def _assess(
    seen: Observation, model: Model, names: Names, isa: InstructionSet
) -> tuple[str | None, Assessment]:
    """The scheduling class, and the rest."""
    if seen.opcode is None:
        return None, snippets.judge_snippet(seen, model, names, isa)
    if seen.instructions:
        instruction = isa.parse_instruction(seen.instructions[0])
    elif seen.has_value:
        instruction = example_instruction(isa.opcode(seen.opcode), isa)
    else:
        return None, Assessment()
    prediction = model.predict(instruction)
    if isinstance(prediction, NoPrediction):
        return prediction.sched_class or None, inconclusive(prediction.reason)

    if seen.mode == "uops":
        count = uops.judge_count(seen, prediction.uops, instruction.opcode.traits, model, isa)
        said = uops.with_ports(count, seen, prediction.pressure, prediction.demands, model, names)
    elif seen.mode == "inverse_throughput":
        said = cycles.judge_throughput(seen, prediction, model)
        if seen.is_foreign and said.verdict == "differs":
            said = foreign.excuse_hidden_chain(said, seen, instruction, prediction, isa)
    elif seen.paths:
        said = cycles.judge_paths(seen.paths, seen.value, instruction, model, isa)
    elif seen.is_foreign:
        said = foreign.judge_chain(seen, instruction, prediction, model, isa)
    else:
        said = cycles.judge_latency(seen, prediction.latency, prediction, model)
    return prediction.sched_class, said
