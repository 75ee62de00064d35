from pathlib import Path

from generators.tables import DIGEST_FILE, GENERATORS, digest, unpacked
from pyexegesis.isa import ARCHES
from pyexegesis.tables.pack import bundled_path


def test_the_bundled_tables_are_what_their_generators_give():
    """Making them takes minutes, so it is done only if they or their generators changed since it last was."""
    if DIGEST_FILE.read_text().strip() != digest():
        stale = [
            f"{part}-{arch}"
            for part, generate in GENERATORS.items()
            for arch in ARCHES
            if unpacked(generate(arch)) != unpacked(Path(bundled_path(f"{part}-{arch}")).read_bytes())
        ]
        assert not stale, "run scripts/generate_tables.py"
