from types import SimpleNamespace

import pytest

from generators import codec_exporter
from generators.codec.assembler import Assembler
from generators.codec.learn import learning_target
from pyexegesis.codec import load_codec
from pyexegesis.isa import ARCHES


@pytest.fixture(scope="session", params=ARCHES)
def llvm(request):
    """One target's bundled codec, beside the parts of LLVM that it must agree with."""
    with codec_exporter(request.param) as exporter:
        target = learning_target(request.param, exporter)
        yield SimpleNamespace(
            arch=request.param,
            codec=load_codec(request.param),
            exporter=exporter,
            target=target,
            assembler=Assembler(target, exporter),
        )
