"""llvm-exegesis's annotations: comments that give a snippet its registers and memory."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pyexegesis.arch import layout, load_arch
from pyexegesis.code.snippet import Mapped
from pyexegesis.code.source import ANNOTATION_MARK, Source
from pyexegesis.core.files import MIB
from pyexegesis.errors import InputError, unknown_name
from pyexegesis.isa import ArchName, Register
from pyexegesis.tables import load_isa

MAX_MEMORY_BYTES = 256 * MIB  # it is all written before each run
MAX_MAPPINGS = 4096  # far below the 65,530 that Linux allows a process

_LONGEST_NUMBER = 2100  # digits, well past the widest register


class DeclaredValue(NamedTuple):
    line: int
    register: Register
    number: int
    bare_digits: int  # how many were written, when there was no 0x and no sign


class NamedRegister(NamedTuple):
    line: int
    register: Register


class Annotations:
    def __init__(self, source: Source, arch: ArchName, page_bytes: int) -> None:
        self.values: list[DeclaredValue] = []
        self.live_in: list[NamedRegister] = []
        self.loop_register: NamedRegister | None = None
        self.mappings: list[Mapped] = []
        self.address: int | None = None
        self._arch = load_arch(arch)
        self._address_end = 1 << self._arch.user_code().address_bits
        self._page_bytes = page_bytes
        self._line = 0
        self._place = source.place
        self._definitions: dict[str, bytes] = {}
        self._defined_bytes = self._mapped_bytes = 0
        self._claimed: list[tuple[int, int, int]] = []  # start, end and line
        if ANNOTATION_MARK in source.text.upper():
            self._read_all(source)

    def _read_all(self, source: Source) -> None:
        seen = set()  # a file that is included twice defines its memory once
        for line, _, text in source.comments(self._arch.name):
            self._line = line
            if text.upper().startswith(ANNOTATION_MARK) and (source.place(self._line), text) not in seen:
                seen.add((source.place(self._line), text))
                try:
                    self._read(re.split(r"#|//", text[len(ANNOTATION_MARK) :])[0].split() or [""])
                except InputError as error:
                    raise source.error(self._line, str(error)) from None

    def _read(self, words: list[str]) -> None:
        forms: Mapping[str, tuple[Callable[..., None], str]] = {
            "DEFREG": (self._define_register, "register hex-value"),
            "LIVEIN": (self._declare_live, "register"),
            "MEM-DEF": (self._define_memory, "name size hex-value"),
            "MEM-MAP": (self._map_memory, "name address"),
            "SNIPPET-ADDRESS": (self._place_code, "hex-address"),
            "LOOP-REGISTER": (self._choose_counter, "register"),
        }
        keyword, *fields = words
        if keyword.upper() not in forms:
            raise unknown_name("annotation", keyword, forms, f"{ANNOTATION_MARK} takes {', '.join(forms)}")
        read, form = forms[keyword.upper()]
        if len(fields) != len(form.split()):
            raise InputError(f"wrong number of fields; write {ANNOTATION_MARK}{keyword.upper()} {form}")
        read(*fields)

    def _define_register(self, name: str, value: str) -> None:
        bare_digits = len(value) if re.fullmatch(r"[\da-fA-F]+", value) else 0
        number = -_number(value[1:], 16) if value.startswith("-") else _number(value, 16)
        self.values.append(DeclaredValue(self._line, self._register(name), number, bare_digits))

    def _declare_live(self, name: str) -> None:
        self.live_in.append(NamedRegister(self._line, self._register(name)))

    def _choose_counter(self, name: str) -> None:
        register = self._register(name)
        if self.loop_register and self.loop_register.register != register:
            raise InputError(f"{self._place(self.loop_register.line)} names another loop register; keep one")
        self.loop_register = NamedRegister(self._line, register)

    def _define_memory(self, name: str, size_text: str, value: str) -> None:
        size = _number(size_text, 10)
        self._defined_bytes += size
        if not size or self._defined_bytes > MAX_MEMORY_BYTES:
            raise InputError(f"give a size above 0, within the limit of {MAX_MEMORY_BYTES // MIB} MiB in all")
        if name in self._definitions:
            raise InputError(f"the memory {name} is defined twice; give each its own name")
        digits = value.lower().removeprefix("0x")
        if not re.fullmatch(r"[\da-f]+", digits, re.ASCII):
            raise InputError(f"{value[:40]!r} is not a hexadecimal number")
        pattern = bytes.fromhex("0" * (len(digits) % 2) + digits)[::-1]
        self._definitions[name] = (pattern * -(-size // len(pattern)))[:size]

    def _map_memory(self, name: str, address_text: str) -> None:
        spellings = {defined.lower(): defined for defined in self._definitions}
        name = name if name in self._definitions else spellings.get(name.lower(), name)
        content = self._definitions.get(name)
        if content is None:
            raise unknown_name("memory", name, self._definitions, "its MEM-DEF must come first")
        self._mapped_bytes += len(content)
        if self._mapped_bytes > MAX_MEMORY_BYTES or len(self.mappings) == MAX_MAPPINGS:
            limits = f"{MAX_MAPPINGS} mappings and {MAX_MEMORY_BYTES // MIB} MiB"
            raise InputError(f"this exceeds the limit of {limits} in all; map less")
        address = _number(address_text, 10)
        self._claim(address, len(content), "it is decimal unless it starts with 0x")
        self.mappings.append(Mapped(address, content, name))

    def _place_code(self, address_text: str) -> None:
        if self.address is not None:
            raise InputError("the snippet already has an address; keep one")
        self.address = _number(address_text, 16)
        self._claim(self.address, self._page_bytes, "it is hexadecimal")

    def _claim(self, start: int, size: int, base: str) -> None:
        end, reserved = start + size, layout.RESERVED
        if not self._page_bytes <= start < end < self._address_end:
            raise InputError(f"a process cannot map that; give an address from {self._page_bytes:#x} upwards")
        if start % self._page_bytes:
            raise InputError(f"{start:#x} is not a multiple of the page size, {self._page_bytes} ({base})")
        if start < reserved.end and reserved.start < end:
            raise InputError(
                f"{reserved.start:#x} to {reserved.end:#x} is the harness's; choose another address"
            )
        for other_start, other_end, line in self._claimed:
            if start < other_end and other_start < end:
                raise InputError(f"it overlaps the memory of {self._place(line)}; choose another address")
        self._claimed.append((start, end, self._line))

    def _register(self, name: str) -> Register:
        """By LLVM's name or the assembler's, in any letter case."""
        registers = load_isa(self._arch.name).registers
        spelling = self._arch.syntax().register_name(name.upper())
        if spelling not in registers:
            raise unknown_name(f"{self._arch.name} register", name, registers)
        return registers[spelling]


def _number(text: str, base: int) -> int:
    """`0x` always means hexadecimal."""
    digits = text.lower().removeprefix("0x")
    base = base if len(digits) == len(text) else 16
    if not re.fullmatch(r"[0-9a-f]+" if base == 16 else r"[0-9]+", digits) or len(digits) > _LONGEST_NUMBER:
        kind = "a hexadecimal number" if base == 16 else "a decimal number, nor a hexadecimal one with 0x"
        raise InputError(f"{text[:40]!r} is not {kind}")
    return int(digits, base)
