// Labels that come after their events: how late they are, and what became of them.
"use strict";

function shortDuration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

/** Bar `i` counts the delays up to `bounds[i]`, and stands between `i - 1` and `i` on the axis. */
function showDelays({ delay_counts: counts, age_seconds: age, outcomes }, bounds) {
  const within = (index) => (index < bounds.length ? `up to ${shortDuration(bounds[index])}` : `over ${shortDuration(bounds.at(-1))}`);
  const reaching = (share) => counts.findIndex((_, index) => sum(counts.slice(0, index + 1)) >= share * sum(counts));
  const took = sum(counts) ? `Half took ${within(reaching(0.5))}, and 99% ${within(reaching(0.99))}. ` : "";
  fill("delays-note", took, "The dotted line is ", element("code", {}, "--pending-age"), `, ${shortDuration(age)}: a later label is too late.`);

  const above = bounds.findIndex((bound) => bound >= age);
  const limit = above < 0 ? bounds.length - 0.5 : above - (bounds[above] - age) / (bounds[above] - (bounds[above - 1] ?? 0));
  const places = [...counts.keys()].filter((index) => counts[index]);
  const range = [Math.min(places[0] - 1, limit) - 0.5, Math.max(places.at(-1), limit) + 0.5];
  const ticks = [...bounds.keys()].filter((index) => index % Math.ceil((range[1] - range[0]) / 6) === 0);
  const notes = counts.map((count, index) => `${within(index)}: ${counted(count, "label")}`);
  const histogram = bars("labels", counts.map((_, index) => index - 0.5), counts, notes, 1);
  plot("delays", [histogram, uprights(GUIDE, [limit])], {
    x: { range, tickvals: ticks, ticktext: ticks.map((index) => shortDuration(bounds[index])), ticks: "outside" },
    hovermode: "x",
    whenEmpty: "No late label has come yet",
  });
  const rows = commonestFirst(outcomes).map(([outcome, count]) => [outcome, whole(count)]);
  fill("joins", table([], rows, "None yet"));
}
