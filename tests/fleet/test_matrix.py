from validate.scripted import ScriptedMeasurer
from validate.test_reports import in_browser

ADD, SUB, IMUL = ("ADD64rr", "latency"), ("SUB64rr", "latency"), ("IMUL64rr", "latency")


def test_the_page_has_classes_by_cpu_type(tmp_path):
    hardware = {ADD: 1, SUB: 1, ("skylake", *SUB): 2, ("znver3", *IMUL): 3, ("ADD64rr", "uops"): 1}
    results = ScriptedMeasurer(hardware, ["znver3", "skylake"]).night(tmp_path / "history.db")
    script = """
      const lines = () => [...byId("matrix").querySelectorAll(".line")].map(
        (line) => [...line.children].map((cell) => cell.textContent));
      const all = lines();
      type("mode", "latency");
      click("#matrix .body .line", "WriteIMul64");
      return [all, lines(), opcodes()];
    """
    every_mode, latency, chosen = in_browser(results, tmp_path, script)
    assert every_mode == [
        ["class", "skylake", "znver3"],
        ["WriteALU", "1 of 3", "0 of 3"],
        ["WriteIMul64Reg", "\N{EN DASH}", "0 of 1"],
    ]
    assert latency[1] == ["WriteALU", "1 of 2", "0 of 2"]
    assert chosen == ["znver3"]
