// How well the models predict: the tiles, and the tables of models and segments.
"use strict";

const OLD_LABEL_SECONDS = 60;
const WIDE_INTERVAL = 0.2;
const SCORE_COLUMNS = [
  ...Object.entries(RATIO_TITLES).map(([name, title]) => ({ name, title, format: percent })),
  { name: "log_loss", title: "Log loss", format: decimal, sign: -1 },
  { name: "roc_auc", title: "ROC AUC", format: decimal, isBinary: true },
  { name: "average_precision", title: "Avg. precision", format: decimal, isBinary: true },
];

function showQuality(view) {
  fill("window", ...whatIsScored(view));
  fill("quality-tiles", ...Object.keys(RATIO_TITLES).map((ratio) => qualityTile(view, ratio)));
  showModels(view);
  showSegments(view);
}

function whatIsScored({ data, scope, snapshot, served }) {
  const { labelled, positives } = served.scores;
  const lasting = scope === "window" && data.window_duration ? ` of the last ${data.window_duration}` : "";
  const which = lasting ? "the" : labelled < snapshot.labelled ? "the last" : "all";
  const events = `${which} ${counted(labelled, "labelled event")}${lasting}${scope === "run" ? " of this run" : ""}`;
  const ofThem = snapshot.multiclass ? "" : `, ${whole(positives)} of them positive`;
  const parts = [labelled ? `Figures cover ${events}${ofThem}.` : `There are no labelled events${lasting || " yet"}.`];
  if (!labelled && snapshot.pending) parts.push(` Waiting for a label: ${counted(snapshot.pending, "event")}.`);
  if (snapshot.multiclass) parts.push(" Precision, recall and F1 are averaged over the classes.");
  else parts.push(" The positive class is ", element("b", {}, named(data.positive)), ".");
  if (![null, 0.5].includes(served.figures.threshold)) parts.push(` ${thresholdInEffect(served.figures)}`);
  const { untrained } = served.figures;
  if (untrained > Math.max(snapshot.labelled - labelled, labelled / 10, 1)) {
    parts.push(` The first ${whole(untrained)} labelled events were predicted before any label had been learned, which lowers the early scores.`);
  }
  if (snapshot.label_age_seconds > OLD_LABEL_SECONDS) {
    parts.push(` The latest label is ${duration(snapshot.label_age_seconds)} old.`);
  }
  return parts;
}

/** Precision can rest on a few events, however many positives there are. */
function intervalOf(data, scores, ratio) {
  const range = scores.intervals[ratio];
  return range && (scores.positives < data.few_positives || range[1] - range[0] > WIDE_INTERVAL) && range;
}

function withInterval(data, scores, ratio) {
  const range = intervalOf(data, scores, ratio);
  return inline(percent(scores[ratio]), range ? element("small", { class: "range" }, ` (${interval(range)})`) : "");
}

function qualityTile(view, ratio) {
  const { data, served, compared, baselines } = view;
  const { scores, figures } = served;
  // A baseline that calls every event positive has a perfect recall, which says nothing.
  const rivals = ratio === "recall" ? [] : baselines.map((baseline) => baseline.scores[ratio]).filter((score) => score != null);
  const range = intervalOf(data, scores, ratio);
  const lacksLabels = !scores.labelled || data.notices.some(({ kind }) => ["labels_stopped", "one_sided"].includes(kind));
  const estimate = lacksLabels ? figures.outlook?.estimated[ratio] : null;
  return tile(
    ratio,
    inline(`${RATIO_TITLES[ratio]} `, small(named(served.name))),
    percent(scores[ratio]),
    evidenceFor(view, ratio),
    range && `likely ${interval(range)}`,
    estimate != null && `estimated now ${percent(estimate)}`,
    ...compared.map((one) => inline(named(one.name), ` ${percent(one.scores[ratio])}`)),
    rivals.length && `best baseline ${percent(Math.max(...rivals))}`,
  );
}

/** The counts that a figure stands on, or why it has none. */
function evidenceFor({ snapshot, served: { scores } }, ratio) {
  const { labelled, positives, tp, fp } = scores;
  if (!labelled) return "no labels to score";
  if (snapshot.voids_bias && scores[ratio] == null) return "unknown, as events were voided";
  if (ratio === "accuracy") return `${whole(scores.accuracy * labelled)} of ${counted(labelled, "event")}`;
  if (snapshot.multiclass) {
    const scored = Object.values(scores.classes).filter(({ f1 }) => f1 != null).length;
    return `over ${whole(scored)} of ${counted(snapshot.classes.length, "class", "classes")}`;
  }
  if (ratio === "precision") return tp + fp ? `${whole(tp)} of ${whole(tp + fp)} predicted positive` : "none predicted positive";
  if (!positives) return "no positive label";
  return `${ratio === "recall" ? `${whole(tp)} of` : "from"} ${counted(positives, "positive")}`;
}

const columnsOf = ({ multiclass }) => SCORE_COLUMNS.filter(({ isBinary }) => !(isBinary && multiclass));

/** Only models that were scored on the same events can be ranked. */
function showModels({ data, scope, snapshot, served, models, compared, baselines }) {
  const all = [...models, ...compared, ...baselines];
  const labelled = Math.max(...all.map(({ scores }) => scores.labelled));
  const ranked = [...models, ...compared].filter(({ scores }) => scores.labelled === labelled && scores.f1 != null);
  const isTop = (model, { name, sign = 1 }) => {
    const rivals = ranked.map(({ scores }) => scores[name]).filter((score) => score != null);
    const leads = rivals.map((score) => sign * (model.scores[name] - score));
    return ranked.includes(model) && model.scores[name] != null && Math.min(...leads) >= 0 && Math.max(...leads) > 0;
  };
  const columns = columnsOf(snapshot);
  const row = (model) => {
    const { scores, figures } = model;
    const badges = [
      models.length > 1 && model === served && "served",
      compared.includes(model) && "--compare",
      ranked.length > 1 && ranked.includes(model) && model.name === data.best[scope] && "best",
      models.includes(model) && figures.lifetime.labelled < snapshot.labelled && "joined later",
    ];
    const partial = scores.labelled < labelled ? [element("br", {}), small(`only ${compared.includes(model) ? "" : "the last "}${whole(scores.labelled)} events`)] : [];
    const cells = columns.map((column) => element(isTop(model, column) ? "b" : "span", {}, column.format(scores[column.name])));
    const other = scope === "window" ? figures.lifetime : figures.window;
    return [inline(key(model), ...badges.filter(Boolean).map(badge), ...partial), ...cells, percent(other.f1)];
  };
  const headings = ["Model", ...columns.map(({ title }) => title), scope === "window" ? "Lifetime F1" : "Window F1"];
  fill("models", table(headings, all.map(row)));
  const reasons = new Set(all.flatMap(({ scores }) => columns.filter(({ name }) => scores[name] == null).map(({ name }) => whyUndefined(snapshot, scores, name))));
  fill("undefined", reasons.size ? `A dash is undefined: ${[...reasons].join("; ")}.` : "");
}

function whyUndefined({ voids_bias: isBiased }, { labelled, log_loss: loss }, score) {
  if (!labelled) return "no label has been scored";
  if (isBiased && score !== "log_loss") return "voided events leave it unknown";
  if (score === "precision") return "precision, where nothing was predicted positive";
  if (score in RATIO_TITLES) return "recall and F1, where no label is positive";
  return loss == null ? "a baseline or a plain decision gives no probabilities" : "ranking needs both positive and negative labels";
}

function showSegments({ data, snapshot, scoresOf }) {
  const positives = (content) => (snapshot.multiclass ? [] : [content]);
  const tables = data.segment_order.map(([field, values]) => {
    const rows = values.filter((value) => snapshot.segments[field]?.[value]).map((value) => {
      const segment = snapshot.segments[field][value];
      const scores = scoresOf(segment);
      const cells = Object.keys(RATIO_TITLES).map((ratio) => withInterval(data, scores, ratio));
      return [inline(named(value), segment.fall ? badge("fell") : ""), segmentHistory(segment), ...cells, whole(scores.labelled), ...positives(whole(scores.positives))];
    });
    const headings = [named(field), "F1 over time", ...Object.values(RATIO_TITLES), "Labelled", ...positives("Positives")];
    return table(headings, rows, inline("No labelled event has a value of ", named(field), " yet"));
  });
  fill("segments", ...tables);
}

/** A bar for each period. Those of a fall are red, and the words below say when it began. */
function segmentHistory({ history, fall }) {
  const start = ({ time, labelled_before: labelled }) => when(time, "label", labelled);
  const bars = history.map((period, index) => {
    const title = `From ${start(period)}: F1 ${percent(period.f1)} on ${counted(period.labelled, "event")}`;
    const hasFallen = fall && index >= fall.first && index <= fall.last;
    return element("i", { title, "--share": period.f1 ?? -1, "--color": `var(${hasFallen ? "--bad" : "--model-0"})` });
  });
  const words = fall ? small(`${percent(fall.f1_before)} to ${percent(fall.f1)}, from ${start(history[fall.first])}`) : "";
  return element("div", { class: "words" }, element("div", { class: "periods" }, ...bars), words);
}
