"""The tables that `llvm-tblgen-22 -gen-subtarget` emits as C++, and their comparison with ours."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path

from pyexegesis.isa import Instruction
from pyexegesis.model.predicates import holds
from pyexegesis.model.types import Machine, SchedClass, Variant
from pyexegesis.tablegen.importer import import_tablegen

HERE = Path(__file__).parent
TARGETS = HERE / "targets"
INCLUDES = [HERE / "slim", TARGETS]
TBLGEN = "llvm-tblgen-22"
INVALID, VARIANT = 8191, 8190
# Operands (dst, a, b, imm) that put the toy targets' predicates in every combination.
SAMPLES = [("R0", *rest) for rest in itertools.product(["R1", "R3"], ["R1", "R3", None], [0, 1, 4, 5, -1])]


class Rejected(Exception):
    pass


def imported(path):
    return import_tablegen(path, INCLUDES, TBLGEN)


def generate(path, backend):
    headers = Path(shutil.which(TBLGEN)).resolve().parents[1] / "include"
    command = [TBLGEN, backend, *(f"-I={each}" for each in [*INCLUDES, headers]), path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise Rejected(done.stderr)
    return done.stdout


def value(word):
    word = word.strip().strip('"')
    return int(word) if re.fullmatch(r"-?\d+", word) else {"true": True, "false": False}.get(word, word)


def python_condition(code):
    """A C++ condition as an expression over `op`, `name` and `features`."""
    code = re.sub(r"MI(?:->|\.)getOperand\((\d+)\)", r"op[\1]", " ".join(code.split()))
    for pattern, replacement in [
        (r"(op\[\d+\])\.getReg\(\)\.isValid\(\)", r"(\1 is not None)"),
        (r"(op\[\d+\])\.isReg\(\)", r"(type(\1) is not int)"),
        (r"(op\[\d+\])\.isImm\(\)", r"(type(\1) is int)"),
        (r"\.get(Reg|Imm)\(\)", ""),
        (r"MI(->|\.)getOpcode\(\)", "name"),
        (r"MI(->|\.)getNumOperands\(\)", "len(op)"),
        (r"STI\.hasFeature\(\w+::Feature(\w+)\)", r'("\1".lower() in features)'),
        (r"\w+::(\w+)", r'"\1"'),
        (r"&&", "and"),
        (r"\|\|", "or"),
        (r"!(?!=)", " not "),
        (r"\btrue\b", "True"),
        (r"\bfalse\b", "False"),
    ]:
        code = re.sub(pattern, replacement, code)
    return compile(code.strip() or "True", "<tblgen>", "eval")


class Subtarget:
    def __init__(self, path):
        self.text = generate(path, "-gen-subtarget")
        descriptions = r"\{ \d+,\t\d+,\t\d+,\t\d+,\t(\d+),.*// (\w+)$"
        found = re.findall(descriptions, generate(path, "-gen-instr-info"), re.MULTILINE)
        self.class_of = {name: int(index) for index, name in found if not name.startswith("anonymous")}
        self.model_of = dict(re.findall(r'^ \{ "([^"]+)", .* &(\w+) \},$', self.text, re.MULTILINE))
        self._tables = {}
        self.transitions = {}
        resolver = self.body(r"unsigned resolveVariantSchedClassImpl\([^{]*", r"\n\}")
        for index, case in re.findall(r"case (\d+):(.*?)\n    break;", resolver, re.DOTALL):
            for model, steps in re.findall(r"CPUID == \d+\) \{ // (\w+)(.*?)\n    \}", case, re.DOTALL):
                pairs = re.findall(r"(?:if (.*?))?\s+return (\d+); //[^\n]*", steps, re.DOTALL)
                self.transitions[model, int(index)] = [
                    (python_condition(test), int(to)) for test, to in pairs
                ]

    def body(self, heading, end=r"\n *\};"):
        found = re.search(rf"{heading}\s*\{{(.*?){end}", self.text, re.DOTALL)
        return found[1] if found else ""

    def table(self, name):
        if name not in self._tables:
            body = re.sub(r"//.*", "", self.body(rf" \w*?{name}\[\] ="))
            body = re.sub(r"DBGFIELD\((?:/\*(.*?)\*/)? ?\d+\)", r"\1,", body)
            rows = re.findall(r"\{(.*?)\}", body) or [body]
            self._tables[name] = [[value(word) for word in row.split(",")] for row in rows]
        return self._tables[name]

    def fields(self, name):
        return [value(word) for word in re.sub(r"//.*", "", self.body(rf" {name} =")).split(",")]

    def resolved(self, model, name, operands, features):
        """The figures of an instruction, or None."""
        classes = self.table(f"{model}SchedClasses")
        index = self.class_of[name] if len(classes) > 1 else 0
        while index and classes[index][1] == VARIANT:
            scope = {"op": operands, "name": name, "features": features}
            index = next((to for test, to in self.transitions[model, index] if eval(test, scope)), 0)
        if not index or classes[index][1] == INVALID:
            return None
        *head, use, uses, write, writes, read, reads = classes[index]
        resources = self.table(f"{model}ProcResources")
        return (
            *head,
            [
                (resources[kind][0], *cycles)
                for kind, *cycles in self.table("WriteProcResTable")[use : use + uses]
            ],
            [tuple(row) for row in self.table("WriteLatencyTable")[write : write + writes]],
            [tuple(row) for row in self.table("ReadAdvanceTable")[read : read + reads]],
        )

    def resources(self, model):
        rows = self.table(f"{model}ProcResources")
        units = self.table(f"{model}ProcResourceSubUnits")[0]
        described = []
        for name, count, parent, buffer, subunits in rows[1:]:
            first = int(subunits.partition("+")[2] or 0)
            members = dict.fromkeys(rows[each][0] for each in units[first : first + count]) if first else ()
            described.append((name, count, tuple(members), rows[parent][0] if parent else None, buffer))
        return described

    def register_files(self, model):
        rows = self.table(f"{model}RegisterCosts")
        costs = [(re.sub(r".*::|RegClassID", "", row[0]), *row[1:]) for row in rows]
        return [
            (name, size, tuple(costs[first : first + count]), *moves)
            for name, size, count, first, *moves in self.table(f"{model}RegisterFiles")[1:]
        ]

    def itinerary(self, model, name):
        table = self.fields(model)[15]
        if table == "nullptr":
            return None
        uops, first, last, first_operand, last_operand = self.table(table)[self.class_of[name]]
        stages = [
            (cycles, tuple(re.findall(r"::(\w+)", units)), step, kind.endswith("1"))
            for cycles, units, step, kind in self.table("Stages")[first:last]
        ]
        bits = {
            name: 1 << int(bit) for name, bit in re.findall(r"const unsigned (\w+) = 1 << (\d+)", self.text)
        }
        paths = self.table("ForwardingPaths")[0][first_operand:last_operand]
        cycles = self.table("OperandCycles")[0][first_operand:last_operand]
        found = (
            uops,
            tuple(stages),
            tuple(cycles),
            tuple(bits.get(str(p).rpartition(":")[2], 0) for p in paths),
        )
        return found if any(found) else None


def resolve(tree, instruction):
    while isinstance(tree, Variant):
        tree = next((chosen for test, chosen in tree.cases if holds(test, instruction) is True), None)
    return tree


def figures(entry):
    if not isinstance(entry, SchedClass):
        return None
    flags = entry.begin_group, entry.end_group, entry.retire_out_of_order
    return entry.name, entry.uops, *flags, list(entry.uses), list(entry.writes), list(entry.advances)


def assert_same_machine(machine, theirs, model):
    fields = theirs.fields(model)
    stated = [
        default if isinstance(field, str) else field
        for field, default in zip(fields, Machine()[1:10], strict=False)
    ]
    assert list(machine[1:10]) == stated
    assert (machine.has_classes, machine.has_itineraries) == (
        fields[10] != "nullptr",
        fields[15] != "nullptr",
    )
    assert [resource[:5] for resource in machine.resources] == theirs.resources(model)
    if any(each.costs for each in machine.register_files):  # else LLVM emits no table of them
        assert [each[:5] for each in machine.register_files] == theirs.register_files(model)
    extra = theirs.fields(f"{model}ExtraInfo") if fields[16] != "nullptr" else [0] * 8
    names = [None, *(resource.name for resource in machine.resources)]
    assert list((machine.retire_unit or (0, 0))[:2]) == extra[:2]
    assert [machine.load_queue, machine.store_queue] == [names[index] for index in extra[6:8]]


def assert_same_tables(data, theirs):
    """Compare every CPU and opcode, and return how many valid classes that took."""
    assert data.cpus.keys() == theirs.model_of.keys()
    models = {model.machine.name: model for model in data.models}
    compared = 0
    for cpu_name, cpu in data.cpus.items():
        model = theirs.model_of[cpu_name]
        assert (cpu.model or "NoSchedModel").partition(".")[0] == model
        if cpu.model is None:
            continue
        machine, rules = models[cpu.model]
        assert_same_machine(machine, theirs, model)
        for name in theirs.class_of:
            rule = rules.get(name)
            if rule is None:
                assert theirs.class_of[name] == 0
                continue
            assert (rule.itinerary and rule.itinerary[:4]) == theirs.itinerary(model, name), name
            varies = isinstance(rule.tree, Variant) or (model, theirs.class_of[name]) in theirs.transitions
            for operands in SAMPLES if varies else SAMPLES[:1]:
                ours = figures(resolve(rule.tree, Instruction(data.opcodes[name], operands)))
                expected = theirs.resolved(model, name, operands, cpu.features)
                assert ours == expected, (cpu_name, name, operands, ours, expected)
                compared += ours is not None
    return compared
