// All that is known of one value.

function portsOf(record) {
  const words = record.ports.split(" ").filter(Boolean).map((word) => word.split("="));
  return words.map(([name, uops, cycles]) => [name, Number(uops), cycles === "None" ? null : Number(cycles)]);
}

function portLine(label, value, model) {
  return { label, bars: [["differs", value], ["agrees", model]], note: `${decimals(value)} measured, ${decimals(model)} model` };
}

function pressureOf(record) {
  return record.pressure.split(" ").filter(Boolean).map((word) => word.split("=")).map(([unit, cycles]) => [unit, Number(cycles)]);
}

function showDetails(row) {
  const panel = byId("details");
  if (!row) return panel.replaceChildren(element("p", "quiet", "No value matches."));
  const { record } = row;
  const facts = {
    measured: measured(row) + (row.readings?.length > 1 ? ` (in separate processes: ${row.readings.map(decimals).join(", ")})` : ""),
    model: decimals(row.model),
    verdict: [row.verdict, row.state, row.movement].filter(Boolean).join(", "),
    class: record.schedClass,
    emitted: record.isSnippet ? "" : record.perMillion ? `${grouped(record.perMillion)} in a million instructions` : "not in the counted binaries",
    notes: record.notes,
  };
  const command = `pyexegesis measure --mode ${record.mode} ${record.isSnippet ? "" : `--opcode ${record.opcode} `}${record.options}`;
  const ports = portsOf(record).map((port) => portLine(...port));
  const pressure = pressureOf(record).map(([label, cycles]) => ({ label, bars: [["agrees", cycles]], note: decimals(cycles) }));
  const trend = record.trend?.map((value, index) => ({ label: `run ${data.runs[index].id}`, bars: [["differs", value]], note: decimals(value) }));
  const parts = [
    ["Reproduce", element("pre", "command", command)],
    ["Suggested TableGen", row.verdict === "differs" && record.suggestion && element("pre", "tablegen", record.suggestion)],
    ["Snippet", row.asm && element("pre", "snippet", row.asm)],
    ["Uops on each port", ports.length && barChart(ports)],
    ["The model's port pressure", pressure.length && barChart(pressure)],
    ["The record's value, run by run", trend && barChart(trend)],
  ];
  panel.replaceChildren(
    element("h2", "", [record.opcode, record.mode, row.path].join(" ")),
    definitions(facts),
    ...parts.filter(([, part]) => part).flatMap(([title, part]) => [element("h3", "", title), part]),
  );
}
