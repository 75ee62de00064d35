"""Files that a snippet includes, and files that are no snippet."""

import gzip
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.api.predict import predict
from pyexegesis.api.stats import stats
from pyexegesis.code.regions import read_regions
from pyexegesis.code.source import Source
from pyexegesis.code.user.snippet import read_snippet
from pyexegesis.errors import InputError
from pyexegesis.model.processor import resolve


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Write files, and read d/a.s from the directory above it, which has a decoy."""
    monkeypatch.chdir(tmp_path)
    Path("d/lib").mkdir(parents=True)
    Path("body.inc").write_text("hlt\n")

    def read(files, cpu="znver4"):
        for name, text in files.items():
            Path("d", name).write_bytes(text.encode())
        return read_snippet(*read_regions(Source.of("d/a.s"), resolve(cpu).arch), resolve(cpu)).snippet

    return read


def test_the_file_beside_the_snippet_is_taken_with_its_annotations(read):
    body = "\ufeff# LLVM-EXEGESIS-DEFREG RAX 2a\r\nimul %rax, %rax"
    snippet = read({"a.s": 'nop; 1: .INCLUDE "body.inc"; cld\n# .include "gone"', "body.inc": body})
    assert snippet.asm == ("nop", "imulq %rax, %rax", "cld") and snippet.registers["RAX"] == 42
    assert [each["opcode"] for each in predict(snippet="d/a.s", cpu="znver4")] == ["NOOP", "IMUL64rr", "CLD"]


def test_stats_takes_the_file_beside_its_input(read):
    read({"a.s": '.type f,@function\nf:\n.include "body.inc"\nret\n', "body.inc": "inc %rax\ninc %rax\n"})
    assert [each["instructions"] for each in stats("d/a.s", cpu="znver4")] == [3]


def test_nested_files_are_found_beside_their_includers(read):
    nested = '.include "c.inc"\n.incbin "nop.bin"\n.include "lib/c.inc"\n'
    files = {"a.s": '.include "lib/b.inc"', "lib/b.inc": nested, "lib/c.inc": "cld", "c.inc": "hlt"}
    assert read(files | {"lib/nop.bin": "PX"}).asm == ("cld", "pushq %rax", "popq %rax", "cld")


def test_aarch64_includes_after_an_immediate(read):
    files = {"a.s": 'add x0, x0, #1; .include "body.inc"', "body.inc": "nop // LLVM-EXEGESIS-DEFREG X0 7"}
    assert read(files, "neoverse-n1").registers["X0"] == 7


def test_guards_and_conditions_work(read):
    header = '.ifndef once\n.set once, 1\n# LLVM-EXEGESIS-MEM-DEF m 8 00\n.include "h.inc"\ncld\n.endif\n'
    text = '.include "h.inc"\n.include "h.inc"\n.if 0\n.include "gone"\n.endif\n'
    with pytest.raises(InputError, match="includes itself"):
        read({"a.s": '.include "a.s"'})
    assert read({"a.s": text, "h.inc": header}).asm == ("cld",)


@pytest.mark.parametrize(
    ("body", "after", "error"),
    [
        ("nop\nbogus", "", "d/body.inc:2: invalid instruction.*\n +bogus"),
        ("nop\nnop\nnop", "bogus", "d/a.s:3: invalid instruction"),
        ("\n\n# LLVM-EXEGESIS-DEFREG RAXX 1", "", "d/body.inc:3: unknown"),
        ("nop\n", "# LLVM-EXEGESIS-DEFREG RAX", "d/a.s:3: wrong number"),
        ("\njmp nowhere", "", "d/body.inc:2: the symbol 'nowhere'"),
        ('\n.include "gone.inc"', "", "d/body.inc:2: cannot include gone.inc: there is no file d/gone.inc"),
        ('.incbin "gone.bin"', "", "d/body.inc:1: .*d/gone.bin"),
    ],
)
def test_an_error_names_its_own_file_and_line(read, body, after, error):
    with pytest.raises(InputError, match=error):
        read({"a.s": f'nop\n.include "body.inc"\n{after}', "body.inc": body})


def test_inclusions_that_multiply_are_refused(read):
    files = {f"{depth}.inc": f'.include "{depth + 1}.inc"\n' * 2 for depth in range(40)}
    with pytest.raises(InputError, match="limit of 1000 inclusions"):
        read(files | {"a.s": '.include "0.inc"'})


@given(st.lists(st.sampled_from([".include", ".incbin", ' "gone"', '"', "\n", ";", "#", "/*", "*/", "\\"])))
def test_lines_keep_their_numbers_when_nothing_is_included(pieces):
    source = Source.of(asm="".join(pieces))
    lines = range(1, pieces.count("\n") + 2)
    assert source.text.count("\n") + 1 == len(lines)
    assert [source.place(line) for line in lines] == [f"--asm:{line}" for line in lines]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (Path(sys.executable).read_bytes()[:4096], "an ELF file"),
        (gzip.compress(b"nop\n"), "gzip"),
        (bytes.fromhex("4801d8480fafc0c3"), "binary data"),
        (bytes.fromhex("cffaedfe07000001"), "binary data"),
    ],
    ids=["ELF", "gzip", "machine code", "Mach-O"],
)
def test_a_binary_file_is_named_for_what_it_is(tmp_path, content, cause):
    (tmp_path / "x").write_bytes(content)
    with pytest.raises(InputError, match=f"not text, but .*{cause}"):
        Source.of(tmp_path / "x")
