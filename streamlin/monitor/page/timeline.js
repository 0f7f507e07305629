// The charts over time. They share one range, which a drag on any of them narrows.
"use strict";

const RATE_SECONDS = 0.5;
const PHONE_PIXELS = 560;
/** A live process samples evenly, so a step this many times the usual one is a time when it was down. */
const DOWNTIME_STEPS = 5;
const MARKS = {
  drift: { id: "drift", name: "drift detected", color: "--drift", stroke: "dotted" },
  field: { id: "field", name: "field changed", color: "--model-3", stroke: "dashed", width: 1.5 },
  restart: { id: "restart", name: "restart", color: "--quiet", stroke: "solid", width: 1 },
  change: { id: "change", name: "change of options", color: "--warning", stroke: "dashed", width: 1.5 },
  rollback: { id: "rollback", name: "rollback", color: "--bad", stroke: "solid", width: 1.5 },
};

/** Plotly gives a date back as text with no zone. */
const parsed = (text, zone) => new Date(`${text} 00:00`.split(" ", 2).join("T") + zone) / 1000;
/** Each has the `figure` of a point that it shows, and turns one into Plotly's value, back, and into words. */
const AXES = {
  clock: { figure: "time", toPlot: (at) => new Date(1000 * at), fromPlot: (text) => parsed(text, ""), words: moment },
  dates: { figure: "stream_time", title: "the stream's time, UTC", toPlot: utc, fromPlot: (text) => parsed(text, "Z"), words: utcMinute },
  times: { figure: "stream_time", title: "the stream's time", toPlot: Number, fromPlot: Number, words: (at) => `time ${whole(at)}` },
  labels: { figure: "labelled", title: "labelled events", toPlot: Number, fromPlot: Number, words: (at) => `label ${whole(at)}` },
};

/** The history that is charted, its axis, and what happened where on that axis, oldest first. */
function timelineOf(data) {
  const all = data.spans?.[choices.span] ?? data.history;
  const timed = all.filter((point) => point.stream_time);
  const end = timed.at(-1)?.stream_time;
  const axis = !report ? AXES.clock : end > timed[0]?.stream_time && !data.coverage?.shuffled ? AXES[end > FIRST_DATE ? "dates" : "times"] : AXES.labels;
  const history = axis.figure === "stream_time" ? timed : all;
  const reaching = (figure, count) => (history[0]?.[figure] > count ? null : history.find((point) => point[figure] >= count)?.[axis.figure]);
  const placeOf = (time, figure, count) => (axis.figure === "stream_time" && time ? time : figure === axis.figure ? count : reaching(figure, count));
  // A snapshot dates only the latest drifts, and not by the wall clock.
  const rises = history.filter((point, index) => point.drifts > history[index - 1]?.drifts).map((point) => point[axis.figure]);
  const dated = report ? data.snapshot.drift_marks.map(({ time, labelled }) => placeOf(time, "labelled", labelled)) : [];
  const drifts = dated.length === data.snapshot?.drifts ? dated : rises;
  const marks = [
    ...data.marks.map((mark) => ({ ...mark, at: report ? reaching("labelled", mark.labelled) ?? history[0]?.[axis.figure] : mark.time })),
    ...drifts.map((at) => ({ kind: "drift", text: "Errors have risen", at })),
    ...(data.snapshot?.fields ?? []).map((one) => ({ kind: "field", text: `${one.field}: ${one.problem}`, at: placeOf(one.at_time, "events", one.at_event) })),
  ];
  return { axis, history, marks: marks.filter(({ at }) => at != null).sort((a, b) => a.at - b.at) };
}

/** A point with no figures breaks the lines wherever the process was down. */
function withGaps({ history, marks }) {
  const steps = history.slice(1).map((point, index) => point.time - history[index].time);
  const usual = [...steps].sort((a, b) => a - b)[steps.length >> 1];
  const restarts = marks.filter(({ kind }) => kind === "restart");
  return history.flatMap((point, index) => {
    const wasDown = steps[index] > DOWNTIME_STEPS * usual || restarts.some(({ at }) => at > point.time && at <= point.time + steps[index]);
    return wasDown ? [point, { time: point.time + steps[index] / 2, models: {} }] : [point];
  });
}

/** A restored state may hold fewer events than the process before had read. */
function rateBetween(from, to) {
  return to?.time > from?.time && to.events >= from.events ? (to.events - from.events) / (to.time - from.time) : null;
}

/** Events a second at each point. A report's points can be too close in time to give a steady rate. */
function rates(history) {
  let from = 0;
  return history.map((point) => {
    while (history[from + 1]?.time < point.time - RATE_SECONDS) from += 1;
    return rateBetween(history[from], point);
  });
}

/** The part of the axis that is in view. A chosen range holds until the history has moved past it. */
function rangeOf(axis, positions) {
  const [first, last] = [positions[0], positions.at(-1)];
  const isZoomed = choices.range?.[1] > first && choices.range[0] < last;
  const [from, to] = isZoomed ? choices.range : [first, last];
  byId("unzoom").hidden = !isZoomed;
  [from, to].forEach((value, end) => Object.assign(sliders[end], { min: first, max: last, value }));
  const room = isZoomed ? 0 : (to - from) / 200;
  // Plotly writes a second line only where it changes, so the labels fit a narrow chart.
  const tickformat = to - from < 3600 ? "%H:%M:%S" : to - from < 7 * 86400 ? "%H:%M\n%d %b" : "%d %b\n%Y";
  const kind = axis.toPlot === Number ? { hoverformat: ",d" } : { type: "date", tickformat, hoverformat: "%d %b %Y %H:%M:%S" };
  const x = { ...kind, ...(axis.title && { title: { text: axis.title } }), ...(to > from && { range: [from - room, to + room].map(axis.toPlot) }) };
  return { from, to, x };
}

/** An axis of ratios that spans all the given ones. */
function spanning(values) {
  if (!values.length) return PERCENT_AXIS;
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = 0.005 + (high - low) / 20;
  return { ...PERCENT_AXIS, range: [Math.max(low - room, -0.02), Math.min(high + room, 1.01)], tickformat: ".1~%" };
}

function chartHistory({ data, timeline, snapshot, models, compared, baselines }) {
  const { axis } = timeline;
  const history = report ? timeline.history : withGaps(timeline);
  const positions = history.map((point) => point[axis.figure]);
  const places = positions.map(axis.toPlot);
  const { from, to, x } = rangeOf(axis, positions);
  /** A line also runs to the first point beyond each end. */
  const isShown = (_, index) => (positions[index + 1] ?? to) >= from && (positions[index - 1] ?? from) <= to;
  const placesOf = ({ id }) => timeline.marks.filter(({ kind, at }) => kind === id && at >= from && at <= to).map(({ at }) => axis.toPlot(at));
  const looks = Object.values(MARKS).filter((look) => placesOf(look).length);
  const marks = (left) => looks.filter((look) => look !== left).map((look) => uprights(look, placesOf(look)));
  const onRange = (range) => choose({ range: range && range.map(axis.fromPlot) });
  const isIdle = report && data.this_run?.events === 0;
  const narrow = { x: { ...x, nticks: 4 }, onRange, whenEmpty: isIdle ? "This run found nothing new" : "No data yet" };
  const amount = (chart, name, values, y = { hoverformat: ",.0f" }) => {
    plot(chart, [...marks(MARKS.drift), line({ name, color: "--model-2" }, places, values)], { ...narrow, y: { rangemode: "tozero", ...y } });
  };
  amount("throughput", "events a second", history.at(-1)?.events ? rates(history) : []);
  amount("lag", "records", history.map((point) => point.lag));
  amount("share", "predicted positive", history.map((point) => point.predicted_positive), { tickformat: ".3~p" });
  if (!snapshot) return;

  const figuresOf = ({ name }, figure) => history.map((point) => point.models[name]?.[figure] ?? null);
  const lines = (figure) => [...models, ...compared, ...baselines].reverse().map((one) => line(one, places, figuresOf(one, figure)));
  const whenEmpty = snapshot.labelled ? "Not defined in this span" : "No data yet";
  for (const ratio of ["f1", "precision", "recall"]) {
    const shown = [...models, ...compared].filter(({ id }) => !choices.hidden.includes(id));
    const figures = shown.flatMap((model) => figuresOf(model, ratio).filter(isShown)).filter((value) => value != null);
    const axes = { x: ratio === "f1" && innerWidth > PHONE_PIXELS ? x : narrow.x, y: choices.zoom ? spanning(figures) : PERCENT_AXIS };
    plot(ratio, [...marks(), ...lines(ratio)], { ...axes, onRange, whenEmpty });
  }
  const steps = snapshot.labelled ? lines("learning_rate") : [];
  plot("learning_rate", [...marks(MARKS.drift), ...steps], { ...narrow, y: decades(steps.flatMap(({ y }) => y)), whenEmpty });
  legend("legend", [...models, ...compared, ...baselines, ...looks]);
}
