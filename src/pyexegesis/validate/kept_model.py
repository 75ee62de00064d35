"""Where this host's fitted model is kept."""

import os
import zlib

from pyexegesis import host
from pyexegesis.core.files import cache_directory
from pyexegesis.errors import InputError
from pyexegesis.model.fitted import FIT_VERSION
from pyexegesis.model.models import ModelSet, load_models


def kept_models(core: int | None = None) -> ModelSet | None:
    """None if there is none, or it is damaged."""
    try:
        models = load_models(None, model_path(core))
    except InputError:
        return None
    return models if models.is_fitted else None


def model_path(core: int | None = None) -> str:
    """One for each kind of core, since hosts may share a home directory."""
    found = host.detect(core)
    key = " ".join([str(FIT_VERSION), found.label, found.signature, found.brand, *sorted(found.features)])
    return os.path.join(
        cache_directory(), "models", f"{found.name or found.arch}-{zlib.crc32(key.encode()):08x}.model"
    )
