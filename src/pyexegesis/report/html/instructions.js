// The instruction table, as instructions.py lays it out.

const forms = unpacked(data.forms);
const shown = (words) => words.replaceAll("<=", "≤ ").replaceAll(">=", "≥ ").replaceAll("->", "→");
const formId = (row) => `${row.cpu} ${row.opcodes.split(" ")[0]}`;
const TITLES = ["latency", "throughput", "uops"];
const number = (value) => (value ? Number(value.replace(/[<>]=/, "")) : null);
const table = new Table(byId("values"), [
  ...(forms.some((row) => row.cpu !== forms[0].cpu) ? [{ title: "CPU", width: "100px", key: (row) => row.cpu }] : []),
  { title: "form", width: "minmax(90px, 4fr)", key: (row) => row.form },
  ...TITLES.map((title, mode) => (
    { title, width: ["76px", "100px", "64px"][mode], isNumber: true, key: (row) => number(row.values[mode]), show: (row) => shown(row.values[mode]) })),
  { title: "ports", width: "3fr", isBelow: true, key: (row) => row.ports },
  { title: "model", width: "4fr", needs: 640, key: (row) => shown(row.differs.join("; ")) || row.verdict, className: (row) => row.verdict },
], (row, isStep) => view.change({ row: formId(row) }, isStep), (sort) => view.change({ sort }));

function showForm(row) {
  if (!row) return byId("details").replaceChildren(element("p", "quiet", "No form matches."));
  const facts = { opcode: row.opcodes, needs: row.features, ports: row.ports };
  const paths = row.paths.map((path) => path.map(shown)).map(([name, value, model, verdict, note]) => [verdict === "differs" ? verdict : "", name, value, model, note]);
  const list = (texts) => texts.length && element("div", "", ...texts.map((each) => element("p", "", shown(each))));
  const parts = [
    ["Values", cells(["", "measured", "model"], TITLES.map((title, mode) => ["", title, shown(row.values[mode]), row.models[mode]]))],
    ["What differs from the model", list(row.differs)],
    ["Latency by operand", paths.length && cells(["", "measured", "model"], paths)],
    ["Notes", list(row.notes)],
  ];
  byId("details").replaceChildren(
    element("h2", "", row.form),
    copyable(row.example, "command"),
    definitions(facts),
    ...titled(parts));
}

const showForms = whenChanged((search, show, sort) => {
  const typed = wordsOf(search ?? "");
  const rank = (row) => rankOf((row.searchable ??= searchable(row, `${row.features} ${row.ports.replace(/[*+]/g, " ")} ${row.cpu}`)), typed);
  table.show(byRank(forms.filter((row) => !show || row.verdict === show), rank), sort);
  byId("count").textContent = `${grouped(table.items.length)} of ${counted(forms.length, "form")}`;
});

const view = new View(["search", "show"], (state) => {
  showForms(state.search, state.show, state.sort);
  table.choose(table.items.find((row) => formId(row) === state.row) ?? table.items[0]);
  showForm(table.chosen);
});
view.restore();
