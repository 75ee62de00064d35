"""Every model of one target of an LLVM build."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from pyexegesis.arch import linux_triple, load_arch
from pyexegesis.core.files import StrPath
from pyexegesis.isa import ARCHES
from pyexegesis.model.llvm.dump import ModelDump, model_names, set_bits
from pyexegesis.model.llvm.induction import Tree, conditions
from pyexegesis.model.llvm.probing import Learned, Prober
from pyexegesis.model.llvm.renames import renamed_opcodes
from pyexegesis.model.llvm.space import Space
from pyexegesis.model.predicates import HasPrefix, Opaque, any_of
from pyexegesis.model.pressure import overlapping_groups
from pyexegesis.model.types import ClassTree, CpuEntry, Idiom, ModelData, Rule, TargetData, Variant
from pyexegesis.tables import load_isa
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.exporter.description import Description, read_description

SOURCES = ("isa.cpp", "sched.cpp")
UNCONFIRMED = Opaque("probes of LLVM's predicate found no rule that fresh probes confirm")
_UNPROBED = Opaque("the immediate is outside the range in which LLVM's predicate was probed")
_CODE_GENERATOR_ONLY = Opaque("the predicate is C++ that only LLVM's code generator runs")
_NO_IDIOMS = (-1, -1, 0)


def describe(exporter: Exporter) -> Description:
    """What any target's descriptors give, without probing. The exporter needs isa.cpp."""
    isa = read_description(exporter)
    for arch in filter(exporter.triple.startswith, ARCHES):
        load_arch(arch).add_descriptor_facts(isa, exporter)
    return isa


def import_llvm(arch_or_triple: str, llvm_config: StrPath) -> TargetData:
    arch = next((each for each in ARCHES if arch_or_triple.partition("-")[0] == each), None)
    triple = linux_triple(arch_or_triple) if arch_or_triple in ARCHES else arch_or_triple
    with Exporter(triple, SOURCES, llvm_config) as exporter:
        isa = describe(exporter)
        isa.mark_tuning_features()
        overview = exporter.dump("sched-overview")
        names = model_names(exporter.llvm.library_dir, overview)
        families = _read_families(exporter, isa, overview)
    # Instructions are always decoded and generated under the bundled names.
    renamed = renamed_opcodes(load_isa(arch), isa.opcodes) if arch else {}
    models: dict[str, ModelData] = {}
    cpus: dict[str, CpuEntry] = {}
    for family, dump, rules in families:
        name = None
        if number := overview["models"][family[0]]:
            name = names.get(number, f"{family[0]}-model")
            name = f"{name}-{family[0]}" if name in models else name
            rules |= {ours: rules[theirs] for ours, theirs in renamed.items()}
            models[name] = ModelData(dump.machine(name), rules)
        cpus |= {cpu: CpuEntry(name, tuple(sorted(isa.cpus[cpu].features))) for cpu in family}
    return TargetData(
        target=overview["target"],
        arch=arch,
        source=f"llvm-{exporter.llvm.version}",
        cpus=cpus,
        models=list(models.values()),
        opcodes=isa.opcodes,
        register_classes=isa.register_classes,
        problems=[problem for model in models.values() for problem in overlapping_groups(model.machine)],
        tuning={cpu: sorted(isa.cpus[cpu].tuning) for cpu in cpus},
    )


def _read_families(
    exporter: Exporter, isa: Description, overview: Mapping[str, Any]
) -> list[tuple[list[str], ModelDump, dict[str, Rule]]]:
    """Each family of CPUs, with its model's tables and its rule for each opcode."""
    ids: dict[str, int] = overview["models"]
    one_cpu = {number: cpu for cpu, number in ids.items()}
    dumps = {number: ModelDump(exporter.dump(f"sched-model {cpu}")) for number, cpu in one_cpu.items()}
    class_of = dict(zip(isa.opcodes, overview["classes"], strict=True))
    spaces = {name: Space(isa.opcodes[name], isa.register_classes, isa.registers) for name in class_of}
    variants = {n for n in set(class_of.values()) if any(dump.is_variant(n) for dump in dumps.values())}
    idioms = _opcodes_with_idioms(exporter, list(one_cpu.values()), spaces)
    probed = [space for name, space in spaces.items() if class_of[name] in variants or name in idioms]
    families = _families(exporter, ids, probed)
    cpus = [family[0] for family in families]
    learned = Prober(exporter, cpus, bool(idioms)).learn(probed)
    stores = [space for space in probed if "store" in space.opcode.traits]
    for arch in map(load_arch, ARCHES):
        for prefix, flag in (
            arch.cpp_names().prefix_tests.values() if arch.llvm_target == overview["target"] else ()
        ):
            for name, prefixed in Prober(exporter, cpus, False, flag).learn(stores).items():
                learned[name] = list(map(partial(_with_prefix_case, prefix), learned[name], prefixed))
    found = []
    for position, family in enumerate(families):
        dump = dumps[ids[family[0]]]
        trees = {opcode: each[position] for opcode, each in learned.items()}
        found.append((family, dump, _rules(dump, class_of, trees)))
    return found


def _with_prefix_case(prefix: str, plain: Learned, prefixed: Learned) -> Learned:
    if plain.sched_class == prefixed.sched_class:
        return plain
    return plain._replace(sched_class=((HasPrefix(prefix), prefixed.sched_class), (True, plain.sched_class)))


def _opcodes_with_idioms(exporter: Exporter, cpus: Sequence[str], spaces: Mapping[str, Space]) -> set[str]:
    """An idiom shows with all registers equal, or with all distinct. A swap may name only one."""
    candidates = [space for space in spaces.values() if space.variables]
    instructions = [space.instruction(seed) for space in candidates for seed in space.seeds()[::2]]
    answers = Prober(exporter, cpus, idioms=True).answers(instructions)
    plain = {row for row in set(answers) if all(each[1:] == _NO_IDIOMS for each in row)}
    return {each.opcode.name for each, row in zip(instructions, answers, strict=True) if row not in plain}


def _families(exporter: Exporter, ids: Mapping[str, int], spaces: Sequence[Space]) -> list[list[str]]:
    """The CPUs that share a model and resolve it alike; a variant may also ask for a CPU's features."""
    instructions = [space.instruction(seed) for space in spaces for seed in space.seeds()]
    answers = Prober(exporter, list(ids), idioms=False).answers(instructions)
    families: dict[object, list[str]] = {}
    for position, (cpu, number) in enumerate(ids.items()):
        families.setdefault((number, *(row[position].sched_class for row in answers)), []).append(cpu)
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
    return Rule(
        class_tree(learned.sched_class) if dump.is_variant(number) else dump.entry(number),
        dump.itinerary(number),
        zero_idioms,
        () if breakers == zero_idioms else breakers,
        any_of(condition for condition, answer in conditions(learned.optimizable_move) if answer),
    )


def _idioms(tree: Tree) -> tuple[Idiom, ...]:
    return tuple(
        Idiom(test, set_bits(mask)) for test, mask in conditions(tree) if mask is not None and mask >= 0
    )
