// The filters, which every view follows.

const shortMode = (mode) => mode.replace("inverse_", "");
const cpuColumns = (key) => (hasManyCpus ? [{ title: "CPU", width: "1.2fr", key }] : []);
const values = new Table(byId("values"), [
  ...cpuColumns((row) => row.record.cpu),
  { title: "opcode", width: "2fr", key: (row) => row.record.opcode },
  { title: "mode", width: "92px", key: (row) => shortMode(row.record.mode) },
  { title: "path", width: "1.6fr", key: (row) => row.path },
  { title: "class", width: "1.5fr", key: (row) => row.record.schedClass },
  { title: "measured", width: "96px", isNumber: true, key: (row) => row.value, show: measured },
  { title: "model", width: "70px", isNumber: true, key: (row) => row.model, show: (row) => decimals(row.model) },
  { title: "verdict", width: "116px", key: verdictText, className: (row) => (isAlarm(row) || row.state === "fixed" ? row.state : row.verdict) },
  { title: "impact", width: "76px", isNumber: true, key: (row) => row.impact, show: (row) => (row.impact ? row.impact.toFixed(1) : "") },
], showDetails);

const classes = new Table(byId("classes"), [
  ...cpuColumns((group) => group.cpu),
  { title: "class", width: "2fr", key: (group) => group.name },
  { title: "mode", width: "92px", key: (group) => shortMode(group.mode) },
  { title: "opcodes", width: "96px", isNumber: true, key: (group) => group.wrong, show: (group) => `${group.wrong} of ${group.measured}` },
  { title: "diagnosis", width: "2fr", key: (group) => group.diagnosis },
  { title: "impact", width: "76px", isNumber: true, key: (group) => group.impact, show: (group) => group.impact.toFixed(1) },
], ({ cpu, name, mode }) =>
  narrowTo(`${name} ${mode}`, ({ record }) => record.schedClass === name && record.mode === mode && record.cpu === cpu));

const scatter = new Scatter(byId("scatter"), byId("tip"), (chosen) => {
  const members = new Set(chosen);
  narrowTo(`measured ${measured(chosen[0])}, model ${decimals(chosen[0].model)}`, (row) => members.has(row));
});

let narrowed = null;

function verdictText(row) {
  return [row.verdict, row.state === "found" ? "" : row.state].filter(Boolean).join(", ");
}

function narrowTo(label, test) {
  narrowed = test;
  Object.assign(byId("clear"), { textContent: `${label} ✕`, hidden: !test });
  update();
}

function searchText(row) {
  const { opcode, schedClass, cpu, mode } = row.record;
  return (row.searchText ??= [opcode, schedClass, cpu, mode, row.path, verdictText(row)].join(" ").toLowerCase());
}

function update() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [mode, show] = [byId("mode").value, byId("show").value];
  const shown = rows.filter((row) =>
    (!mode || row.record.mode === mode) &&
    (!show || row.verdict === show || (show === "changed" && Boolean(row.movement))) &&
    (!narrowed || narrowed(row)) &&
    words.every((word) => searchText(row).includes(word)));
  byId("count").textContent = `${grouped(shown.length)} of ${grouped(rows.length)} values`;
  values.show(shown);
  values.choose(values.items[0]);
  scatter.show(shown);
  showPorts(shown);
}

rows.sort((a, b) => isAlarm(b) - isAlarm(a) || b.impact - a.impact);
classes.show(data.classes.map(([cpu, name, mode, wrong, measured, diagnosis, impact]) => ({ cpu, name, mode, wrong, measured, diagnosis, impact })));
for (const id of ["search", "mode", "show"]) byId(id).oninput = update;
byId("clear").onclick = () => {
  for (const table of [classes, matrix]) {
    table.chosen = null;
    table.draw();
  }
  narrowTo("", null);
};
byId("mode").addEventListener("input", () => showMatrix(byId("mode").value));
showMatrix(byId("mode").value);
showHistory();
update();
