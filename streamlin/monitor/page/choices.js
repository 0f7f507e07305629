// What the reader has chosen. It lasts as long as the tab, so a reload keeps it.
"use strict";

const report = byId("report") && JSON.parse(byId("report").textContent);
const CHOICES_KEY = `streamlin ${location.pathname} ${report?.time ?? "live"}`;

const choices = {
  scope: report ? "life" : "window",
  span: "recent",
  model: null,
  zoom: false,
  /** The part of the charts' time axis that was dragged over. */
  range: null,
  /** The series that were clicked away in a legend. */
  hidden: [],
  ...withStorage((storage) => JSON.parse(storage.getItem(CHOICES_KEY))),
};

/** A report may be shown in a frame that has no storage. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

function choose(changes) {
  Object.assign(choices, changes);
  withStorage((storage) => storage.setItem(CHOICES_KEY, JSON.stringify(choices)));
  dispatchEvent(new CustomEvent("choice", { detail: changes }));
}

/** Fills a menu from pairs of value and text. Gives the chosen value, or else the first. */
function menu(id, options) {
  const chosen = options.find(([value]) => value === choices[id]) ?? options[0];
  fill(id, ...options.map(([value, text]) => element("option", { value }, text)));
  if (byId(id).value !== chosen[0]) byId(id).value = chosen[0];
  return chosen[0];
}

function legend(id, looks) {
  const button = (look) => {
    const state = { "data-series": look.id, "aria-pressed": !choices.hidden.includes(look.id) };
    return element("button", { title: "Hide or show", ...state }, key(look));
  };
  fill(id, ...looks.map(button));
}

addEventListener("click", ({ target }) => {
  const series = target.closest?.("[data-series]")?.dataset.series;
  if (!series) return;
  const others = choices.hidden.filter((id) => id !== series);
  choose({ hidden: choices.hidden.includes(series) ? others : [...others, series] });
  document.querySelector(`[data-series="${CSS.escape(series)}"]`).focus({ preventScroll: true });
});
for (const id of ["scope", "model"]) byId(id).addEventListener("change", () => choose({ [id]: byId(id).value }));
byId("span").value = choices.span;
byId("span").addEventListener("change", () => choose({ span: byId("span").value, range: null }));
byId("zoom").checked = choices.zoom;
byId("zoom").addEventListener("change", () => choose({ zoom: byId("zoom").checked }));
/** A finger that drags over a chart scrolls the page, so a touch screen zooms with these. */
const sliders = [byId("from"), byId("to")];
byId("sliders").addEventListener("change", () => {
  const [from, to] = sliders.map(({ value }) => Number(value));
  choose({ range: from < to ? [from, to] : null });
});
byId("unzoom").addEventListener("click", () => choose({ range: null }));
