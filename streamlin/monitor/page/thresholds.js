// What other thresholds would give, and how true the probabilities are. For a binary task.
"use strict";

const CURVE_LOOKS = [
  { id: "precision", name: "precision", color: "--model-2" },
  { id: "recall", name: "recall", color: "--model-3" },
];
/** Below this, a threshold is lost at the edge of an even axis. */
const SMALL_THRESHOLD = 0.15;
/** The share of positives in fewer events is mere chance. */
const FEWEST_IN_A_DOT = 10;

function thresholdInEffect({ threshold, threshold_rule: rule }) {
  return `The threshold in effect is ${threeFigures(threshold)}${rule ? `, following ${rule}` : ""}.`;
}

function showThresholds({ data, served }) {
  const { curves } = data;
  const { threshold } = served.figures;
  const behind = `, judging by the latest ${counted(curves.labelled, "labelled event")}, ${whole(curves.positives)} of them positive`;
  fill("threshold-note", `${curves.positives ? behind : ""}. ${thresholdInEffect(served.figures)}`);
  const rows = Object.entries(curves.choices).map(([goal, choice]) => [
    element("code", {}, goal),
    element("b", {}, threeFigures(choice.threshold)),
    ...["precision", "recall", "f1"].map((ratio) => withInterval(data, { ...choice, positives: curves.positives }, ratio)),
  ]);
  const found = `there are ${whole(curves.positives)} and ${whole(curves.labelled - curves.positives)}`;
  const none = data.snapshot.labelled ? "Waits for the labels of events that came after learning began" : "No labels yet";
  const whenEmpty = curves.labelled ? `Needs ${data.fewest_of_each_label} positive and ${data.fewest_of_each_label} negative labels: ${found}` : none;
  fill("thresholds", table(["Goal", "Threshold", "Precision", "Recall", "F1"], rows, whenEmpty));

  const isSmall = Math.min(threshold, curves.choices["best-f1"]?.threshold ?? 1) < SMALL_THRESHOLD;
  const axis = isSmall ? { type: "log", range: [-3, 0], dtick: 1, tickformat: "~r" } : { range: [-0.02, 1.02] };
  // Among the last few events that are flagged, precision is mere chance.
  const shown = curves.thresholds.filter((_, index) => curves.recall[index] * curves.positives > data.fewest_of_each_label - 1);
  const lines = rows.length ? CURVE_LOOKS.map((look) => line(look, shown, curves[look.name].slice(0, shown.length))) : [];
  legend("threshold-legend", CURVE_LOOKS);
  plot("threshold", [uprights(GUIDE, [threshold]), ...lines], {
    x: { ...axis, hoverformat: ".3r", title: { text: "threshold" } },
    y: PERCENT_AXIS,
    whenEmpty,
  });
  chartCalibration(curves);
}

function chartCalibration(curves) {
  const most = Math.max(...curves.counts);
  const isTelling = (_, index) => curves.counts[index] >= Math.min(FEWEST_IN_A_DOT, most);
  const [predicted, observed, counts] = [curves.predicted, curves.observed, curves.counts].map((list) => list.filter(isTelling));
  const found = {
    ...line({ name: "positives", color: "--model-0" }, predicted, observed),
    mode: "lines+markers",
    marker: { size: counts.map((count) => 5 + 11 * Math.sqrt(count / most)), opacity: 1 },
    customdata: counts,
    hovertemplate: "%{y} of %{customdata:,.0f} events were positive<extra></extra>",
    cliponaxis: false,
  };
  const diagonal = { ...line(GUIDE, [0, 1], [0, 1]), hoverinfo: "skip" };
  const x = { range: [-0.02, 1.02], hoverformat: ".2f", title: { text: "predicted probability" } };
  plot("calibration", [diagonal, found], { x, y: PERCENT_AXIS, hovermode: "x" });
}
