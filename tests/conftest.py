import json
import subprocess
import sys

import pytest
from hypothesis import settings

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.measure.sampling import SHARED_CORE

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--rewrite-expected", action="store_true", help="Store the outputs in tests/expected.")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no core is left waiting for one at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_llvm_source.py", "test_emulated.py"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A virtual machine's core may have a busy sibling thread for minutes, and then no timing is right."""
    try:
        return (yield)
    except Exception:
        if item.get_closest_marker("timing") and a_core_is_shared():
            pytest.skip("needs a core to itself, and another hardware thread is using this host's")
        raise


def a_core_is_shared():
    """A record takes milliseconds on a quiet core, so one that times out has been waiting for it."""
    return any(
        record.reason == SHARED_CORE or str(record.reason).startswith("timed out")
        for core in host.topology.physical_cores()[:2]
        for record in measure(
            "inverse_throughput", opcodes="ADD*", core=core, timeout=0.3, warn=lambda _: None
        )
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
def cli():
    """Run the real command. It must exit with `expect` (None for any code), and never with a traceback."""

    def run(*arguments, expect=0, **options):
        command = [sys.executable, "-m", "pyexegesis", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        assert "Traceback" not in done.stderr and "internal error" not in done.stderr, done.stderr
        assert expect is None or done.returncode == expect, done.stderr or done.stdout
        return Run(command, done.returncode, done.stdout, done.stderr)

    return run
