// What a reader must know before trusting the figures: what they cover, and what is amiss.
"use strict";

const SHOWN_FILES = 5;
const SHOWN_NAMES = 3;
const FAILING_CLASS_EVENTS = 5;

function showFindings(view) {
  const { data } = view;
  const ofKind = (kind) => data.notices.filter((notice) => notice.kind === kind).map(({ text }) => [text]);
  const warnings = [
    ...(data.ready ? data.troubles.map((text) => [sentence(text)]) : []),
    ...mostlyRejected(data),
    ...ofKind("one_sided"),
    ...changedFields((data.snapshot ?? data.answered)?.fields ?? []),
    ...ofKind("labels_stopped"),
    ...(view.snapshot ? labelFindings(view) : []),
  ];
  const item = (look) => (parts) => element("li", { class: look }, ...parts);
  fill("findings", ...warnings.map(item("warning")), ...ofKind("threshold").map(item("hint")));
  fill("warnings", warnings.length ? counted(warnings.length, "warning") : "");
  fill("coverage", ...(data.coverage && view.snapshot ? coverageOf(view) : []));
}

function mostlyRejected({ rejected, accepted }) {
  const count = sum(Object.values(rejected));
  if (!accepted || count < Math.max(accepted, REJECTED_IN_A_ROW)) return [];
  return [[`${whole(count)} of this run's ${whole(count + accepted)} records were rejected: see Rejected records, below.`]];
}

/** A live page would otherwise warn for months of a change that has become normal. */
function changedFields(fields) {
  const changed = fields.filter(({ is_learned: isNormal }) => report || !isNormal);
  const first = changed.slice(0, SHOWN_NAMES).map(({ field, detail }) => ["The field ", element("b", {}, named(field)), ` ${detail}.`]);
  return changed.length > SHOWN_NAMES ? [...first, [`In all, ${changed.length} fields have changed: see Fields, below.`]] : first;
}

/** Labels that make the figures undefined, or flattering. */
function labelFindings({ snapshot, served }) {
  const { labelled, positives, classes } = served.scores;
  const events = counted(labelled, "labelled event");
  if (!labelled) return [];
  if (!snapshot.multiclass) {
    if (!positives) return [[`No label is positive in these ${events}, so recall is undefined and accuracy says nothing.`]];
    return positives < labelled ? [] : [[`Every label is positive in these ${events}, so the figures say nothing.`]];
  }
  const present = Object.entries(classes).filter(([, { tp, fn }]) => tp + fn);
  if (present.length === 1) {
    return [[`Only one class, `, named(present[0][0]), `, occurs in these ${events}, so the figures say nothing.`]];
  }
  // A rare class is seldom in the window, so its whole life counts too.
  const failing = snapshot.classes.filter((name) => {
    return [classes, served.figures.lifetime.classes].some((all) => !all[name].tp && all[name].fn >= FAILING_CLASS_EVENTS);
  });
  if (!failing.length) return [];
  const more = failing.length > SHOWN_NAMES ? ` and ${failing.length - SHOWN_NAMES} more` : "";
  const names = listed(failing.slice(0, SHOWN_NAMES).map(named));
  return [[`Never predicted right: the class${failing.length > 1 ? "es" : ""} `, ...names, `${more}. See Classes, below.`]];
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
