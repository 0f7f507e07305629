// What the served model has learned: its strongest fields and weights, and the curve of each strong number.
"use strict";

/** In log odds. On a smaller scale, noise would look like a shape. */
const LEAST_REACH = 1;

function showWeights({ fields = [], weights = [] }) {
  fill("effects", barTable(fields.map(({ field, effect }) => [named(field), effect])));
  fill("weights", barTable(weights.map(({ feature, label, weight }) => [featureOf(feature, label), weight])));
}

/** Bars start in the middle if any amount is negative. */
function barTable(amounts) {
  const largest = Math.max(...amounts.map(([, amount]) => Math.abs(amount)));
  const zero = amounts.some(([, amount]) => amount < 0) ? 0.5 : 0;
  const rows = amounts.map(([name, amount]) => {
    const share = ((1 - zero) * amount) / largest || 0;
    const look = { "--share": Math.abs(share), "--start": zero + Math.min(share, 0), "--color": `var(--model-${amount < 0 ? 1 : 0})` };
    return [name, element("div", { class: "bar", ...look }), amount.toPrecision(3)];
  });
  return table([], rows, "None to show");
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
  const reach = 1.1 * Math.max(LEAST_REACH, ...curves.flatMap(({ effects }) => effects.map(Math.abs)));
  const y = { range: [-reach, reach], hoverformat: "+.2f", nticks: 5, title: { text: "log odds", standoff: 4, font: { size: 12 } }, zeroline: true, zerolinecolor: cssColor("--baseline") };
  curves.forEach(({ feature, label, values, effects }, index) => {
    fill(`curve-${index}`, featureOf(feature, label));
    const trace = line({ name: "effect", color: "--model-0" }, values, effects);
    plot(`curve-${index}`, [trace], { x: { nticks: 5, hoverformat: ",.4~r" }, y });
  });
}
