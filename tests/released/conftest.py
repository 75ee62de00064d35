import shutil
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a copy of the released files, since opening one may migrate it."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("files"), tmp_path / "lab"))
