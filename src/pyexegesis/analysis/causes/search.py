"""Giving each finding to the definition whose fitted edit does most for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from pyexegesis.analysis.causes.cause import Cause, causes_by_class, weightiest_first
from pyexegesis.analysis.causes.code import Code
from pyexegesis.analysis.causes.edited import EditedModel, Editor
from pyexegesis.analysis.causes.facts import (
    definition_of_fact,
    edit_of_facts,
    fact_steps,
    has_feature,
    is_rate,
    tuning_definition,
)
from pyexegesis.analysis.causes.lines import definitions_of_lines, line_edits, new_resources, shared_edits
from pyexegesis.analysis.causes.reads import misplaced_reads
from pyexegesis.analysis.causes.values import Judge, Values, grouped
from pyexegesis.analysis.causes.words import edit_steps, override_step
from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.code_error import timed_code
from pyexegesis.analysis.fitting.edit import NO_EDIT, Edit
from pyexegesis.analysis.fitting.fit import Fit, Freedom
from pyexegesis.analysis.ranking import per_million
from pyexegesis.analysis.verdicts.machine import judge_fact
from pyexegesis.core.keys import Key
from pyexegesis.model.definitions import Definition
from pyexegesis.model.processor import Processor

_ROUNDING = 1e-3  # a stored prediction has four decimals


class Search:
    """For one CPU. Every finding on an opcode or on the core gets a cause; one on code may get none."""

    def __init__(self, checks: Sequence[Check], findings: Collection[Key], processor: Processor) -> None:
        self._processor, self._findings = processor, findings
        self._fit = fit = Fit(processor, checks, Freedom())
        self._editor = Editor(fit)
        self._judge = Judge(self._editor, processor)
        judged = [check for check in checks if check.verdict in ("agrees", "differs")]
        self._facts = [each for each in judged if each.observation.is_fact or _is_false_dependency(each)]
        self._of_opcodes = [
            each
            for each in judged
            if each.observation.opcode and not each.observation.is_fact and not _is_false_dependency(each)
        ]
        self._values = grouped(self._of_opcodes, fit)
        self._code = Code(timed_code(checks), fit.model, fit.isa)
        self._reads = misplaced_reads(self._values, fit.models.opcode_locations)
        self._lines, self._shared = definitions_of_lines(fit), shared_edits(fit)
        edits = line_edits(fit, self._lines, self._shared) | self._shared
        self._alone = {definition: self._editor.edited(edit) for definition, edit in edits.items()}
        self._together = self._editor.edited(Edit().plus(*edits.values()))
        self._users: dict[Definition, list[Values]] = defaultdict(list)
        self._by_opcode: dict[str, list[Values]] = defaultdict(list)
        self._by_reference: dict[tuple[str, ...], list[Values]] = defaultdict(list)
        for each in self._values:
            if (path := each.check.path) and path.reference:
                self._by_reference[path.reference].append(each)
            for definition in {self._lines[line] for line in each.operands.lines}:
                self._users[definition].append(each)
            for name in {check.key.subject for check in each.checks}:
                self._by_opcode[name].append(each)
        shares = per_million(processor.arch)
        self._frequency = {
            each: sum(shares.get(check.key.subject, 0) for check in each.checks) for each in self._values
        }
        self._compiled_error = sum(
            each.check.error * self._frequency[each] for each in self._values if each.differs
        )

    def causes(self) -> list[Cause]:
        members: dict[Definition, list[Values]] = defaultdict(list)
        for each in self._values:
            if each.differs and self._listed(each.checks):
                members[self._definition(each)].append(each)
        facts: dict[Definition, list[Check]] = defaultdict(list)
        for check in self._listed(self._facts):
            facts[self._definition_of_fact(check)].append(check)
        definitions = list(dict.fromkeys([*members, *facts]))
        spare = [each for each in self._alone if each not in definitions]
        edited = {each: self._edited(each, members[each], facts[each], spare) for each in definitions}
        cycles = {each: self._code.cycles(model) for each, model in edited.items()}
        code = self._code_findings(cycles)
        causes = [
            self._cause(each, edited[each], members[each], facts[each], code[each], cycles[each])
            for each in definitions
        ]
        known = {check.key for cause in causes for check in cause.findings}
        return causes + causes_by_class(
            each for each in self._listed(self._of_opcodes) if each.key not in known
        )

    def _listed(self, checks: Iterable[Check]) -> list[Check]:
        return [check for check in checks if check.verdict == "differs" and check.key in self._findings]

    def _definition(self, values: Values) -> Definition:
        """That whose edit is enough; or else that whose edit does most; or else the value's own line."""
        if values in self._reads:
            return self._reads[values]
        judge, lines = self._judge, [self._lines[line] for line in values.lines]
        owner = lines[0] if lines else Definition("class", values.prediction.sched_class)
        own = [line for line in lines if line in self._alone]
        shared = [each for each in self._shared if _bears_on(self._alone[each], values)]
        errors = {each: judge.error(values, self._alone[each]) for each in (*shared, *own)}
        if not errors or judge.error(values, self._together) > values.check.error / 2:
            return owner
        return min(
            errors, key=lambda each: (errors[each] > 0, errors[each] > 0 and each not in own, errors[each])
        )

    def _definition_of_fact(self, check: Check) -> Definition:
        cpu_place = self._fit.models.cpus[self._processor.name].location
        if _is_false_dependency(check):
            return tuning_definition(cpu_place)
        definition = definition_of_fact(check, self._fit.model, self._processor, cpu_place)
        for each, edit in self._shared.items():
            if definition.name in edit.resources:
                return each
        # A rate, or a set of ports for which no resource is resized, is wrong where its opcodes are.
        opcodes = [text.split()[0] for text in check.observation.instructions] * is_rate(check)
        for name in [check.key.subject] if check.key.mode == "port_set" else opcodes:
            for values in self._by_opcode[name]:
                if values.differs and values.check.key.mode == "inverse_throughput":
                    return self._definition(values)
        return definition

    def _edited(
        self,
        definition: Definition,
        members: Sequence[Values],
        facts: Sequence[Check],
        spare: Sequence[Definition],
    ) -> EditedModel:
        """With overrides for the opcodes that no values of a class suit, or that these break."""
        fit, judge, alone = self._fit, self._judge, self._alone.get(definition)
        edit = alone.edit if alone else NO_EDIT
        if not edit.parameters:
            edit = edit.plus(edit_of_facts(facts, fit.core))
        left = [each for each in members if not alone or judge.differs(each, alone)]
        # An edit that has no findings of its own goes with those that need it too.
        for other in spare:
            if any(self._needs(each, other) for each in left):
                edit = edit.plus(self._alone[other].edit)
        if alone:
            users = self._users[definition]
            left += [each for each in users if not each.differs and judge.differs(each, alone)]
        if definition not in self._shared:
            left = [
                each for each in left if each.opcode.name in fit.moved and judge.differs(each, self._together)
            ]
            names = [check.key.subject for check in weightiest_first(c for each in left for c in each.checks)]
            overrides = {name: fit.moved[name] for name in names}
            if edit.writes:  # no edit of one line is held up by new resources for its stray opcodes
                overrides = {
                    name: each
                    for name, each in overrides.items()
                    if new_resources(fit, [each.cycles]) <= edit.resources
                }
            resources = new_resources(fit, {each.cycles for each in overrides.values()})
            edit = edit.plus(Edit(resources=resources, overrides=overrides))
        return alone if alone and edit == alone.edit else self._editor.edited(edit)

    def _needs(self, values: Values, definition: Definition) -> bool:
        if definition in self._shared:
            bears = _bears_on(self._alone[definition], values)
        else:
            bears = any(self._lines[line] == definition for line in values.lines)
        return bears and not self._judge.differs(values, self._together)

    def _code_findings(self, cycles: dict[Definition, dict[int, float]]) -> dict[Definition, list[int]]:
        """Each goes to the cause whose edit brings its prediction nearest, if any does."""
        best: dict[int, tuple[float, Definition]] = {}
        for definition, by_piece in cycles.items():
            for at, predicted in by_piece.items():
                if (gain := self._code.gain(at, predicted)) > best.get(at, (_ROUNDING,))[0]:
                    best[at] = gain, definition
        found: dict[Definition, list[int]] = defaultdict(list)
        for at, (_, definition) in best.items():
            if self._listed([self._code.checks[at]]):
                found[definition].append(at)
        return found

    def _cause(
        self,
        definition: Definition,
        edited: EditedModel,
        members: Sequence[Values],
        facts: Sequence[Check],
        code: Sequence[int],
        cycles: dict[int, float],
    ) -> Cause:
        judge, edit, processor = self._judge, edited.edit, self._processor
        removes = sum(len(self._listed(each.checks)) for each in members if not judge.differs(each, edited))
        breaks, less_error = 0, 0.0
        for each in self._touched(edited):
            error = judge.error(each, edited)
            breaks += len(each.checks) * (error > 0 and not each.differs)
            less_error += self._frequency[each] * (each.check.error * each.differs - error)
        keys = {each.check.key for each in edit.parameters} | {each.check.key for each in edit.idioms}
        written, others = ([each for each in facts if (each.key in keys) is side] for side in (True, False))
        steps = [*fact_steps(written, processor), *edit_steps(definition, edit, self._fit)]
        steps.append(override_step(list(edit.overrides), any(each in self._reads for each in members)))
        if definition.kind == "machine" and (by_hand := fact_steps(others, processor)):
            steps.append(f"by hand: {'; '.join(by_hand)}")
        removes += len(written) + sum(
            has_feature(each, processor)
            if _is_false_dependency(each)
            else judge_fact(each.observation, edited, processor).verdict != "differs"
            for each in others
        )
        findings = [*(check for each in members for check in self._listed(each.checks)), *facts]
        findings += [self._code.checks[at] for at in code]
        return Cause(
            processor.id,
            definition,
            weightiest_first(findings),
            "; ".join(filter(None, steps)),
            removes + sum(not self._code.differs(at, cycles[at]) for at in code),
            breaks,
            list(edit.overrides),
            less_error / self._compiled_error if self._compiled_error else 0.0,
            self._code.mean_gain(cycles),
            edit,
            self._fit,
        )

    def _touched(self, edited: EditedModel) -> Iterable[Values]:
        edit = edited.edit
        touched = [each for name in edit.overrides for each in self._by_opcode[name]]
        touched += [each for line in edit.writes for each in self._users[self._lines[line]]]
        if edit.reads or edited.resized.changed or edited.issue_width != self._fit.model.issue_width:
            touched += [each for each in self._values if _bears_on(edited, each)]
        for names, dependents in self._by_reference.items():
            touched += dependents if self._judge.moves_reference(names, edited) else []
        return dict.fromkeys(touched)


def _bears_on(shared: EditedModel, values: Values) -> bool:
    key = values.check.key
    if key.mode == "latency":
        return bool(shared.edit.reads) and shared.edit.changes(values.operands)
    if key.mode == "inverse_throughput" and shared.edit.parameters:
        return True
    return not key.is_uop_count and not shared.resized.changed.isdisjoint(values.prediction.resources)


def _is_false_dependency(check: Check) -> bool:
    return check.path is not None and check.path.kind == "false_dependency"
