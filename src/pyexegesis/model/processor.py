"""The choice of CPU: from a target ID, or the host, to the features and the model that it stands for."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

from pyexegesis import host
from pyexegesis.arch import load_arch
from pyexegesis.arch.detection import Host
from pyexegesis.core.files import StrPath
from pyexegesis.core.target_ids import TargetId, invalid, parse
from pyexegesis.errors import InputError, Warn, unknown_name
from pyexegesis.isa import ARCHES, ArchName, Opcode
from pyexegesis.model.cpu_names import CPU_ALIASES, GPU_ALIASES, GPU_FEATURES, spelling
from pyexegesis.tables import load_isa

if TYPE_CHECKING:
    from pyexegesis.model.model import Model
    from pyexegesis.model.models import ModelSet

_MOST_CPUS_NAMED = 8  # in a message, which must stay a line or two


class Processor:
    """A CPU with a definite set of features."""

    def __init__(
        self,
        target: TargetId,
        arch: ArchName,
        features: frozenset[str],
        model_file: StrPath | None = None,
        is_host: bool = False,
    ) -> None:
        self.id = str(target)
        self.name = target.processor
        self.arch = arch
        self.features = features
        self.is_host = is_host
        self._model_file = model_file
        self._missing: dict[object, str | None] = {}  # by the features that an opcode needs

    def __repr__(self) -> str:
        return f"<Processor {self.id}>"

    def __getstate__(self) -> dict[str, object]:
        """Another process loads the models again, if it needs them."""
        return {name: value for name, value in vars(self).items() if name not in ("models", "model")}

    def missing(self, opcode: Opcode) -> str | None:
        """Why it cannot run the opcode."""
        if (needed := opcode.features) not in self._missing:
            lacking = " and ".join(" or ".join(each) for each in needed if self.features.isdisjoint(each))
            owner = f"this host ({self.id})" if self.is_host else self.id
            self._missing[needed] = f"needs {lacking}, which {owner} lacks" if lacking else None
        return self._missing[needed]

    @property
    def tuning(self) -> frozenset[str]:
        """What LLVM's compiler knows of it beside its model: from the model's file, or else LLVM 22's."""
        if self._model_file is not None and self.name in self.models.tuning:
            return frozenset(self.models.tuning[self.name])
        cpu = load_isa(self.arch).cpus.get(self.name)
        return cpu.tuning if cpu else frozenset()

    @cached_property
    def models(self) -> "ModelSet":
        return _load_models(self.arch, self._model_file)

    @cached_property
    def model(self) -> "Model | None":
        """None for a host that the tables do not list. A listed CPU may still have only the default."""
        return self.models.model(self.name) if self.name in self.models.cpus else None

    @property
    def model_id(self) -> str | None:
        return self.models.model_id if self.name in self.models.cpus else None

    def require_model(self) -> "Model":
        if self.model is None:
            known = self.models.cpus
            choices = _some_of(known) if len(known) <= _MOST_CPUS_NAMED else "see `model show --list`"
            owner = self._model_file or self.models.model_id
            raise InputError(f"{owner} has no model for {self.name}; name a CPU with --cpu ({choices})")
        return self.model

    def model_keys(self) -> dict[str, str | None]:
        """The keys with which a record names the model of its values."""
        return {
            "sched_model": self.require_model().name,
            "borrowed_from": self.models.cpus[self.name].borrows_from,
            "model_id": self.model_id,
        }


class _Entry(NamedTuple):
    """A CPU as the tables have it."""

    name: str
    arch: ArchName
    features: frozenset[str]
    settable: frozenset[str]  # what its target IDs may name


def resolve(
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    core: int | None = None,
    found: Host | None = None,
) -> Processor:
    """With no `cpu` it is the host, as `found` or else as detected, with the features that it really has."""
    if cpu is None or is_native(cpu):
        found = found or detect_host(arch, core)
        entry = _host_entry(found, model)
        features = _without(entry.features, found.lacks, entry.arch) | found.features
        return Processor(TargetId(entry.name), found.arch, features, model, is_host=True)
    target = parse(cpu)
    if _gpu_name(target.processor) and not (model and target.processor in _load_models(None, model).cpus):
        raise InputError(
            f"{target.processor} is an AMD GPU: `pyexegesis target` takes its IDs, but --cpu needs a CPU"
        )
    entry = _find(target.processor, arch, model)
    target = _checked(target, entry)
    off = {name for name, on in target.features.items() if not on}
    on = {implied for name in target.features.keys() - off for implied in _closure(name, entry.arch)}
    return Processor(target, entry.arch, _without(entry.features | on, off, entry.arch), model)


def resolve_modelled(
    cpu: str | Iterable[str] | None, arch: str | None, model: StrPath | None
) -> list[Processor]:
    """The CPUs of one or more lists with commas, each once, or else the host. Each must have a model."""
    texts = [cpu] if isinstance(cpu, str) else cpu or [_fitted_cpu(model) or "native"]
    chosen: dict[str, Processor] = {}
    for text in ",".join(texts).split(","):
        processor = resolve(text.strip(), arch, model)
        processor.require_model()
        chosen.setdefault(processor.id, processor)
    if len({each.arch for each in chosen.values()}) > 1:
        raise InputError(
            f"{', '.join(chosen)} are of different targets; ask about each apart, or give --arch"
        )
    return list(chosen.values())


def resolve_for_code(
    name: str, found: ArchName | None, cpu: str | None, arch: str | None, model: StrPath | None, warn: Warn
) -> Processor:
    """The CPU for the code in the file `name`, whose instruction set is `found` if that could be told."""
    wanted, cpu = arch or found, cpu or _fitted_cpu(model)
    if cpu is None and wanted is not None and wanted != host.ARCH:
        cpu = load_arch(_arch_name(wanted)).baseline_cpu
        warn(f"{name} is {wanted} code, so cycles are for the CPU `{cpu}`; choose another with --cpu")
    # Only the generic CPUs have names that targets share.
    processor = resolve(cpu, wanted if cpu and cpu.lower().startswith("generic") else arch, model)
    if found not in (None, processor.arch):
        raise InputError(
            f"{name} is {found} code, but {processor.id} is {processor.arch}; give another --cpu"
        )
    if processor.model is None:
        warn(f"no scheduling model lists {processor.id}, so there are no cycles; name a CPU with --cpu")
    elif processor.model.is_default:
        warn(f"{processor.id} has no scheduling model, so cycles are only LLVM's defaults; try another --cpu")
    return processor


def _fitted_cpu(model: StrPath | None) -> str | None:
    """A fitted model is of one CPU, which need not be named on another host."""
    if model is None or not (models := _load_models(None, model)).is_fitted:
        return None
    return next(iter(models.cpus))


def is_native(cpu: str) -> bool:
    return cpu.lower() == "native"


def detect_host(arch: str | None, core: int | None, needed: str = "a --cpu") -> Host:
    """The host, for a user who named no CPU. `needed` is how they would name one of another `arch`."""
    if arch not in (None, host.ARCH):
        raise InputError(f"this host is {host.ARCH}, so --arch {arch} needs {needed}")
    return host.detect(core)


def check_id(text: str, arch: str | None = None, model: StrPath | None = None) -> TargetId:
    """The canonical form of a CPU's or a GPU's ID. `native` is the host, with every feature explicit."""
    if is_native(text):
        return parse(host_id())
    target = parse(text)
    gpu = _gpu_name(target.processor)
    if gpu is None:
        return _checked(target, _find(target.processor, arch, model))
    # Exactly as clang has it, so here letter case matters.
    for name in target.features:
        if name not in GPU_FEATURES[gpu]:
            takes = " and ".join(GPU_FEATURES[gpu]) or "none"
            raise invalid(text, f"{gpu} has no feature {name[:40]!r}; it takes {takes}")
    return TargetId(gpu, target.features)


def host_id(core: int | None = None) -> str:
    """The host as a request that any ID it can serve is compatible with."""
    found = host.detect(core)
    entry = _host_entry(found, None)
    known = load_isa(found.arch).features
    usable = _without(entry.features | found.features, found.lacks, found.arch)
    settings = {name: name in usable for name in entry.settable if not known[name].is_tuning}
    return str(TargetId(entry.name, settings))


def host_warnings(processor: Processor, found: Host) -> list[str]:
    """What a user should know before measurements on this host are judged against `processor`."""
    warnings = []
    if processor.name not in (_host_entry(found, None).name, found.name):
        warnings.append(
            f"this host is {found.label}, not {processor.name}: "
            "--cpu chooses the features and the model, but the host runs the code"
        )
    elif processor.model_id is None:
        warnings.append(
            f"no scheduling model lists this host ({found.label}), so there are no verdicts; "
            "name a model's CPU with --cpu"
        )
    if is_unmodelled_core(found):
        warnings.append(
            f"this is an efficiency core, and the model of {processor.name} describes performance cores; "
            "choose one with --core"
        )
    return warnings


def is_unmodelled_core(found: Host) -> bool:
    """Whether it is an efficiency core, under a name that stands for the performance cores."""
    return found.is_small_core and not load_arch(found.arch).names_each_core_type


def known_cpus(arch: str | None = None) -> list[str]:
    """With their aliases, some of which LLVM's tables leave out."""
    cpus = {cpu for each in ([arch] if arch else ARCHES) for cpu in load_isa(each).cpus}
    return sorted(cpus.union(alias for alias, cpu in CPU_ALIASES.items() if cpu in cpus))


def _some_of(cpus: Collection[str]) -> str:
    return ", ".join(sorted(cpus)[:_MOST_CPUS_NAMED] or ["none"]) + ", ..." * (len(cpus) > _MOST_CPUS_NAMED)


def _arch_name(arch: str) -> ArchName:
    if arch not in ARCHES:
        raise unknown_name("architecture", arch, ARCHES, f"choose {' or '.join(ARCHES)}")
    return arch


def _gpu_name(name: str) -> str | None:
    return name if name in GPU_FEATURES else GPU_ALIASES.get(name)


def _load_models(arch: str | None, file: StrPath | None) -> "ModelSet":
    from pyexegesis.model.models import load_models

    return load_models(arch, file)


def _host_entry(found: Host, model: StrPath | None) -> _Entry:
    name = found.name or found.signature
    if model is not None:
        models = _load_models(found.arch, model)
        if models.arch not in (None, found.arch):
            raise InputError(
                f"{model} is for {models.arch}, and this host is {found.arch}; give --cpu one of its "
                f"CPUs: {', '.join(models.cpus)}"
            )
        name = spelling(name, models.cpus) or name
    # The features come from the bundled tables even so: they know what the CPU does not report.
    bundled = spelling(name, load_isa(found.arch).cpus)
    entry = _bundled_entry(bundled, found.arch) if bundled else _unlisted_entry(name, found.arch)
    return entry if model is None else entry._replace(name=name)


def _find(name: str, arch: str | None, model: StrPath | None) -> _Entry:
    arches = [_arch_name(arch)] if arch else sorted(ARCHES, key=lambda each: each != host.ARCH)
    if model is not None:
        return _file_entry(name, arches[0], model)
    for each in arches:
        if spelled := spelling(name, load_isa(each).cpus):
            return _bundled_entry(spelled, each)
    for each in ARCHES:
        if re.fullmatch(load_arch(each).signature_pattern, name):
            return _unlisted_entry(name, each)
    gpus = [] if arch else [*GPU_FEATURES, *GPU_ALIASES]
    kind = f"{arch} processor" if arch else "processor"
    raise unknown_name(kind, name, known_cpus(arch) + gpus, "`pyexegesis counters --list` names every CPU")


def _bundled_entry(name: str, arch: ArchName) -> _Entry:
    cpu, candidates = load_isa(arch).cpus[name], load_arch(arch).optional_features
    possible = cpu.features.union(candidates)
    optional = {feature for feature in candidates if _closure(feature, arch) <= possible}
    return _Entry(name, arch, cpu.features, cpu.features | cpu.tuning | optional)


def _unlisted_entry(name: str, arch: ArchName) -> _Entry:
    isa = load_isa(arch)
    baseline = isa.cpus[load_arch(arch).baseline_cpu].features
    return _Entry(
        name, arch, baseline, frozenset(known for known, each in isa.features.items() if not each.is_tuning)
    )


def _file_entry(name: str, arch: ArchName, model: StrPath) -> _Entry:
    models = _load_models(arch, model)
    spelled = spelling(name, models.cpus)
    if spelled is None:
        raise unknown_name("processor", name, models.cpus, f"{model} has {_some_of(models.cpus)}")
    arch = cast(ArchName, models.arch or arch)
    isa = load_isa(arch)
    features = frozenset(models.cpus[spelled].features)
    if models.arch and spelled in isa.cpus:
        # Other releases of LLVM spell some features differently, and the opcodes need ours.
        bundled = _bundled_entry(spelled, arch)
        return _Entry(spelled, arch, features | bundled.features, features | bundled.settable)
    if features.isdisjoint(isa.features):
        # A model that says nothing of features limits no instruction.
        features = features.union(isa.features)
    return _Entry(spelled, arch, features, features)


def _checked(target: TargetId, entry: _Entry) -> TargetId:
    spellings = {name.lower(): name for name in entry.settable}
    settings: dict[str, bool] = {}
    for typed, on in target.features.items():
        name = typed if typed in entry.settable else spellings.get(typed.lower())
        if name is None and typed.lower() in load_isa(entry.arch).features:
            raise invalid(
                target, f"{entry.name} does not have {typed}; leave it out, or name a CPU that does"
            )
        if name is None:
            raise unknown_name(f"{entry.name} feature", typed, entry.settable)
        if name in settings:
            raise invalid(target, f"it gives {name} twice")
        settings[name] = on
    _check_consistent(target, settings, entry.arch)
    return TargetId(entry.name, settings)


def _check_consistent(target: TargetId, settings: Mapping[str, bool], arch: ArchName) -> None:
    off = {name for name, on in settings.items() if not on}
    for name in sorted(settings.keys() - off):
        if needed := off & _closure(name, arch):
            raise invalid(target, f"{name}+ needs {min(needed)}, which it turns off")


def _closure(feature: str, arch: ArchName) -> frozenset[str]:
    known = load_isa(arch).features.get(feature)
    return frozenset([feature, *(known.implies if known else ())])


def _without(features: frozenset[str], off: Iterable[str], arch: ArchName) -> frozenset[str]:
    """Turning a feature off turns off all that need it."""
    off = frozenset(off)
    return frozenset(name for name in features if off.isdisjoint(_closure(name, arch))) if off else features
