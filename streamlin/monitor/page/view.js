// The data as the reader has chosen to see it: which events the figures cover, and each model's look.
"use strict";

const MODEL_COLORS = 10;
const STROKES = ["solid", "dashed", "dotted"];

function viewOf(data) {
  const scopes = [["window", "Rolling window"], ["life", data.this_run ? "All runs" : "Whole run"]];
  const scope = menu("scope", data.this_run ? [...scopes, ["run", "This run"]] : scopes);
  const snapshot = scope === "run" ? data.this_run : data.snapshot;
  const timeline = timelineOf(data);
  if (!snapshot) return { data, timeline };
  const scoresOf = (figures) => (scope === "window" ? figures.window : figures.lifetime);
  const contender = (name, figures, look) => ({ id: `model ${name}`, name, figures, scores: scoresOf(figures), ...look });
  // JavaScript puts keys that look like numbers first, so the order comes as a list.
  const look = (index) => ({ color: `--model-${index % MODEL_COLORS}`, stroke: STROKES[Math.floor(index / MODEL_COLORS) % STROKES.length], width: 2 });
  const models = data.model_names.map((name, index) => contender(name, snapshot.models[name], look(index)));
  const compared = Object.entries(snapshot.compared).map(([name, figures], index) => contender(name, figures, look(models.length + index)));
  const baselines = Object.entries(snapshot.baselines).map(([name, figures], index) => {
    return contender(name, figures, { color: "--baseline", stroke: index ? "dotted" : "dashed" });
  });
  return { data, timeline, scope, snapshot, scoresOf, models, compared, baselines, served: models.find(({ name }) => name === snapshot.served) };
}
