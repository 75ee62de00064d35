// Port pressure over the values in view, and the findings of each run.

const MOST_PORTS = 40;

function showPorts(shown) {
  const totals = new Map();
  const add = (record, name, value, model) => {
    const label = hasManyCpus ? `${record.cpu} ${name}` : name;
    const [values, models] = totals.get(label) ?? [0, null];
    totals.set(label, [values + value, model === null ? models : models + model]);
  };
  const ports = [...new Set(shown.map((row) => row.record))].filter((record) => record.ports);
  const rates = ports.length ? [] : shown.filter((row) => row.record.mode === "inverse_throughput" && row.record.pressure);
  for (const record of ports) for (const port of portsOf(record)) add(record, ...port);
  for (const { record } of rates) for (const [unit, cycles] of pressureOf(record)) add(record, unit, 0, cycles);

  const count = ports.length || new Set(rates.map((row) => row.record)).size;
  const busiest = [...totals].sort(([, a], [, b]) => b[0] - a[0] || b[1] - a[1]).slice(0, MOST_PORTS).sort();
  const lines = busiest.map(([label, [value, model]]) =>
    ports.length
      ? portLine(label, value / count, model && model / count)
      : { label, bars: [["agrees", model / count]], note: decimals(model / count) });
  const caption = ports.length
    ? `Mean uops on each port, over the ${grouped(count)} uops records in view.`
    : "No ports were measured for the values in view: that takes --mode uops." +
      (count ? ` These are the model's mean cycles on each unit, over ${grouped(count)} opcodes.` : "");
  byId("ports").replaceChildren(barChart(lines), element("p", "quiet", caption));
}

function showHistory() {
  const lines = data.runs.flatMap((run) =>
    Object.entries(run.counts).map(([cpu, counts]) => {
      const [findings, alarms] = [counts.differs ?? 0, (counts.new ?? 0) + (counts.worse ?? 0)];
      return {
        label: `run ${run.id}, ${run.started.slice(0, 16).replace("T", " ")}${hasManyCpus ? `, ${cpu}` : ""}`,
        bars: [["differs", findings], ["new", alarms]],
        note: `${grouped(findings)} findings in ${grouped(counts.ok ?? 0)} records, ${grouped(alarms)} new, ${grouped(counts.fixed ?? 0)} fixed`,
      };
    }));
  byId("history").append(lines.length ? barChart(lines.reverse()) : element("p", "quiet", "These results are not a run in a history."));
}
