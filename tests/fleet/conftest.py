import pytest
from fleet.rig import LAUNCHER, running_rig

from pyexegesis import host
from pyexegesis.fleet import agreement, membership, scheduling


@pytest.fixture(scope="session", autouse=True)
def launcher():
    yield
    LAUNCHER.stop()


@pytest.fixture(scope="module", autouse=True)
def short_waits():
    """Simulated machines come at once, and a few values show whether they agree."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(membership, "POLL_SECONDS", 0.05)
        patch.setattr(scheduling, "POLL_SECONDS", 0.05)
        patch.setattr(agreement, "_SAMPLE_OPCODES", 8)
        yield


@pytest.fixture
def rig(tmp_path):
    with running_rig(tmp_path) as started:
        yield started


@pytest.fixture
def add():
    """A one-cycle instruction of this host."""
    return {"x86_64": "ADD64rr", "aarch64": "EORXrs"}[host.ARCH]
