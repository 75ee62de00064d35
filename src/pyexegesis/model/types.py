"""What a scheduling model holds, whether it came from LLVM's tables or from TableGen.

A `location` is `file:line`, or empty where the source does not say.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from pyexegesis.isa import Opcode
from pyexegesis.model.predicates import Opaque, Predicate


class Resource(NamedTuple):
    name: str
    units: int = 1  # for a group, the sum over its members
    members: tuple[str, ...] = ()  # set for a group, each member once
    super_resource: str | None = None
    buffer_size: int = -1
    location: str = ""


class ResourceUse(NamedTuple):
    resource: str
    release: int
    acquire: int = 0


class WriteLatency(NamedTuple):
    cycles: int  # negative when the model does not know
    write_id: int = 0  # what a ReadAdvance calls this write; 0 when none names it


class ReadAdvance(NamedTuple):
    use_index: int
    write_id: int  # 0 for any write
    cycles: int


class Stage(NamedTuple):
    cycles: int
    units: tuple[str, ...]  # any one of these
    next_cycles: int = -1
    reserved: bool = False


class Itinerary(NamedTuple):
    uops: int = 1  # -1 when it depends on the operands
    stages: tuple[Stage, ...] = ()
    operand_cycles: tuple[int, ...] = ()
    bypasses: tuple[int, ...] = ()  # by operand: equal nonzero values share a bypass
    name: str = ""
    location: str = ""


class Origin(NamedTuple):
    """One link of the chain from a class to its resources, for `model show` and suggested edits."""

    kind: str  # the TableGen class: InstRW, SchedWrite, SchedAlias, WriteRes, ReadAdvance...
    name: str
    location: str = ""
    detail: str = ""  # what it declares, as text
    children: tuple["Origin", ...] = ()


class SchedClass(NamedTuple):
    """A valid class that is not a variant, with its entries as `-gen-subtarget` emits them."""

    name: str
    uops: int
    writes: tuple[WriteLatency, ...] = ()  # by def index
    uses: tuple[ResourceUse, ...] = ()  # with the groups and super-resources that they imply
    advances: tuple[ReadAdvance, ...] = ()  # sorted by use index
    begin_group: bool = False
    end_group: bool = False
    retire_out_of_order: bool = False
    origins: tuple[Origin, ...] = ()
    declared: tuple[str, ...] = ()  # the resources that its writes name, where the source says


class Invalid(NamedTuple):
    """A class for which the model has no values."""

    name: str
    reason: str = ""


class Variant(NamedTuple):
    """The first case whose predicate holds decides; `True` makes a default."""

    name: str
    cases: tuple[tuple[Predicate, "ClassTree"], ...]
    origins: tuple[Origin, ...] = ()


ClassTree: TypeAlias = SchedClass | Invalid | Variant | Opaque


def leaves(
    tree: ClassTree, terms: tuple[Predicate, ...] = ()
) -> Iterator[tuple[tuple[Predicate, ...], ClassTree]]:
    """Each end of the tree in order, with the conditions of the cases that lead to it."""
    if isinstance(tree, Variant):
        for predicate, case in tree.cases:
            yield from leaves(case, terms if predicate is True else (*terms, predicate))
    else:
        yield terms, tree


class Idiom(NamedTuple):
    """When `predicate` holds, the result does not depend on some of the inputs."""

    predicate: Predicate
    uses: tuple[int, ...] = ()  # their use indices; empty for every explicit input
    location: str = ""


class Rule(NamedTuple):
    """All that one model says about one opcode. Opcodes that share a rule should share the object."""

    tree: ClassTree
    itinerary: Itinerary | None = None
    zero_idioms: tuple[Idiom, ...] = ()
    dependency_breakers: tuple[Idiom, ...] = ()
    optimizable_move: Predicate = False


class RegisterCost(NamedTuple):
    register_class: str
    cost: int = 1
    allows_move_elimination: bool = False


class RegisterFile(NamedTuple):
    name: str
    registers: int  # 0 for unbounded
    costs: tuple[RegisterCost, ...] = ()
    moves_eliminated_per_cycle: int = 0  # 0 for unbounded
    eliminates_only_zero_moves: bool = False
    location: str = ""


class RetireUnit(NamedTuple):
    reorder_buffer_size: int
    retired_per_cycle: int
    location: str = ""


class Machine(NamedTuple):
    """A model's values for the processor as a whole. The defaults are LLVM's default model."""

    name: str = "default"
    issue_width: int = 1
    uop_buffer_size: int = 0
    loop_buffer_size: int = 0
    load_latency: int = 4
    high_latency: int = 10
    mispredict_penalty: int = 10
    post_ra_scheduler: bool = False
    complete: bool = True
    enable_intervals: bool = False
    has_classes: bool = False  # per-operand scheduling classes
    has_itineraries: bool = False
    resources: tuple[Resource, ...] = ()
    register_files: tuple[RegisterFile, ...] = ()
    retire_unit: RetireUnit | None = None
    load_queue: str | None = None  # the resource whose buffer is the queue
    store_queue: str | None = None
    unsupported_features: tuple[str, ...] = ()
    location: str = ""

    @property
    def is_default(self) -> bool:
        """It says nothing about any instruction."""
        return not (self.has_classes or self.has_itineraries)


class ModelData(NamedTuple):
    machine: Machine
    rules: Mapping[str, Rule]  # by opcode name


class CpuEntry(NamedTuple):
    model: str | None  # a machine's name, or None for the default model
    features: tuple[str, ...] = ()  # with all that they imply
    location: str = ""
    borrows_from: str | None = None  # the CPU that the model was written for, if that is another


class Problem(NamedTuple):
    """A fault in a model, as `model check` reports it."""

    kind: str  # incomplete, overlapping-instrw, overlapping-groups, duplicate-writeres, missing-writeres...
    model: str | None
    subject: str  # the opcode, write or resource
    message: str
    location: str = ""


class TargetData(NamedTuple):
    """What an importer hands to `write_models`."""

    target: str  # LLVM's name: that of its `Target` record
    arch: str | None  # the instruction set whose opcodes it has, if we know it
    source: str  # such as llvm-19.1.7, or the TableGen file's name
    cpus: Mapping[str, CpuEntry]
    models: Sequence[ModelData]
    opcodes: Mapping[str, Opcode]  # so that opcodes which the bundled tables lack can be predicted
    register_classes: Mapping[str, Sequence[str]] = {}
    problems: Sequence[Problem] = ()
    counters: Any = None  # counter tables, as JSON
    tuning: Mapping[str, Sequence[str]] = {}  # by CPU, the features that guide the compiler, as to fusion
    opcode_locations: Mapping[str, str] = {}  # of the `def` of each, which may be inside a multiclass
