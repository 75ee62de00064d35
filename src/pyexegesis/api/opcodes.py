"""Finding opcodes by name, glob, mnemonic or assembly text."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, cast

from pyexegesis import host
from pyexegesis.arch.example import example_instruction
from pyexegesis.code.selection import opcodes_by_form
from pyexegesis.codec import load_codec
from pyexegesis.codec.forms import load_forms
from pyexegesis.core.files import StrPath
from pyexegesis.core.scope import listed
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName, Instruction
from pyexegesis.model.processor import resolve
from pyexegesis.report.opcodes import opcode_record
from pyexegesis.tables import load_isa
from pyexegesis.tables.selection import OpcodeIndex
from pyexegesis.validate.measured import model_file


def find_opcodes(
    pattern: str | None = None,
    *,
    form: str | Iterable[str] = (),
    cpu: str | None = None,
    arch: ArchName | None = None,
    model: StrPath | None = None,
) -> Iterator[dict[str, Any]]:
    """A record for each opcode that `pattern` or `form` means, or for all. Finding none is an InputError.

    `supported` is None for another architecture than the host's, unless `cpu` names one of its CPUs.
    """
    model = model_file(model)
    pattern = (pattern or "").strip()
    if (form := listed(form)) and pattern:
        raise InputError("PATTERN and --form cannot be used together")
    processor = None if cpu is None else resolve(cpu, arch, model)
    if model is not None:
        from pyexegesis.model.models import load_models
        from pyexegesis.model.opcodes import ModelOpcodes

        if (arch := cast(ArchName | None, load_models(arch, model).arch)) is None:
            # The target has no bundled tables. The file has its opcodes, but not what they require.
            if form:
                raise InputError(f"the forms of {model}'s target are not known; give a PATTERN")
            own = ModelOpcodes(host.ARCH, model)
            return (
                opcode_record(own.opcode(name), None, None, None)
                for name in OpcodeIndex(own).search(pattern, {})
            )
    arch = processor.arch if processor else arch or host.ARCH
    if processor is None and arch == host.ARCH:
        processor = resolve(model=model)
    isa, codec = load_isa(arch), load_codec(arch)
    found: Iterator[Instruction]
    # Words between commas are a list of patterns. A space or semicolon elsewhere makes it code.
    if any(re.search(r"[\s;]", word.strip()) for word in pattern.split(",")):
        from pyexegesis.code.listing import read_listing
        from pyexegesis.code.source import Source

        found = filter(None, [line.instruction for line in read_listing(Source(pattern, "PATTERN"), arch)])
    else:
        by_form = chain.from_iterable(opcodes_by_form(form, arch).values()) if form else ()
        names = dict.fromkeys(by_form) or OpcodeIndex(isa).search(pattern, isa.mnemonics)
        found = (example_instruction(isa.opcode(name), isa) for name in names)
    return (
        opcode_record(
            each.opcode,
            codec.text(each) if codec.can_encode(each.opcode) else None,
            load_forms(arch).form(each.opcode.name),
            processor,
        )
        for each in found
    )
