"""All that is counted: scores, windows, thresholds, segments, drift and the watch on fields."""
