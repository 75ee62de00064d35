"""A model's rule for one opcode as a tree to read: variants, classes, writes and resources."""

from collections.abc import Iterable, Iterator

from pyexegesis.isa import Instruction
from pyexegesis.model import arithmetic
from pyexegesis.model.model import Model, resolve
from pyexegesis.model.predicates import (
    AllOf,
    AnyOf,
    HasPrefix,
    ImmediateIn,
    IsRegister,
    Not,
    Opaque,
    OpcodeIn,
    OperandCount,
    Predicate,
    RegisterIn,
    Same,
)
from pyexegesis.model.pressure import declared_cycles
from pyexegesis.model.types import ClassTree, Idiom, Invalid, Itinerary, Origin, SchedClass, Variant

_MOST_LISTED = 8  # so that a node fits on a line
_UNBOUNDED = 2**63 - 1


def explain(model: Model, instruction: Instruction) -> list[Origin]:
    """The class that `instruction` resolves to is marked as chosen."""
    rule = model.rule(instruction.opcode.name)
    if rule is None or model.is_default:
        return []
    nodes = []
    if model.machine.has_classes:
        chosen = resolve(rule.tree, instruction) if isinstance(rule.tree, Variant) else None
        nodes.append(_tree(model, rule.tree, chosen))
    if rule.itinerary is not None:
        nodes.append(_itinerary(rule.itinerary))
    nodes += (_idiom("zero idiom", idiom) for idiom in rule.zero_idioms)
    nodes += (_idiom("dependency breaker", idiom) for idiom in rule.dependency_breakers)
    if rule.optimizable_move is not False:
        nodes.append(Origin("eliminable move", _when(rule.optimizable_move)))
    return nodes


def _tree(model: Model, tree: ClassTree, chosen: object) -> Origin:
    if isinstance(tree, Opaque):
        return Origin("inconclusive", "", detail=tree.reason)
    if isinstance(tree, Invalid):
        return Origin("class", tree.name, detail=tree.reason or "no values")
    if isinstance(tree, Variant):
        cases = [
            Origin(
                "case", "otherwise" if test is True else _when(test), children=(_tree(model, case, chosen),)
            )
            for test, case in tree.cases
        ]
        return Origin("variant", tree.name, children=(*tree.origins, *cases))
    throughput = arithmetic.reciprocal_throughput(tree, model.resources, model.issue_width)
    facts = [f"uops {tree.uops}, latency {arithmetic.latency(tree)}, rthroughput {throughput:.2f}"]
    flags = {
        "begins a group": tree.begin_group,
        "ends a group": tree.end_group,
        "retires out of order": tree.retire_out_of_order,
        "chosen": tree is chosen,
    }
    facts += filter(flags.get, flags)
    return Origin("class", tree.name, "", ", ".join(facts), tree.origins or tuple(_entries(model, tree)))


def _entries(model: Model, entry: SchedClass) -> Iterator[Origin]:
    """What compiled tables keep of a class. They have lost the names of its writes and reads."""
    for index, write in enumerate(entry.writes):
        yield Origin(
            "write", f"def {index}", detail=f"latency {write.cycles}" + _of_writes(", ID", [write.write_id])
        )
    advances: dict[tuple[int, int], list[int]] = {}
    for advance in entry.advances:
        advances.setdefault((advance.use_index, advance.cycles), []).append(advance.write_id)
    for (index, cycles), write_ids in advances.items():
        yield Origin(
            "read", f"use {index}", detail=f"advance {cycles}" + _of_writes(" after write", write_ids)
        )
    for name, cycles in declared_cycles(entry, model.resources).items():
        resource = model.resources[name]
        members = f" on any of {', '.join(resource.members)}" if resource.members else ""
        yield Origin("resource", name, resource.location, f"{cycles} cycle{'s' * (cycles != 1)}{members}")


def _of_writes(lead: str, write_ids: list[int]) -> str:
    return f"{lead} {_listed(map(str, write_ids))}" if all(write_ids) else ""


def _itinerary(itinerary: Itinerary) -> Origin:
    stages = [
        Origin("stage", "|".join(stage.units), detail=f"cycles {stage.cycles}") for stage in itinerary.stages
    ]
    detail = f"uops {itinerary.uops}, operand cycles {list(itinerary.operand_cycles)}"
    return Origin("itinerary", itinerary.name, itinerary.location, detail, tuple(stages))


def _idiom(kind: str, idiom: Idiom) -> Origin:
    ignored = f"uses {_listed(map(str, idiom.uses))}" if idiom.uses else "its explicit inputs"
    return Origin(kind, _when(idiom.predicate), idiom.location, f"does not wait for {ignored}")


def _when(predicate: Predicate) -> str:
    return "always" if predicate is True else f"if {describe(predicate)}"


def describe(predicate: Predicate) -> str:
    match predicate:
        case Same(first, second):
            return f"op{first} is op{second}"
        case RegisterIn(operand, registers):
            return f"op{operand} in {{{_listed(sorted(name or 'none' for name in registers))}}}"
        case ImmediateIn(operand, ranges):
            return f"op{operand} in {{{_listed(_range(*each) for each in ranges)}}}"
        case IsRegister(operand):
            return f"op{operand} is a register"
        case OperandCount(operands):
            return f"there are {operands} operands"
        case OpcodeIn(names):
            return f"the opcode in {{{_listed(sorted(names))}}}"
        case HasPrefix(prefix):
            return f"there is a {prefix} prefix"
        case Not(term):
            return f"not ({describe(term)})"
        case AllOf(terms) | AnyOf(terms):
            parts = [f"({describe(t)})" if isinstance(t, AllOf | AnyOf) else describe(t) for t in terms]
            return (" and " if isinstance(predicate, AllOf) else " or ").join(parts)
        case Opaque(reason):
            return f"<{reason}>"
        case _:
            return str(predicate).lower()


def _range(low: int, high: int) -> str:
    return str(low) if low == high else "..".join(str(end) * (abs(end) < _UNBOUNDED) for end in (low, high))


def _listed(words: Iterable[str]) -> str:
    listed = list(words)
    more = len(listed) - _MOST_LISTED
    return ", ".join(listed[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")
