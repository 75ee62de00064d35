"""Values that are steady and yet not the core's own, because of how this host runs the process."""

from collections.abc import Iterable

from pyexegesis.arch.detection import Host
from pyexegesis.core.observation import Observation, ObservedPath
from pyexegesis.host import speculation
from pyexegesis.tables import load_isa


class Distortions:
    def __init__(self, host: Host, disabled: list[speculation.Control]) -> None:
        self._host = host
        self._disabled = disabled

    def marked(self, seen: Observation) -> Observation:
        """A distorted value is only a bound, and `unstable`, so that no model is judged by it."""
        if seen.value is None or not (self._disabled or self._host.emulated):
            return seen
        cause = self._cause(seen.instructions, seen.helpers)
        if seen.paths and (cause or self._disabled):
            paths, causes = zip(*map(self._marked_path, seen.paths), strict=True)
            notes = dict.fromkeys(f"on some paths, {each}" for each in causes if each and not cause)
            seen = seen._replace(paths=paths, notes=(*seen.notes, *notes))
        return seen._replace(status="unstable", reason=cause, bound="upper") if cause else seen

    def _marked_path(self, path: ObservedPath) -> tuple[ObservedPath, str | None]:
        cause = self._cause([path.instruction], path.helpers)
        return path._replace(status="unstable", bound="upper") if cause else path, cause

    def _cause(self, instructions: Iterable[str], helpers: Iterable[str]) -> str | None:
        names = {*(text.partition(" ")[0] for text in instructions), *helpers}
        if emulated := names & self._host.emulated:
            return f"the hypervisor runs {min(emulated)}, so its time is not the core's; use bare metal"
        if self._disabled:
            isa = load_isa(self._host.arch)
            traits = {trait for name in names for trait in isa.opcode(name).traits}
            for control in self._disabled:
                if control.slowed <= traits:
                    return f"{control.name} is disabled for this process, which slows this code; see `doctor`"
        return None
