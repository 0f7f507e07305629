// What a reader must know before trusting the figures: what they cover, and what is amiss.
"use strict";

const SHOWN_FILES = 5;

/** The same sentences as in the log and the summary: the page judges nothing itself. */
function showFindings(view) {
  const { notices, coverage } = view.data;
  const warnings = notices.filter(({ severity }) => severity !== "hint").length;
  const others = notices.filter(({ text }) => text !== byId("notice").textContent);
  fill("findings", ...others.map(({ severity, text }) => element("li", { class: severity }, text)));
  fill("warnings", warnings ? counted(warnings, "warning") : "");
  fill("coverage", ...(coverage && view.snapshot ? coverageOf(view) : []));
}

function coverageOf({ data: { coverage, snapshot, this_run: run }, timeline: { axis, history } }) {
  const { files, shuffled, passes } = coverage;
  const more = files.length > SHOWN_FILES ? ` and ${counted(files.length - SHOWN_FILES, "more file")}` : "";
  const parts = ["Input: ", ...listed(files.slice(0, SHOWN_FILES).map(named)), `${more}${shuffled ? ", shuffled" : ""}.`];
  if (axis === AXES.dates) parts.push(` It runs from ${utcMinute(history[0].stream_time)} to ${utcMinute(history.at(-1).stream_time)}.`);
  if (run) {
    const added = run.events ? `added ${whole(run.events)}${report ? ", which the charts show" : ""}` : "found nothing new";
    parts.push(` Resumed from a state that held ${counted(snapshot.events - run.events, "event")}; this run ${added}.`);
  }
  if (passes > 1) {
    parts.push(` The figures are those of the first of ${passes} passes (epochs), which had not seen its events.`);
    parts.push(" The weights are those of the last.");
  }
  return parts;
}
