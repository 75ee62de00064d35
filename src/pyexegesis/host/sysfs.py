"""The kernel's files under /sys. As with perf, SYSFS_PATH names a recorded tree to read instead."""

import os


def path(name: str) -> str:
    return os.path.join(os.environ.get("SYSFS_PATH") or "/sys", name)


def read(name: str) -> str | None:
    """None for a file that this kernel lacks or hides."""
    try:
        with open(path(name), encoding="ascii", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return None


def entries(name: str) -> list[str]:
    try:
        return sorted(os.listdir(path(name)))
    except OSError:
        return []


def number_list(text: str | None) -> list[int]:
    """The members of a list such as `0-3,8`."""
    spans = [part.partition("-") for part in (text or "").split(",") if part]
    return [number for first, _, last in spans for number in range(int(first), int(last or first) + 1)]
