"use strict";
// What every page uses.

const data = JSON.parse(document.getElementById("data").textContent);
const text = (index) => (index === undefined ? "" : data.strings[index]);
const grouped = (count) => count.toLocaleString("en");
const byId = (id) => document.getElementById(id);

// Strings become text nodes, so nothing in the data can become markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// A list of the facts that are not empty.
function definitions(facts) {
  const known = Object.entries(facts).filter(([, fact]) => fact);
  return element("dl", "", ...known.flatMap(([name, fact]) => [element("dt", "", name), element("dd", "", fact)]));
}
