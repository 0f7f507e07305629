// The charts over time. They share one range, which a drag on any of them narrows.
"use strict";

const RATE_SECONDS = 0.5;
const MARKS = {
  drift: { id: "drift", name: "drift detected", color: "--drift", stroke: "dotted" },
  restart: { id: "restart", name: "restart", color: "--quiet", stroke: "solid", width: 1 },
  change: { id: "change", name: "change of options", color: "--warning", stroke: "dashed", width: 1.5 },
  rollback: { id: "rollback", name: "rollback", color: "--bad", stroke: "solid", width: 1.5 },
};

const placed = (position) => (report ? position : new Date(1000 * position));
/** Plotly gives a date as local time, in text. */
const positionOf = (place) => (report ? place : new Date(`${place} 00:00`.split(" ", 2).join("T")) / 1000);
const onRange = (range) => choose({ range: range && range.map(positionOf) });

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

/** The points to draw and their axis. A dragged range holds until the history has moved past it. */
function timelineOf({ history, marks }) {
  const ends = [history[0]?.position, history.at(-1)?.position];
  const isZoomed = choices.range?.[1] > ends[0] && choices.range[0] < ends[1];
  const [from, to] = isZoomed ? choices.range : ends;
  const positions = history.map(({ position }) => position);
  const tickformat = to - from < 3600 ? "%H:%M:%S" : to - from < 86400 ? "%H:%M" : to - from < 30 * 86400 ? "%d %b %H:%M" : "%d %b %Y";
  const x = report ? { title: { text: "labelled events" }, hoverformat: ",d" } : { type: "date", tickformat };
  const found = { drift: positions.filter((_, index) => history[index].drifts > history[index - 1]?.drifts) };
  for (const { kind, time, labelled } of marks) (found[kind] ??= []).push(report ? labelled : time);
  const marked = Object.entries(found)
    .map(([kind, all]) => [MARKS[kind], all.filter((position) => position >= from && position <= to)])
    .filter(([look, shown]) => shown.length || look === MARKS.drift);
  const room = isZoomed ? 0 : (to - from) / 200;
  byId("unzoom").hidden = !isZoomed;
  return {
    places: positions.map(placed),
    x: to > from ? { ...x, range: [from - room, to + room].map(placed) } : x,
    /** A line also runs to the first point beyond each end. */
    isShown: (_, index) => (positions[index + 1] ?? to) >= from && (positions[index - 1] ?? from) <= to,
    looks: marked.map(([look]) => look),
    marks: (...left) => marked.filter(([look]) => !left.includes(look)).map(([look, at]) => uprights(look, at.map(placed))),
  };
}

/** An axis of ratios that spans all the given ones. */
function spanning(values) {
  if (!values.length) return PERCENT_AXIS;
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = 0.005 + (high - low) / 20;
  return { ...PERCENT_AXIS, range: [Math.max(low - room, -0.02), Math.min(high + room, 1.01)], tickformat: ".1~%" };
}

function chartHistory(view) {
  const { data, snapshot, models, baselines } = view;
  const { history } = data;
  const { places, x, isShown, looks, marks } = timelineOf(data);
  const isIdle = report && data.this_run?.events === 0;
  const narrow = { x: { ...x, nticks: 4 }, onRange, whenEmpty: isIdle ? "This run found nothing new" : "No data yet" };
  const amount = (chart, name, values, y = { hoverformat: ",.0f" }) => {
    const area = { ...line({ name, color: "--model-2" }, places, values), fill: "tozeroy", fillcolor: `${cssColor("--model-2")}1f` };
    plot(chart, [...marks(MARKS.drift), area], { ...narrow, y: { rangemode: "tozero", ...y } });
  };
  amount("throughput", "events a second", history.at(-1)?.events ? rates(history) : []);
  amount("lag", "records", history.map((point) => point.lag));
  amount("share", "predicted positive", history.map((point) => point.predicted_positive), { tickformat: ".3~p" });
  if (!snapshot) return;

  const figuresOf = ({ name }, figure) => history.map((point) => point.models[name]?.[figure] ?? null);
  const lines = (figure) => [...models, ...baselines].reverse().map((one) => line(one, places, figuresOf(one, figure)));
  const whenEmpty = snapshot.labelled ? "Not defined in this span" : "No data yet";
  for (const ratio of ["f1", "precision", "recall"]) {
    const shown = models.filter(({ id }) => !choices.hidden.includes(id));
    const figures = shown.flatMap((model) => figuresOf(model, ratio).filter(isShown)).filter((value) => value != null);
    const axes = { x: ratio === "f1" ? x : narrow.x, y: choices.zoom ? spanning(figures) : PERCENT_AXIS };
    plot(ratio, [...marks(), ...lines(ratio)], { ...axes, onRange, whenEmpty });
  }
  const steps = snapshot.labelled ? lines("learning_rate") : [];
  plot("learning_rate", [...marks(MARKS.drift), ...steps], { ...narrow, y: decades(steps.flatMap(({ y }) => y)), whenEmpty });
  legend("legend", [...models, ...baselines, ...looks]);
}
