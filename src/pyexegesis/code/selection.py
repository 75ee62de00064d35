"""The opcodes of a scope, and those that a mnemonic or a form means: pdep, 'div r64'."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from pyexegesis.arch.notation import Form, Notation
from pyexegesis.core.scope import Scope
from pyexegesis.errors import InputError, printable, unknown_name
from pyexegesis.isa import ArchName
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa
from pyexegesis.tables.selection import OpcodeNames, OpcodeSelection, select_opcodes

_LONGEST_FORM = 200  # several times the longest that there is
_MOST_FORMS = 20_000  # more than any instruction set has
_FORMS_SHOWN = 12  # in a message


def opcodes_in(
    scope: Scope, known: OpcodeNames, arch: ArchName, cpus: Sequence[Processor] = ()
) -> OpcodeSelection:
    """Those of a scope that is not code. A form means only those that one of `cpus` has, if there are any."""
    if not scope.form:
        return select_opcodes(known, scope.opcodes, scope.opcodes_file, scope.all_opcodes)
    isa = load_isa(arch)
    chosen: list[str] = []
    literal: set[str] = set()
    for text, names in opcodes_by_form(scope.form, isa.arch).items():
        if not (names := [name for name in names if name in known]):
            raise InputError(f"the model has no opcode of the form {text!r}; use --opcode")
        present = [name for name in names if any(not cpu.missing(isa.opcode(name)) for cpu in cpus)]
        chosen += present or names
        if len(present) < 2:
            literal.update(present or names)
    return OpcodeSelection(tuple(dict.fromkeys(chosen)), frozenset(literal))


def opcodes_by_form(texts: Iterable[str], arch: ArchName) -> dict[str, list[str]]:
    """For each form. Semicolons part several in one text, as do commas between bare mnemonics."""
    mnemonics, typed = load_isa(arch).mnemonics, []
    for text in texts:
        for part in filter(None, [" ".join(each.lower().split()) for each in re.split("[;\n]", text)]):
            words = [word.strip() for word in part.split(",")]
            typed += words if " " not in words[0] and words[0] in mnemonics else [part]
    if not typed:
        raise InputError("--form is empty; give a mnemonic, with or without its operands")
    if len(typed) > _MOST_FORMS or max(map(len, typed)) > _LONGEST_FORM:
        raise InputError(f"past the limit of {_MOST_FORMS:,} forms, or of {_LONGEST_FORM} characters in one")
    return {text: _opcodes(text, arch) for text in dict.fromkeys(filter(None, typed))}


def _opcodes(text: str, arch: ArchName) -> list[str]:
    """Those of just this form; else what the assembler makes of it; else those whose form begins so."""
    from pyexegesis.codec.forms import load_forms

    forms, isa = load_forms(arch), load_isa(arch)
    wanted = forms.notation.search(text)
    names = isa.mnemonics.get(wanted.mnemonic, "").split()
    known = {name: form for name in names if (form := forms.form(name))}
    if not known:
        near = [each for each in isa.mnemonics if each[:1] == wanted.mnemonic[:1]]
        raise unknown_name("mnemonic", wanted.mnemonic, near, "LLVM's names for opcodes go with --opcode")
    if wanted.operands:
        begun = [name for name, form in known.items() if _begins(form, wanted, forms.notation)]
        pattern = ", ".join(wanted.operands)
        whole = [name for name in begun if re.fullmatch(pattern, ", ".join(known[name].operands))]
        found = whole or _assembled(forms.notation.instruction(text), arch, known) or begun
    else:
        found = [name for name, form in known.items() if {*wanted.prefixes} <= {*form.prefixes}]
    if not found:
        raise _no_such_form(text, known)
    return found


def _begins(form: Form, wanted: Form, notation: Notation) -> bool:
    """An operand may go on too, with a mask or an arrangement."""
    return (
        {*form.prefixes} - notation.optional_prefixes <= {*wanted.prefixes} <= {*form.prefixes}
        and len(wanted.operands) <= len(form.operands)
        and all(
            re.match(rf"{want}(?!\w)", each)
            for want, each in zip(wanted.operands, form.operands, strict=False)
        )
    )


def _assembled(text: str, arch: ArchName, known: Mapping[str, Form]) -> list[str]:
    """An alias has other operands than its opcode. A word that is no register would pass for an address."""
    from pyexegesis.code.listing import read_listing
    from pyexegesis.code.source import Source

    with suppress(InputError):
        lines = read_listing(Source(text, "--form"), arch)
        opcodes = [line.instruction.opcode for line in lines if line.instruction]
        has_address = "[" in text or "(" in text
        return [
            opcode.name
            for opcode in opcodes
            if opcode.name in known and (has_address or not any(each.role for each in opcode.operands))
        ]
    return []


def _no_such_form(text: str, known: Mapping[str, Form]) -> InputError:
    """It lists those that share most words with the text."""
    words = set(re.findall(r"\w+", text))
    forms = sorted(
        dict.fromkeys(map(str, known.values())),
        key=lambda form: (-len(words.intersection(re.findall(r"\w+", form))), len(form)),
    )
    more = f"; and {len(forms) - _FORMS_SHOWN} more" if len(forms) > _FORMS_SHOWN else ""
    return InputError(
        f"no opcode has the form '{printable(text)}'; there are: {'; '.join(forms[:_FORMS_SHOWN])}{more}"
    )
