"""An observation judged by a scheduling model."""

from functools import lru_cache

from pyexegesis.analysis.assessment import Assessment, inconclusive
from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.verdicts import cycles, foreign, paths, snippets, uops
from pyexegesis.analysis.verdicts.counted import Modelled
from pyexegesis.analysis.verdicts.port_names import Names, Naming, naming_of
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.keys import PORT
from pyexegesis.core.observation import Observation, Repeat
from pyexegesis.core.ports import renamed_path
from pyexegesis.model.model import Model, NoPrediction
from pyexegesis.model.models import with_origins
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa


def judge(seen: Observation, processor: Processor | None) -> Result:
    """It depends on nothing but its arguments, so a saved observation is judged as a fresh one is."""
    if processor is None:
        return Result(seen)
    model = processor.model
    if model is None or model.is_default or seen.status == "unsupported":
        return Result(seen, _unjudged(processor.model_id))
    if seen.ports or seen.mode == "port_set":
        model = _with_listed_resources(model, processor)
    naming = naming_of(seen.ports, model, processor)
    sched_class, said = _assess(seen, model, naming, processor)
    verdict = said.verdict if seen.status == "ok" else said.verdict and "inconclusive"
    return Result(
        seen,
        said._replace(
            verdict=verdict if seen.has_value else None,
            model_id=processor.model_id,
            sched_class=sched_class,
            port_repeats=_port_repeats(seen, processor, naming.keys) if seen.repeats else said.port_repeats,
            port_names=naming.names,
            port_keys=naming.keys,
        ),
    )


@lru_cache(maxsize=64)
def _unjudged(model_id: str | None) -> Assessment:
    return Assessment(model_id=model_id)


@lru_cache(maxsize=64)
def _with_listed_resources(model: Model, processor: Processor) -> Model:
    """Of groups with the same units, only a model's source says which one a class lists."""
    models = processor.models
    return with_origins(models).model(processor.name) if model is models.model(processor.name) else model


def _port_repeats(seen: Observation, processor: Processor, keys: Names) -> dict[str, list[float | None]]:
    def value(name: str, repeat: Repeat) -> float | None:
        if not (repeat.ports and seen.ports):
            return repeat.value  # it failed, or is from a release that kept only the value
        ports = repeat.ports._replace(map=seen.ports.map)
        again = seen._replace(ports=ports, uncertainty=repeat.uncertainty, bound=repeat.bound, repeats={})
        check = judge(again, processor).first_readings().get(renamed_path(name, keys))
        return check.repeated_value if check else None

    ports = [name for name in seen.repeats if name.startswith(PORT)]
    return {name: [value(name, each) for each in seen.repeats[name]] for name in ports}


def _assess(
    seen: Observation, model: Model, naming: Naming, processor: Processor
) -> tuple[str | None, Assessment]:
    """The scheduling class, and the rest."""
    isa = load_isa(processor.arch)
    if seen.is_fact:
        from pyexegesis.analysis.verdicts.machine import judge_fact

        return None, judge_fact(seen, model, processor)
    if seen.opcode is None:
        return None, snippets.judge_snippet(seen, model, naming, isa)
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
        modelled = Modelled(prediction.pressure, prediction.demands, instruction.opcode.traits)
        said = uops.with_ports(count, seen, modelled, model, naming, prediction.resources)
    elif seen.mode == "inverse_throughput":
        said = cycles.judge_throughput(seen, prediction, model)
        if seen.is_foreign and said.verdict == "differs":
            said = foreign.excuse_hidden_chain(said, seen, instruction, prediction, isa)
    elif seen.paths:
        said = paths.judge_paths(seen.paths, seen.value, instruction, model, processor)
    elif seen.is_foreign:
        said = foreign.judge_chain(seen, instruction, prediction, model, isa)
    else:
        said = cycles.judge_latency(seen, prediction.latency, prediction, model)
    return prediction.sched_class, said
