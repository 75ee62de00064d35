"""Two runs on one host keep off each other's core, whichever files they have in common."""

import os
from contextlib import ExitStack

import pytest

from pyexegesis.measure import cores


@pytest.mark.parametrize("shared", ["/sys/devices/system/cpu", "/proc/self/ns/user"])
def test_a_container_with_a_sysfs_or_a_namespace_of_its_own_sees_the_claim(shared, tmp_path, monkeypatch):
    def claim(stack, container, core):
        (tmp_path / container).touch()
        monkeypatch.setattr(cores, "_SHARED_FILES", (tmp_path / container, tmp_path / "hidden", shared))
        return cores._claim(cores._open_shared_files(stack), core)

    # No host has these cores, so no real run holds them.
    taken, free = 100_000 + 2 * os.getpid(), 100_001 + 2 * os.getpid()
    with ExitStack() as second:
        with ExitStack() as first:
            assert claim(first, "a", taken)
            assert not claim(second, "b", taken) and claim(second, "b", free)
        assert claim(second, "c", taken)
