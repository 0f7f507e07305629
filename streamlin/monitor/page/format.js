// Figures as text.
"use strict";

const UNDEFINED = "–";
/** In 1973. A stream's times before this count from the start of a recording, and are no dates. */
const FIRST_DATE = 1e8;
const RATIO_TITLES = { f1: "F1", precision: "Precision", recall: "Recall", accuracy: "Accuracy" };

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const whole = (value) => (value == null ? UNDEFINED : Math.round(value).toLocaleString("en"));
const decimal = (value) => (value == null ? UNDEFINED : value.toFixed(3));
const counted = (count, noun, plural = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : plural}`;
/** Control characters, as in a binary record, have no glyph. */
const spelledOut = (text) => text.replace(/[\0-\x08\x0b-\x1f\x7f]/g, (one) => `\\x${one.charCodeAt(0).toString(16).padStart(2, "0")}`);
const moment = (seconds) => new Date(1000 * seconds).toLocaleString();
const utc = (seconds) => new Date(1000 * seconds).toISOString().replace("T", " ").slice(0, -1);
const utcMinute = (seconds) => `${utc(seconds).slice(0, 16)} UTC`;
/** By the stream's time if that is a date, or else by a count. */
const when = (time, unit, count) => (time > FIRST_DATE ? utcMinute(time) : `${unit} ${whole(count)}`);

/** To one decimal, or as many as it takes for "almost all" and "almost none" to show. */
function percent(value) {
  if (value == null) return UNDEFINED;
  const margin = 100 * Math.min(value, 1 - value);
  const decimals = margin > 0 && margin < 0.05 ? Math.min(6, Math.ceil(-Math.log10(margin))) : 1;
  return `${(100 * value).toFixed(decimals)}%`;
}

/** A threshold to three figures, counted from 0 or from 1. */
function threeFigures(value) {
  if (value == null) return UNDEFINED;
  return value.toFixed(2 - Math.floor(Math.log10(Math.max(Math.min(value, 1 - value), 1e-12))));
}

const interval = ([low, high]) => `${Math.floor(100 * low)}–${Math.ceil(100 * high)}%`;

function duration(seconds) {
  const units = [[86400, "days"], [3600, "hours"], [60, "minutes"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}
