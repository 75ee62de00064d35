"""What identifies a measured value, and a record, from run to run."""

from typing import Any, NamedTuple

from pyexegesis.core.measurement import Mode
from pyexegesis.core.observation import Observation

PORT = "port:"  # how the path of a port's uops starts


class Key(NamedTuple):
    """What identifies one measured value. Never its class, which an edit to a model can change."""

    cpu: str  # the target ID
    subject: str  # the opcode, or the name of a snippet
    mode: Mode
    path: str = ""  # `op1->op0` for a latency, `port:` for an opcode's ports, `port:NAME` for a counter

    @property
    def is_port(self) -> bool:
        return self.path.startswith(PORT)

    @property
    def is_port_usage(self) -> bool:
        """Of all an opcode's ports together, and not of one counter."""
        return self.path == PORT

    @property
    def is_uop_count(self) -> bool:
        return self.mode == "uops" and not self.path

    def as_record(self) -> dict[str, Any]:
        return {"cpu": self.cpu, "opcode": self.subject, "mode": self.mode, "path": self.path}


class RecordKey(NamedTuple):
    """What identifies one record of a run."""

    cpu: str
    subject: str
    mode: Mode


def record_key(record: Observation) -> RecordKey:
    return RecordKey(record.cpu, record.subject, record.mode)
