"""`--model measured`: this host's fitted model, which is made on first use and then kept."""

import os
import warnings

from pyexegesis.core.files import StrPath
from pyexegesis.errors import Warn

MEASURED = "measured"


def model_file(model: StrPath | None, warn: Warn = warnings.warn) -> StrPath | None:
    """The file that a user's `model` stands for."""
    if not is_measured(model):
        return model
    from pyexegesis.validate.kept_model import kept_models, model_path

    path = model_path()
    if kept_models():
        return path
    from pyexegesis.validate.fit import fit_host

    warn(f"this core has no measured model yet; making one takes a few minutes, and it is kept in {path}")
    fit_host(None, warn=warn)
    return path


def is_measured(model: StrPath | None) -> bool:
    """A file of that name comes first."""
    return model == MEASURED and not os.path.isfile(MEASURED)
