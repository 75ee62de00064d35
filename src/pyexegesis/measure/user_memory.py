"""Memory at the addresses that a user's snippet asks for."""

import mmap
import os
from collections.abc import Sequence

from pyexegesis.arch import layout
from pyexegesis.code.snippet import Mapped
from pyexegesis.measure import sandbox


class UserMemory:
    def __init__(self, audit_arch: int, is_confined: bool) -> None:
        self._audit_arch = audit_arch
        self._is_confined = is_confined
        self._data: dict[int, memoryview] = {}
        self._code_ends: dict[int, int] = {}

    def write_data(self, mappings: Sequence[Mapped]) -> None:
        """Mappings of one name are the same pages, as in llvm-exegesis, so that they stay in the cache."""
        by_name: dict[str, list[Mapped]] = {}
        for mapping in mappings:
            by_name.setdefault(mapping.name, []).append(mapping)
        for group in by_name.values():
            address, content, _ = group[0]
            if address not in self._data:
                self._data[address] = _map_shared([each.address for each in group], len(content))
            self._data[address][:] = content

    def write_code(self, address: int, code: bytes) -> None:
        """Takes no more pages than it needs, since the snippet's data may lie just above."""
        mapped = self._code_ends.get(address, address)
        if (missing := address + len(code) - mapped) > 0:
            region = layout.Region(mapped, missing + -missing % mmap.PAGESIZE)
            sandbox.map_fixed(region, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
            self._code_ends[address] = region.end
            if self._is_confined:
                sandbox.forbid_system_calls(region, self._audit_arch)
        sandbox.view(layout.Region(address, len(code)))[:] = code


def _map_shared(addresses: Sequence[int], size: int) -> memoryview:
    with open(os.memfd_create("snippet"), "wb") as file:
        file.truncate(size)
        for address in addresses:
            view = sandbox.map_fixed(
                layout.Region(address, size), mmap.PROT_READ | mmap.PROT_WRITE, file.fileno()
            )
    return view
