// What the served model has learned: its strongest weights, and the curve of each strong number.
"use strict";

function showWeights(weights) {
  const largest = Math.max(...weights.map(({ weight }) => Math.abs(weight)));
  const rows = weights.map(({ feature, weight, label }) => {
    const share = Math.abs(weight) / largest || 0;
    const color = `var(${weight < 0 ? "--model-1" : "--model-0"})`;
    const look = { "--share": share, "--start": weight < 0 ? 1 - share : 1, "--color": color };
    return [featureOf(feature, label), element("div", { class: "bar", ...look }), weight.toPrecision(3)];
  });
  fill("weights", table([], rows, "No weights to show"));
}

const featureOf = (feature, label) => inline(named(feature), ...(label == null ? [] : [" → ", named(label)]));

/** The curves share one scale, so that a weak one looks weak. */
function chartLearnedCurves(curves) {
  const holder = byId("curves");
  while (holder.children.length < curves.length) {
    const id = `curve-${holder.children.length}`;
    holder.append(element("div", {}, element("h4", { id }), element("div", { class: "chart", id: `chart-${id}` })));
  }
  [...holder.children].forEach((card, index) => (card.hidden = index >= curves.length));
  const reach = 1.1 * Math.max(...curves.flatMap(({ effects }) => effects.map(Math.abs))) || 1;
  const y = { range: [-reach, reach], hoverformat: "+.2f", nticks: 5, title: { text: "log odds", standoff: 4, font: { size: 12 } }, zeroline: true, zerolinecolor: cssColor("--baseline") };
  curves.forEach(({ feature, label, values, effects }, index) => {
    fill(`curve-${index}`, featureOf(feature, label));
    const trace = line({ name: "effect", color: "--model-0" }, values, effects);
    plot(`curve-${index}`, [trace], { x: { nticks: 5, hoverformat: ",.4~r" }, y });
  });
}
