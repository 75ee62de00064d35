import gc
import os
import re
import signal
from pathlib import Path

import pytest

import pyexegesis
from pyexegesis.core.processes import Child, collector_paused


@pytest.mark.parametrize(
    ("work", "code"),
    [
        (lambda: None, 0),
        (lambda: 1 / 0, 1),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), -signal.SIGKILL),
    ],
)
def test_a_child_never_returns_to_its_caller(work, code):
    child = Child()
    child.start(work)
    assert (child.wait(), child.pid, child.stop()) == (code, 0, 0)


def test_a_running_child_is_stopped():
    child = Child()
    child.start(signal.pause)
    assert child.stop() == -signal.SIGKILL


@pytest.mark.parametrize("enabled", [True, False])
def test_a_pause_leaves_the_collector_as_it_was(enabled):
    with collector_paused():
        (gc.enable if enabled else gc.disable)()
        with pytest.raises(ZeroDivisionError), collector_paused():
            assert not gc.isenabled()
            raise ZeroDivisionError
        assert gc.isenabled() == enabled


def test_one_module_forks_and_sets_the_collector():
    root = Path(pyexegesis.__file__).parent
    uses = re.compile(r"\bos\.fork\(|get_context\(|\bimport gc\b")
    found = [str(path.relative_to(root)) for path in root.rglob("*.py") if uses.search(path.read_text())]
    assert found == ["core/processes.py"]
