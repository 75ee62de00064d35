"""llvm-exegesis's clusters CSV and inconsistencies HTML."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, TextIO

from pyexegesis.analysis.clusters import Clusters
from pyexegesis.analysis.inconsistencies import inconsistent_classes
from pyexegesis.codec import load_codec
from pyexegesis.isa import Arch
from pyexegesis.report.formats import csv_cell
from pyexegesis.results.measurement import Measurement
from pyexegesis.sched.model import Prediction
from pyexegesis.sched.types import Variant
from pyexegesis.tables import load_isa
from pyexegesis.targets.processor import Processor

Listing = Callable[[Measurement], list[str]]
_UNDECODABLE = "[error decoding asm snippet]"
_MNEMONIC = re.compile(r"^(?:\{\w+\} )*\S+ ")


class Lister:
    """Disassembles each record's `assembled_snippet`, spaced as LLVM's printer does."""

    def __init__(self, arch: Arch) -> None:
        self._codec = load_codec(arch)
        # A sweep has millions of instructions, mostly the same set-up code. No encoding is the
        # start of another, so one that was seen before is known by its bytes alone.
        self._texts: dict[bytes, str] = {}
        self._sizes: dict[bytes, list[int]] = defaultdict(list)
        self._listing = cache(self._disassemble)  # the CSV and the page both show it

    def listing(self, measurement: Measurement) -> list[str]:
        return self._listing(str(measurement.details.get("code", "")))

    def _disassemble(self, hexadecimal: str) -> list[str]:
        try:
            code = bytes.fromhex(hexadecimal)
        except ValueError:
            return [_UNDECODABLE]
        lines: list[str] = []
        texts, offset = self._texts, 0
        while offset < len(code):
            sizes = self._sizes[code[offset : offset + 2]]
            for size in sizes:
                if text := texts.get(code[offset : offset + size]):
                    break
            else:
                decoded = self._codec.decode(code, offset)
                if decoded is None:
                    return [*lines, _UNDECODABLE]
                size = decoded.size
                text = _MNEMONIC.sub(lambda m: m[0].replace(" ", "\t"), self._codec.text(decoded.instruction))
                text = texts[code[offset : offset + size]] = "\t".join([*decoded.prefixes, text])
                if size not in sizes:
                    sizes.append(size)
            lines.append(text)
            offset += size
        return lines


def write_clusters(
    measurements: Sequence[Measurement], found: Clusters, listing: Listing, stream: TextIO
) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["cluster_id", "opcode_name", "config", "sched_class", *map(csv_cell, found.keys)])
    for number, cluster in enumerate(found.clusters):
        for index in cluster.members:
            details = measurements[index].details
            texts = (
                "; ".join(listing(measurements[index])),
                details.get("config"),
                details.get("sched_class"),
            )
            writer.writerow(
                [number, *map(csv_cell, texts), *[f"{value:.2f}" for value in found.points[index]]]
            )
        stream.write("\n\n")


def write_inconsistencies(
    measurements: Sequence[Measurement],
    found: Clusters,
    processor: Processor,
    listing: Listing,
    stream: TextIO,
    *,
    triple: str,
    epsilon: float,
    unstable: bool,
) -> None:
    import jinja2

    source = files(__package__).joinpath("exegesis_inconsistencies.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    clustered = {index for cluster in found.clusters for index in cluster.members}
    page = template.generate(
        classes=inconsistent_classes(measurements, found, epsilon, unstable),
        noise=[
            (measurements[index], point) for index, point in found.points.items() if index not in clustered
        ],
        keys=found.keys,
        cpu=processor.name,
        triple=triple,
        epsilon=epsilon,
        listing=listing,
        label=_label,
        describe=lambda measurement: _describe(measurement, processor),
    )
    stream.writelines(page)


def _label(measurement: Measurement) -> str:
    names = [text.partition(" ")[0] for text in measurement.instructions] or [measurement.opcode or "snippet"]
    if measurement.mode == "latency":
        return " \N{RIGHTWARDS ARROW} ".join(names)
    return f"{names[0]} (x{len(names)})" if len(names) > 1 else names[0]


def _describe(measurement: Measurement, processor: Processor) -> dict[str, Any] | None:
    model = processor.model
    if model is None or not measurement.instructions:
        return None
    instruction = load_isa(processor.arch).parse_instruction(measurement.instructions[0])
    prediction, rule = model.predict(instruction), model.rule(instruction.opcode.name)
    if rule is None or not isinstance(prediction, Prediction):
        return None
    return {
        "prediction": prediction,
        "is_variant": isinstance(rule.tree, Variant),
        "latencies": [write.cycles for write in prediction.entry.writes] or [prediction.latency],
    }
