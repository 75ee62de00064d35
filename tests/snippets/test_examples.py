"""Every file in snippets/ is built on any host, and run on its own."""

from pathlib import Path

import pytest

from pyexegesis import host
from pyexegesis.api.measure import measure

EXAMPLES = Path(__file__).parents[2] / "snippets"
CPUS = {"x86_64": "znver3", "aarch64": "neoverse-n1"}
# Wide enough for any core of the last ten years.
CYCLES = {
    "carry-chain": (0.9, 2.3),
    "counted-loop": (190, 700),
    "denormal": (2.5, 400),
    "dependency-chain": (1.9, 6.5),
    "failed-forwarding": (4, 40),
    "independent-chains": (2.8, 7),
    "locked-increment": (4, 80),
    "long-nop": (0.05, 0.7),
    "own-stack": (0.3, 4),
    "pointer-chase": (1, 6.5),
    "store-forwarding": (0.3, 12),
    "xorshift": (4, 10),
    "zero-idiom": (0.2, 2.5),
}


@pytest.mark.parametrize(
    "path", sorted(EXAMPLES.glob("*/*.s")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_it_is_planned_beside_a_prediction(path):
    (record,) = measure("latency", snippet=path, cpu=CPUS[path.parent.name], dry_run=True)
    assert record.status == "planned" and record.model > 0 and record.details["bottleneck"]


@pytest.mark.timing
@pytest.mark.parametrize("path", sorted(EXAMPLES.glob(f"{host.ARCH}/*.s")), ids=lambda path: path.stem)
def test_it_takes_the_time_that_it_says(path):
    (record,) = measure("inverse_throughput", snippet=path)
    least, most = CYCLES[path.stem]
    assert record.status in ("ok", "unstable"), record.reason
    assert least <= record.value <= most
