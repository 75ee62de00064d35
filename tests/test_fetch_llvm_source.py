"""scripts/fetch_llvm_source.sh, against an archive of one tiny package in a directory."""

import hashlib
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "fetch_llvm_source.sh"
WANTED = (
    "llvm/LICENSE.TXT",
    "llvm/include/llvm/Target/Target.td",
    "llvm/lib/Target/X86/X86.td",
    "llvm/test/tools/llvm-exegesis/a.s",
    "llvm/test/tools/llvm-mca/a.s",
    "llvm/utils/UpdateTestChecks/common.py",
    "llvm/utils/update_mca_test_checks.py",
)
SOURCES = {
    "one.list": "# a comment\ndeb [trusted=yes] file:{0}/gone ./\ndeb [trusted=yes] file:{0} ./",
    "one.sources": "Types: deb\nURIs: file:{0}\nSuites: ./\nTrusted: yes\n",
}


@pytest.fixture
def fetch(tmp_path):
    archive, parts = tmp_path / "archive", tmp_path / "parts"
    archive.mkdir()
    parts.mkdir()
    tarball = archive / "llvm-toolchain-22_1.orig.tar.xz"
    with tarfile.open(tarball, "w:xz") as tar:
        for name in (*WANTED, "clang/README"):
            tar.addfile(tarfile.TarInfo(f"top/{name}"))
    content = tarball.read_bytes()
    (archive / "Sources").write_text(
        "Package: llvm-toolchain-22\nBinary: llvm-22\nVersion: 1\nDirectory: .\n"
        f"Checksums-Sha256:\n {hashlib.sha256(content).hexdigest()} {len(content)} {tarball.name}\n"
    )
    (tmp_path / "apt.conf").write_text(
        f'Dir::Etc::SourceList "{tmp_path}/none"; Dir::Etc::SourceParts "{parts}";\n'
        f'APT::Update::Post-Invoke {{ "touch {tmp_path}/hooked"; }};\n'
    )

    def start(sources=None):
        if sources:
            (parts / sources).write_text(SOURCES[sources].format(archive))
        environment = os.environ | {"APT_CONFIG": str(tmp_path / "apt.conf")}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([SCRIPT, tmp_path / "the tree"], env=environment, **pipes)

    return start


@pytest.mark.parametrize("sources", SOURCES)
def test_two_runs_at_once_after_a_killed_one_leave_one_whole_tree(fetch, tmp_path, sources):
    (tmp_path / "the tree.partial/tree/llvm/stale").mkdir(parents=True)
    tree = tmp_path / "the tree"
    runs = [fetch(sources), fetch()]
    assert [(run.communicate()[0], run.returncode) for run in runs] == [(f"{tree}\n", 0)] * 2
    assert sorted(str(path.relative_to(tree)) for path in tree.rglob("*.*")) == list(WANTED)
    assert not any(path.exists() for path in (tmp_path / "hooked", tree / "llvm/stale", tree / "clang"))


def test_a_failed_fetch_says_why_and_leaves_no_tree(fetch, tmp_path):
    run = fetch()
    assert "apt needs a source that has LLVM 22" in run.communicate()[0]
    assert run.returncode == 1
    assert [path.name for path in tmp_path.glob("the tree*")] == ["the tree.lock"]
