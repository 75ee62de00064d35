"""Zero idioms, dependency breakers and the moves that renaming can eliminate."""

from collections.abc import Iterator

from pyexegesis.model.types import Idiom, Rule
from pyexegesis.tablegen.conditions import Compiler
from pyexegesis.tablegen.records import Record
from pyexegesis.tablegen.scope import Scope


def add_idioms(rules: dict[str, Rule], scope: Scope, compiler: Compiler) -> None:
    """An opcode with an idiom gets a rule of its own, apart from the rest of its class."""
    for function, opcode, members, place in _memberships(scope):
        if opcode.name not in rules:
            continue
        rule = rules[opcode.name]
        predicate = compiler.compile(members.record("Predicate"))
        idiom = Idiom(predicate, tuple(members.integers("OperandIndices")), place)
        if function == "isZeroIdiom":
            rules[opcode.name] = rule._replace(zero_idioms=(idiom,))
        elif function == "isDependencyBreaking":
            rules[opcode.name] = rule._replace(dependency_breakers=(idiom,))
        elif function == "isOptimizableRegisterMove":
            rules[opcode.name] = rule._replace(optimizable_move=predicate)


def _memberships(scope: Scope) -> Iterator[tuple[str, Record, Record, str]]:
    """The function's name, an opcode, the InstructionEquivalenceClass that lists it, and where."""
    seen: dict[tuple[str, Record], Record] = {}
    for definition in scope.owned("STIPredicate"):
        function = definition.record("Declaration").text("Name")
        for members in definition.records("Classes"):
            for opcode in members.records("Opcodes"):
                if earlier := seen.get((function, opcode)):
                    message = f"{opcode.name} is also listed for {function} {earlier.whereabouts}; keep one"
                    scope.report("duplicate-idiom", opcode, message, definition)
                else:
                    seen[function, opcode] = definition
                    yield function, opcode, members, members.place_within(definition)
