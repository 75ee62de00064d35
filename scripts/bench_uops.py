"""Uop counts beside the published ones and a second sweep's, and the time that they take."""

import argparse
import os
import tempfile
from collections import Counter

from sweeps import PYEXEGESIS, cost, published, sweep

from pyexegesis.host import topology
from pyexegesis.measure.session import Session, Settings
from pyexegesis.model.processor import resolve

NEAREST = {"znver5": "znver4", "emeraldrapids": "sapphirerapids", "cooperlake": "cascadelake"}
SHOWN = 10


def compare_counts(records, cpu, path):
    rows = published(path, cpu, "uops")
    rows = {name: uops for name, uops in rows.items() if records.get(name, {}).get("value") is not None}
    if not rows:
        print(f"no published counts for {cpu}")
        return
    wrong = [name for name, uops in rows.items() if abs(records[name]["value"] - uops) >= 0.5]
    sure = [name for name in wrong if (records[name]["status"], records[name]["bound"]) == ("ok", "exact")]
    print(f"of {len(rows)} published counts for {cpu}: {1 - len(wrong) / len(rows):.2%} agree,", end=" ")
    print(f"{len(sure) / len(rows):.2%} differ and are marked exact")
    for name in wrong[:SHOWN]:
        record = records[name]
        readings = ", ".join(f"{sample:.2f}" for sample in record["samples"])
        methods = " and ".join(record["details"]["uop_methods"])
        print(f"  {name}: published {rows[name]:g}, measured {record['value']:g} by {methods} ({readings})")


def compare_sweeps(first, second):
    both = [name for name in first if first[name]["value"] is not None and second[name]["value"] is not None]
    exact = [name for name in both if first[name]["bound"] == second[name]["bound"] == "exact"]
    counts = sum(first[name]["value"] == second[name]["value"] for name in exact)
    ports = sum(first[name]["port_usage"] == second[name]["port_usage"] for name in both)
    print(f"with another seed, {counts / len(exact):.2%} of exact counts repeat,", end=" ")
    print(f"and {ports / len(both):.2%} of port sets")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", type=int, default=topology.default_core())
    parser.add_argument("--published", help="a CSV of cpu,opcode,metric,value")
    options = parser.parse_args()
    core, cpu = options.core, resolve(core=options.core).name
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        opcode = Session(resolve(), Settings(), core).generator.target.one_cycle_chain.opcode.name
        one = [*PYEXEGESIS, "measure", "--mode=uops", f"--opcode={opcode}", f"--core={core}"]
        first, later = cost(one).seconds, min(cost(one).seconds for _ in range(5))
        print(f"one opcode: {first:.2f} s with the survey, {later:.2f} s once it is cached")
        records, spent = sweep("uops", core)
        kinds = Counter(
            (each["status"], each["bound"]) for each in records.values() if each["value"] is not None
        )
        print(f"all {kinds.total()} opcodes: {spent.seconds:.1f} s, {spent.megabytes:.0f} MB;", end=" ")
        print(", ".join(f"{count} {status} {bound}" for (status, bound), count in kinds.most_common()))
        compare_counts(records, NEAREST.get(cpu, cpu), options.published)
        compare_sweeps(records, sweep("uops", core, "--all", "--seed=1")[0])


if __name__ == "__main__":
    main()
