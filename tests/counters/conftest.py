import pytest

from pyexegesis.counters.events import builtin_encoding
from pyexegesis.measure.perf.kernel import Kernel


@pytest.fixture
def software_tables(tmp_path):
    kernel = Kernel(None)
    try:
        kernel.close(kernel.open(builtin_encoding("task-clock")))
    except OSError as error:
        pytest.skip(f"this host allows no perf events: {error.strerror}")

    def write(lines):
        path = tmp_path / "software.toml"
        path.write_text(f'target = "Any"\ndefault = "Soft"\n[counters.Soft]\n{lines}\n')
        return path

    return write
