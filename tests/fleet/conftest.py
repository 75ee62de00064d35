import pytest
from fleet.rig import running_rig

from pyexegesis import host


@pytest.fixture
def rig(tmp_path):
    with running_rig(tmp_path) as started:
        yield started


@pytest.fixture
def add():
    """A one-cycle instruction of this host."""
    return {"x86_64": "ADD64rr", "aarch64": "EORXrs"}[host.ARCH]
