from functools import cache

import pytest
from generate.conftest import Snippets


@pytest.fixture(scope="session")
def snippets():
    return cache(lambda cpu, seed=0: Snippets(cpu, seed))
