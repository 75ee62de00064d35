"""What the calling process may bring with it: a large heap, a shadow stack, or no right to the PMU."""

import ctypes
import errno
import mmap
import os
import signal
import sys
from types import SimpleNamespace

import pytest
from host.runs_code import RunsCode

from pyexegesis.arch import layout, load_arch
from pyexegesis.errors import MeasurementError
from pyexegesis.host import code
from pyexegesis.measure import sandbox
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.hardware import Hardware
from pyexegesis.measure.perf.pmu import Pmu
from pyexegesis.measure.session import Settings


def run(*tasks):
    with Executor(Settings(source="clock"), warn=lambda _: None) as executor:
        return list(executor.run(tasks))


@pytest.fixture
def large_heap():
    """Where that of a Python that is not position-independent reaches, at 2 GB."""
    sandbox.map_fixed(layout.Region(layout.CODE.start, mmap.PAGESIZE), mmap.PROT_READ)
    yield
    code.libc.munmap(ctypes.c_void_p(layout.CODE.start), ctypes.c_size_t(mmap.PAGESIZE))


def test_a_caller_whose_heap_covers_the_layout_is_served(large_heap):
    records = run(RunsCode(), RunsCode(dies=True))
    assert [record.status for record in records] == ["ok", "failed"]


def test_an_interpreter_that_cannot_be_started_is_a_clear_error(large_heap, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/no/python")
    with pytest.raises(MeasurementError, match="heap or shadow stack calls for a new interpreter"):
        run(RunsCode())


def test_a_shadow_stack_is_left_behind_or_else_named(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.cpu.hwcaps=SHSTK")
    monkeypatch.setattr(sandbox, "has_shadow_stack", lambda: True)
    assert [(record.status, *record.notes) for record in run(RunsCode())] == [("ok", None)]
    with pytest.raises(MeasurementError, match="shadow stack"):
        sandbox.map_layout()


@pytest.mark.parametrize("status", [0, 1])
def test_the_kernel_says_whether_there_is_a_shadow_stack(status):
    def syscall(name, option, address):
        assert (name, option) == ("arch_prctl", 0x5005)
        ctypes.c_uint64.from_address(address).value = status

    def prctl(option, pointer, *_):
        assert option == 74
        ctypes.cast(pointer, ctypes.POINTER(ctypes.c_ulong))[0] = status

    native = SimpleNamespace(syscall=syscall, libc=SimpleNamespace(prctl=prctl))
    assert {load_arch(name).has_shadow_stack(native) for name in ("x86_64", "aarch64")} == {bool(status)}


class Refusing(Hardware):
    def __init__(self, number, pmu=Pmu("cpu", 4)):  # noqa: B008 (it is immutable)
        self.number, self.pmu = number, pmu

    def kernel(self, core):
        return self

    def known_miscounts(self, core, tables):
        return {}

    def open(self, encoding):
        if self.number is None:
            os.kill(os.getpid(), signal.SIGSYS)
        if self.number:
            raise OSError(self.number, os.strerror(self.number))


@pytest.mark.parametrize(
    ("hardware", "source", "said"),
    [
        (Refusing(errno.EACCES), "auto", 1),
        (Refusing(None), "auto", 1),
        (Refusing(errno.EACCES), "clock", 0),
        (Refusing(errno.EACCES, pmu=None), "auto", 0),
        (Refusing(0), "auto", 0),
    ],
    ids=["refused", "killed by a filter", "not wanted", "no PMU", "allowed"],
)
def test_auto_says_once_that_a_pmu_is_refused(hardware, source, said):
    warnings = []
    Executor(Settings(source=source, hardware=hardware), jobs=0, warn=warnings.append).close()
    assert sum("has counters, but measuring uses the clock" in each for each in warnings) == said
