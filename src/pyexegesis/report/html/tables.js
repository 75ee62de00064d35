// A sortable table that makes only the lines in view, so that its length costs nothing.

const [LINE_HEIGHT, DOUBLE_LINE_HEIGHT] = [24, 42]; // pixels
const SPARE_LINES = 10;
const NARROW = 560; // pixels

// A column is {title, width, key, show?, className?, isNumber?, needs?, isBelow?}.
// It is left out of a table that is narrower than it `needs`. In a narrow table, the one that `isBelow` has its own line.
class Table {
  // onChoose(item, isStep) and onSort(order) ask for a change, which comes back through choose() and show().
  constructor(box, columns, onChoose, onSort) {
    Object.assign(this, { box, allColumns: columns, onChoose, onSort, items: [], order: "", chosen: null });
    [this.head, this.body] = [element("div", "line head"), element("div", "body")];
    this.head.role = "row";
    box.append(this.head, this.body);
    Object.assign(box, { tabIndex: 0, role: "grid", onscroll: () => this.draw(), onkeydown: (event) => this.step(event) });
    addEventListener("resize", () => this.layOut());
    this.layOut();
  }

  layOut() {
    const width = this.box.offsetWidth;
    this.below = width < NARROW && this.allColumns.find((column) => column.isBelow);
    const columns = this.allColumns.filter((column) => column !== this.below && width >= (column.needs ?? 0));
    this.lineHeight = this.below ? DOUBLE_LINE_HEIGHT : LINE_HEIGHT;
    this.box.classList.toggle("double", Boolean(this.below));
    this.body.style.height = `${this.items.length * this.lineHeight}px`;
    if (columns.length !== this.columns?.length) {
      this.columns = columns;
      this.box.style.setProperty("--columns", columns.map((column) => column.width).join(" "));
      this.head.replaceChildren(...columns.map((column) => button("", () => this.sortBy(column), column.isNumber ? "number" : "")));
    }
    columns.forEach(({ title }, index) => {
      this.head.children[index].textContent = title + ({ [title]: " ▲", [`-${title}`]: " ▼" }[this.order] ?? "");
    });
    this.draw();
  }

  // `order` is a column's title, after a minus for the greatest first.
  show(items, order = "") {
    const column = this.allColumns.find(({ title }) => title === order.replace(/^-/, ""));
    const sign = order.startsWith("-") ? -1 : 1;
    const keyed = column && items.map((item) => [column.key(item) ?? -Infinity, item]);
    this.items = keyed ? keyed.sort(([a], [b]) => (a < b ? -sign : a > b ? sign : 0)).map(([, item]) => item) : items;
    this.order = order;
    this.body.style.paddingTop = 0;
    this.box.scrollTop = 0;
    this.layOut();
  }

  // A third click gives the first order back.
  sortBy({ title, isNumber }) {
    const orders = isNumber ? [`-${title}`, title, ""] : [title, `-${title}`, ""];
    this.onSort(orders[orders.slice(0, 2).indexOf(this.order) + 1]);
  }

  choose(item) {
    this.chosen = item;
    const index = this.items.indexOf(item);
    const lowest = (index + 1) * this.lineHeight + LINE_HEIGHT - this.box.clientHeight;
    if (index >= 0) this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, lowest), index * this.lineHeight);
    this.draw();
  }

  step(event) {
    const page = Math.floor(this.box.clientHeight / this.lineHeight) - 1;
    const move = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
    if (!move || !this.items.length) return;
    event.preventDefault();
    this.onChoose(this.items[Math.max(0, Math.min(this.items.indexOf(this.chosen) + move, this.items.length - 1))], true);
  }

  draw() {
    const first = Math.max(0, Math.floor(this.box.scrollTop / this.lineHeight) - SPARE_LINES);
    const count = Math.ceil(this.box.clientHeight / this.lineHeight) + 2 * SPARE_LINES;
    this.body.style.paddingTop = `${first * this.lineHeight}px`;
    this.body.replaceChildren(...this.items.slice(first, first + count).map((item) => this.line(item)));
  }

  line(item) {
    const parts = this.columns.concat(this.below || []).map((column) => {
      const shown = String((column.show ?? column.key)(item));
      const className = column.className?.(item) ?? "";
      return Object.assign(element("span", column.isNumber ? `number ${className}` : className, shown), { title: shown, role: "gridcell" });
    });
    const line = element("div", item === this.chosen ? "line chosen" : "line", ...parts);
    return Object.assign(line, { role: "row", ariaSelected: item === this.chosen, onclick: () => this.onChoose(item, false) });
  }
}

// Runs `draw` only when its arguments differ from the last ones, so that a table keeps its place.
function whenChanged(draw) {
  let last;
  return (...parts) => {
    const key = JSON.stringify(parts);
    if (key !== last) draw(...parts);
    last = key;
  };
}
