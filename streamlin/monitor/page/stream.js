// The stream itself: its counts, its rejected records, and the restarts and changes that it has seen.
"use strict";

const NOT_LEARNED = { voided: ["Voided", "events with no outcome"], repeated_event: ["Repeats", "events not learned again"] };

const commonestFirst = (counts) => Object.entries(counts).filter(([, count]) => count).sort((a, b) => b[1] - a[1]);

function showStream({ data, timeline, snapshot }) {
  const history = data.history.filter(({ time }) => time >= data.started_at);
  const events = snapshot?.events ?? data.accepted;
  const isOver = report || data.coverage?.ending;
  const rate = data.accepted ? rateBetween(history.at(isOver ? 0 : -2), history.at(-1)) : null;
  const rejected = snapshot?.rejected ?? data.rejected;
  const tiles = [
    tile("events", "Events", whole(events), snapshot ? `${whole(snapshot.labelled)} labelled` : "since the start"),
    tile("rate", "Throughput", whole(rate), rate == null ? "too soon to tell" : "events a second"),
    tile("rejected-count", "Rejected", whole(sum(Object.values(rejected))), "records skipped"),
  ];
  if (data.lag.length) {
    tiles.push(tile("lag", "Lag", whole(sum(data.lag.map((partition) => partition[2]))), "records to read"));
  }
  if (snapshot) {
    tiles.push(tile("pending", "Pending", whole(snapshot.join.events), "events waiting for a label", snapshot.join.silent && "expiry is paused"));
    if (snapshot.join.held) tiles.push(tile("held", "Held", whole(snapshot.join.held), "labels not yet learned"));
    for (const [outcome, [title, note]] of Object.entries(NOT_LEARNED)) {
      if (snapshot.joins[outcome]) tiles.push(tile(outcome, title, whole(snapshot.joins[outcome]), note));
    }
    if (snapshot.entities) {
      const { held, evicted, bytes, limit_bytes: limit } = snapshot.entities;
      tiles.push(tile("entities", "Entities", whole(held), `${whole(bytes / 1e6)} of ${whole(limit / 1e6)} MB`, `${whole(evicted)} evicted`));
    }
    tiles.push(tile("drifts", "Drifts", whole(snapshot.drifts), "detected in the errors"));
  }
  if (data.last_checkpoint_at != null && !isOver) {
    tiles.push(tile("checkpoint", "Checkpoint", duration(data.time - data.last_checkpoint_at), "ago"));
  }
  if (data.model_published_at != null) {
    const age = duration(data.time - data.model_published_at);
    tiles.push(tile("model-age", "Model age", age, `version ${data.model_version}`));
  }
  fill("stream-tiles", ...tiles);
  fill("pulse", events ? counted(events, "event") + (rate && !isOver ? `, ${whole(rate)} a second` : "") : "");
  showRejections(rejected, data.rejections);

  const row = ({ kind, text, at }) => [key(MARKS[kind]), element("div", { class: "words" }, named(text)), small(timeline.axis.words(at))];
  fill("marks", table([], timeline.marks.map(row).reverse()));
}

function showRejections(counts, examples) {
  const example = ({ where, detail, record, time }) => {
    const clock = report ? "" : `${new Date(1000 * time).toLocaleTimeString()}, `;
    const quote = record == null ? "" : element("code", {}, spelledOut(record) || "(empty)");
    return element("li", {}, small(clock, named(where), ": "), named(detail), quote);
  };
  const reasons = commonestFirst(counts).map(([reason, count]) => {
    const heading = element("h4", {}, reason, small(counted(count, "record")));
    const latest = examples[reason]?.map(example) ?? [element("li", {}, small("No example from this run."))];
    return element("div", {}, heading, element("ul", {}, ...latest));
  });
  fill("rejections", ...(reasons.length ? reasons : [element("div", { class: "empty" }, "None")]));
}
