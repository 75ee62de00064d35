"""Target IDs as text. Each function raises InputError for an ID that is not valid."""

from collections.abc import Iterable

from pyexegesis.core import target_ids as ids
from pyexegesis.core.files import StrPath
from pyexegesis.model.processor import check_id
from pyexegesis.validate.measured import model_file


def canonical(target: str, *, arch: str | None = None, model: StrPath | None = None) -> str:
    """With the alias resolved and the features in alphabetical order."""
    model = model_file(model)
    return str(check_id(target, arch, model))


def compatible(
    provided: str, requested: str, *, arch: str | None = None, model: StrPath | None = None
) -> bool:
    """Whether what was made for `provided` suits a machine that is `requested`."""
    model = model_file(model)
    return ids.compatible(check_id(provided, arch, model), check_id(requested, arch, model))


def conflicts(
    targets: Iterable[str], *, arch: str | None = None, model: StrPath | None = None
) -> list[tuple[str, str]]:
    """Pairs of canonical IDs of one processor that do not name the same features."""
    model = model_file(model)
    pairs = ids.conflicts(check_id(target, arch, model) for target in dict.fromkeys(targets))
    return [(str(first), str(second)) for first, second in pairs]
