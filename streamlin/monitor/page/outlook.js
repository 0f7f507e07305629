// What is known before labels come: the served model's answers, estimates from them, and changed fields.
"use strict";

/** A replica has no scope to choose: it shows the latest events that it has answered. */
function showOutlook({ scope = "window", served, data }) {
  const figures = served?.figures ?? data.answered.models[data.answered.served];
  const [outlook, measured] = scope === "window" ? [figures.outlook, figures.window] : [figures.lifetime_outlook, figures.lifetime];
  const { threshold } = figures;
  fill("outlook-note", `From ${scope === "window" ? "the last" : "all"} ${counted(outlook.events, "event")}, labelled or not.`);
  fill("share-note", element("b", { id: "share" }, percent(outlook.predicted_positive)), ` of them. ${thresholdInEffect(figures)}`);
  const rows = Object.entries(RATIO_TITLES).map(([ratio, title]) => {
    return [title, percent(outlook.estimated[ratio]), percent(measured[ratio])];
  });
  const hasEstimates = outlook.estimated.accuracy != null;
  const whenEmpty = outlook.events ? "None: the model has learned nothing yet, or its probabilities are not meant to be right" : "No data yet";
  fill("estimates", table(["", "Estimated", "Measured"], hasEstimates ? rows : [], whenEmpty));

  const counts = outlook.histogram;
  const step = 1 / counts.length;
  const notes = counts.map((count, index) => {
    return `${(index * step).toFixed(2)} to ${((index + 1) * step).toFixed(2)}: ${counted(count, "event")}`;
  });
  const histogram = bars("events", counts.map((_, index) => (index + 0.5) * step), counts, notes, step);
  const y = decades(counts);
  plot("histogram", [histogram, uprights(GUIDE, threshold == null ? [] : [threshold])], {
    x: { range: [-0.02, 1.02], title: { text: "predicted probability" } },
    y: { ...y, range: [-0.3, y.range[1]], tick0: 0 },
    hovermode: "x",
  });
}

function showFields({ snapshot, answered }) {
  const row = (source) => ({ field, problem, detail, at_event: event, at_time: time, is_learned: isLearned }) => [
    inline(named(field), ...[problem, source, isLearned && "now normal"].filter(Boolean).map(badge)),
    element("div", { class: "words" }, named(detail)),
    when(time, "event", event),
  ];
  const rows = [...(snapshot?.fields ?? []).map(row()), ...(answered?.fields ?? []).map(row(snapshot && "in /predict"))];
  fill("fields", table(["Field", "What changed", "Since about"], rows));
}
