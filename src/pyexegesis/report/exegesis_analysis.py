"""llvm-exegesis's clusters CSV and inconsistencies HTML."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, TextIO

from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.clusters import Clusters
from pyexegesis.analysis.inconsistencies import inconsistent_classes
from pyexegesis.codec import load_codec
from pyexegesis.core.observation import Observation
from pyexegesis.formats.writing import csv_cell
from pyexegesis.isa import ArchName
from pyexegesis.model.model import Prediction
from pyexegesis.model.processor import Processor
from pyexegesis.model.types import Variant
from pyexegesis.tables import load_isa

Listing = Callable[[Observation], str]
_UNDECODABLE = "[error decoding asm snippet]"
_STRETCH_BYTES = 96  # a dozen instructions or so, which is short enough to recur
_MARGIN_BYTES = 15  # no instruction is longer, so none that starts before a stretch's margin is cut off


class Lister:
    """Disassembles each record's `assembled_snippet`, spaced as LLVM's printer does.

    A sweep has millions of instructions, mostly the same set-up code, so both stretches of code and
    single instructions are remembered by their bytes.
    """

    def __init__(self, arch: ArchName) -> None:
        self._codec = load_codec(arch)
        self._texts: dict[bytes, str] = {}  # no encoding is the start of another
        self._sizes: dict[bytes, list[int]] = defaultdict(list)  # by the first bytes
        self._stretch = lru_cache(maxsize=1 << 15)(self._read_stretch)
        self._listing = cache(self._disassemble)  # the CSV and the page both show it

    def listing(self, seen: Observation) -> str:
        """One instruction a line."""
        return self._listing(seen.code or b"")

    def _disassemble(self, code: bytes) -> str:
        pieces, offset = [], 0
        while offset < len(code):
            text, size = self._stretch(code[offset : offset + _STRETCH_BYTES])
            pieces.append(text or _UNDECODABLE)
            offset += size or len(code)
        return "\n".join(pieces)

    def _read_stretch(self, code: bytes) -> tuple[str, int]:
        """The whole instructions at its start, and their size."""
        lines = []
        texts, offset = self._texts, 0
        end = len(code) - _MARGIN_BYTES * (len(code) == _STRETCH_BYTES)
        while offset < end:
            sizes = self._sizes[code[offset : offset + 3]]
            for size in sizes:
                if text := texts.get(code[offset : offset + size]):
                    break
            else:
                if (decoded := self._codec.decode(code, offset)) is None:
                    break
                size, text = decoded.size, self._codec.text(decoded.instruction)
                text = text.replace(" ", "\t", text.count("} ", 0, text.find(" ") + 1) + 1)
                text = texts[code[offset : offset + size]] = "\t".join([*decoded.prefixes, text])
                if size not in sizes:
                    sizes.append(size)
            lines.append(text)
            offset += size
        return "\n".join(lines), offset


def write_clusters(results: Sequence[Result], found: Clusters, listing: Listing, stream: TextIO) -> None:
    stream.write(
        ",".join(map(_cell, ["cluster_id", "opcode_name", "config", "sched_class", *found.keys])) + "\n"
    )
    for number, cluster in enumerate(found.clusters):
        for index in cluster.members:
            result = results[index]
            code = listing(result.observation).replace("\n", "; ")
            texts = map(_cell, (code, result.observation.config, result.assessment.sched_class))
            values = [f"{value:.2f}" for value in found.points[index]]
            stream.write(",".join([str(number), *texts, *values]) + "\n")
        stream.write("\n\n")


def _cell(value: object) -> str:
    """The csv module takes a second over a sweep's listings."""
    text = str(csv_cell(value or ""))
    is_quoted = "," in text or '"' in text or "\r" in text or "\n" in text
    return '"{}"'.format(text.replace('"', '""')) if is_quoted else text


def write_inconsistencies(
    results: Sequence[Result],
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
        classes=inconsistent_classes(results, found, epsilon, unstable),
        noise=[
            (results[index].observation, point)
            for index, point in found.points.items()
            if index not in clustered
        ],
        keys=found.keys,
        cpu=processor.name,
        triple=triple,
        epsilon=epsilon,
        listing=listing,
        label=_label,
        describe=lambda seen: _describe(seen, processor),
    )
    stream.writelines(page)


def _label(seen: Observation) -> str:
    names = [text.partition(" ")[0] for text in seen.instructions] or [seen.opcode or "snippet"]
    if seen.mode == "latency":
        return " \N{RIGHTWARDS ARROW} ".join(names)
    return f"{names[0]} (x{len(names)})" if len(names) > 1 else names[0]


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
