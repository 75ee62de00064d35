"""C++ for the names that a target's predicates use, so that no header of its source tree is needed."""

import re

from pyexegesis.arch.cpp_names import CppNames


def definitions(names: CppNames, target: str, instructions: str) -> str:
    """`instructions` is the output of -gen-instr-info."""
    lines = [_scoped("constexpr int", name, f" = {value};") for name, value in names.constants.items()]
    # Only the compiler and the disassembler tell a target's own kinds of operand apart.
    for name in sorted(set(re.findall(rf"\b{target}::OPERAND_\w+", instructions))):
        lines.append(_scoped("constexpr int", name, " = MCOI::OPERAND_FIRST_TARGET;"))
    for name, (decode, packed) in names.decoders.items():
        values = ", ".join(str(decode(each)) for each in packed)
        body = f"static const int values[] = {{{values}}}; return values[packed % {len(packed)}];"
        lines.append(_scoped("inline int", name, f"(unsigned packed) {{ {body} }}"))
    for name, registers in names.register_tests.items():
        cases = " ".join(f"case {target}::{register}:" for register in sorted(registers))
        body = f"for (auto &each : MI) if (each.isReg()) switch (each.getReg()) {{ {cases} return true; }}"
        lines.append(
            _scoped("bool", name, f"(const MCInst &MI, const MCInstrInfo *) {{ {body} return false; }}")
        )
    for name, (_, flag) in names.prefix_tests.items():
        lines.append(_scoped("bool", name, f"(const MCInst &MI) {{ return MI.getFlags() & {flag}; }}"))
    return "".join(lines)


def _scoped(kind: str, name: str, rest: str) -> str:
    namespace, _, bare = name.rpartition("::")
    return f"namespace llvm::{namespace} {{ {kind} {bare}{rest} }}\n"
