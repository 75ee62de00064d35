"""llvm-exegesis's clusters CSV and inconsistencies HTML."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from importlib.resources import files
from typing import Any, TextIO

from markupsafe import escape

from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.clusters import Clusters
from pyexegesis.analysis.inconsistencies import inconsistent_classes
from pyexegesis.core.observation import Observation
from pyexegesis.formats.writing import csv_cell
from pyexegesis.model.model import Prediction
from pyexegesis.model.processor import Processor
from pyexegesis.model.types import Variant
from pyexegesis.report.exegesis_listings import Listings
from pyexegesis.tables import load_isa

_PIECES_A_WRITE = 100  # of the page, since standard output may have no buffer


def write_clusters(results: Sequence[Result], found: Clusters, listings: Listings, stream: TextIO) -> None:
    stream.write(
        ",".join(map(_cell, ["cluster_id", "opcode_name", "config", "sched_class", *found.keys])) + "\n"
    )
    listings.prepare(results[index].observation for index in found.points)
    for number, cluster in enumerate(found.clusters):
        for index in cluster.members:
            result = results[index]
            code = listings.in_one_line(result.observation)
            config, sched_class = _name(result.observation.config), _name(result.assessment.sched_class)
            values = "".join([f",{value:.2f}" for value in found.points[index]])
            stream.write(f"{number},{_cell(code)},{config},{sched_class}{values}\n")
        stream.write("\n\n")


def _cell(value: object) -> str:
    """The csv module takes a second over a sweep's listings."""
    text = str(csv_cell(value or ""))
    is_quoted = "," in text or '"' in text or "\r" in text or "\n" in text
    if '"' in text:
        text = text.replace('"', '""')
    return f'"{text}"' if is_quoted else text


_name = lru_cache(_cell)


def write_inconsistencies(
    results: Sequence[Result],
    found: Clusters,
    processor: Processor,
    listings: Listings,
    stream: TextIO,
    *,
    triple: str,
    epsilon: float,
    unstable: bool,
) -> None:
    import jinja2

    source = files(__package__).joinpath("exegesis_inconsistencies.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, finalize=_escaped, trim_blocks=True, lstrip_blocks=True)
    clustered = {index for cluster in found.clusters for index in cluster.members}
    noise = {index: point for index, point in found.points.items() if index not in clustered}

    def shown(members: Iterable[Observation]) -> list[tuple[str, str, str]]:
        """For many at once, since a call from the template takes longer than these."""
        return [(listings.in_lines(seen), _label(seen), seen.config) for seen in members]

    page = template.stream(
        classes=inconsistent_classes(results, found, epsilon, unstable),
        noise=[*zip(shown(results[index].observation for index in noise), noise.values(), strict=True)],
        keys=found.keys,
        cpu=processor.name,
        triple=triple,
        epsilon=epsilon,
        zip=zip,
        min=min,
        max=max,
        shown=shown,
        describe=lambda seen: _describe(seen, processor),
    )
    page.enable_buffering(_PIECES_A_WRITE)
    stream.writelines(page)


def _escaped(value: object) -> str:
    """For every expression of the page. `autoescape` takes half a second over a sweep, which needs none."""
    text = value if isinstance(value, str) else str(value)
    if "&" in text or "<" in text or ">" in text or '"' in text or "'" in text:
        return escape(text)
    return text


def _label(seen: Observation) -> str:
    texts = seen.instructions or (seen.opcode or "snippet",)
    if seen.mode == "latency":
        return " \N{RIGHTWARDS ARROW} ".join([text.partition(" ")[0] for text in texts])
    name = texts[0].partition(" ")[0]
    return f"{name} (x{len(texts)})" if len(texts) > 1 else name


def _describe(seen: Observation, processor: Processor) -> dict[str, Any] | None:
    model = processor.model
    if model is None or not seen.instructions:
        return None
    instruction = load_isa(processor.arch).parse_instruction(seen.instructions[0])
    prediction, rule = model.predict(instruction), model.rule(instruction.opcode.name)
    if rule is None or not isinstance(prediction, Prediction):
        return None
    return {
        "prediction": prediction,
        "is_variant": isinstance(rule.tree, Variant),
        "latencies": [write.cycles for write in prediction.entry.writes] or [prediction.latency],
    }
