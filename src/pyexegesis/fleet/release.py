"""Which pyexegesis this is. A worker's own code and tables decide its verdicts."""

import hashlib
from importlib.metadata import version
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# Code and bundled tables. Bytecode and an editor's backups differ between installs of one commit.
SUFFIXES = (".py", ".json", ".pack")


def release(package: Path = PACKAGE) -> str:
    """The version, which all commits between two releases share, and a digest of the files."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*")):
        name = path.relative_to(package)
        if name.suffix in SUFFIXES and not any(part.startswith(".") for part in name.parts):
            digest.update(bytes(name) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return f"{version('pyexegesis')}+{digest.hexdigest()[:12]}"
