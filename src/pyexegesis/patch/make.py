"""From results and LLVM's source to a patch that has been checked."""

import tempfile
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from pyexegesis.analysis.causes import chosen, limited_fit
from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.analysis.judge import judge
from pyexegesis.core.files import StrPath
from pyexegesis.core.target_ids import parse
from pyexegesis.errors import InputError, Warn
from pyexegesis.model.models import load_models
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.model.storage import write_models
from pyexegesis.patch.check import changes_to_others, faults_of, new_problems
from pyexegesis.patch.freedom import Editable
from pyexegesis.patch.outcome import Outcome, outcome_of
from pyexegesis.patch.source import Source
from pyexegesis.patch.tree import Tree
from pyexegesis.patch.variants import slower_cases
from pyexegesis.patch.writer import Written, write
from pyexegesis.tablegen.importer import import_records, import_tablegen
from pyexegesis.tablegen.records import load_records
from pyexegesis.tablegen.tblgen import generate_subtarget
from pyexegesis.validate.accepted import read_accepted
from pyexegesis.validate.results import merge_results
from pyexegesis.validate.review import Review

# LLVM's hand-written models have up to about this many InstRWs, and reviewers object to more.
MOST_OVERRIDES = 200
_ROOM = 1.25  # for a model that has nearly so many already
_MOST_FAULTS = 5  # in a message


class Options(NamedTuple):
    like: str | None = None
    name: str | None = None  # of the CPU in LLVM, if that is not the results' own
    causes: Sequence[str] = ()
    top: int | None = None
    most_overrides: int | None = None
    tests: bool = False
    tblgen: StrPath | None = None
    llvm_config: StrPath | None = None


class Patch(NamedTuple):
    diff: str
    outcome: Outcome
    model: bytes  # the patched target, as `model import` writes it


def make_patch(results: Sequence[Result], source: StrPath, options: Options, warn: Warn) -> Patch:
    """`results` are of one CPU. They are judged again, by the models of this source."""
    first = results[0].observation
    tree, cpu = Tree(source, first.arch), options.name or parse(first.cpu).processor
    with tempfile.TemporaryDirectory(prefix="pyexegesis-") as folder:
        scratch = Path(folder)
        records = load_records(tree.top, (), options.tblgen)
        write_models(import_records(records), scratch / "old.model")
        old = _starting_point(cpu, options.like, tree, scratch / "old.model", warn)
        before = _review(results, old, scratch / "old.model")
        text = Source(tree, records, old.require_model())
        fit = _fit(old, text, before, options)
        written = write(text, fit, before.checks, cpu, options.like and old.name)
        texts = {tree.path(name): each for name, each in written.texts.items()}
        patched = tree.patched(tree.diff(texts), texts, scratch / "tree")
        new = _checked(
            patched / tree.folder / tree.top.name, scratch / "new.model", cpu, fit, written, options
        )
        by_hand: list[str] = []
        if options.tests and tree.diff(texts):
            tests, by_hand = _tests(tree, patched, new, options.like and old.name, options, scratch)
            texts |= tests
            tree.patched(tree.diff(texts), texts, scratch / "with-tests")
        diff = tree.diff(texts)
        outcome = outcome_of(
            fit,
            before,
            _review(results, new, scratch / "new.model"),
            new,
            written.file,
            written.texts[written.file],
            diff,
            by_hand,
        )
        return Patch(diff, outcome, (scratch / "new.model").read_bytes())


def _starting_point(cpu: str, like: str | None, tree: Tree, file: Path, warn: Warn) -> Processor:
    models = load_models(None, file)
    if not like and (cpu not in models.cpus or models.model(cpu).is_default):
        raise InputError(
            f"{cpu} has no scheduling model in {tree.llvm}; make one from the nearest with --like CPU"
        )
    if like and parse(like).processor not in models.cpus:
        models.model(parse(like).processor)
    processor = resolve(like or cpu, models.arch, file)
    model = processor.require_model()
    if not model.machine.has_classes:
        raise InputError(f"{processor.name} has no scheduling classes to fit; give --like another CPU")
    others = [name for name, each in models.cpus.items() if each.model == model.name and name != cpu]
    if others and not like:
        warn(
            f"the patch changes {', '.join(others)} too, as {model.name} is shared; "
            f"--like {cpu} would make a separate model"
        )
    return processor


def _review(results: Sequence[Result], processor: Processor, file: Path) -> Review:
    seen = [each.observation for each in results if each.observation.status != "unsupported"]
    return Review(
        merge_results(judge(each._replace(cpu=processor.id), processor) for each in seen),
        None,
        read_accepted(None),
        model=file,
    )


def _fit(processor: Processor, source: Source, review: Review, options: Options) -> Fit:
    present = sum(each.statement.base == "InstRW" for each in source.places)
    limit = (
        max(MOST_OVERRIDES, round(_ROOM * present))
        if options.most_overrides is None
        else options.most_overrides
    )
    freedom = Editable(source, bool(options.like), limit, slower_cases(source, review.checks))
    if not options.causes and options.top is None:
        return Fit(processor, review.checks, freedom)
    causes = chosen(review.causes, options.causes) if options.causes else review.causes
    return limited_fit(causes[: options.top], freedom) or Fit(processor, [], freedom)


def _checked(top: Path, file: Path, cpu: str, fit: Fit, written: Written, options: Options) -> Processor:
    """A fault here is ours, and never the user's."""
    try:
        data = import_tablegen(top, (), options.tblgen)
        if not fit.models.problems:
            generate_subtarget(top, options.tblgen)
    except InputError as error:
        raise RuntimeError(
            f"llvm-tblgen refuses the patched source, so no patch is written: {error}"
        ) from error
    write_models(data, file)
    processor = resolve(cpu, data.arch, file)
    faults = new_problems(fit.models.problems, data, written.rename)
    wrong = chain(
        faults_of(fit, processor.require_model(), written.rename),
        () if options.like else changes_to_others(fit.models, processor.models, fit.model.name),
    )
    if faults := faults or list(islice(wrong, _MOST_FAULTS)):
        raise RuntimeError(
            f"no patch is written, as it is not what was fitted: {'; '.join(faults[:_MOST_FAULTS])}"
        )
    return processor


def _tests(
    tree: Tree, patched: Path, new: Processor, like: str | None, options: Options, scratch: Path
) -> tuple[dict[str, str], list[str]]:
    from pyexegesis.mca.build import build_mca
    from pyexegesis.mca.tests import regenerate_tests

    program = build_mca(patched, new.arch, scratch / "mca", options.llvm_config)
    cpus = [name for name, each in new.models.cpus.items() if each.model == new.require_model().name]
    return regenerate_tests(
        tree.llvm, new.arch, program, [new.name] if like else cpus, like, options.llvm_config
    )
