"""SchedPredicates and MCInstPredicates, compiled to conditions on an instruction's operands."""

import re
from collections.abc import Collection, Iterable

from pyexegesis.arch import load_arch
from pyexegesis.isa import ARCHES
from pyexegesis.model.predicates import (
    ImmediateIn,
    IsRegister,
    Not,
    Opaque,
    OpcodeIn,
    OperandCount,
    Predicate,
    RegisterIn,
    Same,
    all_of,
    any_of,
    immediate_in,
    negation,
)
from pyexegesis.tablegen.records import Record

_CPP_NAMES = [load_arch(arch).cpp_names() for arch in ARCHES]  # their namespaces keep them apart
_CONSTANTS = {name: value for each in _CPP_NAMES for name, value in each.constants.items()}
_DECODERS = {name: decoder for each in _CPP_NAMES for name, decoder in each.decoders.items()}
_LOWEST, _HIGHEST = -(1 << 63), (1 << 63) - 1
# Kinds of operand that exist only before an instruction is encoded.
_SYMBOLIC_OPERAND = re.compile(
    r"MI(\.|->)getOperand\(\d+\)\.is(Global|Symbol|FI|CPI|JTI|MBB|BlockAddress)\(\)"
)


class Compiler:
    """Compiles for one CPU, and notes in `consulted` the features on which the results depend."""

    def __init__(self, features: Collection[Record]) -> None:
        self._features = features
        self._compiled: dict[Record, Predicate] = {}
        self.consulted: dict[Record, bool] = {}

    def compile(self, record: Record) -> Predicate:
        if record not in self._compiled:
            self._compiled[record] = self._condition(record)
        return self._compiled[record]

    def _condition(self, record: Record) -> Predicate:
        if record.is_a("MCTrue") or record.is_a("MCFalse"):
            return record.is_a("MCTrue")
        if record.is_a("MCSchedPredicate") or record.is_a("MCReturnStatement"):
            return self.compile(record.record("Pred"))
        if record.is_a("TIIPredicate"):
            return self.compile(record.record("Body"))
        if record.is_a("MCOpcodeSwitchStatement"):
            return self._switch(record)
        if record.is_a("CheckNot"):
            return negation(self.compile(record.record("Pred")))
        if record.is_a("CheckAll") or record.is_a("AllOfSchedPreds"):
            return all_of(map(self.compile, record.records("Predicates")))
        if record.is_a("CheckAny") or record.is_a("AnyOfSchedPreds"):
            return any_of(map(self.compile, record.records("Predicates")))
        if record.is_a("NotSchedPred"):
            return negation(all_of(map(self.compile, record.records("Predicates"))))
        if record.is_a("FeatureSchedPredicate"):
            feature = record.record("Feature")
            return self.consulted.setdefault(feature, feature in self._features)
        if record.is_a("CheckOpcode"):
            return _opcode_in(record.records("ValidOpcodes"))
        if record.is_a("CheckNumOperands"):
            return OperandCount(record.integer("NumOps"))
        if record.is_a("CheckSameRegOperand"):
            return Same(record.integer("FirstIndex"), record.integer("SecondIndex"))
        if record.is_a("MCOperandPredicate"):
            return _operand_check(record)
        return _source_code(record)

    def _switch(self, statement: Record) -> Predicate:
        cases = statement.records("Cases")
        arms = [
            all_of([_opcode_in(case.records("Opcodes")), self.compile(case.record("CaseStmt"))])
            for case in cases
        ]
        unlisted = Not(_opcode_in(opcode for case in cases for opcode in case.records("Opcodes")))
        return any_of([*arms, all_of([unlisted, self.compile(statement.record("DefaultCase"))])])


def _opcode_in(opcodes: Iterable[Record]) -> OpcodeIn:
    return OpcodeIn(frozenset(opcode.name for opcode in opcodes))


def _operand_check(check: Record) -> Predicate:
    index = check.integer("OpIndex")
    if check.is_a("CheckIsRegOperand"):
        return IsRegister(index)
    if check.is_a("CheckIsVRegOperand"):
        return False
    if check.is_a("CheckIsImmOperand"):
        return Not(IsRegister(index))
    if check.is_a("CheckInvalidRegOperand"):
        return RegisterIn(index, frozenset([None]))
    decoder = check.text("FunctionMapper") if check.has("FunctionMapper") else ""
    if check.is_a("CheckRegOperand") and not decoder:
        return RegisterIn(index, frozenset([check.record("Reg").name]))
    if check.is_a("CheckRegOperandSimple") and not decoder:
        return Not(RegisterIn(index, frozenset([None])))
    ranges = _accepted_values(check)
    if ranges is None or (decoder and decoder not in _DECODERS):
        return Opaque.of(check.mention, decoder or str(check.value("ImmVal") or check.label))
    if not decoder:
        return ImmediateIn(index, ranges)
    decode, packed = _DECODERS[decoder]
    return immediate_in(
        index, packed, lambda value: any(low <= decode(value) <= high for low, high in ranges)
    )


def _accepted_values(check: Record) -> tuple[tuple[int, int], ...] | None:
    if check.is_a("CheckImmOperandSimple"):
        return (_LOWEST, -1), (1, _HIGHEST)
    if check.is_a("CheckImmOperandLT"):
        return ((_LOWEST, check.integer("ImmVal") - 1),)
    if check.is_a("CheckImmOperandGT"):
        return ((check.integer("ImmVal") + 1, _HIGHEST),)
    value = check.value("ImmVal")
    if isinstance(value, str):
        value = (
            int(value, 0)
            if re.fullmatch(r"-?(0|[1-9]\d{0,18}|0x[0-9a-fA-F]+)", value)
            else _CONSTANTS.get(value)
        )
    return ((value, value),) if isinstance(value, int) else None


def _source_code(record: Record) -> Predicate:
    fields = ("Predicate", "CodeBlock", "MCInstFnName")
    code = " ".join(next((record.text(name) for name in fields if record.has(name)), record.label).split())
    if code == "false" or _SYMBOLIC_OPERAND.fullmatch(code):
        return False
    return code == "true" or Opaque.of(record.mention, code)
