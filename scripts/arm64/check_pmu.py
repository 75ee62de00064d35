"""In a guest under `-icount shift=0`, where each instruction takes one cycle: the counts are exactly that.

It runs as root in a disposable guest, whose kernel it tells to let user code read the counters.
"""

import argparse
import contextlib
import json
import sys
import tempfile
from pathlib import Path

import pyexegesis
from pyexegesis import cli
from pyexegesis.api.measure import measure as api_measure
from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.meter import Meter, Samples
from pyexegesis.measure.perf.validation import INSTRUCTIONS
from pyexegesis.measure.session import Session, Settings, rounded
from pyexegesis.model.processor import resolve

_LOOP_INSTRUCTIONS = 2
_REPEATS = (1, 7, 40)
_MOST_RUNS = 50  # they outlast any burst of the kernel's work
_FEW_OPCODES = "ADDSXrs,LDRXui,FMLAv4f32,LDGM"
_MORE_OPCODES = "SDIVXr,LDPXpost,STRQui,LDADDX,CCMPXr,FDIVDrr,UMOVvi32,TBLv16i8Two,CBZX"
_SNIPPET = "add x0, x0, x1; mul x0, x0, x0; ldr x2, [x3], #8"
_WRONG_TABLE = """target = "AArch64"
[counters.Wrong]
cpus = ["neoverse-n1"]
cycles = "r11"
validation = { instructions-retired = "instructions", branch-prediction-misses = "r08" }
"""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"FAILED {what}: found {found}, expected {wanted}")
    print(f"ok {what}: {found}")


def allow_direct_reads(allowed: bool) -> None:
    Path("/proc/sys/kernel/perf_user_access").write_text(str(int(allowed)))


def whole_run(meter: Meter, snippet: Snippet, repeats: int) -> Samples:
    """Like the product's sampler, it tries again after a run that the meter set aside for a stated cause.

    The guest has one core, so the kernel's own threads pre-empt about one run in 300.
    """
    for _ in range(_MOST_RUNS):
        samples = meter.sample(snippet, repeats, 3)
        if not (cause := samples.rejected or (samples.preempted and "it was pre-empted")):
            return samples
        print(f"a run is taken again: {cause}")
    sys.exit(f"FAILED: all of {_MOST_RUNS} runs were set aside")


def check_meter() -> None:
    """Whole counts for loops of known lengths, through read(2) and then from the counters' registers."""
    session = Session(resolve(), Settings("counters"), core=0)
    generator, runner = session.generator, session.runner
    opcode = generator.isa.opcode("LDPXpost")
    snippet = generator.build(generator.copies(generator.usages(opcode)[0], Cut.ALL), opcode).snippet
    run, kinds = runner.count, set()
    runner.count = lambda windows, probe: kinds.add(probe.kind) or run(windows, probe)
    for kind in ("read", "rdpmc"):
        allow_direct_reads(kind == "rdpmc")
        vars(session).pop("sampler", None)
        kinds.clear()
        for repeats in _REPEATS:
            samples = whole_run(session.sampler.meter, snippet, repeats)
            body = len(snippet.lines) * repeats
            cycles = [round(each * repeats, 6) for each in samples.cycles]
            expect(f"{kind}, cycles in a loop of {body}", cycles, [body + _LOOP_INSTRUCTIONS] * 3)
            expect(f"{kind}, instructions in its body", samples.validation[INSTRUCTIONS] * repeats, body)
        expect("the way that it read the counters", kind in kinds, True)
        session.sampler.meter.planner.switch.to(None)


def run_command(*arguments: str) -> list[dict]:
    """In this process, since starting Python again takes an emulator seconds."""
    with tempfile.NamedTemporaryFile("r") as output, contextlib.suppress(SystemExit):
        sys.argv[1:] = [*arguments, "--format=jsonl", f"--output=/proc/self/fd/{output.fileno()}"]
        try:
            cli.main()
        finally:
            records = list(map(json.loads, output))
    expect("the command gave records", bool(records), True)
    return records


def measure(*arguments: str) -> list[dict]:
    return run_command("measure", *arguments)


def check_self_test() -> None:
    """QEMU counts cycles and instructions and no misses, and its multiplications take one cycle."""
    report = Path("/tmp/self-test.json")
    for check in run_command("doctor", "--self-test", f"--report={report}"):
        print(f"{check['check']}, {check['status']}: {check['detail']}")
    found = json.loads(report.read_text())
    right = {each["role"] for each in found["counters"] if each["status"] == "right"}
    expect("the counters that the self-test confirms", right, {"cycles", INSTRUCTIONS})
    expect("those that it finds wrong", [each for each in found["counters"] if each["status"] == "wrong"], [])
    expect("what it makes of the emulator's clock", found["clock"]["status"], "wrong")
    expect("snippets that did not run", found["failed"], {})


def check_wrong_events() -> None:
    """The quick part of the self-test, on a table that gives the instruction count as mispredictions."""
    tables = Path("/tmp/wrong.toml")
    tables.write_text(_WRONG_TABLE)
    warnings: list[str] = []
    [record] = api_measure(
        "latency", opcodes="ADDXrs", source="counters", tables=tables, warn=warnings.append
    )
    expect("a wrong event is named", ["r08 does not count branch" in each for each in warnings], [True])
    expect("and left out", (record.status, [*record.validation]), ("ok", [INSTRUCTIONS]))


def check_command(opcodes: str) -> None:
    for record in measure("--source=counters", "--mode=latency,inverse_throughput", "--opcode", opcodes):
        name = f"{record['opcode']} {record['mode']}"
        if name.startswith("LDGM") or name == "CBZX latency":
            expect(name, record["status"], "unsupported")
            continue
        expect(name, (record["status"], record["source"], record["host"]), ("ok", "counters", resolve().name))
        expect(f"{name}, instructions an iteration", record["validation"][INSTRUCTIONS], len(record["asm"]))
        if record["mode"] == "inverse_throughput":
            # Each sample is a cycle a copy, and the loop's own cycles shared among a body of whole repeats.
            copies = len(record["asm"])
            implied = {rounded(1 + _LOOP_INSTRUCTIONS / (copies * repeats)) for repeats in range(1, 2000)}
            expect(f"{name}, samples that no loop implies", {*record["samples"]} - implied, set())


def check_snippets() -> None:
    [record] = measure("--source=counters", "--mode=inverse_throughput", "--asm", _SNIPPET)
    expect("a snippet's instructions an iteration", record["validation"][INSTRUCTIONS], 3)
    for source in ("counters", "clock"):
        [record] = measure(f"--source={source}", "--asm", _SNIPPET, "--event=instructions", "--event=r08")
        expect(f"named events beside the {source}", record["events"], {"instructions": 3, "r08": 3})
    [record] = measure("--source=counters", "--mode=inverse_throughput", "--asm", "mov x8, #172; svc #0")
    expect("a system call in a snippet is stopped", "SIGSYS" in record["reason"], True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="few opcodes, and no user's snippet")
    short = parser.parse_args().short
    expect("the product is the installed one", Path(pyexegesis.__file__).parents[1], Path("/product"))
    check_command(_FEW_OPCODES)
    check_wrong_events()
    if not short:
        allow_direct_reads(True)
        check_self_test()
        check_command(_MORE_OPCODES)
        check_snippets()
    check_meter()


if __name__ == "__main__":
    main()
