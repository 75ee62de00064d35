"""Hold the bundled counter tables against the vendors' event lists in a Linux source tree.

For each CPU that the lists know, the table that detection would choose must have only events of that CPU's
list, with the ports that the vendor names. It exits 1 if one does not.
"""

import argparse
import csv
import json
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyexegesis.arch.aarch64 import detection as aarch64
from pyexegesis.arch.detection import Host
from pyexegesis.arch.x86_64 import detection as x86_64
from pyexegesis.counters.events import RAW
from pyexegesis.counters.lookup import Catalogue

Event = dict[str, Any]
# Where each field of a listed event lies in a raw number.
_SHIFTS = {"UMask": 8, "EdgeDetect": 18, "AnyThread": 21, "Invert": 23, "CounterMask": 24}
_CORE_TYPES = {"": None, "cpu_core": "performance", "cpu_atom": "efficiency", "cpu_lowpower": "low-power"}
_FAMILIES = {"GenuineIntel": (6, 18, 19), "AuthenticAMD": (23, 25, 26)}
_STEPPINGS = (0, 7)  # Cascade Lake is a later stepping of Skylake-SP


def x86_host(vendor: str, family: int, model: int) -> Host:
    ebx, edx, ecx = struct.unpack("3I", vendor.encode())
    version = max(family - 15, 0) << 20 | model >> 4 << 16 | min(family, 15) << 8 | (model & 15) << 4
    leaves = {0: (1, ebx, ecx, edx), 1: (version, 0, 0, 0)}
    return x86_64.identify(lambda leaf, _: leaves.get(leaf, (0, 0, 0, 0)), 0, 0)


def listed_hosts(root: Path) -> Iterator[tuple[Host, Path]]:
    """Each CPU with the folder of its events."""

    def rows(arch: str) -> list[tuple[str, Path]]:
        with open(root / arch / "mapfile.csv", encoding="utf-8") as file:
            lines = [row for row in csv.reader(file) if row[-1:] == ["core"]]
        return [(row[0].replace("[:xdigit:]", "0-9A-F"), root / arch / row[2]) for row in lines]

    x86 = rows("x86")
    for vendor, families in _FAMILIES.items():
        for family, model in [(family, model) for family in families for model in range(256)]:
            name = f"{vendor}-{family}-{model:X}"
            for spellings in [(name, f"{name}-{stepping}") for stepping in _STEPPINGS]:
                folders = [path for ids, path in x86 if any(re.fullmatch(ids, each) for each in spellings)]
                yield from ((x86_host(vendor, family, model), folder) for folder in folders[:1])
    for midr, folder in rows("arm64"):
        yield aarch64.identify(int(midr, 16), [0, 0, 0]), folder


def events_in(folder: Path) -> list[Event]:
    files = [json.loads(path.read_text(encoding="utf-8")) for path in sorted(folder.glob("*.json"))]
    return [event for file in files if isinstance(file, list) for event in file]


def by_number(folder: Path, common: dict[str, Event]) -> dict[str, dict[int, Event]]:
    """For each kind of core. Arm's lists give a common event by its name alone."""
    found: dict[str, dict[int, Event]] = {}
    for own in events_in(folder):
        event = common.get(own.get("ArchStdEvent", ""), {}) | own
        if "EventCode" in event and "MSRIndex" not in event and event.get("Unit", "") in _CORE_TYPES:
            fields = {key: int(event.get(key, "0").split(",")[0], 0) for key in ("EventCode", *_SHIFTS)}
            if "arm64" not in folder.parts:  # AMD's event numbers go on at bit 32
                fields["EventCode"] = fields["EventCode"] & 0xFF | fields["EventCode"] >> 8 << 32
            number = fields["EventCode"] + sum(fields[key] << shift for key, shift in _SHIFTS.items())
            found.setdefault(event.get("Unit", ""), {}).setdefault(number, event)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("linux", type=Path, help="a source tree; only tools/perf/pmu-events is read")
    parser.add_argument("--show", action="store_true", help="print each definition beside the table's")
    options = parser.parse_args()
    root = options.linux / "tools/perf/pmu-events/arch"
    common = {event["EventName"]: event for event in events_in(root / "arm64") if "EventName" in event}
    checked, faults = 0, 0
    for (name, folder), found in {(each.name, path): each for each, path in listed_hosts(root)}.items():
        for unit, events in by_number(folder, common).items() if name else ():
            table = Catalogue().for_host(found._replace(core_type=_CORE_TYPES[unit]))
            # Some of Arm's lists have only what a core adds to the common events.
            is_partial = found.arch == "aarch64" and table.encodings[table.cycles].config not in events
            if table.is_default or is_partial:
                continue
            for event, meaning in table.meanings.items():
                if table.encodings[event].type != RAW or "libpfm" in meaning.source:
                    continue
                theirs = events.get(table.encodings[event].config, {})
                numbered = re.search(r"(?:PORT|total)_?([\d_]+)", theirs.get("EventName", ""))
                ports = tuple(map(int, re.findall(r"\d+", numbered[1]))) if numbered else meaning.ports
                is_right = bool(theirs) and ports == meaning.ports
                checked, faults = checked + 1, faults + (not is_right)
                if options.show or not is_right:
                    said = f"{theirs.get('EventName', 'NOT LISTED')}: {theirs.get('BriefDescription')}"
                    print(f"{name} {unit} ({folder.name}) {event} = {meaning.counts} {meaning.ports}: {said}")
    print(f"{checked} events checked, {faults} wrong")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
