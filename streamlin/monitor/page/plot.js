// Draws charts with Plotly, when they are needed. Legends and titles that hold names are plain HTML.
"use strict";

const DASHES = { solid: "solid", dashed: "6px,4px", dotted: "2px,3px" };
const PERCENT_AXIS = { range: [-0.02, 1.03], tickformat: ".0%", hoverformat: ".1%" };
const GUIDE = { name: "", color: "--baseline", stroke: "dotted" };

const cssColor = (name) => getComputedStyle(document.body).getPropertyValue(name);
/** Plotly reads names as markup. */
const asText = (name) => name.replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`);

// Drawing is most of what the page costs, so a chart waits until it is in view.
const drawings = new Map();
const outdated = new Set();
const inView = new Set();
const viewport = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) inView[isIntersecting ? "add" : "delete"](target);
  draw(inView);
}, { rootMargin: "100px" });
const resizing = new ResizeObserver(() => draw(report ? drawings.keys() : inView));

function draw(charts) {
  for (const chart of charts) {
    const isResized = chart.layout?.width !== chart.clientWidth;
    if (chart.clientWidth && (outdated.delete(chart) || isResized)) drawings.get(chart)?.();
  }
}

/** With `onRange`, a drag picks a part of the x axis, and a double click gives null. */
function plot(name, traces, { x = {}, y = {}, hovermode = "x unified", whenEmpty = "No data yet", onRange }) {
  const chart = byId(`chart-${name}`);
  if (!traces.some((trace) => trace.hoverinfo !== "skip" && trace.y.some((value) => value != null))) {
    chart.dataset.empty = whenEmpty;
    drawings.delete(chart);
    return;
  }
  delete chart.dataset.empty;
  // A finger that drags should scroll the page.
  const zooms = Boolean(onRange) && !matchMedia("(pointer: coarse)").matches;
  const axis = { gridcolor: cssColor("--line"), zeroline: false, fixedrange: true, ticklabelstandoff: 4 };
  const layout = () => structuredClone({
    width: chart.clientWidth,
    height: chart.clientHeight,
    margin: { l: 52, r: 20, t: 10, b: 26 + (x.title ? 20 : 0) + (x.tickformat?.includes("\n") ? 14 : 0) },
    font: { color: cssColor("--quiet"), family: getComputedStyle(document.body).fontFamily, size: 12 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    hoverlabel: { namelength: -1, bgcolor: cssColor("--card"), font: { color: cssColor("--text") } },
    showlegend: false,
    hovermode,
    dragmode: zooms && "zoom",
    xaxis: { ...axis, showgrid: false, tickangle: 0, fixedrange: !zooms, ...x, title: { ...x.title, font: { size: 12 } } },
    yaxis: { ...axis, ...y },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  });
  const config = { displayModeBar: false, doubleClick: false, showTips: false, showAxisDragHandles: false };
  drawings.set(chart, () => {
    const isNew = !chart.layout;
    Plotly.react(chart, traces, layout(), config);
    if (!isNew || !onRange) return;
    chart.on("plotly_relayout", (change) => "xaxis.range[0]" in change && onRange(chart.layout.xaxis.range));
    chart.on("plotly_doubleclick", () => onRange(null));
  });
  outdated.add(chart);
  viewport.observe(chart);
  resizing.observe(chart);
}

function line({ id, name, color, stroke = "solid", width = stroke === "solid" ? 2 : 1.25 }, x, y) {
  return {
    name: asText(name),
    x,
    y,
    visible: !choices.hidden.includes(id),
    mode: y.filter((value) => value != null).length > 1 ? "lines" : "markers",
    line: { color: cssColor(color), dash: DASHES[stroke], width },
  };
}

/** Upright lines across a chart. One trace is far cheaper than a shape for each. */
function uprights(look, positions) {
  const x = positions.flatMap((position) => [position, position, null]);
  return { ...line(look, x, positions.flatMap(() => [0, 1, null])), yaxis: "y2", hoverinfo: "skip" };
}

/** A histogram whose bars are `step` apart. */
function bars(name, x, counts, hovertext, step) {
  const y = counts.map((count) => count || null);
  return { type: "bar", name, x, y, width: 0.9 * step, hovertext, hoverinfo: "text", marker: { color: cssColor("--model-0") } };
}

/** A logarithmic axis of whole powers of ten. Left alone, Plotly crowds it with every multiple. */
function decades(values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const low = Math.floor(Math.min(...powers, 0) - 0.01);
  const high = Math.ceil(Math.max(...powers, low) + 0.01);
  const dtick = Math.ceil((high - low) / 4);
  return { type: "log", range: [low - 0.04, high + 0.04], dtick, tickformat: high > 4 ? "~s" : ",.4~r", hoverformat: ".3g" };
}
