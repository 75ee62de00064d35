"""The kernel's part in running snippets: fixed memory, fault handlers and a system call filter."""

import ctypes
import errno
import mmap
import os
import resource
import signal
import struct
from collections.abc import Iterable, Sequence

from pyexegesis.arch import layout
from pyexegesis.code.snippet import Mapped
from pyexegesis.errors import MeasurementError
from pyexegesis.host import has_shadow_stack, speculation
from pyexegesis.host.code import libc, syscall

_MAP_NORESERVE = 0x4000
_MAP_FIXED_NOREPLACE = 0x100000
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_HEAP_ROOM = 256 * layout.MIB  # more than a child allocates before it maps the layout
_PR_SET_PDEATHSIG = 1
_PR_SET_NO_NEW_PRIVS = 38
# The handler never returns to the kernel, so the signal must not stay blocked. It is reset on entry,
# so that a fault in the interpreter itself ends the process.
_SA_SIGINFO, _SA_ONSTACK, _SA_NODEFER, _SA_RESETHAND = 0x4, 0x0800_0000, 0x4000_0000, 0x8000_0000

_SECCOMP_SET_MODE_FILTER = 1
# Without this, kernels before 5.16 disable store bypass and indirect branch speculation for good.
_SECCOMP_FILTER_FLAG_SPEC_ALLOW = 4
_SECCOMP_ALLOW, _SECCOMP_TRAP = 0x7FFF_0000, 0x0003_0000
_BPF_LOAD, _BPF_IF_EQUAL, _BPF_IF_ABOVE, _BPF_IF_AT_LEAST, _BPF_RETURN = 0x20, 0x15, 0x25, 0x35, 0x06
_ARCH_FIELD, _PC_LOW_FIELD, _PC_HIGH_FIELD = 4, 8, 12


def needs_fresh_interpreter() -> bool:
    """Whether a forked child would inherit what keeps it from measuring.

    A Python that is not position-independent has its heap below the layout, and grows it across. A shadow
    stack refuses generated returns and the fault handler's jump, and libc locks it on until the next exec.
    """
    wanted = layout.Region(layout.RESERVED.start - _HEAP_ROOM, layout.RESERVED.size + _HEAP_ROOM)
    try:
        map_fixed(wanted, 0)
    except OSError as error:
        return error.errno == errno.EEXIST
    libc.munmap(ctypes.c_void_p(wanted.start), ctypes.c_size_t(wanted.size))
    return has_shadow_stack()


def isolate(core: int, parent: int) -> None:
    """Pin this child, let it speculate, and tie its life to its parent's."""
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Ctrl-C reaches the whole process group, and the parent does the cleaning up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.sched_setaffinity(0, {core})
    speculation.allow()


def map_fixed(region: layout.Region, protection: int, file: int = -1) -> memoryview:
    map_memory = ctypes.CFUNCTYPE(ctypes.c_long, *[ctypes.c_long] * 6, use_errno=True)(("mmap", libc))
    backing = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS if file < 0 else mmap.MAP_SHARED
    flags = backing | _MAP_NORESERVE | _MAP_FIXED_NOREPLACE
    if map_memory(region.start, region.size, protection, flags, file, 0) != region.start:
        number = ctypes.get_errno() or errno.EEXIST
        cause = "the address is in use" if number == errno.EEXIST else os.strerror(number)
        raise OSError(number, f"cannot map {region.size} bytes at {region.start:#x}: {cause}")
    return view(region)


def unmap(region: layout.Region) -> None:
    _check(libc.munmap(ctypes.c_void_p(region.start), ctypes.c_size_t(region.size)))


def discard(region: layout.Region) -> None:
    """It then holds zeros, in other physical pages."""
    _check(libc.madvise(ctypes.c_void_p(region.start), ctypes.c_size_t(region.size), mmap.MADV_DONTNEED))


def view(region: layout.Region) -> memoryview:
    return memoryview((ctypes.c_char * region.size).from_address(region.start)).cast("B")


def map_layout() -> memoryview:
    """All of layout.RESERVED. Only its named regions may be touched."""
    if has_shadow_stack():
        raise MeasurementError(
            "generated code cannot run with a shadow stack, which this Python always has; turn that off, "
            "or use another Python"
        )
    data = (
        layout.STATE,
        layout.SIGNAL_STACK,
        layout.CONSTANTS,
        layout.ACCESSES,
        layout.TEXT_DATA,
        layout.STACK,
        layout.LOOP_DATA,
        layout.SCRATCH,
    )
    protections = dict.fromkeys(data, _READ_WRITE)
    protections |= dict.fromkeys((layout.DRIVERS, layout.CODE), _READ_WRITE | mmap.PROT_EXEC)
    try:
        memory = map_fixed(layout.RESERVED, 0)
        for region, protection in protections.items():
            _check(libc.mprotect(ctypes.c_void_p(region.start), ctypes.c_size_t(region.size), protection))
    except OSError as error:
        raise MeasurementError(f"cannot set up memory for generated code: {error.strerror}") from error
    return memory


def catch_faults(handler: int, signals: Iterable[int]) -> None:
    _check(libc.sigaltstack(struct.pack("PiN", layout.SIGNAL_STACK.start, 0, layout.SIGNAL_STACK.size), None))
    action = struct.pack("P128xIP", handler, _SA_SIGINFO | _SA_ONSTACK | _SA_NODEFER | _SA_RESETHAND, 0)
    for number in signals:
        _check(libc.sigaction(int(number), action, None))


def forbid_system_calls(code: layout.Region, audit_arch: int) -> None:
    """Turn a system call from `code`, or by another convention such as `int 0x80`, into SIGSYS."""
    for high in range(code.start >> 32, (code.end >> 32) + 1):
        first, last = max(code.start - (high << 32), 0), min(code.end - (high << 32), 0xFFFF_FFFF)
        program = [
            (_BPF_LOAD, 0, 0, _ARCH_FIELD),
            (_BPF_IF_EQUAL, 0, 5, audit_arch),
            (_BPF_LOAD, 0, 0, _PC_HIGH_FIELD),
            (_BPF_IF_EQUAL, 0, 4, high),
            (_BPF_LOAD, 0, 0, _PC_LOW_FIELD),
            (_BPF_IF_AT_LEAST, 0, 2, first),
            (_BPF_IF_ABOVE, 1, 0, last),
            (_BPF_RETURN, 0, 0, _SECCOMP_TRAP),
            (_BPF_RETURN, 0, 0, _SECCOMP_ALLOW),
        ]
        steps = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
        header = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(steps)))
        _check(libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        syscall(
            "seccomp", _SECCOMP_SET_MODE_FILTER, _SECCOMP_FILTER_FLAG_SPEC_ALLOW, ctypes.addressof(header)
        )


class UserMemory:
    """Memory at the addresses that a user's snippet asks for."""

    def __init__(self, audit_arch: int, is_confined: bool) -> None:
        self._audit_arch = audit_arch
        self._is_confined = is_confined
        self._data: dict[int, memoryview] = {}
        self._code_ends: dict[int, int] = {}
        self._mapped: list[layout.Region] = []

    def map(self, region: layout.Region, protection: int = _READ_WRITE, file: int = -1) -> memoryview:
        memory = map_fixed(region, protection, file)
        self._mapped.append(region)
        return memory

    def unmap(self) -> None:
        while self._mapped:
            unmap(self._mapped.pop())
        self._data, self._code_ends = {}, {}

    def write_data(self, mappings: Sequence[Mapped]) -> None:
        """Mappings of one name are the same pages, as in llvm-exegesis, so that they stay in the cache."""
        by_name: dict[str, list[Mapped]] = {}
        for mapping in mappings:
            by_name.setdefault(mapping.name, []).append(mapping)
        for group in by_name.values():
            address, content, _ = group[0]
            if address not in self._data:
                self._data[address] = self._map_shared([each.address for each in group], len(content))
            self._data[address][:] = content

    def write_code(self, address: int, code: bytes) -> None:
        """Takes no more pages than it needs, since the snippet's data may lie just above."""
        mapped = self._code_ends.get(address, address)
        if (missing := address + len(code) - mapped) > 0:
            region = layout.Region(mapped, missing + -missing % mmap.PAGESIZE)
            self.map(region, _READ_WRITE | mmap.PROT_EXEC)
            self._code_ends[address] = region.end
            if self._is_confined:
                forbid_system_calls(region, self._audit_arch)
        view(layout.Region(address, len(code)))[:] = code

    def _map_shared(self, addresses: Sequence[int], size: int) -> memoryview:
        with open(os.memfd_create("snippet"), "wb") as file:
            file.truncate(size)
            for address in addresses:
                memory = self.map(layout.Region(address, size), file=file.fileno())
        return memory


def _check(result: int) -> None:
    if result:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
