import functools
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import settings

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.measure.sampling import PATIENCE_VARIABLE, SHARED_CORE

FORKING = ("assemble", "snippets", "stats", "loops", "fit", "expected", "measure")
LONGEST = ("test_llvm_source.py", "test_emulated.py", "test_mca.py", "test_losses.py", "test_bundled.py")
PROBE_SECONDS = 3  # for which one look at the sibling threads serves

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--rewrite-expected", action="store_true", help="Store the outputs in tests/expected.")


def pytest_collection_modifyitems(items):
    """A fork takes time for each page of its parent, and a test process only grows. The longest files come
    next, so that no core is left waiting for one at the end."""
    items.sort(key=lambda item: (item.path.parent.name not in FORKING, item.path.name not in LONGEST))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A virtual machine's core may have a busy sibling thread for hours. A test that times code runs all the
    same, without waiting for it, and is skipped only if it then fails."""
    if not item.get_closest_marker("timing"):
        return (yield)
    was_shared = a_core_is_shared(time.monotonic() // PROBE_SECONDS)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(PATIENCE_VARIABLE, "0.02" if was_shared else "0.4")
            return (yield)
    except Exception:
        if was_shared or a_core_is_shared(time.monotonic()):
            pytest.skip("needs a core to itself, and another hardware thread is using this host's")
        raise


@functools.cache
def a_core_is_shared(when):
    """Whether any of a few dozen throughputs found no quiet moment."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(PATIENCE_VARIABLE, "0.02")
        return any(
            record.reason == SHARED_CORE
            for core in host.topology.physical_cores()[:2]
            for record in measure("inverse_throughput", opcodes="ADD*r", core=core, warn=lambda _: None)
        )


class Run(subprocess.CompletedProcess):
    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Tests leave the user's own caches and history alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def llvm_source():
    script = Path(__file__).parents[1] / "scripts" / "fetch_llvm_source.sh"
    return Path(subprocess.check_output([script], text=True).strip())


@pytest.fixture(scope="session")
def cli():
    """Run the real command. It must exit with `expect` (None for any code), and never with a traceback."""

    def run(*arguments, expect=0, **options):
        command = [sys.executable, "-m", "pyexegesis", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        assert "Traceback" not in done.stderr and "internal error" not in done.stderr, done.stderr
        assert expect is None or done.returncode == expect, done.stderr or done.stdout
        return Run(command, done.returncode, done.stdout, done.stderr)

    return run
