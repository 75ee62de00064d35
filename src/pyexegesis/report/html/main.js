// The filters, which the plot and the tables follow.

const NO_FILTERS = { search: "", mode: "", show: "", cause: "", class: "", dot: "", row: "" };

const values = new Table(byId("values"), [
  ...cpuColumns((row) => row.subject.cpu),
  { title: "opcode", width: "minmax(84px, 2fr)", key: (row) => row.subject.name },
  { title: "form", width: "2fr", isMinor: true, key: (row) => row.subject.form, className: () => "quiet" },
  { title: "value", width: "minmax(84px, 2.2fr)", key: (row) => `${shortMode(row.record.mode)} ${row.path}`.trim() },
  { title: "measured", width: "86px", isNumber: true, key: (row) => row.value, show: measured, className: verdictClass },
  { title: "model", width: "62px", isNumber: true, key: (row) => row.model, show: (row) => decimals(row.model) },
  { title: "verdict", width: "112px", isMinor: true, key: verdictText, className: verdictClass },
  { title: "cause or reason", width: "2fr", isMinor: true, key: (row) => row.cause?.name ?? row.why },
], (row, isStep) => view.change({ row: rowId(row) }, isStep), (sort) => view.change({ sort }));

const scatter = new Scatter(byId("scatter"), byId("tip"), (dot) => view.change({ dot, row: "" }));

// Words that name what a value is, and not its instruction, match the value itself.
function searched(shown, search) {
  const typed = wordsOf(search);
  if (!typed.length) return shown;
  const kept = new Set(shown);
  const ranks = new Map();
  const rank = (row) => {
    const { subject, record, cause } = row;
    row.tags ??= wordsOf([record.mode, shortMode(record.mode), record.schedClass, row.path, row.verdict, row.state, cause?.name, cause?.line].join(" "));
    subject.searchable ??= searchable({ ...subject, opcodes: subject.name }, subject.form, subject.cpu);
    const rest = typed.filter((word) => !row.tags.includes(word) || subject.searchable.names.includes(word));
    if (rest.length < typed.length) return rankOf(subject.searchable, rest);
    if (!ranks.has(subject)) ranks.set(subject, rankOf(subject.searchable, typed));
    return ranks.get(subject);
  };
  return byRank(rowsBySubject.filter((row) => kept.has(row)), rank);
}

const SHOWN = {
  new: isAlarm,
  changed: (row) => Boolean(row.movement),
  fixed: (row) => row.state === "fixed",
  unstable: (row) => row.verdict === "unstable" || row.verdict === "failed",
};

const showValues = whenChanged((search, mode, show, cause, schedClass, dot, sort) => {
  const filtered = rows.filter((row) =>
    (!mode || (mode === "code" ? row.subject.isCode : row.record.mode === mode)) &&
    (!show || (SHOWN[show]?.(row) ?? row.verdict === show)) &&
    (!cause || row.cause?.id === cause) &&
    (!schedClass || row.record.schedClass === schedClass));
  const plotted = searched(filtered, search ?? "");
  const shown = dot ? plotted.filter(isInDot(dot)) : plotted;
  byId("count").textContent = `${grouped(shown.length)} of ${counted(rows.length, "value")}`;
  values.show(shown, sort);
  scatter.show(plotted, dot);
});

// A filter that has no box of its own is a button that takes it away.
function showNarrowing(state, cause) {
  const [model, , value] = (state.dot ?? "").split("_").map(Number);
  const labels = {
    cause: `cause ${cause?.name ?? state.cause}`,
    class: `class ${state.class}`,
    dot: `measured about ${decimals(value)}, model about ${decimals(model)}`,
  };
  const remover = (name) => button(`✕ ${labels[name]}`, () => {
    view.change({ [name]: "", row: "" });
    byId("search").focus({ preventScroll: true });
  });
  byId("narrowing").replaceChildren(...Object.keys(labels).filter((name) => state[name]).map(remover));
}

const showCauses = whenChanged((order) => causeTable.show(causes, order));

const view = new View(["search", "mode", "show"], (state) => {
  const cause = causes.find((each) => each.id === state.cause);
  showCauses(state.order);
  causeTable.choose(cause);
  showCause(cause ?? causeTable.items[0]);
  showNarrowing(state, cause);
  showValues(state.search, state.mode, state.show, state.cause, state.class, state.dot, state.sort);
  values.choose((state.row && values.items.find((row) => rowId(row) === state.row)) || values.items[0]);
  showDetails(values.chosen);
  showMatrix(state);
});

const rowsBySubject = subjects.flatMap((subject) => subject.records.flatMap((record) => record.rows));
rows.sort((a, b) => isAlarm(b) - isAlarm(a) || b.impact - a.impact);
for (const each of document.querySelectorAll("button[data-filter]")) {
  each.onclick = () => {
    view.change({ ...NO_FILTERS, search: each.dataset.search, [each.dataset.filter]: each.value });
    byId("values").focus();
  };
}
showHistory();
view.restore();
