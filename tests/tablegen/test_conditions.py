import pytest
from tablegen.oracle import TARGETS, imported, resolve

from pyexegesis.isa import Instruction
from pyexegesis.model.predicates import Opaque, holds


@pytest.fixture(scope="module")
def mini():
    return imported(TARGETS / "mini_x86.td")


@pytest.fixture
def condition(toy):
    """Compile a SchedPredicate, and give the function that applies it to an immediate."""

    def compiled(predicate, definitions=""):
        data = toy(f"""{definitions}
            def M : SchedMachineModel {{ let CompleteModel = 0; }}
            def : ProcessorModel<"m", M, []>;
            let SchedModel = M in {{
              def Yes : SchedWriteRes<[]>;
              def V : SchedWriteVariant<[SchedVar<{predicate}, [Yes]>]>;
            }}
            def A : Op, Sched<[V]>;""")
        cases = data.models[0].rules["A"].tree.cases
        return lambda imm: (
            cases and holds(cases[0][0], Instruction(data.opcodes["A"], ("R0", "R1", None, imm)))
        )

    return compiled


@pytest.mark.parametrize(
    ("name", "operands", "latency"),
    [
        ("XOR32rr", ("EAX", "EAX", "EAX"), 0),
        ("XOR32rr", ("EAX", "EAX", "ECX"), 1),
        *(("CMOV64rr", ("RAX", "RAX", "RCX", code), 2 if code in (6, 7) else 1) for code in range(16)),
        ("LEA64r", ("RAX", "RCX", 1, "RDX", 8, None), 2),
        ("LEA64r", ("RAX", "RCX", 1, "RDX", 0, None), 1),
        ("LEA64r", ("RAX", "RCX", 1, None, 8, None), 1),
    ],
)
def test_the_predicates_of_x86_models(mini, name, operands, latency):
    tree = mini.models[0].rules[name].tree
    assert resolve(tree, Instruction(mini.opcodes[name], operands)).writes[0].cycles == latency


@pytest.mark.parametrize(
    ("decoder", "check", "accepted", "refused"),
    [
        ("getShiftType", 'CheckImmOperand_s<3, "AArch64_AM::LSL">', [0, 63], [64, 130]),
        ("getShiftType", 'CheckImmOperand_s<3, "AArch64_AM::ASR">', [128, 191], [127, 192]),
        ("getShiftValue", "CheckImmOperand<3, 2>", [2, 66, 130], [0, 3, 64]),
        ("getArithExtendType", 'CheckImmOperand_s<3, "AArch64_AM::SXTW">', [48, 52], [16, 56]),
        ("getArithShiftValue", "CheckImmOperandGT<3, 3>", [4, 52], [3, 48]),
        ("getMemExtendType", 'CheckImmOperand_s<3, "AArch64_AM::UXTX">', [6, 7], [0, 1, 4]),
        ("getMemDoShift", "CheckImmOperandSimple<3>", [1, 7], [0, 6]),
    ],
)
def test_packed_aarch64_immediates(condition, decoder, check, accepted, refused):
    test = condition(
        "MCSchedPredicate<C>", f'let FunctionMapper = "AArch64_AM::{decoder}" in def C : {check};'
    )
    assert [imm for imm in accepted + refused if test(imm) is True] == accepted


@pytest.mark.parametrize(
    ("predicate", "code"),
    [
        ("SchedPredicate<[{ TII->isFast(*MI) }]>", "TII->isFast(*MI)"),
        ('MCSchedPredicate<CheckFunctionPredicate<"Toy_MC::isLocked", "isLocked">>', "Toy_MC::isLocked"),
        ('MCSchedPredicate<CheckNot<CheckFunctionPredicateWithTII<"Toy_MC::isQ", "isQ">>>', "Toy_MC::isQ"),
        ('MCSchedPredicate<CheckNonPortable<"MI.hasOneMemOperand()">>', "hasOneMemOperand"),
        ('MCSchedPredicate<CheckImmOperand_s<3, "Toy::Magic">>', "Toy::Magic"),
        ("MCSchedPredicate<Mapped>", "Toy::decode"),
    ],
)
def test_cpp_is_opaque_with_its_code_and_place(condition, predicate, code):
    result = condition(
        predicate, 'let FunctionMapper = "Toy::decode" in def Mapped : CheckImmOperand<3, 1>;'
    )(1)
    assert isinstance(result, Opaque)
    assert code in result.reason and "toy.td:" in result.reason


def test_cpp_does_not_matter_where_the_rest_decides(condition):
    test = condition(
        'MCSchedPredicate<CheckAll<[CheckFunctionPredicate<"f", "f">, CheckImmOperand_s<3, "0x10">]>>'
    )
    assert test(1) is False
    assert isinstance(test(16), Opaque)


def test_idioms_belong_to_opcodes_and_not_to_their_classes(constructs):
    rules = constructs.models[0].rules
    same, distinct = (
        Instruction(constructs.opcodes["CMP"], ("R0", "R1", other, 0)) for other in ("R1", "R2")
    )
    (breaker,) = rules["CMP"].dependency_breakers
    assert (holds(breaker.predicate, same), holds(breaker.predicate, distinct), breaker.uses) == (
        True,
        False,
        (0, 1),
    )
    assert [name for name, rule in rules.items() if rule.zero_idioms] == ["SUB", "XOR"]
    assert [name for name, rule in rules.items() if rule.dependency_breakers] == ["CMP"]
    assert [name for name, rule in rules.items() if rule.optimizable_move] == ["MOV"]
