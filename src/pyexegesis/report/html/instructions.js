// The instruction table, as instructions.py lays it out. The search is kept in the address.

const shown = (index) => text(index).replaceAll("<=", "≤ ").replaceAll("->", "→");
const forms = data.forms.map((fields) => {
  const [form, mnemonic, opcodes, example, features, cpu, verdict, ports, ...values] = fields.slice(0, 14).map(shown);
  const [differs, notes, paths] = fields.slice(14).map((indices) => indices.map(shown));
  return { form, mnemonic, opcodes, example, features, cpu, verdict, ports, values, differs, notes, paths };
});

const TITLES = ["latency", "throughput", "uops"];
const number = (value) => (value ? Number(value.replace("≤", "")) : null);
const table = new Table(byId("values"), [
  ...(forms.some((row) => row.cpu !== forms[0].cpu) ? [{ title: "CPU", width: "100px", key: (row) => row.cpu }] : []),
  { title: "form", width: "minmax(170px, 4fr)", key: (row) => row.form },
  ...TITLES.map((title, mode) => (
    { title, width: ["76px", "100px", "64px"][mode], isNumber: true, key: (row) => number(row.values[mode]), show: (row) => row.values[mode] })),
  { title: "ports", width: "3fr", key: (row) => row.ports },
  { title: "model", width: "4fr", key: (row) => row.differs.join("; ") || row.verdict, className: (row) => row.verdict },
], showForm);

function cells(titles, lines) {
  const line = (tag, texts, className) => element("tr", className, ...texts.map((each) => element(tag, "", each)));
  // A text beyond the last column is a note, and has a line of its own.
  const note = (each) => element("tr", "quiet", Object.assign(element("td", "note", each), { colSpan: titles.length }));
  const rows = lines.flatMap(([verdict, ...texts]) => [
    line("td", texts.slice(0, titles.length), verdict === "differs" ? verdict : ""),
    ...texts.slice(titles.length).filter(Boolean).map(note),
  ]);
  return element("table", "", line("th", titles), ...rows);
}

function showForm(row) {
  if (!row) return byId("details").replaceChildren(element("p", "quiet", "No form matches."));
  const facts = { opcode: row.opcodes, needs: row.features, ports: row.ports };
  const paths = row.paths.map((path) => path.split("\t")).map(([name, value, model, verdict, note]) => [verdict, name, value, model, note]);
  const list = (texts) => texts.length && element("div", "", ...texts.map((each) => element("p", "", each)));
  const parts = [
    ["Values", cells(["", "measured", "model"], TITLES.map((title, mode) => ["", title, row.values[mode], row.values[mode + TITLES.length]]))],
    ["Latency by operand", paths.length && cells(["", "measured", "model"], paths)],
    ["What differs from the model", list(row.differs)],
    ["Notes", list(row.notes)],
  ];
  byId("details").replaceChildren(
    element("h2", "", row.form),
    element("pre", "", row.example),
    definitions(facts),
    ...parts.filter(([, part]) => part).flatMap(([title, part]) => [element("h3", "", title), part]));
}

const wordsOf = (typed) => typed.toLowerCase().split(/[\s,()]+/).filter(Boolean);

// 0 for a mnemonic or an opcode that was typed whole, 1 for the start of a word, 2 for any part.
function rank(row, words) {
  row.names ??= wordsOf(`${row.mnemonic} ${row.example.replace(/^(\{\w+\}|lock) /, "").split(" ")[0]} ${row.opcodes}`);
  row.words ??= wordsOf(`${row.form} ${row.features} ${row.ports.replace(/[*+]/g, " ")} ${row.cpu}`).concat(row.names);
  // `jne` and `cmovl` are forms of jcc and cmovcc.
  const isName = (word) => row.names.includes(word) || (row.mnemonic.endsWith("cc") && row.mnemonic === word.replace(CONDITION, "cc"));
  if (!words.every((word) => isName(word) || row.words.some((each) => each.includes(word)))) return null;
  if (words.some(isName)) return 0;
  return words.every((word) => row.words.some((each) => each.startsWith(word))) ? 1 : 2;
}
const CONDITION = /n?([abgl]e?|[ceopsz])$/;

function update() {
  const [search, show] = [byId("search").value, byId("show").value];
  const words = wordsOf(search);
  const ranks = [[], [], []];
  for (const row of forms) if (!show || row.verdict === show) ranks[rank(row, words)]?.push(row);
  table.show(ranks.flat());
  table.choose(table.items[0]);
  byId("count").textContent = `${grouped(table.items.length)} of ${grouped(forms.length)} forms`;
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries({ search, show }).filter(([, value]) => value))}`);
}

function restore() {
  const saved = new URLSearchParams(location.hash.slice(1));
  for (const id of ["search", "show"]) byId(id).value = saved.get(id) ?? "";
  update();
}

byId("search").oninput = byId("show").oninput = update;
onhashchange = restore;
onresize = () => table.draw();
restore();
