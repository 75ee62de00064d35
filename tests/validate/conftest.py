import pytest
from validate.scripted import PLANTED, import_model


@pytest.fixture
def db(tmp_path):
    return tmp_path / "history.db"


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The planted model, and edits of it: IMUL64rr's latency fixed or made worse, and WriteALU's broken."""
    folder = tmp_path_factory.mktemp("models")
    corrected = PLANTED.replace("let Latency = 9;", "let Latency = 3;")
    texts = {
        "planted": PLANTED,
        "corrected": corrected,
        "worse": PLANTED.replace("let Latency = 9;", "let Latency = 20;"),
        "patched": corrected.replace("<WriteALU, [PlALU]>;", "<WriteALU, [PlALU]> { let Latency = 2; }")
        + 'def : ProcessorModel<"sibling", PlantedModel, []>;\n',
        "shared": PLANTED + 'def : ProcessorModel<"sibling", PlantedModel, []>;\n',
    }
    return {name: import_model(text, folder / f"{name}.model") for name, text in texts.items()}
