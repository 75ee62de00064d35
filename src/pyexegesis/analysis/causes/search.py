"""Fitting every definition's edit, and giving each finding to the one that does most for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from pyexegesis.analysis.causes.cause import Cause, causes_by_class, weightiest_first
from pyexegesis.analysis.causes.code import Code
from pyexegesis.analysis.causes.facts import (
    definition_of_fact,
    fact_edit,
    is_expressible,
    is_rate,
    measured_core,
    tuning_definition,
)
from pyexegesis.analysis.causes.lines import Lines, fit_lines
from pyexegesis.analysis.causes.reads import misplaced_reads
from pyexegesis.analysis.causes.shared import SharedFit
from pyexegesis.analysis.causes.values import Judge, Values, grouped
from pyexegesis.analysis.causes.words import edit_text, some_of
from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.code_error import timed_code
from pyexegesis.analysis.ranking import per_million
from pyexegesis.analysis.verdicts.machine import judge_fact
from pyexegesis.core.keys import Key
from pyexegesis.model.definitions import Definition
from pyexegesis.model.edits import Edit, Source
from pyexegesis.model.models import with_origins
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

_ROUNDING = 1e-3  # a stored prediction has four decimals


class Search:
    """For one CPU. Every finding on an opcode or on the core gets a cause; one on code may get none."""

    def __init__(self, checks: Sequence[Check], findings: Collection[Key], processor: Processor) -> None:
        models = with_origins(processor.models)
        self._processor, self._findings, self._model = processor, findings, models.model(processor.name)
        self._cpu_place = models.cpus[processor.name].location
        source = Source(self._model)
        self._judge = Judge(source, processor)
        judged = [check for check in checks if check.verdict in ("agrees", "differs")]
        self._facts = [each for each in judged if each.observation.is_fact or _is_false_dependency(each)]
        self._of_opcodes = [
            each
            for each in judged
            if each.observation.opcode and not each.observation.is_fact and not _is_false_dependency(each)
        ]
        self._values = grouped(self._of_opcodes, source, processor, models.opcode_locations)
        self._code = Code(timed_code(checks), self._model, load_isa(processor.arch))
        self._reads = misplaced_reads(self._values, models.opcode_locations)
        # A path with the wrong read says nothing of its write's latency.
        rest = [each for each in self._values if each not in self._reads]
        self._lines = Lines(self._model, self._values, rest)
        fit = SharedFit(self._lines, self._judge, rest, measured_core(self._facts, self._model))
        self._shared = fit.fit() if self._model.machine.has_classes else {}
        self._edits = fit_lines(self._lines, self._judge, fit.total) | self._shared
        by_definition: dict[Definition, list[Edit]] = defaultdict(list)
        for definition, edit in self._reads.values():
            by_definition[definition].append(edit)
        self._edits |= {definition: Edit().plus(*edits) for definition, edits in by_definition.items()}
        self._alone = {definition: self._judge.edited(edit) for definition, edit in self._edits.items()}
        self._together = self._judge.edited(Edit().plus(*self._edits.values()))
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
        cycles = {each: self._code.cycles(self._alone[each]) for each in definitions if each in self._alone}
        code = self._code_findings(cycles)
        causes = [
            self._cause(
                each, members.get(each, []), facts.get(each, []), code.get(each, []), cycles.get(each, {})
            )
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
            return self._reads[values][0]
        judge, owner = self._judge, self._lines.owner(values)
        own = [line for write in values.writes if (line := self._lines.of[write]) in self._alone]
        shared = [each for each in self._shared if _bears_on(self._shared[each], values)]
        errors = {each: judge.error(values, self._alone[each]) for each in (*shared, *own)}
        if not errors or judge.error(values, self._together) > values.check.error / 2:
            return owner
        return min(
            errors, key=lambda each: (errors[each] > 0, errors[each] > 0 and each not in own, errors[each])
        )

    def _definition_of_fact(self, check: Check) -> Definition:
        if _is_false_dependency(check):
            return tuning_definition(self._cpu_place)
        if is_rate(check):
            opcodes = {text.split()[0] for text in check.observation.instructions}
            for each in self._values:
                if (
                    each.differs
                    and each.check.key.mode == "inverse_throughput"
                    and any(other.key.subject in opcodes for other in each.checks)
                ):
                    return self._definition(each)
        definition = definition_of_fact(check, self._model, self._processor, self._cpu_place)
        return next(
            (each for each, edit in self._shared.items() if definition.name in edit.sizes), definition
        )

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
        members: Sequence[Values],
        facts: Sequence[Check],
        code: Sequence[int],
        cycles: dict[int, float],
    ) -> Cause:
        judge, edit = self._judge, self._edits.get(definition, Edit())
        alone = self._alone.get(definition)
        removes = breaks = 0
        less_error = 0.0
        if alone:
            removes = sum(
                len(self._listed(each.checks)) for each in members if not judge.differs(each, alone)
            )
            for each in self._touched(definition, edit):
                error = judge.error(each, alone)
                breaks += len(each.checks) * (error > 0 and not each.differs)
                less_error += self._frequency[each] * (each.check.error * each.differs - error)
            removes += sum(
                judge_fact(each.observation, alone, self._processor).verdict != "differs" for each in facts
            )
        else:
            removes = sum(is_expressible(each, self._processor) for each in facts)
        unfitted = [
            each
            for each in members
            if definition not in self._shared
            and each not in self._reads
            and judge.differs(each, self._together)
            and (not alone or judge.differs(each, alone))
        ]
        left = weightiest_first(check for each in unfitted for check in self._listed(each.checks))
        overrides = list(dict.fromkeys(check.key.subject for check in left))
        words = edit_text(definition, edit, self._model) or fact_edit(facts, self._processor)
        words = "; ".join(filter(None, [words, f"override {some_of(overrides)}" if overrides else ""]))
        findings = [*(check for each in members for check in self._listed(each.checks)), *facts]
        findings += [self._code.checks[at] for at in code]
        return Cause(
            self._processor.id,
            definition,
            weightiest_first(findings),
            words,
            removes + sum(not self._code.differs(at, cycles[at]) for at in code),
            breaks,
            overrides,
            less_error / self._compiled_error if self._compiled_error else 0.0,
            self._code.mean_gain(cycles),
            edit,
        )

    def _touched(self, definition: Definition, edit: Edit) -> Iterable[Values]:
        if definition in self._shared:
            return [each for each in self._values if _bears_on(edit, each)]
        if edit.reads:
            return [each for each, (other, _) in self._reads.items() if other == definition]
        return self._lines.values[definition]


def _bears_on(edit: Edit, values: Values) -> bool:
    key = values.check.key
    is_rate = key.mode == "inverse_throughput"
    return bool(
        (edit.issue_width and is_rate)
        or ((is_rate or key.is_port) and not edit.sizes.keys().isdisjoint(values.prediction.resources))
        or (edit.advances and values.read in edit.advances)
        or (edit.writes and not edit.writes.keys().isdisjoint(values.writes))
    )


def _is_false_dependency(check: Check) -> bool:
    return check.path is not None and check.path.kind == "false_dependency"
