// The data, as data.py lays it out, and what every part of the page uses.

const records = data.records.map((fields) => {
  const [cpu, opcode, mode, schedClass, status, notes, options, suggestion, pressure] = fields.slice(0, 9).map(text);
  const [perMillion, isSnippet, trend] = fields.slice(9);
  return { cpu, opcode, mode, schedClass, status, notes, options, suggestion, pressure, perMillion, isSnippet, trend, ports: text(fields[12]), rows: [] };
});

const rows = data.rows.map(([number, path, value, isBound, model, verdict, state, impact, movement, asm, readings]) => {
  const row = {
    record: records[number], path: text(path), value, isBound, model, verdict: text(verdict), state: text(state),
    impact: impact ?? 0, movement: text(movement), asm: text(asm), readings,
  };
  row.record.rows.push(row);
  return row;
});

const hasManyCpus = records.some((record) => record.cpu !== records[0].cpu);
const isAlarm = (row) => row.state === "new" || row.state === "worse";
const decimals = (value) => (value === null || value === undefined ? "–" : value.toFixed(2));
const measured = (row) => (row.isBound ? "≤ " : row.verdict === "unstable" ? "~ " : "") + decimals(row.value);

// Each line is {label, bars: [[className, size], ...], note}.
function barChart(lines) {
  const largest = Math.max(1e-9, ...lines.flatMap((line) => line.bars.map(([, size]) => size ?? 0)));
  const bar = ([className, size]) => {
    const made = element("div", `bar ${className}`);
    made.style.width = `${(100 * (size ?? 0)) / largest}%`;
    return made;
  };
  const cells = (line) => [element("span", "", line.label), element("div", "", ...line.bars.map(bar)), element("span", "quiet", line.note)];
  return element("div", "bars", ...lines.flatMap(cells));
}
