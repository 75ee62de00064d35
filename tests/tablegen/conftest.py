import pytest
from tablegen.oracle import TARGETS, imported


@pytest.fixture(scope="session")
def constructs():
    return imported(TARGETS / "constructs.td")


@pytest.fixture
def toy(tmp_path):
    """Import a few lines of TableGen on top of base.td, whose first line is then toy.td:2."""

    def load(text):
        (tmp_path / "toy.td").write_text(f'include "base.td"\n{text}')
        return imported(tmp_path / "toy.td")

    return load
