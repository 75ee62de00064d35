import os

import pytest

from generators import BUNDLED_LLVM_CONFIG, codec_exporter
from pyexegesis.errors import InputError
from pyexegesis.model.llvm.importer import describe
from pyexegesis.tables import load_isa
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.exporter.build import build_exporter, find_llvm


@pytest.mark.slow
def test_llvm_19_describes_an_opcode_alike():
    with Exporter("x86_64-unknown-linux-gnu", ["isa.cpp"], "llvm-config-19") as exporter:
        isa = describe(exporter)
    assert isa.llvm_version.startswith("19.")
    assert isa.opcodes["ADD64rm"].operands == load_isa("x86_64").opcode("ADD64rm").operands
    assert "zero_masked" in isa.opcodes["VADDPSZrrkz"].traits
    assert "avx512f" in isa.cpus["znver4"].features


def test_a_target_without_bundled_tables_is_described():
    with Exporter("riscv64-unknown-linux-gnu", ["isa.cpp"], BUNDLED_LLVM_CONFIG) as exporter:
        isa = describe(exporter)
    assert [(operand.register_class, operand.is_def) for operand in isa.opcodes["ADD"].operands] == [
        ("GPR", True),
        ("GPR", False),
        ("GPR", False),
    ]


def test_failed_requests_leave_the_rest_of_a_large_batch_in_order():
    requests = ["encode ADD64rr RAX RAX RBX", "encode NOPE", "nonsense", "encode ADD64rr RAX RAX i_0xZ"]
    with codec_exporter("x86_64") as exporter:
        answers = exporter.ask(requests * 20_000)
        assert exporter.ask([]) == []
        with pytest.raises(InputError, match="unknown name NOPE"):
            exporter.dump("encode NOPE")
    assert answers == ["4801d8", "!unknown name NOPE", "!unknown verb", "!bad immediate Z"] * 20_000


def test_a_target_that_llvm_lacks_is_an_error():
    with (
        Exporter("nonesuch-unknown-linux", [], BUNDLED_LLVM_CONFIG) as exporter,
        pytest.raises(InputError, match="this target"),
    ):
        exporter.ask(["opcodes"])


def test_a_second_build_reuses_the_first():
    llvm = find_llvm(BUNDLED_LLVM_CONFIG)
    made = os.stat(build_exporter(llvm, []))
    assert os.stat(build_exporter(llvm, [])).st_mtime_ns == made.st_mtime_ns


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 22.1.0; echo /nowhere/include; echo /nowhere/lib", "lacks LLVM's headers.*llvm-22-dev"),
        ("echo 14.0.6; echo /usr/include; echo /usr/lib", "needs LLVM 19 or later"),
        ("echo hello", "did not print a version"),
        ("echo broken >&2; exit 1", "failed"),
    ],
)
def test_an_unusable_llvm_is_explained(tmp_path, script, message):
    config = tmp_path / "llvm-config"
    config.write_text(f"#!/bin/sh\n{script}\n")
    config.chmod(0o755)
    with pytest.raises(InputError, match=message):
        find_llvm(config)


def test_a_missing_llvm_or_compiler_is_explained(monkeypatch):
    with pytest.raises(InputError, match="no such program"):
        find_llvm("llvm-config-0")
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(InputError, match=r"no C\+\+ compiler"):
        build_exporter(find_llvm(BUNDLED_LLVM_CONFIG), [])
