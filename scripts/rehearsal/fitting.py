"""A model fitted to a simulated machine, as `model fit` makes one of a real one."""

from collections.abc import Iterable
from pathlib import Path

from pyexegesis.analysis.measured.model import fit_model, plain_instructions
from pyexegesis.core.measurement import MODES
from pyexegesis.core.scope import Scope
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Settings
from pyexegesis.model.storage import write_models
from pyexegesis.validate.fit import measure_core
from rehearsal.machine import SimulatedMachine


def fit_simulated(
    machine: SimulatedMachine, opcodes: Iterable[str], path: Path, source: str = "clock"
) -> None:
    """Only these opcodes are measured, since a simulation is slow."""
    with Executor(Settings(source, hardware=machine), warn=print) as executor:
        plain = [each.opcode.name for each in plain_instructions(executor.processor).values()]
        seen = measure_core(executor, Scope.of(modes=MODES, opcodes=sorted({*opcodes, *plain})))
    fit = fit_model(seen, executor.processor, print)
    write_models(fit.data, path, fit.entries)
