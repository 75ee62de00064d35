// The data, as data.py lays it out, and what every part of the report uses.

const causes = data.causes.map((cause) => ({ ...cause, id: `${cause.cpu} ${cause.name} ${cause.line}`.trim() }));

// An opcode, or a piece of code, on one CPU.
const subjects = data.subjects.map((fields) => {
  const [cpu, key, name, form, mnemonic, example] = fields.slice(0, 6).map(text);
  const [perMillion, isCode] = fields.slice(6);
  return { cpu, key, name, form, mnemonic, example, perMillion, isCode, records: [] };
});

const records = data.records.map(([subject, ...fields]) => {
  const [mode, schedClass, notes, command, pressure, ports, usage] = fields.slice(0, 7).map(text);
  const record = { subject: subjects[subject], mode, schedClass, notes, command, pressure, ports, usage, trend: fields[7], rows: [] };
  record.subject.records.push(record);
  return record;
});

const rows = data.rows.map(([number, path, value, bound, model, verdict, why, state, impact, cause, movement, asm, readings]) => {
  const record = records[number];
  const row = {
    record, subject: record.subject, path: text(path), value, bound: text(bound), model, verdict: text(verdict), why: text(why),
    state: text(state), impact: impact ?? 0, cause: causes[cause], movement: text(movement), asm: text(asm), readings,
  };
  record.rows.push(row);
  return row;
});

const hasManyCpus = subjects.some((subject) => subject.cpu !== subjects[0].cpu);
const cpuColumns = (key) => (hasManyCpus ? [{ title: "CPU", width: "minmax(84px, 1.4fr)", key }] : []);
const isAlarm = (row) => row.state === "new" || row.state === "worse";
const rowId = (row) => [row.subject.cpu, row.subject.key, row.record.mode, row.path].join(" ").trim();
const decimals = (value) => (value === null || value === undefined ? "–" : value.toFixed(2));
const measured = (row) => (row.bound || (row.verdict === "unstable" ? "~ " : "")) + decimals(row.value);
const shortMode = (mode) => mode.replace("inverse_", "");
const verdictText = (row) => [row.verdict, ["found", "first"].includes(row.state) ? "" : row.state].filter(Boolean).join(", ");
const verdictClass = (row) => (isAlarm(row) || row.state === "fixed" ? row.state : row.verdict);

// Each line is {label, bars: [[className, size], ...], note}, and the legend is [[className, meaning], ...].
function barChart(lines, legend) {
  const largest = Math.max(1e-9, ...lines.flatMap((line) => line.bars.map(([, size]) => size ?? 0)));
  const bar = ([className, size]) => {
    const made = element("div", `bar ${className}`);
    made.style.width = `${(100 * (size ?? 0)) / largest}%`;
    return made;
  };
  const parts = (line) => [
    element("span", "", line.label),
    element("div", "", ...line.bars.map(bar)),
    element("span", line.className ?? "quiet", line.note),
  ];
  const keys = legend.map(([className, meaning]) => element("span", "", element("i", className), meaning));
  return element("div", "", element("p", "quiet legend", ...keys), element("div", "bars", ...lines.flatMap(parts)));
}
