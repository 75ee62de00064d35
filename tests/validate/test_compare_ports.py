"""Two readings of an opcode's ports."""

import pytest
from uops.simulated_core import Cost, Design, Machine

from pyexegesis.analysis.judge import judge
from pyexegesis.api.compare import compare
from pyexegesis.core.keys import PORT
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.formats.writing import write_records
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.report.comparison import comparison_text

OPCODE = "VPABSDrr"


@pytest.fixture(scope="module")
def readings():
    """On port 5 and on port 1, where the model has ports 0 and 1."""
    found = []
    for port in ("SKLPort5", "SKLPort1"):
        machine = Machine(Design(costs=((OPCODE, Cost(1, (frozenset({port}),))),)))
        found.append(judge(machine.session.run(OpcodeTask(OPCODE, "uops")), machine.processor))
    return found


def compared(folder, old, new):
    for name, result in (("old", old), ("new", new)):
        write_records([measurement_of(result).as_record()], "jsonl", folder / name)
    return compare(folder / "old", folder / "new")


def test_ports_that_moved_are_shown_before_and_after(readings, tmp_path):
    comparison = compared(tmp_path, *readings)
    [change] = comparison.changes
    before, after = ("1*" + "".join(each.observation.port_usage) for each in readings)
    assert comparison.fails and before != after and change["detail"] == f"{before} -> {after}"
    assert change["detail"] in comparison_text("results", [change], 10)


def test_ports_have_not_moved_if_a_repeat_read_them_as_the_other_side_did(readings, tmp_path):
    first, second = readings
    repeated = first.with_repeat(second, [PORT])
    assert compared(tmp_path, repeated, second).changes == []
    assert compared(tmp_path, second, repeated).changes == []
