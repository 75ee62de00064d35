// The filters, which the plot and the tables follow.

const NO_FILTERS = { search: "", mode: "", show: "", cause: "", class: "", dot: "", row: "" };

const values = new Table(byId("values"), [
  ...cpuColumns((row) => row.subject.cpu),
  { title: "opcode", width: "2.2fr", key: (row) => row.subject.name },
  { title: "form", width: "2fr", needs: hasManyCpus ? 920 : 820, key: (row) => row.subject.form, className: () => "quiet" },
  { title: "value", width: "3.2fr", isBelow: true, key: valueName },
  { title: "measured", width: "86px", isNumber: true, key: (row) => row.value, show: measured, className: verdictClass },
  { title: "model", width: "62px", isNumber: true, key: (row) => row.model, show: (row) => decimals(row.model) },
  { title: "verdict", width: "112px", needs: NARROW, key: verdictText, className: verdictClass },
  { title: "cause or reason", width: "2.4fr", needs: 760, key: (row) => row.cause?.name ?? row.why },
], (row, isStep) => view.change({ row: rowId(row) }, isStep), (sort) => view.change({ sort }));

const scatter = new Scatter(byId("scatter"), byId("tip"), (dot) => view.change({ dot, row: "" }));

const SHOWN = {
  new: isAlarm,
  changed: (row) => Boolean(row.movement),
  fixed: (row) => row.state === "fixed",
  unstable: (row) => row.verdict === "unstable" || row.verdict === "failed",
};

const showValues = whenChanged((search, mode, show, cause, schedClass, dot, sort) => {
  // What a search finds is listed opcode by opcode.
  const filtered = (search ? rows : rowsByImpact).filter((row) =>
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

// The counts at the top take in the facts of the core, which are no rows of the table.
function showFacts({ show, search, row, sort, order, by, ...narrower }) {
  const isShown = ({ dataset }) => dataset.show?.split(" ").includes(show) && (!search || search === dataset.cpu);
  const facts = show && !Object.values(narrower).some(Boolean) ? [...document.querySelectorAll("#core tr")].filter(isShown) : [];
  const onclick = () => {
    for (const fact of facts) fact.closest("details").open = true;
    facts[0].scrollIntoView({ block: "center" });
  };
  Object.assign(byId("also"), { hidden: !facts.length, textContent: `and ${counted(facts.length, "fact")} of the core`, onclick });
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
  showFacts(state);
  showMatrix(state);
});

const rowsByImpact = [...rows].sort((a, b) => isAlarm(b) - isAlarm(a) || b.impact - a.impact);
for (const each of document.querySelectorAll("button[data-filter]")) {
  each.onclick = () => {
    view.change({ ...NO_FILTERS, search: each.dataset.search, [each.dataset.filter]: each.value });
    byId("values").focus();
  };
}
showHistory();
view.restore();
