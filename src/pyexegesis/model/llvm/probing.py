"""Learning LLVM's compiled predicates: variant classes, zero idioms, dependency breakers and free moves.

Sweeping each operand over all its values finds the values that matter. Each new combination of those
starts more sweeps, which finds conjunctions. Fresh random probes then have to confirm every tree.
"""

from collections.abc import Generator, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from pyexegesis.errors import InputError
from pyexegesis.isa import Instruction, OperandValue
from pyexegesis.model.llvm.induction import Tree, answer_of, induce
from pyexegesis.model.llvm.space import Point, Space
from pyexegesis.tables.exporter import Exporter

_CHECKS_PER_OPCODE = 32  # a tree that is wrong for a tenth of the operands is caught 29 times in 30


class Learned(NamedTuple):
    """What one CPU does with one opcode. The idioms' answers are masks of inputs, or -1 for no idiom."""

    sched_class: Tree
    zero_idiom: Tree
    dependency_breaker: Tree
    optimizable_move: Tree


def _by_cpu(answers: Sequence[Tree]) -> list[Learned]:
    count = len(Learned._fields)
    return [Learned(*answers[start : start + count]) for start in range(0, len(answers), count)]


class _Findings(NamedTuple):
    samples: list[tuple[Point, int]]
    checks: list[tuple[Point, int]]


_Dialogue = Generator[list[str], list[str], None]


class Prober:
    """Asks several CPUs at once. An outcome numbers the list of all their answers."""

    def __init__(self, exporter: Exporter, cpus: Sequence[str], idioms: bool, flags: int = 0) -> None:
        self._exporter = exporter
        self._lists: dict[tuple[OperandValue, ...], str] = {}
        self._findings: dict[Space, _Findings] = {}
        self._ask([f"sched-select {'idioms' if idioms else 'classes'} {flags} {' '.join(cpus)}"])

    def _ask(self, requests: list[str]) -> list[str]:
        answers = self._exporter.ask(requests)
        for request, answer in zip(requests, answers, strict=True):
            if answer.startswith("!"):
                raise InputError(
                    f"LLVM {self._exporter.llvm.version} cannot answer {request!r}: {answer[1:]}"
                )
        return answers

    def answers(self, instructions: Iterable[Instruction]) -> list[tuple[Learned, ...]]:
        """For each instruction, each CPU's answers."""
        numbers = self._ask([f"sched-probe {instruction}" for instruction in instructions])
        outcomes = [tuple(_by_cpu(outcome)) for outcome in self._exporter.dump("sched-outcomes")]
        return [outcomes[int(number)] for number in numbers]

    def learn(self, spaces: Sequence[Space]) -> dict[str, list[Learned]]:
        """Each opcode's trees on each CPU."""
        for space in spaces:
            for variable in space.variables:
                if variable.domain not in self._lists:
                    holder = Instruction(space.opcode, variable.domain)
                    [self._lists[variable.domain]] = self._ask([f"sched-values {holder}"])
        self._converse([self._explore(space) for space in spaces])
        outcomes = self._exporter.dump("sched-outcomes")
        return {space.opcode.name: _trees(space, self._findings[space], outcomes) for space in spaces}

    def _converse(self, dialogues: list[_Dialogue]) -> None:
        """Runs the dialogues in step, since a round trip to the exporter costs as much as many probes."""
        waiting = [(dialogue, next(dialogue)) for dialogue in dialogues]
        while waiting:
            answers = iter(self._ask([request for _, requests in waiting for request in requests]))
            answered, waiting = waiting, []
            for dialogue, requests in answered:
                with suppress(StopIteration):
                    waiting.append((dialogue, dialogue.send([next(answers) for _ in requests])))

    def _explore(self, space: Space) -> _Dialogue:
        starts, visited = space.seeds(), set[object]()
        while starts:
            sweeps = [(point, moved) for point in starts for moved in _sweeps(space, point)]
            answers = yield [self._sweep_request(space, *sweep) for sweep in sweeps]
            found: dict[object, Point] = {}
            for (point, moved), answer in zip(sweeps, answers, strict=True):
                numbers = list(map(int, answer.split()))
                runs = list(zip(numbers[::2], numbers[1::2], strict=True))
                for outcome, witness in space.learn(point, moved, runs).items():
                    found.setdefault((moved, outcome), witness)
            points = space.samples()
            samples = list(zip(points, map(int, (yield _probes(space, points))), strict=True))
            for point, outcome in samples if found else ():
                found.setdefault((_cells(space, point), outcome), point)
            starts = list(dict.fromkeys(point for key, point in found.items() if key not in visited))
            visited.update(found)
        points = [space.random_point() for _ in range(_CHECKS_PER_OPCODE)]
        checks = list(zip(points, map(int, (yield _probes(space, points))), strict=True))
        self._findings[space] = _Findings(samples, checks)

    def _sweep_request(self, space: Space, point: Point, moved: tuple[int, ...]) -> str:
        values = self._lists[space.variables[moved[0]].domain]
        operands = ",".join(str(index) for number in moved for index in space.variables[number].operands)
        return f"sched-sweep {values} {operands} {space.instruction(point)}"


def _probes(space: Space, points: list[Point]) -> list[str]:
    return [f"sched-probe {space.instruction(point)}" for point in points]


def _cells(space: Space, point: Point) -> tuple[frozenset[OperandValue], ...]:
    return tuple(each.cells[each.cell_of(value)] for each, value in zip(space.variables, point, strict=True))


def _sweeps(space: Space, point: Point) -> list[tuple[int, ...]]:
    """Each variable alone, and the registers of one class that are equal, together."""
    equal: dict[object, list[int]] = {}
    for number, variable in enumerate(space.variables):
        if variable.is_register:
            equal.setdefault((point[number], variable.domain), []).append(number)
    return [(number,) for number in range(len(point))] + [tuple(each) for each in equal.values() if each[1:]]


def _trees(space: Space, findings: _Findings, outcomes: list[list[int]]) -> list[Learned]:
    signatures = [space.signature(point) for point, _ in findings.samples]
    seen = sorted({outcome for _, outcome in findings.samples + findings.checks})
    instructions = [space.instruction(point) for point, _ in findings.checks]

    def confirmed_tree(answers: tuple[int, ...]) -> Tree:
        if len(set(answers)) == 1:
            return answers[0]
        answer = dict(zip(seen, answers, strict=True))
        tree = induce(space, signatures, [answer[outcome] for _, outcome in findings.samples])
        expected = [answer[outcome] for _, outcome in findings.checks]
        return tree if [answer_of(tree, instruction) for instruction in instructions] == expected else None

    columns = list(zip(*(outcomes[outcome] for outcome in seen), strict=True))
    trees = {column: confirmed_tree(column) for column in set(columns)}
    return _by_cpu([trees[column] for column in columns])
