"""Debian's arm64 Python and kernel, with the product's dependencies, unpacked into a cache directory.

apt runs with state of its own there, so the host's architectures and package lists stay as they are.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[2]
# With all that they depend on. llvmlite needs the C++ library.
_PACKAGES = ("python3", "libstdc++6", "libpfm4", "busybox-static")
_KERNEL = "linux-image-cloud-arm64"
_TEST_TOOLS = ("pytest", "hypothesis", "iced-x86")
_UNUSED = ("usr/share/doc", "usr/share/man", "usr/share/locale", "usr/share/perl", "usr/share/perl5")
_NEWEST_GLIBC_OF_WHEELS = 34


class System(NamedTuple):
    root: Path
    kernel: Path

    @property
    def site_packages(self) -> Path:
        return self.root / "usr/lib/python3/dist-packages"


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pyexegesis-arm64")


def fetch(cache: Path) -> System:
    """Only the first call with these requirements downloads anything."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    requirements = sorted({*project["dependencies"], *_TEST_TOOLS})
    folder = cache / hashlib.sha256(repr((_PACKAGES, requirements)).encode()).hexdigest()[:12]
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            system = _system_in(Path(work, "system"))
            _unpack_debian(Path(work, "apt"), system)
            _install_wheels(requirements, system)
            system.root.parent.rename(folder)
    return _system_in(folder)


def _system_in(folder: Path) -> System:
    return System(folder / "root", folder / "vmlinuz")


def run(*command: str | Path, **options) -> str:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _unpack_debian(state: Path, system: System) -> None:
    archives = state / "cache/archives"
    for folder in (state / "lists/partial", archives / "partial", system.root):
        folder.mkdir(parents=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state / "cache",
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    # The host's hooks after an update are for its own lists.
    (state / "apt.conf").write_text(
        "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
    )
    options += ["-c", str(state / "apt.conf")]
    run("apt-get", *options, "update")
    run("apt-get", *options, "install", "--yes", "--download-only", "--no-install-recommends", *_PACKAGES)
    for package in archives.glob("*.deb"):
        run("dpkg-deb", "--extract", package, system.root)
    for unused in _UNUSED:
        shutil.rmtree(system.root / unused, ignore_errors=True)
    # Where /usr is merged, the links to it belong to a package that nothing depends on.
    for name in ("lib", "bin"):
        if not (system.root / name).exists():
            (system.root / name).symlink_to(f"usr/{name}")
    image = run("apt-cache", *options, "depends", _KERNEL).split("Depends:")[1].split()[0]
    run("apt-get", *options, "download", image, cwd=state)
    run("dpkg-deb", "--extract", next(state.glob("*.deb")), state / "kernel")
    next((state / "kernel/boot").glob("vmlinuz-*")).rename(system.kernel)


def _install_wheels(requirements: list[str], system: System) -> None:
    version = (system.root / "usr/bin/python3").resolve().name.removeprefix("python")
    platforms = [
        "manylinux2014",
        *(f"manylinux_2_{minor}" for minor in range(17, _NEWEST_GLIBC_OF_WHEELS + 1)),
    ]
    run(
        *(sys.executable, "-m", "pip", "install", "--only-binary=:all:", f"--python-version={version}"),
        *(f"--platform={platform}_aarch64" for platform in platforms),
        *("--target", system.site_packages, *requirements),
    )
    # Compiling the standard library would take most of each emulated start.
    library = system.root / f"usr/lib/python{version}"
    same_version = version == "{}.{}".format(*sys.version_info)
    python = (
        [sys.executable]
        if same_version
        else ["qemu-aarch64", "-L", system.root, system.root / "usr/bin/python3"]
    )
    run(*python, "-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", library)
