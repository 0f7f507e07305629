// One model's mistakes: the confusion matrix, and the table of classes.
"use strict";

const MATRIX_CLASSES = 10;
const SHORT_NAME_CHARACTERS = 10;
const SHOWN_MISTAKES = 3;

function showMistakes({ scope, snapshot, served, models, compared }) {
  const all = [...new Set([served, ...models, ...compared])];
  const chosen = menu("model", all.map(({ name }) => [name, name]));
  const model = all.find(({ name }) => name === chosen);
  const fits = snapshot.classes.length <= MATRIX_CLASSES;
  fill("mistakes-title", snapshot.multiclass ? "Classes" : "Confusion matrix");
  fill("classes", snapshot.multiclass ? classTable(snapshot.classes, model, scope) : "");
  fill("confusion", fits ? matrix(snapshot, model.scores) : "");
  byId("confusion-note").hidden = !fits;
}

function matrix({ multiclass, classes }, scores) {
  const names = multiclass ? classes : ["negative", "positive"];
  const shown = multiclass ? [...classes.keys()] : [1, 0];
  const cell = (actual, predicted) => {
    const counts = scores.confusion[actual];
    const right = actual === predicted;
    const look = { "--color": `var(${right ? "--good" : "--bad"})`, "--share": counts[predicted] / sum(counts) || 0 };
    const outcome = multiclass ? "" : small(`${right} ${names[predicted]}s`);
    return element("div", { class: "cell", ...look }, whole(counts[predicted]), outcome);
  };
  // A column has no room for a long name, and its start may be that of another.
  const isNumbered = names.some((name) => name.length > SHORT_NAME_CHARACTERS);
  const rows = shown.map((actual) => {
    const heading = element("span", { class: "numbered" }, isNumbered ? small(`${actual + 1}.`) : "", named(names[actual]));
    return [heading, ...shown.map((predicted) => cell(actual, predicted))];
  });
  const headings = shown.map((index) => (isNumbered ? `${index + 1}.` : named(names[index])));
  return table(["", ...headings], scores.labelled ? rows : [], "No labelled events");
}

/** A class that the window lacks is shown over its lifetime, so that a rare one is not overlooked. */
function classTable(names, { scores, figures }, scope) {
  const classes = names.map((name, index) => {
    const source = scores.classes[name].tp + scores.classes[name].fn ? scores : figures.lifetime;
    const isLifetime = scope === "window" && source !== scores;
    return { name, index, isLifetime, taken: source.confusion[index], ...source.classes[name] };
  });
  const rows = classes.sort((a, b) => (a.f1 ?? 2) - (b.f1 ?? 2) || b.fn - a.fn).map((one) => {
    const events = one.tp + one.fn;
    const others = [...names.keys()].filter((index) => index !== one.index && one.taken[index]);
    const mistakes = others.sort((a, b) => one.taken[b] - one.taken[a]).slice(0, SHOWN_MISTAKES).map((index) => {
      return inline(named(names[index]), small(` (${whole(one.taken[index])})`));
    });
    return [
      inline(named(one.name), one.isLifetime ? badge("lifetime") : ""),
      ...[one.f1, one.precision, one.recall].map(percent),
      whole(events),
      element("div", { class: "words" }, ...listed(mistakes)),
    ];
  });
  return table(["Class", "F1", "Precision", "Recall", "Events", "Taken for"], rows, "No labelled events");
}
