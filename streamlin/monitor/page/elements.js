// Builds the page's elements. Names are users' data, so they only ever become text nodes.
"use strict";

const byId = (id) => document.getElementById(id);

/** An element. Properties that start with `--` are CSS variables. */
function element(tag, properties, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const inline = (...children) => element("span", {}, ...children);
const small = (...children) => element("small", {}, ...children);
const badge = (text) => element("span", { class: "badge" }, text);
const listed = (items, separator = ", ") => items.flatMap((item, index) => (index ? [separator, item] : [item]));

/** Users' text, set apart so that a right-to-left script cannot reorder what stands around it. */
const named = (text) => element("bdi", {}, text);

/** Unchanged content stays in place, so that a selection, the focus or an open menu survives. */
function fill(id, ...children) {
  const target = byId(id);
  const wanted = target.cloneNode();
  wanted.append(...children);
  if (!target.isEqualNode(wanted)) target.replaceChildren(...wanted.childNodes);
}

/** The first cell of each row names it. Each other cell knows its heading, for a narrow screen. */
function table(headings, rows, whenEmpty) {
  if (!rows.length) return element("div", { class: "empty" }, whenEmpty);
  const heading = (content) => element("th", {}, content);
  const cell = (content, index) => element("td", { "data-heading": headings[index + 1] ?? "" }, content);
  const row = ([first, ...rest]) => element("tr", {}, heading(first), ...rest.map(cell));
  const head = element("thead", {}, element("tr", {}, ...headings.map(heading)));
  return element("table", {}, head, element("tbody", {}, ...rows.map(row)));
}

function tile(id, title, value, ...notes) {
  const lines = notes.filter(Boolean).map((note) => small(note));
  return element("div", {}, inline(title), element("strong", { id }, value), ...lines);
}

/** A name beside a sample of its line. */
function key({ name, color, stroke = "solid" }) {
  return element("span", { class: "key", "--color": `var(${color})`, "--stroke": stroke }, named(name));
}
