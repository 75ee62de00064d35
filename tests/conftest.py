import json
import subprocess
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--rewrite-expected", action="store_true", help="Store the outputs in tests/expected.")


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
