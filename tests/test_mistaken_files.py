"""A file that was changed on its way, or given to the wrong option, gets a message that says so."""

import gzip
import json
import struct

import pytest
from results.saved import sample_records

from pyexegesis.api.counters import counters
from pyexegesis.api.predict import predict
from pyexegesis.api.results import read_results
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.errors import InputError
from pyexegesis.model.models import load_models
from pyexegesis.tables.pack import pack

MODEL = pack("model", 1, {})


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "file"

    return saved


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MODEL.replace(b"\n", b"\r\n"), "line ends were converted"),
        (gzip.compress(MODEL, mtime=0), "not a model file, but compressed with gzip"),
        ("version https://git-lfs.github.com/spec/v1\n", "not a model file, but Git LFS's pointer"),
        ("{}", "not a model file; .*`model fit`"),
    ],
    ids=["crlf", "gzip", "lfs", "json"],
)
def test_in_place_of_a_model(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        load_models("x86_64", saved(content))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MODEL, "a model file, which goes with --model"),
        ('{"name": "f", "binary_hash": "00"}', "the output of `stats`"),
        ('{\n "format": "pyexegesis-self-test"\n}', "a self-test's readings"),
    ],
    ids=["model", "stats", "self-test"],
)
def test_in_place_of_results(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        read_results([saved(content)])


def test_results_that_were_joined_and_lost_their_whole_numbers(saved):
    record = sample_records()[0]._replace(details={"occurrence": 1.0}).as_record()
    records = read_results([saved(f"\ufeff{json.dumps(record)}\n" * 2)], pytest.fail)
    assert [each.details["occurrence"] for each in records] == [1, 1]


def test_a_character_from_a_word_processor_is_named(saved):
    with pytest.raises(InputError, match=r":1: not valid TOML.* LEFT DOUBLE QUOTATION MARK"):
        counters("znver3", tables=saved("target = \u201cX86\u201d"))
    with pytest.raises(InputError, match=r":1: invalid character.* EN DASH"):
        predict(asm="add $\u20131, %rax", cpu="skylake")


@pytest.mark.parametrize("values", ["1-4", "1..4", "1;2", "1 2 4", "0,1:4"])
def test_a_range_is_not_taken_for_one_value_of_a_parameter(values):
    with pytest.raises(InputError, match="list each value"):
        predict(asm="add $N, %rax", param=f"N={values}", cpu="skylake")


@pytest.mark.parametrize(
    ("content", "warnings"),
    [("1.5, -2e3\n", 1), ("\ufeffx;y\r\n1;2\r\n", 1), ("some text\n", 0), (struct.pack("2f", 1, 2), 0)],
)
def test_data_is_bytes_even_where_they_spell_numbers(saved, content, warnings):
    said, path = [], saved(content)
    assert Inputs.of(path, None, said.append).content == path.read_bytes()
    assert len(said) == warnings


def test_numpys_header_is_not_taken_for_data(saved):
    with pytest.raises(InputError, match="tofile"):
        Inputs.of(saved(b"\x93NUMPY\x01\x00"), None)
