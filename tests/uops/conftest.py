import itertools

import pytest


@pytest.fixture
def impatient(monkeypatch):
    """Each look at the time finds it a minute later, so that no test waits for a busy sibling."""
    monkeypatch.setattr("pyexegesis.measure.sampling.time.monotonic", itertools.count(0, 60).__next__)
