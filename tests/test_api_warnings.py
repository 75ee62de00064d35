import importlib
import inspect
import pkgutil
import warnings

import pytest
from tablegen.oracle import INCLUDES, TARGETS, TBLGEN

from pyexegesis import api
from pyexegesis.api.model import check_model, import_model
from pyexegesis.api.predict import predict


def test_no_function_drops_its_warnings_by_default():
    names = [each.name for each in pkgutil.iter_modules(api.__path__, "pyexegesis.api.")]
    defaults = {
        parameter.default
        for name in names
        for _, function in inspect.getmembers(importlib.import_module(name), inspect.isfunction)
        if (parameter := inspect.signature(function).parameters.get("warn"))
    }
    assert defaults == {warnings.warn, inspect.Parameter.empty}


def test_predict_and_model_warn_as_their_commands_do(tmp_path):
    with pytest.warns(UserWarning, match="leave out the cost of the lock prefix"):
        predict(asm="lock addq %rax, (%rdi)", cpu="skylake")
    with pytest.warns(UserWarning, match="compiled tables show only"):
        check_model(arch="x86_64")
    with pytest.warns(UserWarning, match="the model has problems"):
        import_model(tmp_path / "faulty.model", TARGETS / "faulty.td", include_dirs=INCLUDES, tblgen=TBLGEN)
