"""Every model of one target of an LLVM build."""

from collections.abc import Mapping, Sequence

from pyexegesis.errors import InputError
from pyexegesis.files import StrPath
from pyexegesis.isa import ARCHES, Arch
from pyexegesis.sched.checks import overlapping_groups
from pyexegesis.sched.llvm.dump import ModelDump, set_bits
from pyexegesis.sched.llvm.induction import Tree, conditions
from pyexegesis.sched.llvm.names import model_names
from pyexegesis.sched.llvm.probing import QUESTIONS, Learned, Prober
from pyexegesis.sched.llvm.space import Space
from pyexegesis.sched.predicates import AnyOf, Opaque
from pyexegesis.sched.storage import pack_models
from pyexegesis.sched.types import ClassTree, Cpu, Idiom, ModelData, Rule, TargetData, Variant
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.extract.tables import export_isa

PARTS = ("isa", "sched")
UNCONFIRMED = Opaque("probes of LLVM's predicate found no rule that fresh probes confirm")
_UNPROBED = Opaque("the immediate is outside the range in which LLVM's predicate was probed")
_CODE_GENERATOR_ONLY = Opaque("the predicate is C++ that only LLVM's code generator runs")
_NO_IDIOMS = [-1, -1, 0]


def generate_tables(arch: Arch, llvm_config: StrPath) -> dict[str, bytes]:
    """The bundled file of a target, by name."""
    data = import_llvm(arch, llvm_config)
    for model in data.models:
        for name, rule in model.rules.items():
            if rule.tree is UNCONFIRMED:
                raise InputError(f"{name} on {model.machine.name}: {UNCONFIRMED.reason}")
    return {f"sched-{arch}": pack_models(data, bundled=True)}


def import_llvm(arch_or_triple: str, llvm_config: StrPath) -> TargetData:
    with Exporter(arch_or_triple, PARTS, llvm_config) as exporter:
        isa = export_isa(exporter)
        overview = exporter.dump("sched-overview")
        ids: dict[str, int] = overview["models"]
        first_cpus = {number: cpu for cpu, number in reversed(ids.items())}
        dumps = {number: ModelDump(exporter.dump(f"sched-model {cpu}")) for number, cpu in first_cpus.items()}
        class_of = dict(zip(isa.opcode_names, overview["classes"], strict=True))
        spaces = {name: Space(isa.opcode(name), isa.register_classes, isa.registers) for name in class_of}
        variants = {n for n in set(class_of.values()) if any(dump.is_variant(n) for dump in dumps.values())}
        idioms = _opcodes_with_idioms(exporter, list(first_cpus.values()), spaces)
        probed = [space for name, space in spaces.items() if class_of[name] in variants or name in idioms]
        families = _families(exporter, ids, probed)
        learned = Prober(exporter, [family[0] for family in families], bool(idioms)).learn(probed)
    names = model_names(
        exporter.llvm.library_dir, overview["target"], overview["model_size"], overview["id_offset"]
    )
    models: dict[str, ModelData] = {}
    cpus = {}
    for position, family in enumerate(families):
        number = ids[family[0]]
        name = names.get(number, f"{family[0]}-model") if number else None
        name = f"{name}-{family[0]}" if name in models else name
        cpus |= {cpu: Cpu(name, tuple(sorted(isa.cpus[cpu].features))) for cpu in family}
        if name is not None:
            trees = {opcode: each[position] for opcode, each in learned.items()}
            models[name] = ModelData(dumps[number].machine(name), _rules(dumps[number], class_of, trees))
    return TargetData(
        target=overview["target"],
        arch=next((arch for arch in ARCHES if arch_or_triple.partition("-")[0] == arch), None),
        source=f"llvm-{exporter.llvm.version}",
        cpus=cpus,
        models=list(models.values()),
        opcodes={name: isa.opcode(name) for name in class_of},
        register_classes=isa.register_classes,
        problems=[problem for model in models.values() for problem in overlapping_groups(model.machine)],
    )


def _opcodes_with_idioms(exporter: Exporter, cpus: Sequence[str], spaces: Mapping[str, Space]) -> set[str]:
    """An idiom shows with all registers equal, or with all distinct."""
    instructions = [
        space.instruction(seed) for space in spaces.values() if space.pairs for seed in space.seeds()[::2]
    ]
    answers = Prober(exporter, cpus, idioms=True).answers(instructions)
    plain = {
        id(row): all(
            row[start : start + QUESTIONS][1:] == _NO_IDIOMS for start in range(0, len(row), QUESTIONS)
        )
        for row in {id(row): row for row in answers}.values()
    }
    return {each.opcode.name for each, row in zip(instructions, answers, strict=True) if not plain[id(row)]}


def _families(exporter: Exporter, ids: Mapping[str, int], spaces: Sequence[Space]) -> list[list[str]]:
    """The CPUs that share a model and resolve it alike; a variant may also ask for a CPU's features."""
    instructions = [space.instruction(seed) for space in spaces for seed in space.seeds()]
    answers = Prober(exporter, list(ids), idioms=False).answers(instructions)
    families: dict[object, list[str]] = {}
    for position, (cpu, number) in enumerate(ids.items()):
        families.setdefault((number, *(row[position * QUESTIONS] for row in answers)), []).append(cpu)
    return list(families.values())


def _rules(dump: ModelDump, class_of: Mapping[str, int], learned: Mapping[str, Learned]) -> dict[str, Rule]:
    shared: dict[object, Rule] = {}
    rules = {}
    for name, number in class_of.items():
        key = number, learned.get(name)
        if key not in shared:
            shared[key] = _rule(dump, *key)
        rules[name] = shared[key]
    return rules


def _rule(dump: ModelDump, number: int, learned: Learned | None) -> Rule:
    def class_tree(tree: Tree) -> ClassTree:
        if isinstance(tree, tuple):
            return Variant(dump.class_name(number), tuple((test, class_tree(case)) for test, case in tree))
        return _UNPROBED if tree is None else dump.entry(tree) if tree else _CODE_GENERATOR_ONLY

    if learned is None:
        return Rule(dump.entry(number), dump.itinerary(number))
    if None in learned:
        return Rule(UNCONFIRMED)
    zero_idioms, breakers = _idioms(learned.zero_idiom), _idioms(learned.dependency_breaker)
    moves = tuple(condition for condition, answer in conditions(learned.optimizable_move) if answer)
    return Rule(
        class_tree(learned.sched_class) if dump.is_variant(number) else dump.entry(number),
        dump.itinerary(number),
        zero_idioms,
        () if breakers == zero_idioms else breakers,
        AnyOf(moves) if len(moves) > 1 else moves[0] if moves else False,
    )


def _idioms(tree: Tree) -> tuple[Idiom, ...]:
    return tuple(
        Idiom(test, set_bits(mask)) for test, mask in conditions(tree) if mask is not None and mask >= 0
    )
