"""The import paths, names and keywords that the manual of release 0.1.0 shows."""

import inspect
from pkgutil import resolve_name

import pytest

NAMES = {
    "api.analyze": "analyze judge_again",
    "api.compare": "compare",
    "api.counters": "counters list_counters check_counters",
    "api.doctor": "doctor",
    "api.history": "list_runs prune",
    "api.measure": "measure",
    "api.model": "import_model show_cpu show_opcodes list_cpus check_model",
    "api.opcodes": "find_opcodes",
    "api.predict": "predict",
    "api.report": "load_results write_html write_junit write_tablegen",
    "api.results": "read_results",
    "api.stats": "stats compare_stats",
    "api.target": "canonical compatible conflicts",
    "api.validate": "validate Policy Scope",
    "codec": "load_codec EncodingError",
    "errors": "InputError MeasurementError",
    "fleet.clusters": "Local Ssh Existing",
    "fleet.slurm": "Slurm",
    "fleet.validate": "validate_fleet",
    "isa": "Opcode Operand Register Cpu Feature",
    "tablegen.importer": "import_tablegen",
    "tables": "load_isa",
}
# Each function takes its command's options as keywords.
KEYWORDS = {
    "api.analyze:analyze": "paths cpu arch model clustering epsilon min_points warn",
    "api.analyze:judge_again": "measurements cpu arch model warn",
    "api.compare:compare": "old new against db cpu arch model fail_on accepted warn",
    "api.counters:counters": "cpu arch tables model core",
    "api.counters:list_counters": "arch tables model",
    "api.counters:check_counters": "cpu arch tables model core",
    "api.doctor:doctor": "core tables model",
    "api.history:list_runs": "db",
    "api.history:prune": "db names keep older_than_days dry_run",
    "api.measure:measure": (
        "modes opcodes opcodes_file all_opcodes snippet asm cpu arch model source tables core jobs seed "
        "timeout dry_run keep_code avoided_registers warn"
    ),
    "api.model:import_model": "output source include_dirs tblgen llvm_config target",
    "api.model:show_cpu": "cpu arch model",
    "api.model:show_opcodes": "opcodes cpu arch model",
    "api.model:list_cpus": "arch model",
    "api.model:check_model": "source include_dirs tblgen cpu arch warn",
    "api.opcodes:find_opcodes": "pattern cpu arch model",
    "api.predict:predict": "opcodes opcodes_file all_opcodes snippet asm cpu arch model warn",
    "api.report:load_results": "sources db cpu arch model accepted warn",
    "api.report:write_html": "results path warn",
    "api.report:write_junit": "results path",
    "api.report:write_tablegen": "results path like",
    "api.results:read_results": "paths warn keep_code",
    "api.stats:stats": "path cpu arch model verbose warn",
    "api.stats:compare_stats": "old new warn",
    "api.target:canonical": "target arch model",
    "api.target:compatible": "provided requested arch model",
    "api.target:conflicts": "targets arch model",
    "api.validate:validate": (
        "modes opcodes opcodes_file all_opcodes snippet asm db resume update_baseline fail_on accepted "
        "cpu arch model source tables core jobs seed timeout warn progress"
    ),
    "api.validate:Policy": "db resume update_baseline fail_on accepted",
    "api.validate:Scope": "modes opcodes opcodes_file all_opcodes snippet asm",
    "fleet.clusters:Local": "workers core",
    "fleet.clusters:Ssh": "hosts jobs core python listen command",
    "fleet.clusters:Existing": "access",
    "fleet.slurm:Slurm": "copies kinds jobs core python listen",
    "fleet.validate:validate_fleet": "cluster scope policy settings cpus arch model wait warn progress",
}


@pytest.mark.parametrize("module", NAMES)
def test_documented_names_can_be_imported(module):
    assert all(callable(resolve_name(f"pyexegesis.{module}:{name}")) for name in NAMES[module].split())


@pytest.mark.parametrize("name", KEYWORDS)
def test_documented_keywords_are_taken(name):
    inspect.signature(resolve_name(f"pyexegesis.{name}")).bind_partial(
        **dict.fromkeys(KEYWORDS[name].split())
    )


@pytest.mark.usefixtures("stored")
def test_results_have_their_documented_attributes():
    from pyexegesis.api.analyze import analyze
    from pyexegesis.api.report import load_results
    from pyexegesis.tablegen.importer import import_tablegen

    result = analyze(["results.jsonl"])[0]
    record, path = result.measurement, result.measurement.paths[0]
    assert (record.opcode, round(record.value), record.model, record.verdict) == ("IMUL64rr", 3, 3, "agrees")
    assert (path.source, path.destination, round(path.value), path.bound) == ("op1", "op0", 3, "exact")
    assert record._asdict()["mode"] == record.as_record()["mode"] == "latency" and hasattr(result, "cluster")
    review = load_results(["4"], db="history.db", model="planted.model", cpu="planted").review
    (group,) = review.groups
    assert (group.sched_class, list(group.opcodes)) == ("WriteIMul", ["IMUL64rr"])
    assert group.kind and review.exit_code in (0, 1)
    assert not import_tablegen("planted.td").problems


def test_tables_and_codec_work_as_shown():
    from pyexegesis.codec import load_codec
    from pyexegesis.tables import load_isa

    isa, codec = load_isa("x86_64"), load_codec("x86_64")
    assert isa.opcode("ADC32rr").flags_read == {"CF"}
    assert isa.registers["AH"].root == "RAX" and "avx2" in isa.cpus["znver3"].features
    add = isa.parse_instruction("ADD64ri8 RAX RAX i_0x-8")
    assert add.operands == ("RAX", "RAX", -8) and codec.can_encode(add.opcode)
    assert (codec.encode(add).hex(), codec.text(add)) == ("4883c0f8", "addq $-8, %rax")
    decoded = codec.decode(b"\x90\xf0\x01\x03", offset=1)
    assert (decoded.instruction.opcode.name, decoded.size, decoded.prefixes) == ("ADD32mr", 3, ("lock",))
