import pytest

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.measure.sampling import DISTURBANCES


@pytest.fixture
def x86():
    if host.ARCH != "x86_64":
        pytest.skip("this host is not x86-64")


@pytest.fixture
def add():
    """A register-to-register addition of this host."""
    return {"x86_64": "ADD64rr", "aarch64": "EORXrs"}[host.ARCH]


@pytest.fixture
def measured(x86):
    """The record of one opcode, from a core that no other thread is using."""

    def one(mode, opcode):
        for _ in range(3):
            [record] = measure(mode, opcodes=opcode, warn=lambda _: None)
            if record.status == "unsupported" and "lacks" in record.reason:
                pytest.skip(record.reason)
            if record.reason not in DISTURBANCES:
                assert record.status == "ok", record.reason
                return record
        pytest.skip("this host has no core to itself: another hardware thread is always busy")

    return one
