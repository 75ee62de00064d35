// All that is known of one value, and the other figures of its opcode.

const MEASURED_AND_MODEL = [["measured", "measured"], ["model", "model"]];

function portChart(subject) {
  const record = subject.records.find((each) => each.ports.length);
  if (!record) return null;
  const lines = record.ports.map(([label, value, model, verdict]) => {
    const bars = [["measured", value], ["model", model]].filter(([, size]) => size !== null);
    const note = [value !== null && decimals(value), model !== null && `model ${decimals(model)}`].filter(Boolean).join(", ");
    return { label, bars, note, className: verdict === "differs" ? verdict : "quiet" };
  });
  return element("div", "ports", record.usage && element("p", "", `It runs ${record.usage}.`), barChart(lines, MEASURED_AND_MODEL));
}

function pressureChart(subject) {
  const pressure = subject.records.find((each) => each.pressure.length)?.pressure ?? [];
  const lines = pressure.map(([label, cycles]) => ({ label, bars: [["model", cycles]], note: decimals(cycles) }));
  return lines.length && barChart(lines, [["model", "cycles on each unit"]]);
}

function trendChart({ trend }) {
  const lines = trend?.map((value, index) => ({ label: `run ${data.runs[index].id}`, bars: [["measured", value]], note: decimals(value) }));
  return lines && barChart(lines, []);
}

const MOST_FIGURES = 60;

function figuresOf(subject) {
  const line = (row) => [row.verdict === "differs" ? "differs" : "", valueName(row), measured(row), decimals(row.model)];
  const all = subject.records.flatMap((record) => record.rows);
  return all.length > 1 && cells(["", "measured", "model"], all.slice(0, MOST_FIGURES).map(line));
}

function showDetails(row) {
  const panel = byId("details");
  if (!row) return panel.replaceChildren(element("p", "quiet", "No value matches."));
  const { record, subject, cause } = row;
  const showItsCause = () => {
    view.change({ ...NO_FILTERS, cause: cause.id });
    byId("causes").focus();
  };
  const facts = {
    measured: measured(row) + (row.readings.length > 1 ? ` (in separate processes: ${row.readings.map(decimals).join(", ")})` : ""),
    model: decimals(row.model),
    basis: [row.timed !== null && `a long chain took ${decimals(row.timed)}`, row.basis].filter(Boolean).join("; "),
    verdict: [verdictText(row), row.movement].filter(Boolean).join(", "),
    why: row.why,
    cause: cause && button(`${cause.name} ${cause.line}`, showItsCause, "link"),
    edit: cause?.edit,
    path: row.path,
    class: subject.isCode ? "" : record.schedClass,
    emitted: subject.isCode ? "" : subject.perMillion ? `${grouped(subject.perMillion)} in a million instructions` : "not in the counted binaries",
    notes: record.notes.split("\n").filter((note) => !note.endsWith(row.why) || !row.why).join("\n"),
  };
  const command = subject.isCode ? record.command : `pyexegesis measure --mode ${record.mode} --opcode ${subject.key} ${record.command}`;
  panel.replaceChildren(
    element("h2", "", `${subject.name} ${valueName(row)}`),
    element("p", "quiet", [hasManyCpus && subject.cpu, subject.example].filter(Boolean).join(": ")),
    definitions(facts),
    ...titled([
      ["Uops on its ports", portChart(subject)],
      ["The model's port pressure", pressureChart(subject)],
      ["Reproduce", copyable(command, "command")],
      ["Snippet", row.asm && copyable(row.asm, "snippet")],
      ["The record's value, run by run", trendChart(record)],
      ["All its values", figuresOf(subject)],
    ]));
  panel.scrollTop = 0;
}
