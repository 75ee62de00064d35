// Scheduling classes by CPU type: a class that is wrong on every CPU has one cause, and not one for each.

const matrixCpus = [...new Set(subjects.map((subject) => subject.cpu))].sort();

// Each line is {name, cells, impact}, with a cell for each CPU that has judged values in the class.
function matrixLines(rows) {
  const lines = new Map();
  for (const row of rows) {
    if (row.subject.isCode || (row.verdict !== "agrees" && row.verdict !== "differs")) continue;
    const [name, cpu] = [row.record.schedClass, row.subject.cpu];
    if (!lines.has(name)) lines.set(name, { name, cells: new Map(), impact: 0 });
    const line = lines.get(name);
    if (!line.cells.has(cpu)) line.cells.set(cpu, { differ: 0, judged: 0, hasAlarm: false });
    const cell = line.cells.get(cpu);
    cell.judged += 1;
    cell.differ += row.verdict === "differs";
    cell.hasAlarm ||= isAlarm(row);
    line.impact += row.impact;
  }
  return [...lines.values()].sort((a, b) => b.impact - a.impact);
}

function matrixColumn(cpu) {
  const cellOf = (line) => line.cells.get(cpu);
  const share = (cell) => cell.differ / cell.judged;
  const shade = (cell) => (cell.differ ? `shade${Math.ceil(3 * share(cell))}` : "shade0") + (cell.hasAlarm ? " new" : "");
  return {
    title: cpu,
    width: "minmax(120px, 1fr)",
    key: (line) => (cellOf(line) ? -share(cellOf(line)) : 1),
    show: (line) => (cellOf(line) ? `${cellOf(line).differ} of ${cellOf(line).judged}` : "–"),
    className: (line) => (cellOf(line) ? shade(cellOf(line)) : "quiet"),
  };
}

const matrix = hasManyCpus && new Table(byId("matrix"), [
  { title: "class", width: "minmax(160px, 1fr)", key: (line) => line.name },
  ...matrixCpus.map(matrixColumn),
], ({ name }, isStep) => view.change({ ...NO_FILTERS, mode: view.state.mode, class: name }, isStep), (by) => view.change({ by }));

const fillMatrix = whenChanged((mode, order) => matrix.show(matrixLines(rows.filter((row) => !mode || row.record.mode === mode)), order));

function showMatrix(state) {
  byId("matrix").parentNode.hidden = !matrix;
  if (!matrix) return;
  matrix.box.style.setProperty("--least-width", `${160 + 120 * matrixCpus.length}px`);
  fillMatrix(state.mode, state.by);
  matrix.choose(matrix.items.find((line) => line.name === state.class));
}
