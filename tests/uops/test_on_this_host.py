"""Uops on the real CPU, through the command."""

import pytest

from pyexegesis import host
from pyexegesis.core.ports import ports_of

pytestmark = pytest.mark.timing

ADD, MULTIPLY, ASM = {
    "x86_64": ("ADD64rr", "MULPDrr", "add %rax, %rbx; xor %rcx, %rdx; imul %rsi, %rdi"),
    "aarch64": ("ADDXrs", "FMULv2f64", "add x0, x1, x2; eor x3, x4, x5; mul x6, x7, x8"),
}[host.ARCH]


def measured(cli, *what):
    records = cli("measure", "--mode=uops", "--source=clock", "--format=jsonl", *what).records
    for record in records:
        if record["status"] == "unstable" and (
            "thread" in record["reason"] or "calibrated" in record["reason"]
        ):
            pytest.skip(f"this host lacks a quiet, real core: {record['reason']}")
    return records


def test_an_addition_is_one_uop_without_counters(cli):
    (record,) = measured(cli, "--opcode", ADD)
    assert (record["source"], record["value"], record["bound"]) == ("clock", 1, "exact")
    assert record["details"]["uop_kind"] == "dispatched"


def test_a_multiplication_has_the_same_ports_in_every_process(cli):
    (first,), (second,) = (measured(cli, "--opcode", MULTIPLY, "--seed", seed) for seed in (0, 1))
    assert first["ports"] == second["ports"]
    assert sum(first["ports"].values()) == 1


def test_a_snippet_is_counted_by_the_pass(cli):
    (record,) = measured(cli, "--asm", ASM)
    assert record["value"] == 3


def test_one_survey_serves_every_chosen_cpu(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    oldest = {"x86_64": "x86-64", "aarch64": "cortex-a53"}[host.ARCH]
    (native,), (chosen,) = (measured(cli, "--opcode", ADD, *cpu) for cpu in ([], ["--cpu", oldest]))
    assert [*(native["ports"] or {}).values()] == [*(chosen["ports"] or {}).values()]
    assert len(list(tmp_path.rglob("blockers/*"))) <= 1


def test_a_vector_addition_has_as_many_ports_as_its_rate_needs(cli):
    (record,) = measured(cli, "--opcode", {"x86_64": "PADDDrr", "aarch64": "ADDv4i32"}[host.ARCH])
    [(ports, uops)] = record["port_usage"].items()
    assert uops == 1
    assert len(ports_of(ports)) * record["details"]["port_cycles"] > 0.9
