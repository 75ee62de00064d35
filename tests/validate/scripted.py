"""A measurer whose hardware is a table, so that any night can be staged on any host."""

from pathlib import Path as FilePath

from tablegen.oracle import imported

from pyexegesis.analysis.judge import judge
from pyexegesis.core.measurement import Measurement, Path
from pyexegesis.core.observation import main_path
from pyexegesis.core.scope import Scope
from pyexegesis.formats.measurements import result_of
from pyexegesis.measure.session import Settings
from pyexegesis.model.processor import resolve
from pyexegesis.model.storage import write_models
from pyexegesis.validate.history.runs import MachineInfo
from pyexegesis.validate.measurer import Measurer
from pyexegesis.validate.run import Policy, run_validation

PLANTED = FilePath(__file__).with_name("planted.td").read_text()
OPCODES = ("ADD64rr", "SUB64rr", "XOR64rr", "IMUL64rr", "IMUL32rr", "ADD64rm")


def import_model(text, path):
    path.with_suffix(".td").write_text(text)
    data = imported(path.with_suffix(".td"))
    assert not data.problems
    write_models(data, path)
    return path


class ScriptedMeasurer(Measurer):
    """`hardware` maps (opcode, mode), or (cpu, opcode, mode), to what is read there.

    That is a number, `("upper", number)`, None for unstable, a dict of such by path or port (with the
    uop count under "", and for port sets their totals under "confined"),
    a whole record, or a function of the seed that gives one of them.
    """

    processors = machines = ()

    def __init__(self, hardware, cpus=("znver3",), model=None, stop_after=None, arch="x86_64"):
        self.hardware = hardware
        self.model = model
        self.processors = [resolve(cpu, arch, model) for cpu in cpus]
        self.machines = [
            MachineInfo(f"{each.id}-host", each.id, each.model_id, {}) for each in self.processors
        ]
        self.measured = []
        self._stop_after = stop_after

    def measure(self, work, seed):
        for processor in self.processors:
            for task in work.get(processor.id, ()):
                if len(self.measured) == self._stop_after:
                    raise KeyboardInterrupt
                self.measured.append((task, seed))
                seen = result_of(self._record(processor.id, task, seed)).observation
                yield judge(seen._replace(arch=processor.arch), processor)

    def _record(self, cpu, task, seed):
        details = {"machine": f"{cpu}-host"}
        record = Measurement(
            task.opcode, task.mode, cpu, cpu, "ok", seed=seed, details=details, asm=("code",)
        )
        key = task.opcode, task.mode
        key = (cpu, *key) if (cpu, *key) in self.hardware else key
        if key not in self.hardware:
            return record._replace(status="unsupported", reason="not in the script")
        script = self.hardware[key](seed) if callable(self.hardware[key]) else self.hardware[key]
        if script is None:
            return record._replace(status="unstable", reason="a busy neighbour", value=9.0, bound="exact")
        if isinstance(script, Measurement):
            details |= script.details
            return script._replace(opcode=task.opcode, mode=task.mode, cpu=cpu, seed=seed, details=details)
        if task.mode == "latency":
            by_name = script if isinstance(script, dict) else {"op1->op0": script}
            paths = tuple(Path(*name.split("->"), *_reading(each)) for name, each in by_name.items())
            paths = tuple(path for path in paths if not task.paths or path[:2] in task.paths)
            main = paths[main_path(paths)]
            return record._replace(paths=paths, value=main.value, bound=main.bound)
        ports = dict(script) if isinstance(script, dict) else {"": script}
        value, bound = _reading(ports.pop(""))
        if confined := ports.pop("confined", None):
            details |= {"port_kind": "confined", "confined_uops": confined}
        return record._replace(value=value, bound=bound, ports=ports or None, samples=(value, value))

    def night(self, db, scope=None, **policy):
        opcodes = [f"{key[-2][:-1]}[{key[-2][-1]}]" for key in self.hardware]  # globs, as in a sweep
        scope = scope or Scope(tuple(dict.fromkeys(key[-1] for key in self.hardware)), opcodes)
        self.warnings = []
        return run_validation(self, scope, Policy(db, **policy), Settings(), self.model, self.warnings.append)


def _reading(script):
    return (float(script[1]), "upper") if isinstance(script, tuple) else (float(script), "exact")


def night(db, hardware, model=None, **policy):
    return ScriptedMeasurer(hardware, ["planted" if model else "znver3"], model).night(db, **policy)


def states(results):
    return {
        " ".join(filter(None, check.model_key[1:])): each.state for check, each in results.review.findings
    }
