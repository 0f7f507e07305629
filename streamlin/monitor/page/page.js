// Fetches the data, or finds it inside a report, and shows it on the screen or on paper.
"use strict";

const REFRESH_SECONDS = 2;
const TIMEOUT_SECONDS = 10;
const DRAWING_TIME_SHARE = 0.015;
const MAX_DRAWING_GAP_SECONDS = 7;

let latest = report;
let drawingDue = 0;
let isDragging = false;

function render() {
  if (!latest) return;
  const view = viewOf(latest);
  const { snapshot } = view;
  const answered = latest.snapshot ?? latest.answered;
  const present = {
    learner: snapshot,
    answers: answered,
    binary: answered && !answered.multiclass,
    multiclass: answered?.multiclass,
    segments: latest.segment_order?.length,
    curves: latest.learned_curves?.length,
    fields: latest.snapshot?.fields.length || latest.answered?.fields.length,
    thresholds: latest.curves,
    joins: snapshot && sum(Object.entries(snapshot.join.outcomes).map(([name, count]) => (name in NOT_LEARNED ? 0 : count))),
    untimed: latest.role === "replay" && snapshot?.time == null,
    pieces: latest.weights?.some(({ feature }) => /:\*.+\*$/.test(feature)),
    marks: view.timeline.marks.length,
    entities: snapshot?.entities,
    kafka: latest.lag.length,
    live: !report,
    report,
  };
  for (const part of document.querySelectorAll("[data-needs]")) part.hidden = !present[part.dataset.needs];
  document.body.classList.toggle("multiclass", Boolean(present.multiclass));
  document.querySelector("main").hidden = false;
  fill("role", latest.role);
  showFindings(view);
  showStream(view);
  chartHistory(view);
  if (answered) {
    showOutlook(view);
    showFields(latest);
  }
  if (snapshot) {
    fill("served", named(view.served.name));
    fill("version", String(latest.model_version));
    showQuality(view);
    showMistakes(view);
    showWeights(latest);
    chartLearnedCurves(latest.learned_curves ?? []);
    if (present.joins) showDelays(snapshot.join, latest.delay_bounds);
    if (present.thresholds) showThresholds(view);
  }
}

function redraw() {
  render();
  draw(report || document.documentElement.matches(".printing") ? drawings.keys() : inView);
}

/** The browser may share a slow machine with the learner. There, charts trail the figures a little. */
function drawIfDue() {
  const started = performance.now();
  if (isDragging || (started < drawingDue && !latest?.coverage?.ending)) return;
  draw(document.documentElement.matches(".printing") ? drawings.keys() : inView);
  drawingDue = started + Math.min((performance.now() - started) / DRAWING_TIME_SHARE, 1000 * MAX_DRAWING_GAP_SECONDS);
}

async function refresh() {
  let refusal = null;
  try {
    // Built from the origin, since fetch refuses an address that still holds a password.
    const url = new URL(`data.json?span=${choices.span}`, location.origin + location.pathname);
    const headers = { "X-Requested-With": "fetch" };
    const response = await fetch(url, { headers, signal: AbortSignal.timeout(1000 * TIMEOUT_SECONDS) });
    if (response.ok) {
      latest = await response.json();
    } else {
      const error = await response.json().then((body) => body.error, () => response.statusText);
      refusal = { status: response.status, error };
    }
  } catch {
    return showState(stateWithout(null, latest));
  }
  if (refusal) return showState(stateWithout(refusal, latest));
  showState(stateOf(latest));
  render();
}

/** A tab in the background rests, unless it might miss the end of a replay. */
async function keepRefreshing() {
  try {
    if (!document.hidden || (latest?.coverage && !latest.coverage.ending)) await refresh();
    if (!document.hidden) drawIfDue();
  } finally {
    setTimeout(keepRefreshing, 1000 * REFRESH_SECONDS);
  }
}

/** Paper is laid out only after scripts have run, so the page takes its width and colours first. */
function setPrinting(isPrinting) {
  document.documentElement.classList.toggle("printing", isPrinting);
  redraw();
}

addEventListener("choice", ({ detail }) => ("span" in detail && !latest?.spans ? refresh().then(redraw) : redraw()));
addEventListener("pointerdown", ({ target }) => (isDragging = Boolean(target.closest?.(".chart"))), true);
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (isDragging = false), true);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", ({ matches }) => setPrinting(matches));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
if (report) {
  showState(stateOf(report));
  redraw();
} else {
  keepRefreshing();
}
