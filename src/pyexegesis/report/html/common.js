// The data, as data.py lays it out, and what every part of the report uses.

const causes = data.causes.map((cause) => ({ ...cause, id: `${cause.cpu} ${cause.name} ${cause.line}`.trim() }));

const [subjects, records, rows] = [data.subjects, data.records, data.rows].map(unpacked);

// Gives each parent the next so many of the children, as its `list`, and each child its parent.
function nest(parents, list, children, parentName) {
  let next = 0;
  for (const parent of parents) {
    parent[list] = children.slice(next, (next += parent[list]));
    for (const child of parent[list]) child[parentName] = parent;
  }
}

nest(subjects, "records", records, "subject");
nest(records, "rows", rows, "record");
for (const row of rows) {
  row.subject = row.record.subject;
  row.cause = causes[row.cause];
}

const hasManyCpus = subjects.some((subject) => subject.cpu !== subjects[0].cpu);
const cpuWidth = `min(${subjects.reduce((most, { cpu }) => Math.max(most, cpu.length), 0) + 2}ch, 25%)`;
const cpuColumns = (key) => (hasManyCpus ? [{ title: "CPU", width: cpuWidth, key }] : []);
const isAlarm = (row) => row.state === "new" || row.state === "worse";
const rowId = (row) => [row.subject.cpu, row.subject.key, row.record.mode, row.path].join(" ").trim();
const decimals = (value) => (value === null || value === undefined ? "–" : value.toFixed(2));
const measured = (row) => (row.bound || (row.verdict === "unstable" ? "~ " : "")) + decimals(row.value);
const shortMode = (mode) => mode.replace("inverse_", "");
const valueName = ({ record, label }) => `${record.subject.isCode && record.mode !== "uops" ? "cycles" : shortMode(record.mode)} ${label}`.trim();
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
