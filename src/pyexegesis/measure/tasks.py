"""What to measure: a task for each opcode or snippet, in each mode."""

from collections.abc import Iterable, Sequence

from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import MODES, Mode
from pyexegesis.errors import unknown_name
from pyexegesis.measure.session import OpcodeTask, Task
from pyexegesis.model.processor import Processor

_MODE_NAMES: dict[str, tuple[Mode, ...]] = {
    **{mode: (mode,) for mode in MODES},
    "throughput": ("inverse_throughput",),
    "all": MODES,
}


def parse_modes(modes: str | Iterable[str]) -> tuple[Mode, ...]:
    """`latency`, `inverse_throughput` or `uops`; commas and `all` select several."""
    words = [word.strip() for word in (modes if isinstance(modes, str) else ",".join(modes)).split(",")]
    chosen: list[Mode] = []
    for word in [word for word in words if word] or [""]:
        if (named := _MODE_NAMES.get(word.lower().replace("-", "_"))) is None:
            raise unknown_name("mode", word, MODES, f"choose from {', '.join(MODES)} and all")
        chosen += named
    return tuple(dict.fromkeys(chosen))


def make_tasks(
    processor: Processor,
    modes: Sequence[Mode],
    opcodes: Iterable[str] = (),
    snippet: StrPath | None = None,
    asm: str | None = None,
) -> list[Task]:
    """A task for each mode of the user's code, if there is any, and otherwise of each opcode."""
    if snippet is None and asm is None:
        return [OpcodeTask(name, mode) for name in opcodes for mode in modes]

    from pyexegesis.code.source import Source
    from pyexegesis.code.user.snippet import read_snippet
    from pyexegesis.measure.snippets import SnippetTask

    user = read_snippet(Source.of(snippet, asm), processor)
    return [SnippetTask(user, mode) for mode in modes]
