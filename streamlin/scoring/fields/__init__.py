"""The watch on every field: `sampling` gathers values, `judging` compares them, `watch` reports."""
