"""The watch on every field: `sampling` gathers values, `judging` weighs them, `watch` reports."""
