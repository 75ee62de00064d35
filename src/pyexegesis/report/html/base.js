// What every page uses.

const byId = (id) => document.getElementById(id);

// The data is JSON, compressed with zlib and written in base 64.
function readData() {
  const packed = atob(byId("data").textContent);
  const bytes = new Uint8Array(packed.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = packed.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

// The rows of a table that `columns` in page.py has packed.
function unpacked(columns) {
  const blank = Object.fromEntries(Object.keys(columns).map((name) => [name, null]));
  const rows = Object.values(columns)[0]?.codes.map(() => ({ ...blank })) ?? [];
  for (const [name, { values, codes }] of Object.entries(columns)) {
    let used = 0;
    for (let index = 0; index < rows.length; index++) rows[index][name] = values[(codes[index] || ++used) - 1];
  }
  return rows;
}

const data = await readData();
const grouped = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

// Strings become text nodes, so nothing in the data can become markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(label, onclick, className = "") {
  return Object.assign(element("button", className, label), { onclick, type: "button" });
}

// A list of the facts that are not empty.
function definitions(facts) {
  const known = Object.entries(facts).filter(([, fact]) => fact);
  return element("dl", "", ...known.flatMap(([name, fact]) => [element("dt", "", name), element("dd", "", fact)]));
}

// Each of [title, part] whose part is not empty.
const titled = (parts) => parts.filter(([, part]) => part).flatMap(([title, part]) => [element("h3", "", title), part]);

// A small table. Each line is [className, ...cells]. A cell beyond the last column is a note, on a line of its own.
function cells(titles, lines) {
  const line = (tag, className, parts) => element("tr", className, ...parts.map((part) => element(tag, "", part)));
  const note = (each) => element("tr", "quiet", Object.assign(element("td", "note", each), { colSpan: titles.length }));
  const rows = lines.flatMap(([className, ...parts]) => [
    line("td", className, parts.slice(0, titles.length)),
    ...parts.slice(titles.length).filter(Boolean).map(note),
  ]);
  return element("table", "", line("th", "", titles), ...rows);
}

function copyable(content, className) {
  // A line must not break inside an option, at its hyphens.
  const parts = className === "command" ? content.split(/(?<= )(--[\w-]+)/) : [content];
  const box = element("pre", className, ...parts.map((part, index) => (index % 2 ? element("span", "", part) : part)));
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(box);
    // The clipboard is closed to a page that came over plain HTTP.
    const isCopied = await navigator.clipboard?.writeText(content).then(() => true, () => false);
    copy.textContent = isCopied || document.execCommand("copy") ? "Copied" : "Selected";
  });
  return element("div", "copyable", copy, box);
}

// The view is kept in the address, so that it can be reloaded, shared and gone back to.
class View {
  // `controls` are the ids of the inputs that are a part of it.
  constructor(controls, draw) {
    Object.assign(this, { controls, draw, state: {}, isTyping: false });
    for (const id of controls) {
      byId(id).oninput = () => {
        const isText = id === "search";
        this.change({ [id]: byId(id).value, row: "" }, isText && this.isTyping);
        this.isTyping = isText;
      };
    }
    onhashchange = () => this.restore();
  }

  restore() {
    this.state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    for (const id of this.controls) {
      byId(id).value = this.state[id] ?? "";
      this.state[id] = byId(id).value; // empty, if it is no option
    }
    this.isTyping = false;
    this.draw(this.state);
  }

  // A small step, such as a letter typed, replaces the last entry of the history.
  change(changes, isSmall = false) {
    this.state = Object.fromEntries(Object.entries({ ...this.state, ...changes }).filter(([, value]) => value));
    for (const id of this.controls) if (byId(id).value !== (this.state[id] ?? "")) byId(id).value = this.state[id] ?? "";
    const address = `#${new URLSearchParams(this.state)}`;
    if (address !== (location.hash || "#")) history[isSmall ? "replaceState" : "pushState"](null, "", address);
    this.isTyping = false;
    this.draw(this.state);
  }
}
