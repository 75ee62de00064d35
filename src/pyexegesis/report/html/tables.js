// A sortable table that makes only the lines in view, so that its length costs nothing.

const LINE_HEIGHT = 24;
const SPARE_LINES = 10;

// A column is {title, width, key, show?, className?, isNumber?}.
class Table {
  constructor(box, columns, onChoose) {
    Object.assign(this, { box, columns, onChoose, items: [], order: null, chosen: null });
    box.style.setProperty("--columns", columns.map((column) => column.width).join(" "));
    this.buttons = columns.map((column) => {
      const button = element("button", column.isNumber ? "number" : "", column.title);
      button.onclick = () => this.sortBy(column);
      return button;
    });
    this.body = element("div", "body");
    box.append(element("div", "line head", ...this.buttons), this.body);
    box.tabIndex = 0;
    box.onscroll = () => this.draw();
    box.onkeydown = (event) => this.step(event);
  }

  show(items) {
    this.items = items;
    if (this.order) {
      const { column: { key }, sign } = this.order;
      const keyed = items.map((item) => [key(item) ?? -Infinity, item]);
      this.items = keyed.sort(([a], [b]) => (a < b ? -sign : a > b ? sign : 0)).map(([, item]) => item);
    }
    this.box.scrollTop = 0;
    this.draw();
  }

  sortBy(column) {
    const sign = this.order?.column === column ? -this.order.sign : column.isNumber ? -1 : 1;
    this.order = { column, sign };
    this.columns.forEach((each, index) => {
      this.buttons[index].textContent = each.title + (each === column ? (sign > 0 ? " ▲" : " ▼") : "");
    });
    this.show(this.items);
  }

  choose(item) {
    this.chosen = item;
    this.draw();
    this.onChoose(item);
  }

  step(event) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const index = this.items.indexOf(this.chosen) + move;
    if (!this.items[index]) return;
    event.preventDefault();
    const lowest = (index + 2) * LINE_HEIGHT - this.box.clientHeight;
    this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, lowest), index * LINE_HEIGHT);
    this.choose(this.items[index]);
  }

  draw() {
    const first = Math.max(0, Math.floor(this.box.scrollTop / LINE_HEIGHT) - SPARE_LINES);
    const count = Math.ceil(this.box.clientHeight / LINE_HEIGHT) + 2 * SPARE_LINES;
    this.body.style.height = `${this.items.length * LINE_HEIGHT}px`;
    this.body.style.paddingTop = `${first * LINE_HEIGHT}px`;
    this.body.replaceChildren(...this.items.slice(first, first + count).map((item) => this.line(item)));
  }

  line(item) {
    const cells = this.columns.map((column) => {
      const shown = String((column.show ?? column.key)(item));
      const cell = element("span", column.isNumber ? "number" : column.className?.(item), shown);
      cell.title = shown;
      return cell;
    });
    const line = element("div", item === this.chosen ? "line chosen" : "line", ...cells);
    line.onclick = () => this.choose(item);
    return line;
  }
}
