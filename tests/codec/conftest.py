from types import SimpleNamespace

import pytest

from pyexegesis.codec import load_codec
from pyexegesis.codec.learn.assembler import Assembler
from pyexegesis.codec.learn.tables import EXPORTER_PARTS, learning_target
from pyexegesis.isa import ARCHES
from pyexegesis.tables.exporter import Exporter


@pytest.fixture(scope="session", params=ARCHES)
def llvm(request):
    """One target's bundled codec, beside the parts of LLVM that it must agree with."""
    with Exporter(request.param, EXPORTER_PARTS) as exporter:
        target = learning_target(request.param, exporter)
        yield SimpleNamespace(
            arch=request.param,
            codec=load_codec(request.param),
            exporter=exporter,
            target=target,
            assembler=Assembler(target, exporter),
        )
